//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// configuration returns all that a scenario can change on a node's disk.
func (n *Node) configuration() string {
	return n.Run("{ find /etc " + kubeletYAML + " -type f -exec md5sum {} +; find /etc ! -type f; } | grep -v 'nodeseal-boot\\|resolv.conf' | sort")
}

func (n *Node) healthy() {
	n.lab.t.Helper()
	n.Run("curl -sSf http://127.0.0.1:10248/healthz; ctr plugins ls | grep -w cri | grep -w ok")
}

// crashLoop ends the kubelet only after its health endpoint has answered.
const crashLoop = "kubeletConfig: {systemReserved: {memory: 900Ti}}"

func TestNodeUndoesWhatBreaksIt(t *testing.T) {
	for _, c := range []struct{ name, objects, cause string }{
		{"kubelet crash loop", nodeObject("KubeletConfig", crashLoop), "kubelet.service keeps crashing: invalid Node Allocatable configuration"},
		{"CRI dead under an active unit", nodeObject("ContainerdConfig", onWorkers+"main: {snapshotter: none}"), `runs without CRI: failed to create CRI service`},
		{"containerd down, and the kubelet with it", nodeItem(onWorkers + `
systemdunits: [{name: containerd, dropins: [{name: broken, content: "[Service]\nExecStartPre=/bin/false\nRestart=no\n"}]}]`), "containerd.service does not restart"},
		{"firewall against new connections", nodeItem(onWorkers + `
systemdunits:
- name: firewall
  active: true
  content: |
    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=iptables -I OUTPUT -p tcp --dport 6443 --syn -j REJECT
    ExecStop=iptables -D OUTPUT -p tcp --dport 6443 --syn -j REJECT`), "cut off from the API server"},
		{"kubelet behind a dead proxy", nodeItem(onWorkers + `
systemdunits: [{name: kubelet, dropins: [{name: proxy, content: "[Service]\nEnvironment=HTTPS_PROXY=http://127.0.0.1:1\n"}]}]`),
			"kubelet.service has not reached the API server"},
		{"hard eviction threshold", nodeObject("KubeletConfig", `kubeletConfig: {evictionHard: {memory.available: "99.9%"}}`), "would evict pods at once"},
		{"soft eviction threshold", nodeObject("KubeletConfig", onWorkers+
			`kubeletConfig: {evictionSoft: {memory.available: "99.9%"}, evictionSoftGracePeriod: {memory.available: 1m}}`), "under MemoryPressure"},
		{"failing check", nodeItem(`
files: [{path: /etc/checked/file, content: wrong}]
sysctl: {param: {net.ipv4.tcp_keepalive_time: "321"}}
checks: [{name: content, command: "grep right /etc/checked/file || { echo not right >&2; false; }", timeout: 1s}]`), "check content fails: exit status 1: not right"},
		{"static pod that crashes", nodeItem(onWorkers + `
files:
- path: /etc/kubernetes/manifests/crash.yaml
  content: |
    apiVersion: v1
    kind: Pod
    metadata: {name: crash}
    spec: {containers: [{name: c, image: "` + BusyboxImage + `", command: ["false"]}]}`), "static pod crash keeps crashing"},
		{"value that the kernel refuses", nodeItem(`sysctl: {param: {net.ipv4.tcp_keepalive_time: "321", net.ipv4.tcp_syn_retries: many}}`), "the kernel refuses"},
		{"file that containerd refuses", nodeItem(`files: [{path: ` + containerdTOML + `, content: "version = 2\noom_score = 'high'\n` +
			`[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]\nruntime_type = 'io.containerd.runc.v2'\noptions = {SystemdCgroup = true}\n"}]`), "containerd refuses the new"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := Use(t)
			if strings.Contains(c.name, "the kubelet with it") {
				kubeletRequiresContainerd(l)
			}
			const kernel = "cat /proc/sys/net/ipv4/tcp_keepalive_time; iptables -S OUTPUT"
			before, disks, kernels := footprints(l.Nodes), map[string]string{}, map[string]string{}
			for _, n := range l.Nodes {
				disks[n.Name], kernels[n.Name] = n.configuration(), n.Run(kernel)
			}
			l.Commit("Break the nodes", nodeScenario(c.objects))
			failed, message := l.WaitReason(v1alpha1.RolledBackReason)
			if t.Logf("%s: %s", failed.Name, message); !strings.Contains(message, c.cause) {
				t.Errorf("the message lacks %q", c.cause)
			}
			failed.healthy()
			l.WaitSource(v1alpha1.RolledOutCondition, "False", failed.Name)
			for _, n := range l.Nodes {
				n.expect(kernel, kernels[n.Name])
				if n.configuration() != disks[n.Name] || n.Name != failed.Name && (n.footprint() != before[n.Name] || !n.NodeConfig().Status.Ready) {
					t.Errorf("%s is not as it was", n.Name)
				}
			}
		})
	}
}

// kubeletRequiresContainerd gives the first worker the dependency that some distributions ship.
func kubeletRequiresContainerd(l *Lab) {
	const dropIn = "/run/systemd/system/kubelet.service.d/requires.conf"
	n := l.Workers[0]
	n.WriteFile(dropIn, "[Unit]\nRequires=containerd.service\n", 0o644)
	n.Run("systemctl daemon-reload")
	l.cleanup(func() { n.Run("rm " + dropIn + "; systemctl daemon-reload") })
}

// gated changes both services and a file on n2, and holds the transaction open until /run/gate exists.
func gated(l *Lab) (node *Node, commit string) {
	node = l.Workers[0]
	l.t.Cleanup(func() { node.Run("rm -f /run/gate /run/at-gate") })
	commit = l.Commit("Change much", nodeScenario(
		nodeObject("KubeletConfig", onN2+"kubeletConfig: {maxPods: 150}"),
		nodeObject("ContainerdConfig", onN2+"main: {metricsAddress: '127.0.0.1:1338'}"),
		nodeItem(onN2+`
files: [{path: /etc/gated/file, content: new}]
sysctl: {param: {net.ipv4.tcp_keepalive_time: "321"}}
checks: [{name: gate, command: "test -e /etc/gated/file && touch /run/at-gate && test -e /run/gate", timeout: 10m}]`)))
	return node, commit
}

func TestNodeFinishesWithoutItsAgentsPod(t *testing.T) {
	l := Use(t)
	starts := l.Workers[0].starts("kubelet.service")
	node, commit := gated(l)
	node.await("test -e /etc/gated/file")
	l.Kubectl("delete", "pods", "--namespace="+Namespace, "--selector=app.kubernetes.io/component=agent", "--field-selector=spec.nodeName="+node.Name, "--now")
	node.Run("systemctl is-active nodeseal-transaction; touch /run/gate")
	l.WaitRolledOut(commit)
	node.expect("cat /proc/sys/net/ipv4/tcp_keepalive_time /etc/gated/file; curl -sSfo /dev/null http://127.0.0.1:1338/v1/metrics", "321\nnew")
	if got := node.starts("kubelet.service") - starts; got != 1 || node.KubeletConfig().MaxPods != 150 {
		t.Errorf("the kubelet was restarted %d times, and has maxPods %d", got, node.KubeletConfig().MaxPods)
	}
}

func TestNodeIsWhollyOldAfterAPowerCut(t *testing.T) {
	l := Use(t)
	const keepalive = "cat /proc/sys/net/ipv4/tcp_keepalive_time"
	disk, value := l.Workers[0].configuration(), l.Workers[0].Run(keepalive)
	node, _ := gated(l)
	node.await("test -e /run/at-gate")
	starts := node.starts("kubelet.service")
	node.CutPower()
	node.Boot()
	node.awaitStatus("RolledBack: the host went down")
	node.expect(keepalive, value)
	if got := node.starts("kubelet.service") - starts; node.configuration() != disk || node.KubeletConfig().MaxPods != 110 || got != 1 {
		t.Errorf("the node is not as it was, or its kubelet started %d times", got)
	}
}

func TestNodeIsWhollyOldAfterItsTransactionIsKilled(t *testing.T) {
	l := Use(t)
	disk := l.Workers[0].configuration()
	node, _ := gated(l)
	node.await("test -e /run/at-gate")
	node.Run("systemctl kill --signal=KILL nodeseal-transaction")
	node.awaitStatus("RolledBack: the transaction was interrupted")
	if node.healthy(); node.configuration() != disk || node.KubeletConfig().MaxPods != 110 {
		t.Error("the node is not as it was")
	}
}

// boots counts a node's boots.
func (n *Node) boots() int { return n.starts("systemd-logind.service") }

// badAfterReboot needs a reboot, and has a check that fails.
func badAfterReboot(content string) Files {
	return nodeScenario(nodeItem(onN2 + fmt.Sprintf(`
files: [{path: /etc/boot-setting, content: %s, onchange: {reboot: true}}]
checks: [{name: setting, command: "! grep -s bad /etc/boot-setting", timeout: 1s}]`, content)))
}

func TestNodeRebootsAgainToUndoAReboot(t *testing.T) {
	l := Use(t)
	node := l.Workers[0]
	boots := node.boots()
	l.Commit("Fail after a reboot", badAfterReboot("bad"))
	node.awaitStatus("RolledBack: check setting fails")
	if got := node.boots() - boots; got != 2 || node.Exists("/etc/boot-setting") {
		t.Errorf("%d reboots, or the file is still there", got)
	}
}

func TestNodeStagesForAPersonsReboot(t *testing.T) {
	l := Use(t)
	node := l.Workers[0]
	l.Kubectl("annotate", "node", node.Name, v1alpha1.NoRebootAnnotation+"=")
	l.cleanup(func() { l.Kubectl("annotate", "node", node.Name, v1alpha1.NoRebootAnnotation+"-") })
	boots := node.boots()

	l.Commit("Stage one thing", badAfterReboot("good"))
	node.awaitStatus("RebootPending: /etc/boot-setting needs a reboot")
	node.expect("cat /etc/boot-setting", "good")
	l.RollOut("Think better of it", Files{"scenario.yaml": ""})
	if node.Exists("/etc/boot-setting") {
		t.Error("the staged file is still there")
	}

	l.Commit("Stage something bad", badAfterReboot("bad"))
	node.awaitStatus("RebootPending: /etc/boot-setting needs a reboot")
	node.Reboot()
	if status := node.awaitStatus("RebootPending: reboot the node again"); status.FailedRevision == "" || node.Exists("/etc/boot-setting") {
		t.Errorf("after the first reboot: %+v", status)
	}
	node.Reboot()
	node.awaitStatus("RolledBack: check setting fails")
	if got := node.boots() - boots; got != 2 {
		t.Errorf("%d reboots, want only the person's two", got)
	}
}

func TestNodeTakesACommitPastAUnitThatWasBrokenAlready(t *testing.T) {
	l := Use(t)
	node := l.Workers[0]
	const unit = `
systemdunits: [{name: fragile, active: true, content: "[Service]\nExecStartPre=test ! -e /run/broken\nExecStart=sleep infinity\n"}]`
	l.RollOut("Start a unit", nodeScenario(nodeItem(onN2+unit)))
	l.cleanup(func() { node.Run("rm -f /run/broken") })
	node.Run("touch /run/broken; systemctl stop fragile")
	node.awaitStatus("RolledBack: set state of fragile.service")
	l.Commit("Change something else", nodeScenario(nodeItem(onN2+unit+"\nfiles: [{path: /etc/unrelated, content: x}]")))
	l.Eventually(func() error {
		if nc := node.NodeConfig(); nc.Status.Revision != nc.Spec.Revision || !node.Exists("/etc/unrelated") {
			return fmt.Errorf("the commit has not been applied: %+v", nc.Status)
		}
		return nil
	})
}

func TestNodeRebootsOnceForAKilledAgent(t *testing.T) {
	l := Use(t)
	node := l.Workers[0]
	const unit = `
systemdunits: [{name: manual, active: true, content: "[Service]\nExecStart=sleep infinity\n"}]`
	l.RollOut("Start a unit that is not enabled", nodeScenario(nodeItem(onN2+unit)))
	boots := node.boots()
	l.cleanup(func() { node.Run("rm -f /run/gate") })
	commit := l.Commit("Reboot", nodeScenario(nodeItem(onN2+unit+`
files: [{path: /etc/boot-setting, content: a, onchange: {reboot: true, command: "until test -e /run/gate; do sleep 0.1; done"}}]`)))
	node.await("test -e /etc/boot-setting")
	l.Kubectl("delete", "pods", "--namespace="+Namespace, "--selector=app.kubernetes.io/component=agent", "--field-selector=spec.nodeName="+node.Name, "--now")
	node.Run("touch /run/gate")
	l.WaitRolledOut(commit)
	if node.expect("systemctl is-active manual", "active"); node.boots()-boots != 1 {
		t.Errorf("%d reboots, want one", node.boots()-boots)
	}
	l.RollOut("Drop the reboot", nodeScenario(nodeItem(onN2+"\nfiles: [{path: /etc/boot-setting, content: a}]")))
}

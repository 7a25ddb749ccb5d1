//go:build lab

package lab

import (
	"fmt"
	"io"
	"log"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	kubeletYAML    = "/var/lib/kubelet/config.yaml"
	containerdTOML = "/etc/containerd/config.toml"
	onWorkers      = "selector: nodeseal.io/applygroup=workers\n"
	onN2           = "selector: kubernetes.io/hostname=n2\n"
)

// nodeObject returns a manifest whose spec has the given lines.
func nodeObject(kind, spec string) string {
	return fmt.Sprintf("---\napiVersion: nodeseal.io/v1alpha1\nkind: %s\nmetadata: {name: scenario}\nspec:\n  %s\n",
		kind, strings.ReplaceAll(strings.TrimSpace(spec), "\n", "\n  "))
}

func nodeItem(spec string) string { return nodeObject("NodeConfigItem", spec) }

func nodeScenario(objects ...string) Files { return Files{"scenario.yaml": strings.Join(objects, "")} }

// footprint changes when the kubelet or containerd is restarted, or its file is written.
func (n *Node) footprint() string {
	return n.Run("systemctl show --value -p InvocationID kubelet containerd; stat -c '%i %y' " + kubeletYAML + " " + containerdTOML)
}

func footprints(nodes []*Node) map[string]string {
	all := map[string]string{}
	for _, n := range nodes {
		all[n.Name] = n.footprint()
	}
	return all
}

// starts counts how often systemd has started a unit.
func (n *Node) starts(unit string) int {
	return strings.Count(n.Run("journalctl --sync; journalctl -q -o cat _PID=1 UNIT="+unit), "Started ")
}

func (n *Node) expect(script, want string) {
	n.lab.t.Helper()
	if got := n.Run(script); got != want {
		n.lab.t.Errorf("on %s, %s prints %q, want %q", n.Name, script, got, want)
	}
}

func (n *Node) await(script string) {
	n.lab.t.Helper()
	n.lab.Eventually(func() error { _, err := n.Try(script); return err })
}

// awaitStatus waits for text in "Reason: message" of the node's ConfigApplied condition.
func (n *Node) awaitStatus(text string) (status v1alpha1.NodeConfigStatus) {
	n.lab.t.Helper()
	n.lab.Eventually(func() error {
		status = n.NodeConfig().Status
		if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConfigAppliedCondition); c == nil || !strings.Contains(c.Reason+": "+c.Message, text) {
			return fmt.Errorf("%s does not say %q: %v", n.Name, text, c)
		}
		return nil
	})
	return status
}

func TestNodeMaxPodsChangesControlPlaneFirstUnderRunningPods(t *testing.T) {
	l := Use(t)
	const containers = "ctr -n k8s.io tasks ls | grep RUNNING | sort"
	processes, starts, containerd := map[string]string{}, map[string]int{}, map[string]string{}
	for _, n := range l.Nodes {
		processes[n.Name], starts[n.Name], containerd[n.Name] = n.Run(containers), n.starts("kubelet.service"), n.Invocation("containerd")
	}
	// Three settings ask for the one restart.
	l.RollOut("Raise maxPods", nodeScenario(nodeObject("KubeletConfig", `
kubeletConfig: {maxPods: 200, podPidsLimit: 4096}
files: [{path: /etc/kubernetes/note, content: read at start}]`)))

	controlPlaneDone := l.ControlPlane.NodeConfig().Status.AppliedAt.UnixNano()
	for _, n := range l.Nodes {
		if got := n.KubeletConfig().MaxPods; got != 200 {
			t.Errorf("%s runs with maxPods %d", n.Name, got)
		}
		n.expect(containers, processes[n.Name])
		if got := n.starts("kubelet.service") - starts[n.Name]; got != 1 || n.Invocation("containerd") != containerd[n.Name] {
			t.Errorf("%s restarted its kubelet %d times, or containerd", n.Name, got)
		}
	}
	for _, n := range l.Workers {
		n.expect(fmt.Sprintf("[ $(date -r %s +%%s%%N) -gt %d ] && echo later || echo earlier", kubeletYAML, controlPlaneDone), "later")
	}
}

func TestNodeUsesAMirrorForTheNextPullWithNoRestart(t *testing.T) {
	l := Use(t)
	before, node := footprints(l.Nodes), l.Workers[0]
	for _, repository := range []string{"first", "second"} {
		// Each mirror has only its own image.
		address := l.Serve(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
		image, err := random.Image(64, 1)
		l.check(err)
		ref, err := name.ParseReference(address+"/"+repository+":1", name.Insecure)
		l.check(err)
		l.check(remote.Write(ref, image, remote.WithTransport(l.Transport())))

		l.RollOut("Use a mirror", nodeScenario(nodeItem(`runtimecfg: {registries: [{name: registry.invalid, host: "http://`+address+`"}]}`)))
		t.Cleanup(func() { node.Run("ctr -n k8s.io images rm registry.invalid/" + repository + ":1") })
		l.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {nodeName: %s, terminationGracePeriodSeconds: 0,
  automountServiceAccountToken: false, containers: [{name: c, image: "registry.invalid/%[1]s:1", command: [/none]}]}}`, repository, node.Name))
		node.await("ctr -n k8s.io images ls -q | grep registry.invalid/" + repository + ":1")
	}
	if !maps.Equal(before, footprints(l.Nodes)) {
		t.Error("a service was restarted or reconfigured")
	}
}

func TestNodeSysctlIsLiveSurvivesARebootAndGoesBack(t *testing.T) {
	l := Use(t)
	const read = "cat /proc/sys/net/ipv4/tcp_keepalive_time /proc/sys/net/ipv4/ip_local_reserved_ports /proc/sys/kernel/msgmni"
	node := l.Workers[0]
	original, kubeletFile := node.Run(read), node.ReadFile(kubeletYAML)
	// The kernel spells the ports in its own way, which is no drift.
	commit := l.RollOut("Tune the kernel", nodeScenario(
		nodeItem(`sysctl: {param: {net.ipv4.tcp_keepalive_time: "321", net.ipv4.ip_local_reserved_ports: "7,8,9", kernel.msgmni: "1234"}}`),
		nodeObject("KubeletConfig", onN2+"kubeletConfig: {maxPods: 77}")))
	for _, n := range l.Nodes {
		n.expect(read, "321\n7-9\n1234")
	}

	node.Run("echo 5 >/proc/sys/net/ipv4/tcp_keepalive_time")
	node.await("grep -x 321 /proc/sys/net/ipv4/tcp_keepalive_time && ! systemctl is-active nodeseal-transaction")

	// This boot also writes the kubelet's file afresh, as cloud images do.
	node.WriteFile("/var/tmp/kubelet.yaml", kubeletFile, 0o644)
	node.WriteFile("/etc/systemd/system/cloud-init.service", "[Service]\nType=oneshot\nExecStart=cp /var/tmp/kubelet.yaml "+kubeletYAML+
		"\n[Install]\nWantedBy=multi-user.target\n", 0o644)
	node.Run("systemctl enable cloud-init")
	turn, starts := node.NodeConfig().Spec.Turn, node.starts("kubelet.service")
	node.Reboot()
	node.WaitReady()
	node.Run("systemctl disable cloud-init; rm /etc/systemd/system/cloud-init.service /var/tmp/kubelet.yaml")
	node.expect(read, "321\n7-9\n1234")
	node.expect("journalctl -b -u nodeseal-boot | grep -c 'putting back'", "1")
	if node.KubeletConfig().MaxPods != 77 || node.NodeConfig().Spec.Turn != turn || node.starts("kubelet.service") != starts+1 {
		t.Error("the kubelet's key was not back before it started")
	}

	l.WaitRolledOut(l.Revert(commit))
	for _, n := range l.Nodes {
		n.expect(read+"; ls /etc/sysctl.d | grep nodeseal || true", original)
	}
	if got := node.ReadFile(kubeletYAML); got != kubeletFile {
		t.Errorf("the kubelet's file is now:\n%s", got)
	}
}

func TestNodeUnitsCommandsAndStaticPods(t *testing.T) {
	l := Use(t)
	node := l.Workers[0]
	t.Cleanup(func() { node.Run("rm -f /run/ran") })
	scenario := func(setting, command, more string) Files {
		return nodeScenario(nodeItem(onN2 + `
systemdunits:
- name: greeter
  active: true
  enabled: true
  content: "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
  dropins: [{name: setting, content: "[Service]\nEnvironment=SETTING=` + setting + `\n"}]
checks: [{name: kubelet, http: "http://127.0.0.1:10248/healthz"}]
files:
- {path: /etc/greeter, content: "` + setting + `", onchange: {restart: [greeter], command: "echo ` + command + ` >>/run/ran"}}
` + more))
	}
	starts := node.starts("greeter.service")
	l.RollOut("Add a unit", scenario("one", "a", ""))
	node.expect("systemctl is-enabled greeter; systemctl is-active greeter; cat /run/ran", "enabled\nactive\na")

	l.RollOut("Change its drop-in and its file", scenario("two", "a", ""))
	node.expect("xargs -0 -n1 </proc/$(systemctl show --value -p MainPID greeter)/environ | grep SETTING", "SETTING=two")

	l.RollOut("Change the command, and add a static pod", scenario("two", "b", `- path: /etc/kubernetes/manifests/idle.yaml
  content: |
    apiVersion: v1
    kind: Pod
    metadata: {name: idle}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: c, image: "`+BusyboxImage+`", command: [sleep, "31337"]}]}`))
	node.expect("cat /run/ran; pgrep -cf '^sleep 31337'", "a\na\nb\n1")
	if got := node.starts("greeter.service") - starts; got != 2 {
		t.Errorf("the unit was started %d times, want once and one restart", got)
	}

	node.Run("systemctl stop greeter")
	node.await("systemctl is-active greeter")
	l.RollOut("Remove it all", Files{"scenario.yaml": ""})
	node.expect("systemctl show --value -p LoadState -p ActiveState greeter; find /etc -name 'greeter*'; tail -n+3 /run/ran", "not-found\ninactive\nb\nb")
}

func TestNodeDriftIsHandledByTheGroupsMode(t *testing.T) {
	l := Use(t)
	node := l.Workers[0]
	groups := l.Repo.Git("show", "HEAD:groups.yaml")
	inMode := func(mode string) string {
		return fmt.Sprintf("{apiVersion: nodeseal.io/v1alpha1, kind: ApplyGroup, metadata: {name: n2}, spec: {%s, canary: 0, soak: 0s, mode: %s}}",
			strings.TrimSpace(onN2), mode)
	}
	original, before := node.ReadFile(containerdTOML), node.footprint()
	files := nodeScenario(nodeObject("ContainerdConfig", onN2+"main: {metricsAddress: '127.0.0.1:1338'}"))
	files["groups.yaml"] = groups + "\n---\n" + inMode("Observe")
	l.Commit("Observe", files)
	if node.awaitStatus("Observed: would change containerd metrics.address, with a restart"); node.footprint() != before {
		t.Error("an observed node was touched")
	}

	l.RollOut("Apply once", Files{"groups.yaml": groups + "\n---\n" + inMode("ApplyOnce")})
	node.Run("curl -sSf http://127.0.0.1:1338/v1/metrics")
	rewritten := "# another tool was here\n" + original
	t.Cleanup(func() { node.Run("sed -i '/^# another tool was here$/d' " + containerdTOML) })
	node.WriteFile(containerdTOML, rewritten, 0o644)
	node.Run("systemctl restart containerd")
	if status := node.awaitStatus("Drifted: drifted: containerd metrics.address"); status.Needs != "" || status.Ready {
		t.Errorf("ApplyOnce reports %+v", status)
	}

	turn := node.NodeConfig().Spec.Turn
	l.Commit("Enforce", Files{"groups.yaml": groups + "\n---\n" + inMode("Enforce")})
	node.await("curl -sSf http://127.0.0.1:1338/v1/metrics")
	if status := node.awaitStatus("Applied: changed containerd metrics.address; restarted containerd"); status.Turn != turn+1 {
		t.Errorf("the repair ended turn %d, want %d", status.Turn, turn+1)
	}
	l.RollOut("Remove it", Files{"scenario.yaml": ""})
	if got := node.ReadFile(containerdTOML); got != rewritten {
		t.Errorf("the other tool's file did not come back:\n%s", got)
	}
}

func TestNodeAdoptionRestartAndUpgradeRestartNothing(t *testing.T) {
	l := Use(t)
	before := footprints(l.Nodes)
	pause := l.ControlPlane.Run(`sed -n 's/.*sandbox_image = "\(.*\)"/\1/p' ` + containerdTOML)
	l.RollOut("Describe the nodes as they are", nodeScenario(
		nodeItem("runtimecfg: {cgroupdriver: systemd, pauseimage: '"+pause+"'}\nsystemdunits: [{name: kubelet, active: true}]"),
		nodeObject("KubeletConfig", "kubeletConfig: {cgroupDriver: systemd, failSwapOn: false}")))
	versions := func() string { return l.Kubectl("get", "nc", "--output=jsonpath={..resourceVersion}") }
	for _, n := range l.Nodes {
		n.awaitStatus("Applied: the host matched already")
	}
	settled := versions()

	l.Kubectl("delete", "pods", "--namespace="+Namespace, "--selector=app.kubernetes.io/component=agent")
	l.Kubectl("rollout", "status", "daemonset/nodeseal-agent", "--namespace="+Namespace, "--timeout=5m")
	l.Upgrade("lab-next")
	if !maps.Equal(before, footprints(l.Nodes)) || versions() != settled {
		t.Errorf("a node or its NodeConfig was touched:\n%v\n%v", before, footprints(l.Nodes))
	}

	// The host's own copy of the program follows with the next transaction.
	l.RollOut("Add a file", Files{"file.yaml": strings.Replace(nodeItem("files: [{path: /etc/later, content: x}]"), "scenario", "later", 1)})
	l.Workers[0].expect("/var/lib/nodeseal/nodeseal version | cut -d' ' -f2", "lab-next")
}

func TestNodeApplyOnALiveHost(t *testing.T) {
	l := Use(t)
	node := l.Workers[1]
	l.RollOut("Have the program installed", nodeScenario(nodeItem("files: [{path: /etc/installed, content: x}]")))
	l.Kubectl("annotate", "node", node.Name, v1alpha1.HoldAnnotation+"=")
	l.cleanup(func() {
		node.Run("rm -r /var/tmp/overlay")
		l.Kubectl("annotate", "node", node.Name, v1alpha1.HoldAnnotation+"-")
		node.await("test -e /etc/installed")
	})
	node.awaitStatus("Held")
	apply := func(config, flags string) string {
		node.WriteFile("/var/tmp/overlay/kubelet.yaml", nodeObject("KubeletConfig", "kubeletConfig: "+config), 0o644)
		return node.Run("/var/lib/nodeseal/nodeseal apply /var/tmp/overlay " + flags + " 2>&1 || echo exit $?")
	}
	before := node.footprint()
	for _, c := range [][3]string{
		{"{maxPods: 66}", "--dry-run", "+maxPods: 66\nrestart  kubelet.service\nDry run"},
		{"{cpuManagerPolicy: static}", "", "kubelet cpuManagerPolicy needs a drain; drain the node, then pass --allow Drain\nexit 1"},
	} {
		if out := apply(c[0], c[1]); !strings.Contains(out, c[2]) || node.footprint() != before {
			t.Errorf("apply %s of %s touches the node, or prints:\n%s", c[1], c[0], out)
		}
	}
	if out := apply("{maxPods: 66}", ""); !strings.Contains(out, "Applied revision") || node.KubeletConfig().MaxPods != 66 {
		t.Errorf("apply prints:\n%s", out)
	}
}

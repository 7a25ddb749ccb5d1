//go:build lab

package lab

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	keepalive = "/proc/sys/net/ipv4/tcp_keepalive_time"
	hugePages = "/sys/kernel/mm/transparent_hugepage/enabled"
	// stir changes a folder that the agent watches, which spares the wait for its next minute.
	stir = "touch /etc/sysctl.d"
)

// standInForTheKernel covers with plain files, on one node, what the shield keeps from being real.
func standInForTheKernel(l *Lab, n *Node) {
	l.cleanup(func() {
		l.resetFleet()
		n.Run("umount /sys/module /proc/cmdline " + hugePages + "; rm -r /run/kernel")
	})
	n.Run(`mkdir -p /run/kernel/module/demo/parameters; cd /run/kernel
echo live >module/demo/initstate; echo 8 >module/demo/parameters/queues; echo iommu=pt >cmdline; echo always >pages
mount --bind module /sys/module; mount --bind cmdline /proc/cmdline; mount --bind pages ` + hugePages)
}

// awaitDifferences waits until the node is not Applied, and reads back each setting with the given value and winner.
func (n *Node) awaitDifferences(want map[string]string) {
	n.lab.t.Helper()
	n.lab.Eventually(func() error {
		s := n.NodeConfig().Status
		if s.Ready || s.ReadBack == nil {
			return fmt.Errorf("%s tells of no difference: %+v", n.Name, s.Conditions)
		}
		for setting, found := range want {
			if !slices.ContainsFunc(s.ReadBack.Settings, func(r v1alpha1.Reading) bool {
				return r.Setting == setting && r.State == v1alpha1.Differs && strings.TrimSpace(r.Found+" "+r.Winner) == found
			}) {
				return fmt.Errorf("%s does not read back %s as %q: %+v", n.Name, setting, found, s.ReadBack.Settings)
			}
		}
		return nil
	})
}

func (n *Node) expectExplained(setting, inForce string) {
	n.lab.t.Helper()
	out, err := n.lab.Nodeseal("explain", n.Name, setting)
	if err != nil || !regexp.MustCompile(`in force +`+regexp.QuoteMeta(inForce)).MatchString(out) {
		n.lab.t.Errorf("explain does not have %q in force: %v\n%s", inForce, err, out)
	}
}

func readBackScenario(seconds, moreUnits string) Files {
	return nodeScenario(nodeItem(onN2 + `
sysctl: {param: {net.ipv4.tcp_keepalive_time: "` + seconds + `"}}
sysfs: {param: {` + hugePages + `: never}}
kernelargs: [iommu=pt]
kernelmodules: [{name: demo, autoload: true, options: queues=8}]
files: [{path: /etc/plain, content: text}]
systemdunits:
- {name: spare.socket, masked: false}
- name: idle
  content: "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
  enabled: false
  dropins: [{name: 10-limits, content: "[Service]\nTasksMax=50\nMemoryMax=1G\nEnvironment=A=1\n"}]
` + moreUnits))
}

func TestAnOverrideOfAnyKindKeepsANodeFromBeingApplied(t *testing.T) {
	l := Use(t)
	n := l.Workers[0]
	standInForTheKernel(l, n)
	const (
		limits   = "file /etc/systemd/system/idle.service.d/10-limits.conf"
		control  = "/run/systemd/system.control/idle.service.d/50-TasksMax.conf"
		wantedBy = "/usr/lib/systemd/system/multi-user.target.wants/idle.service"
		lateFile = "/run/sysctl.d/zz-late.conf"
	)
	undo := func() {
		n.Run("rm -rf /run/systemd/system.control /run/systemd/system/spare.socket " + wantedBy + " " + lateFile +
			"; systemctl daemon-reload; cd /run/kernel; echo 8 >module/demo/parameters/queues; echo iommu=pt >cmdline; " + stir)
	}
	l.cleanup(undo)
	l.RollOut("Set one of each kind", readBackScenario("600", ""))
	if s := n.NodeConfig().Status; !s.Ready || s.ReadBack == nil {
		t.Fatalf("with no override: %+v", s)
	}
	n.expectExplained("net.ipv4.tcp_keepalive_time", "600")
	n.expectExplained("/etc/plain", "cannot be read back")

	rival := l.Commit("Start a service that sets the kernel its own way", readBackScenario("600", `- name: tuner
  active: true
  content: "[Service]\nExecStart=sh -c 'while sleep 0.05; do echo 77 >`+keepalive+`; echo madvise 1<>`+hugePages+`; done'\n"`))
	n.awaitStatus("RolledBack: sysctl net.ipv4.tcp_keepalive_time is not in force: found 77; sysfs " + hugePages + " is not in force: found madvise")
	l.WaitRolledOut(l.Revert(rival))
	n.awaitStatus("Applied: ")

	changed := l.RollOut("Change the sysctl", readBackScenario("601", ""))
	n.Run("systemctl set-property --runtime idle TasksMax=7; ln -s /etc/systemd/system/idle.service " + wantedBy +
		"; systemctl mask --runtime spare.socket; echo 2 >/sys/module/demo/parameters/queues; " + stir)
	overrides := map[string]string{
		limits:                      "TasksMax=7 " + control,
		"unit idle.service enabled": "disabled multi-user.target",
		"unit spare.socket masked":  "masked /run/systemd/system/spare.socket",
		"module demo":               "loaded, queues=2",
	}
	n.awaitDifferences(overrides)
	n.awaitStatus("Drifted: module demo is not in force")
	n.expectExplained("/etc/systemd/system/idle.service.d", "differs: TasksMax=7, from "+control)
	l.WaitRolledOut(l.Revert(changed))
	n.expect("cat "+keepalive, "600")
	n.awaitDifferences(overrides)

	// The plan sees these too, and would mend them. With an argument that it cannot give, it mends nothing.
	n.Run("echo iommu=off >/run/kernel/cmdline; mkdir -p /run/sysctl.d; echo net.ipv4.tcp_keepalive_time=9 >" + lateFile +
		"; echo always >" + hugePages)
	n.awaitDifferences(map[string]string{
		"kernelarg iommu":                    "iommu=off",
		"sysctl net.ipv4.tcp_keepalive_time": "9 for the next boot " + lateFile,
		"sysfs " + hugePages:                 "always",
	})
	undo()
	n.awaitStatus("Applied: ")
}

func TestAStaticPodThatIsOlderThanItsManifestIsNotApplied(t *testing.T) {
	l := Use(t)
	n := l.ControlPlane
	const manifest, hold = "/etc/kubernetes/manifests/kube-scheduler.yaml", "/var/lib/nodeseal/hold"
	// These are kubeadm's own values, which spares two restarts.
	l.RollOut("Adopt a flag and a volume", nodeScenario(nodeItem(`controlplane:
  scheduler:
    args: [{name: leader-elect, value: "true"}]
    volumes: [{name: kubeconfig, hostpath: /etc/kubernetes/scheduler.conf, readonly: true}]`)))
	n.expectExplained("kube-scheduler --leader-elect", "--leader-elect=true")
	n.expectExplained("kube-scheduler volume", "/etc/kubernetes/scheduler.conf at /etc/kubernetes/scheduler.conf, read-only")

	resume := func() { n.Run("rm -f " + hold + "; systemctl kill --kill-who=main --signal=CONT kubelet") }
	l.cleanup(resume)
	n.Run("touch " + hold + "; cp " + manifest + " /run/right; sed s/elect=true/elect=0/ /run/right >/run/wrong; cat /run/wrong >" + manifest)
	n.await("pgrep -f '^kube-scheduler .*--leader-elect=0'")
	n.Run("systemctl kill --kill-who=main --signal=STOP kubelet; cat /run/right >" + manifest + "; rm /run/right /run/wrong " + hold)
	n.awaitStatus("Drifted: controlplane kube-scheduler --leader-elect is not in force: found --leader-elect=0")
	resume()
	n.awaitStatus("Applied: ")
}

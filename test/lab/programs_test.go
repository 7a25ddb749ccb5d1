//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/test/lab/internal/cluster"
)

const proofSandboxes = `ctr --namespace k8s.io containers ls -q 'labels."nodeseal-proof"==true'`

// only returns an object for one node.
func (n *Node) only(kind, spec string) Files {
	return nodeScenario(nodeObject(kind, "selector: kubernetes.io/hostname="+n.Name+"\n"+spec))
}

// takesBack commits an object that the node must not keep, and whose status must give a cause.
func (n *Node) takesBack(kind, spec, cause string) {
	n.lab.t.Helper()
	before := n.configuration()
	commit := n.lab.Commit("Try "+cause, n.only(kind, spec))
	if _, message := n.lab.WaitReason(v1alpha1.RolledBackReason); !strings.Contains(message, cause) {
		n.lab.t.Errorf("%s says %q, want %q", n.Name, message, cause)
	}
	if n.configuration() != before {
		n.lab.t.Errorf("%s is not as it was", n.Name)
	}
	n.lab.WaitRolledOut(n.lab.Revert(commit))
	n.awaitStatus("Applied")
}

// wrap has a service start through a script, until the test ends.
func (n *Node) wrap(service, arguments, script string) {
	dropIn, wrapper := "/run/systemd/system/"+service+".service.d/20-wrapper.conf", "/usr/local/bin/start-"+service
	n.lab.cleanup(func() {
		n.Run(fmt.Sprintf("rm %s %s; systemctl daemon-reload; systemctl restart %s", dropIn, wrapper, service))
	})
	n.WriteFile(wrapper, "#!/bin/sh\n"+script+"\n", 0o755)
	n.WriteFile(dropIn, "[Service]\nExecStart=\nExecStart="+wrapper+" "+arguments+"\n", 0o644)
	n.Run("systemctl daemon-reload; systemctl restart " + service)
}

func rawTOML(text string) string { return fmt.Sprintf("main: {rawTOML: %q}", text) }

func TestProgramsTellOfOverridesThatNoPlanSees(t *testing.T) {
	l := Use(t)
	old, newer := l.Node("n2"), l.Node(cluster.Containerd2Node)

	const arguments = "$KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS"
	old.wrap("kubelet", arguments, `/usr/bin/kubelet "$@" --max-pods=77 --v=1`)
	old.await("curl -sf http://127.0.0.1:10248/healthz")
	old.takesBack("KubeletConfig", "kubeletConfig: {maxPods: 90}",
		"kubelet maxPods is not in force: found 77, from the flag --max-pods")
	old.takesBack("KubeletConfig", "extraArgs: {v: '2'}", "--v is not in force: found 1, from /usr/local/bin/start-kubelet")

	l.cleanup(func() { old.Run("rm -r /run/systemd/system.control; systemctl daemon-reload") })
	old.Run("systemctl set-property --runtime containerd TasksMax=5000")
	old.takesBack("ContainerdConfig", "service: {customExtra: {TasksMax: '6000'}}", "found 5000, from /run/systemd/system.control/")

	for _, n := range []*Node{old, newer} {
		n.wrap("containerd", "", "cp -n "+containerdTOML+" /run/other.toml; exec /usr/bin/containerd --config /run/other.toml")
		l.cleanup(func() { n.Run("rm /run/other.toml") })
		n.takesBack("ContainerdConfig", rawTOML(`plugins."io.containerd.grpc.v1.cri".max_concurrent_downloads = 5`),
			"max_concurrent_downloads is not in force: found 3, from /run/other.toml")
	}
}

func TestProgramsMustStartAPod(t *testing.T) {
	l := Use(t)
	newer := l.Node(cluster.Containerd2Node)
	for _, n := range l.Workers {
		n.takesBack("ContainerdConfig", rawTOML(`plugins."io.containerd.cri.v1.runtime".cni.bin_dir = "/opt/cni/bim"`),
			"containerd finds no CNI plugin")
	}
	newer.takesBack("ContainerdConfig", "main: {runtimes: {runc: {type: io.containerd.runc.v1}}}", "no new pod starts")
	newer.expect(proofSandboxes, "")

	// The runtime logs the one sandbox that proves a plain change of the kubelet.
	const sandboxes = "journalctl --sync; journalctl -q -o cat -u containerd | grep -c 'nodeseal-proof.*returns sandbox id' || true"
	var before, after int
	_, _ = fmt.Sscan(newer.Run(sandboxes), &before)
	l.RollOut("Change the kubelet", newer.only("KubeletConfig", "kubeletConfig: {maxPods: 90}"))
	if _, _ = fmt.Sscan(newer.Run(sandboxes), &after); after != before+1 {
		t.Errorf("%d sandboxes have started, want 1", after-before)
	}
	newer.expect(proofSandboxes, "")
}

func TestProgramsJudgeTheirFilesBeforeAnythingIsWritten(t *testing.T) {
	l := Use(t)
	old, newer := l.Node("n2"), l.Node(cluster.Containerd2Node)
	before := footprints(l.Workers)
	const runtime = `plugins."io.containerd.cri.v1.runtime".`
	old.takesBack("ContainerdConfig", rawTOML(runtime+`cni.bin_dirs = ["/usr/lib/cni"]`), "would ignore cni.bin_dirs")
	newer.takesBack("ContainerdConfig", rawTOML(runtime+"enable_cdii = true"), "would ignore enable_cdii")
	newer.takesBack("ContainerdConfig", "service: {customExtra: {LimitNOFIL: '1'}}", "would ignore containerd.service LimitNOFIL")
	newer.takesBack("KubeletConfig", "kubeletConfig: {tlsCurvePreferences: [29]}", "does not know tlsCurvePreferences")
	newer.takesBack("KubeletConfig", "kubeletConfig: {featureGates: {NotThereYet: true}}", "unrecognized feature gate: NotThereYet")
	newer.takesBack("KubeletConfig", "kubeletConfig: {maxParallelImagePulls: 2, serializeImagePulls: true}",
		"the kubelet would not start: maxParallelImagePulls")

	// containerd 1 takes a plugin's whole table from an import, and containerd 2 merges it.
	imported := nodeItem(onWorkers + `files:
- {path: /etc/containerd/conf.d/a.toml, content: "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\nenable_selinux = false\n"}`)
	importing := rawTOML("imports = ['/etc/containerd/conf.d/*.toml']\n" + runtime + "max_container_log_line_size = 999")
	commit := l.Commit("Import a file", nodeScenario(imported, old.only("ContainerdConfig", importing)["scenario.yaml"]))
	if _, message := l.WaitReason(v1alpha1.RolledBackReason); !strings.Contains(message, "conf.d/a.toml") {
		t.Errorf("containerd 1 says %q", message)
	}
	l.WaitRolledOut(l.Revert(commit))
	for _, n := range l.Workers {
		if n.footprint() != before[n.Name] {
			t.Errorf("%s has been touched", n.Name)
		}
	}
	l.RollOut("Import it on containerd 2", nodeScenario(imported, newer.only("ContainerdConfig", importing)["scenario.yaml"]))
}

// The kubelet takes its cgroup driver from containerd 2 when it starts, whatever its own file says.
func TestProgramsBothRestartForANewCgroupDriver(t *testing.T) {
	l := Use(t)
	n := l.Node(cluster.Containerd2Node)
	const setDriver = "sed -i 's/^cgroupDriver: .*/cgroupDriver: %s/' " + kubeletYAML
	l.cleanup(func() { n.Run(fmt.Sprintf(setDriver, "systemd")) })
	n.Run(fmt.Sprintf(setDriver, "cgroupfs"))
	starts := n.starts("kubelet.service")
	commit := l.RollOut("Change the driver", n.only("NodeConfigItem", "runtimecfg: {cgroupdriver: cgroupfs}"))
	if got := n.starts("kubelet.service") - starts; got != 1 {
		t.Errorf("the kubelet has restarted %d times", got)
	}
	n.expect(`journalctl -q -o cat -u kubelet | grep -o 'received from the CRI runtime.*' | tail -1`,
		`received from the CRI runtime" cgroupDriver="cgroupfs"`)
	l.WaitRolledOut(l.Revert(commit))
}

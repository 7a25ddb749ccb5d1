package desired

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// keyStates reads "a/b=1 c=2".
func keyStates(text string) (keys []v1alpha1.KeyState) {
	for field := range strings.FieldsSeq(text) {
		path, value, _ := strings.Cut(field, "=")
		keys = append(keys, v1alpha1.KeyState{Path: strings.Split(path, "/"), Value: value})
	}
	return keys
}

func TestImpactIsTheSameBothWays(t *testing.T) {
	const static = `cpuManagerPolicy="static" `
	for _, c := range []struct {
		judge         func(before, after []v1alpha1.KeyState) Impact
		before, after string
		want          v1alpha1.Disruption
		stateFiles    string
	}{
		{KubeletImpact, `maxPods=1`, `maxPods=1`, v1alpha1.NoDisruption, ""},
		{KubeletImpact, `maxPods=1`, `maxPods=2`, v1alpha1.Restart, ""},
		{KubeletImpact, ``, `cpuManagerPolicy="none" cgroupDriver="cgroupfs"`, v1alpha1.Restart, ""},
		{KubeletImpact, ``, static + `maxPods=2`, v1alpha1.Drain, "cpu_manager_state"},
		{KubeletImpact, `kubeReserved/cpu="1"`, `kubeReserved/cpu="2"`, v1alpha1.Restart, ""},
		{KubeletImpact, static + `kubeReserved/cpu="1"`, static + `kubeReserved/cpu="2"`, v1alpha1.Drain, "cpu_manager_state"},
		{KubeletImpact, static, static + `kubeReserved/memory="1Gi"`, v1alpha1.Restart, ""},
		{KubeletImpact, ``, `memoryManagerPolicy="Static"`, v1alpha1.Drain, "memory_manager_state"},
		{KubeletImpact, ``, `cgroupDriver="systemd"`, v1alpha1.Drain, ""},
		{ContainerdImpact, ``, `root="/var/lib/containerd" plugins/cri/containerd/snapshotter="overlayfs"`, v1alpha1.Restart, ""},
		{ContainerdImpact, ``, `root="/data"`, v1alpha1.Reboot, ""},
		{ContainerdImpact, `state="/run/containerd"`, `state="/run/c"`, v1alpha1.Reboot, ""},
		{ContainerdImpact, ``, `plugins/io.containerd.cri.v1.images/snapshotter="zfs"`, v1alpha1.Drain, ""},
		{ContainerdImpact, ``, `plugins/cri/containerd/runtimes/runc/options/SystemdCgroup=true`, v1alpha1.Drain, ""},
		{ContainerdImpact, ``, `plugins/cri/containerd/runtimes/nvidia/options/SystemdCgroup=true`, v1alpha1.Restart, ""},
	} {
		before, after := keyStates(c.before), keyStates(c.after)
		for _, got := range []Impact{c.judge(before, after), c.judge(after, before)} {
			if got.Disruption != c.want || strings.Join(got.StateFiles, " ") != c.stateFiles {
				t.Errorf("between %s and %s: %+v, want %q and %q", c.before, c.after, got, c.want, c.stateFiles)
			}
		}
	}
}

func TestOnlyUnsettingSystemCgroupsReboots(t *testing.T) {
	set := keyStates(`systemCgroups="/system"`)
	if on, off := KubeletImpact(nil, set), KubeletImpact(set, nil); on.Disruption != v1alpha1.Restart || off.Disruption != v1alpha1.Reboot {
		t.Errorf("setting gives %+v, unsetting %+v", on, off)
	}
}

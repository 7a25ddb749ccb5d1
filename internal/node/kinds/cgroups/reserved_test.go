package cgroups_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	header   = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	enforced = "enforceNodeAllocatable: [pods, system-reserved]\nsystemReservedCgroup: /system.slice\n"
	reserved = "systemReserved: {memory: 500Mi, cpu: 500m}\n"

	memoryMax = "/sys/fs/cgroup/system.slice/memory.max"
	cpuWeight = "/sys/fs/cgroup/system.slice/cpu.weight"
	property  = "/run/systemd/system.control/system.slice.d/50-MemoryMax.conf"
)

// limited returns a host whose cgroups are as a kubelet with that configuration and those flags has left them.
func limited(t *testing.T, config, flags string) *hosttest.Host {
	h := hosttest.New(t, desired.KubeletConfigPath, header+config,
		"/usr/lib/systemd/system/kubelet.service",
		"[Service]\nExecStart=/usr/bin/kubelet --config="+desired.KubeletConfigPath+" "+flags+"\n",
		memoryMax, "524288000", cpuWeight, "20", property, "[Slice]\nMemoryMax=524288000\n")
	h.Units["kubelet.service"] = &hosttest.Unit{}
	return h
}

func configFile(config string) v1alpha1.NodeState {
	file := v1alpha1.FileState{Path: desired.KubeletConfigPath, Kind: v1alpha1.FileContent, Content: []byte(header + config)}
	return v1alpha1.NodeState{Files: []v1alpha1.FileState{file}}
}

func TestALimitGoesWhenTheKubeletNoLongerSetsIt(t *testing.T) {
	const compressible = "enforceNodeAllocatable: [system-reserved-compressible]\nsystemReservedCgroup: /system.slice\n"
	const elsewhere = "enforceNodeAllocatable: [system-reserved]\nsystemReservedCgroup: /other.slice\n"
	for name, c := range map[string]struct{ flags, config, memory, cpu string }{
		"all is deleted":            {config: "", memory: "max", cpu: "100"},
		"it is no longer enforced":  {config: reserved, memory: "max", cpu: "100"},
		"only CPU is reserved":      {config: enforced + "systemReserved: {cpu: 500m}\n", memory: "max", cpu: "20"},
		"only CPU is enforced":      {config: compressible + reserved, memory: "max", cpu: "20"},
		"another cgroup is limited": {config: elsewhere + reserved, memory: "max", cpu: "100"},
		"the amount changes":        {config: enforced + "systemReserved: {memory: 1Gi, cpu: '1'}\n", memory: "524288000", cpu: "20"},
		"a flag keeps the memory":   {flags: "--system-reserved=pid=9,memory=1", config: enforced, memory: "524288000", cpu: "20"},
	} {
		t.Run(name, func(t *testing.T) {
			h := limited(t, enforced+reserved, c.flags)
			if r := h.Try(configFile(c.config), v1alpha1.Restart); r.Outcome != transaction.Committed {
				t.Fatalf("%s: %s", r.Outcome, r.Message)
			}
			if h.Read(memoryMax) != c.memory || h.Read(cpuWeight) != c.cpu {
				t.Errorf("memory.max is %s and cpu.weight %s, want %s and %s", h.Read(memoryMax), h.Read(cpuWeight), c.memory, c.cpu)
			}
			forgotten := h.Read(property) == "" && slices.Contains(h.Calls(), "systemctl daemon-reload --")
			if want := c.memory == "max"; forgotten != want {
				t.Errorf("systemd has forgotten the limit: %t, want %t", forgotten, want)
			}
		})
	}
}

func TestALimitGoesUnderCgroupV1AndUnderEachDriversName(t *testing.T) {
	for cgroup, dir := range map[string]string{"/kube": "/kube", "/a/b": "/a/b", "/node-kube": "/node.slice/node-kube.slice"} {
		h := limited(t, "kubeReserved: {memory: 1Gi}\nkubeReservedCgroup: "+cgroup+"\n",
			"--enforce-node-allocatable=pods,kube-reserved")
		file := "/sys/fs/cgroup/memory" + dir + "/memory.limit_in_bytes"
		h.Write(file, "1073741824")
		h.Apply(configFile("kubeReservedCgroup: " + cgroup + "\n"))
		if h.Read(file) != "-1" || h.Read(memoryMax) != "524288000" {
			t.Errorf("%s is %s, and another cgroup's limit %s", file, h.Read(file), h.Read(memoryMax))
		}
	}
}

func TestALimitGoesWithTheChangeThatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := limited(t, "", "")
		h.Install("sh", func(...string) (string, error) { return "", errors.New("exit status 1") })
		state := configFile(enforced + reserved)
		state.Checks = []v1alpha1.CheckState{{Name: "fails", Command: "false"}}
		if r := h.Try(state, v1alpha1.Restart); r.Outcome != transaction.RolledBack || h.Read(memoryMax) != "max" {
			t.Errorf("%s (%s), and memory.max is %s", r.Outcome, r.Message, h.Read(memoryMax))
		}
	})
}

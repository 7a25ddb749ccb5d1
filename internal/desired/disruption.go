package desired

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// An Impact is what a change of a service's keys needs.
type Impact struct {
	Disruption v1alpha1.Disruption
	// Key is the first changed key that needs as much.
	Key string
	// Changed names every key that differs, sorted.
	Changed []string
	// StateFiles, in the kubelet's root folder, must go while it is stopped, or it will not start.
	StateFiles []string
}

// The kubelet's state files, in its root folder.
const (
	CPUManagerState    = "cpu_manager_state"
	MemoryManagerState = "memory_manager_state"
)

// KubeletImpact judges a change between two sets of kubelet keys. A key that is missing has the
// kubelet's default.
func KubeletImpact(before, after []v1alpha1.KeyState) Impact {
	either := func(key, value string) bool {
		was, is := valueOf(before, key), valueOf(after, key)
		return was == value || is == value || strings.Contains(was+is, "${") // the node may make anything of that
	}
	differs := func(key, fallback string) bool {
		was, is := valueOf(before, key), valueOf(after, key)
		return was+is != fallback // one side is empty and the other names the default
	}
	staticCPU, staticMemory := either("cpuManagerPolicy", `"static"`), either("memoryManagerPolicy", `"Static"`)

	var impact Impact
	for _, path := range changedKeys(before, after) {
		key, level := strings.Join(path, "."), v1alpha1.Restart
		reserved := path[0] == "kubeReserved" || path[0] == "systemReserved"
		switch {
		case staticCPU && (strings.HasPrefix(key, "cpuManagerPolicy") || key == "reservedSystemCPUs" || reserved && strings.HasSuffix(key, ".cpu")):
			level = v1alpha1.Drain
			impact.clear(CPUManagerState)
		case staticMemory && (key == "memoryManagerPolicy" || key == "reservedMemory"):
			level = v1alpha1.Drain
			impact.clear(MemoryManagerState)
		case podPlacement[key] != "" && differs(key, podPlacement[key]):
			level = v1alpha1.Drain
		case key == "systemCgroups" && len(valueOf(after, key)) <= len(`""`) && differs(key, `""`):
			level = v1alpha1.Reboot // the processes that were moved stay where they are
		}
		impact.add(key, level)
	}
	return impact
}

// podPlacement holds the kubelet keys that running pods cannot follow, with their defaults.
var podPlacement = map[string]string{
	"cgroupDriver": `"cgroupfs"`, "cgroupsPerQOS": "true", "cgroupRoot": `""`,
	"topologyManagerPolicy": `"none"`, "topologyManagerScope": `"container"`, "rootDir": `"/var/lib/kubelet"`,
	"userNamespaces.idsPerPod": "65536",
}

// drainingFlags are the kubelet's flags whose change can need more than a restart, with their keys.
var drainingFlags = map[string][]string{
	"cpu-manager-policy": {"cpuManagerPolicy"}, "cpu-manager-policy-options": {"cpuManagerPolicyOptions"},
	"reserved-cpus": {"reservedSystemCPUs"}, "kube-reserved": {"kubeReserved", "cpu"}, "system-reserved": {"systemReserved", "cpu"},
	"memory-manager-policy": {"memoryManagerPolicy"}, "reserved-memory": {"reservedMemory"},
	"cgroup-driver": {"cgroupDriver"}, "cgroups-per-qos": {"cgroupsPerQOS"}, "cgroup-root": {"cgroupRoot"},
	"topology-manager-policy": {"topologyManagerPolicy"}, "topology-manager-scope": {"topologyManagerScope"},
	"system-cgroups": {"systemCgroups"}, "root-dir": {"rootDir"},
}

var reservedCPU = regexp.MustCompile(`(?:^|,)\s*cpu=([^,]*)`)

// WithKubeletFlags lays over keys those flags that matter to KubeletImpact. flag is asked for names with no dashes.
func WithKubeletFlags(keys []v1alpha1.KeyState, flag func(name string) (string, bool)) []v1alpha1.KeyState {
	keys = slices.Clone(keys)
	for name, path := range drainingFlags {
		value, ok := flag(name)
		if !ok {
			continue
		}
		if match := reservedCPU.FindStringSubmatch(value); match != nil {
			value = match[1]
		} else if len(path) > 1 && !strings.Contains(value, "${") {
			value = "" // it reserves no CPU
		}
		if name != "cgroups-per-qos" {
			value = string(encode(value))
		}
		keys = slices.DeleteFunc(keys, func(k v1alpha1.KeyState) bool { return slices.Equal(k.Path, path) })
		keys = append(keys, v1alpha1.KeyState{Path: path, Value: value})
	}
	return keys
}

// KubeletKeys returns a state's kubelet keys with its flags over them, for KubeletImpact.
func KubeletKeys(s v1alpha1.NodeState) []v1alpha1.KeyState {
	return WithKubeletFlags(s.Kubelet, func(name string) (string, bool) {
		for _, arg := range s.KubeletArgs {
			if arg.Name == name {
				return arg.Value, true
			}
		}
		return "", false
	})
}

// ContainerdImpact judges a change between two sets of containerd keys, in any version's tables.
// A key that is missing has containerd's default.
func ContainerdImpact(before, after []v1alpha1.KeyState) Impact {
	var impact Impact
	for _, path := range changedKeys(before, after) {
		key, last, level := strings.Join(path, "."), path[len(path)-1], v1alpha1.Restart
		was, is := valueOf(before, key), valueOf(after, key)
		inRuntime := slices.Contains(path, "runtimes")
		switch {
		case key == "root" && was+is != `"/var/lib/containerd"`, key == "state" && was+is != `"/run/containerd"`:
			level = v1alpha1.Reboot // running containers would be lost track of
		case last == "snapshotter" && !inRuntime && was+is != `"overlayfs"`:
			level = v1alpha1.Drain
		case last == "SystemdCgroup" && was+is != "false" && (slices.Contains(path, "runc") || was != "" && is != ""):
			level = v1alpha1.Drain // other runtimes have no pods yet when their table is new
		}
		impact.add(key, level)
	}
	return impact
}

func (i *Impact) add(key string, level v1alpha1.Disruption) {
	i.Changed = append(i.Changed, key)
	if level.Exceeds(i.Disruption) {
		i.Disruption, i.Key = level, key
	}
}

func (i *Impact) clear(file string) {
	if !slices.Contains(i.StateFiles, file) {
		i.StateFiles = append(i.StateFiles, file)
	}
}

func valueOf(keys []v1alpha1.KeyState, key string) string {
	for _, k := range keys {
		if strings.HasPrefix(key, k.Path[0]) && strings.Join(k.Path, ".") == key {
			return k.Value
		}
	}
	return ""
}

func changedKeys(before, after []v1alpha1.KeyState) [][]string {
	id := func(k v1alpha1.KeyState) string { return strings.Join(k.Path, "\x00") + "\x00" + k.Value }
	all, count := slices.Concat(before, after), map[string]int{}
	for _, k := range all {
		count[id(k)]++
	}
	var paths [][]string
	for _, k := range all {
		if count[id(k)] == 1 {
			paths = append(paths, k.Path)
		}
	}
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}

package kubelet

import (
	"fmt"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// memory measures memory.available as the kubelet does: all memory, less the root cgroup's working
// set. That counts the active page cache as used, which MemAvailable takes for free.
func memory(m *draft.Machine) (free, total int64) {
	info := numbers(m, "/proc/meminfo")
	total = info["MemTotal:"] << 10
	if used, ok := workingSet(m); ok {
		return max(0, total-used), total
	}
	return info["MemAvailable:"] << 10, total
}

// workingSet returns what the root cgroup uses, less its inactive page cache.
func workingSet(m *draft.Machine) (bytes int64, ok bool) {
	if stat := numbers(m, "/sys/fs/cgroup/memory.stat"); len(stat) > 0 { // version 2
		return stat["anon"] + stat["file"] - stat["inactive_file"], true
	}
	text, _ := m.FS.ReadFile("/sys/fs/cgroup/memory/memory.usage_in_bytes")
	if _, err := fmt.Sscan(string(text), &bytes); err != nil {
		return 0, false
	}
	return max(0, bytes-numbers(m, "/sys/fs/cgroup/memory/memory.stat")["total_inactive_file"]), true
}

// numbers reads a file of the kernel's that has a name and a number on each line. A missing one has none.
func numbers(m *draft.Machine, file string) map[string]int64 {
	text, _ := m.FS.ReadFile(file)
	all := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		var name string
		var number int64
		if _, err := fmt.Sscan(line, &name, &number); err == nil {
			all[name] = number
		}
	}
	return all
}

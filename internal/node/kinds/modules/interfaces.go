package modules

import (
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// hasInterface reports whether a module provides a virtual network interface, on the host or in a pod.
// Such an interface holds no reference to its module, and goes when the module is unloaded.
func hasInterface(m *draft.Machine, name string) bool {
	disk, provided := m.Disk(), linkKinds(m, name)
	interfaces, _ := disk.List("/sys/class/net") // the kernel is asked below in any case
	for _, device := range interfaces {
		uevent, _ := disk.ReadFile(path.Join("/sys/class/net", device, "uevent"))
		for line := range strings.Lines(string(uevent)) {
			if kind, ok := strings.CutPrefix(strings.TrimSpace(line), "DEVTYPE="); ok && slices.Contains(provided, kind) {
				return true
			}
		}
	}
	// Some kinds, such as ipip and macvlan, have no DEVTYPE, and sysfs shows one namespace.
	return slices.ContainsFunc(kindsInUse(m.FS.Dir()), func(kind string) bool { return slices.Contains(provided, kind) })
}

// linkKinds returns the names that the kernel may have for a module's interfaces.
func linkKinds(m *draft.Machine, name string) []string {
	kinds := []string{name}
	if other, differs := map[string]string{"bonding": "bond", "8021q": "vlan"}[name]; differs {
		kinds = append(kinds, other)
	}
	disk := m.Disk()
	release, _ := disk.ReadFile("/proc/sys/kernel/osrelease")
	aliases, _ := disk.ReadFile(path.Join("/lib/modules", strings.TrimSpace(string(release)), "modules.alias")) // an upgrade may have removed it
	for line := range strings.Lines(string(aliases)) {
		rest, isLink := strings.CutPrefix(strings.TrimSpace(line), "alias rtnl-link-")
		if kind, module, _ := strings.Cut(rest, " "); isLink && strings.ReplaceAll(module, "-", "_") == name {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

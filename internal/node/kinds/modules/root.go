package modules

import (
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// rootModules returns the modules without which the host could not mount its root, and so could not
// boot far enough to undo anything: that of the file system, and the drivers on the way to its disks.
func rootModules(m *draft.Machine) (names []string) {
	mounts, _ := m.FS.ReadFile("/proc/1/mountinfo") // with no answer, nothing is refused
	disk := m.Disk()
	for line := range strings.Lines(string(mounts)) {
		mount, fileSystem, _ := strings.Cut(line, " - ")
		fields, source := strings.Fields(mount), strings.Fields(fileSystem)
		if len(fields) < 5 || len(source) < 2 || fields[4] != "/" {
			continue
		}
		names = append(names, source[0])
		names = append(names, driversOf(disk, path.Join("/sys/dev/block", fields[2]))...)
		// btrfs gives its mounts a device number of their own.
		names = append(names, driversOf(disk, path.Join("/sys/class/block", path.Base(source[1])))...)
	}
	return names
}

// driversOf returns the modules that drive a block device, the devices above it and the disks that it is made of.
func driversOf(v draft.View, device string) (names []string) {
	dir, err := v.Resolve(device)
	if err != nil || !v.Exists(dir) {
		return nil
	}
	parts, _ := v.List(path.Join(dir, "slaves")) // a plain disk has none
	for _, part := range parts {
		names = append(names, driversOf(v, path.Join(dir, "slaves", part))...)
	}
	for ; dir != "/"; dir = path.Dir(dir) {
		if module, err := v.Resolve(path.Join(dir, "driver/module")); err == nil && path.Dir(module) == sysModule {
			names = append(names, path.Base(module))
		}
	}
	return names
}

// carries reports whether a module is one of names, or one that they depend on.
func carries(v draft.View, name string, names []string) bool {
	if slices.Contains(names, name) {
		return true
	}
	return slices.ContainsFunc(holders(v, name), func(holder string) bool { return carries(v, holder, names) })
}

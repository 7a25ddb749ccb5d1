package sysctl

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

const (
	ownDir = "/etc/sysctl.d"
	// usualName sorts after 99-sysctl.conf, through which distributions read /etc/sysctl.conf.
	usualName = "99-zz-nodeseal.conf"
)

// bootDirs are where a boot looks. A file hides one of its name in the folders before it.
var bootDirs = []string{"/lib/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d", "/run/sysctl.d", ownDir}

// bootFile returns a path at which the wanted values win at boot, which reads all files in the order
// of their names. Where a later file would undo one, as 999-cloud.conf might, ours follows that.
func bootFile(v draft.View, want map[string]string) string {
	files := map[string]string{}
	for _, dir := range bootDirs {
		names, _ := v.List(dir) // a boot finds nothing there either
		for _, name := range names {
			if name > usualName && path.Ext(name) == ".conf" {
				files[name] = path.Join(dir, name)
			}
		}
	}
	ours := usualName
	for _, name := range slices.Sorted(maps.Keys(files)) {
		text, _ := v.ReadFile(files[name]) // a mask is a link to a device
		if undoes(string(text), want) {
			ours = name + "-nodeseal.conf"
		}
	}
	return path.Join(ownDir, ours)
}

// undoes reports whether a file takes a wanted value away. A pattern does not, since systemd lets
// it pass over the names that any file gives in full.
func undoes(text string, want map[string]string) bool {
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		name := desired.SysctlName(strings.TrimPrefix(strings.TrimSpace(key), "-"))
		if wanted, ok := want[name]; ok && oneLine(wanted) != oneLine(value) {
			return true
		}
		if _, ok := want[twins[name]]; ok {
			return true
		}
	}
	return false
}

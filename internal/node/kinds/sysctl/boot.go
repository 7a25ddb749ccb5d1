package sysctl

import (
	"iter"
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
	undoneBy := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		text, _ := v.ReadFile(files[file]) // a mask is a link to a device
		for name, value := range assignments(string(text)) {
			if _, ok := want[twins[name]]; ok {
				undoneBy[twins[name]] = file
			}
			if wanted, ok := want[name]; ok && oneLine(wanted) == value {
				delete(undoneBy, name)
			} else if ok {
				undoneBy[name] = file
			}
		}
	}
	if len(undoneBy) == 0 {
		return path.Join(ownDir, usualName)
	}
	return path.Join(ownDir, slices.Max(slices.Collect(maps.Values(undoneBy)))+"-nodeseal.conf")
}

// assignments yields the names and values of a file. A pattern needs no matching, since systemd lets
// it pass over the names that any file gives in full.
func assignments(text string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.Lines(text) {
			key, value, ok := strings.Cut(line, "=")
			if ok && !yield(desired.SysctlName(strings.TrimPrefix(strings.TrimSpace(key), "-")), oneLine(value)) {
				return
			}
		}
	}
}

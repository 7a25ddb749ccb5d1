package ntp

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

const timesyncdDropIn = "/etc/systemd/timesyncd.conf.d/zz-nodeseal.conf"

// systemdDirs hold timesyncd's files. A file hides those of its name in the folders after its own.
var systemdDirs = []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd"}

func claimTimesyncd(d *draft.Draft, file string, wanted []string) error {
	if len(wanted) == 0 {
		return nil
	}
	// What is under /run may be gone after a boot.
	if have, last := timesyncdServers(d.View); slices.Equal(have, wanted) && !volatile(last) {
		return nil
	}
	// An empty assignment drops the servers of the files before it.
	return d.Own(file, draft.File(fmt.Appendf(nil, "%s[Time]\nNTP=\nNTP=%s\n", draft.Header, strings.Join(wanted, " "))))
}

// timesyncdServers returns those that the host's files name, and the last file that has a say in them.
func timesyncdServers(v draft.View) (have []string, last string) {
	for _, file := range timesyncdFiles(v) {
		for _, line := range linesOf(v, file) {
			key, value, _ := strings.Cut(line, "=")
			if strings.TrimSpace(key) != "NTP" {
				continue
			}
			words := strings.Fields(value)
			if len(words) == 0 {
				have = nil
			}
			have, last = append(have, words...), file
		}
	}
	return have, last
}

// timesyncdFiles returns the files in the order in which timesyncd reads them.
func timesyncdFiles(v draft.View) []string {
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(systemdDirs) {
		for _, file := range v.Glob(dir + "/timesyncd.conf.d/*.conf") {
			dropIns[path.Base(file)] = file
		}
	}
	files := []string{"/etc/systemd/timesyncd.conf"}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	return files
}

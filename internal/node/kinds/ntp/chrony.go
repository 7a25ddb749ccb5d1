package ntp

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// includedTopic notes the included files in which lines are off, each with chrony's main file. They
// must be restored even if nothing includes them any more.
const includedTopic = "chrony includes"

// claimChrony keeps the host's own line for a wanted server, which may name a key.
func claimChrony(d *draft.Draft, file string, wanted []string) error {
	lines, err := d.Unamend(file)
	if err != nil {
		return err
	}
	if err := claimIncluded(d, file, wanted); err != nil || len(wanted) == 0 {
		return err
	}
	var add []string
	for _, server := range wanted {
		if !slices.ContainsFunc(lines, func(line string) bool { return source(line) == server }) {
			add = append(add, "server "+server+" iburst")
		}
	}
	return d.Amend(file, unwanted(d, file, wanted), add)
}

// claimIncluded edits the included files, since turning an include off would take its other directives too.
func claimIncluded(d *draft.Draft, main string, wanted []string) error {
	files, noted := included(d.View, main), d.Noted(includedTopic)
	for _, file := range slices.Concat(files, slices.Sorted(maps.Keys(noted))) {
		if !slices.Contains(files, file) && noted[file] != main || len(d.TurnedOff(file)) == 0 {
			continue
		}
		if _, err := d.Unamend(file); err != nil {
			return err
		}
	}
	for _, file := range files {
		off := unwanted(d, file, wanted)
		if len(wanted) == 0 || !editable(file) || given(d, file) || !slices.ContainsFunc(linesOf(d.View, file), off) {
			continue
		}
		if err := d.Amend(file, off, nil); err != nil {
			return err
		}
		d.Note(includedTopic, file, main)
	}
	return nil
}

// editable is false for a file that a package's upgrade or a boot replaces, or that may be read-only.
func editable(file string) bool {
	packaged := strings.HasPrefix(file, "/usr/") || strings.HasPrefix(file, "/lib/")
	return strings.HasPrefix(file, "/usr/local/") || !packaged && !volatile(file)
}

// given reports whether Git sets a whole file, whose servers are then wanted too.
func given(d *draft.Draft, file string) bool {
	_, owned := d.Plan().Owned.Paths[file]
	return owned
}

// includesChange reports whether other lines are off in the included files than before.
func includesChange(d *draft.Draft, main string) bool {
	return slices.ContainsFunc(included(d.View, main), func(file string) bool {
		return !slices.Equal(d.Host.TurnedOff(file), d.TurnedOff(file))
	})
}

// reportOthers tells of the included files whose servers could not be turned off.
func reportOthers(d *draft.Draft, main string, wanted []string) {
	for _, file := range included(d.View, main) {
		if len(wanted) > 0 && !given(d, file) && slices.ContainsFunc(linesOf(d.View, file), unwanted(d, file, wanted)) {
			d.Unmet(fmt.Sprintf("chrony also uses the servers in %s, which a package or a boot would write again; have chrony stop including it", file))
		}
	}
}

// included returns the resolved files that include and confdir bring in, at any depth, but for DHCP's.
func included(v draft.View, main string) []string {
	first, _ := v.Resolve(main) // what cannot be resolved has no lines
	files := []string{first}
	for i := 0; i < len(files); i++ {
		for _, line := range linesOf(v, files[i]) {
			for _, name := range includedBy(v, line) {
				if file, err := v.Resolve(name); err == nil && !fromDHCP(file) && !slices.Contains(files, file) {
					files = append(files, file)
				}
			}
		}
	}
	return files[1:]
}

func includedBy(v draft.View, line string) (files []string) {
	switch name, args := directive(line); name {
	case "include":
		return v.Glob(args[0])
	case "confdir":
		for _, dir := range args {
			for _, file := range v.Glob(path.Join(dir, "*.conf")) {
				hidden := slices.ContainsFunc(files, func(earlier string) bool { return path.Base(earlier) == path.Base(file) })
				if !hidden {
					files = append(files, file)
				}
			}
		}
	}
	return files
}

// unwanted returns what picks the lines of a file that give chrony other servers.
func unwanted(d *draft.Draft, file string, wanted []string) func(line string) bool {
	other := func(line string) bool { return source(line) != "" && !slices.Contains(wanted, source(line)) }
	return func(line string) bool {
		name, dirs := directive(line)
		if name != "sourcedir" {
			return other(line)
		}
		return slices.ContainsFunc(dirs, func(dir string) bool {
			if fromDHCP(dir) {
				return false
			}
			if volatile(dir) && slices.Contains(d.Host.TurnedOff(file), line) {
				return true // it is empty for a while after each boot
			}
			return slices.ContainsFunc(d.Glob(path.Join(dir, "*.sources")), func(sources string) bool {
				return slices.ContainsFunc(linesOf(d.View, sources), other)
			})
		})
	}
}

func volatile(name string) bool {
	return strings.HasPrefix(name, "/run/") || strings.HasPrefix(name, "/var/run/")
}

// fromDHCP reports whether a path is for servers that are left to the network's configuration, as
// they are with timesyncd.
func fromDHCP(name string) bool { return volatile(name) && strings.Contains(name, "dhcp") }

func linesOf(v draft.View, file string) []string {
	text, _ := v.ReadFile(file) // what cannot be read says nothing to chrony either
	return strings.Split(string(text), "\n")
}

// directive returns the name and the arguments of a line that has both.
func directive(line string) (name string, args []string) {
	if words := strings.Fields(line); len(words) > 1 {
		return strings.ToLower(words[0]), words[1:]
	}
	return "", nil
}

// source returns the time source that a line names, if it names one.
func source(line string) string {
	if name, args := directive(line); slices.Contains([]string{"server", "pool", "peer"}, name) {
		return args[0]
	}
	return ""
}

package sysctl

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// ReadBack asks the kernel for each parameter, and systemd-sysctl for the files that would undo it at the next boot.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, owned draft.Owned) ([]draft.Reading, error) {
	var all []draft.Reading
	later := laterLines(bootConfig(ctx, m), ownFile(owned))
	for name, text := range state.Sysctl {
		have, err := get(ctx, m, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // it comes and goes with a module or an interface
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		wanted, seen := oneLine(text), owned.Values[parameters.Name][name].Seen
		r := draft.Reading{Setting: desired.Setting{Area: "sysctl", Name: name}, Found: have, InForce: holds(name, have, wanted, seen)}
		switch line, undone := later[name]; {
		case !undone || line.value == wanted || line.value == seen:
		case r.InForce:
			r.InForce, r.Found, r.Winner = false, line.value+" for the next boot", line.file
		case line.value == have:
			r.Winner = line.file
		}
		all = append(all, r)
	}
	return all, nil
}

// holds takes what the kernel showed just after the write, which is seen, for its spelling or rounding of the
// wanted value. Huge pages are the exception: the kernel takes any count, and reserves what it can.
func holds(name, have, wanted, seen string) bool {
	if count, err := strconv.ParseInt(wanted, 0, 64); err == nil && strings.HasPrefix(name, "vm.nr_hugepages") {
		return have == strconv.FormatInt(count, 10)
	}
	return have == wanted || have == seen
}

// bootConfig returns the files that the next boot reads, in their order, each after a comment with its path.
// It is empty on a host whose systemd cannot tell.
func bootConfig(ctx context.Context, m *draft.Machine) string {
	for _, program := range []string{"/usr/lib/systemd/systemd-sysctl", "/lib/systemd/systemd-sysctl"} {
		if m.FS.Exists(program) {
			text, _ := m.Ask(ctx, program, "--cat-config", "--no-pager") // one that is too old does not know the option
			return text
		}
	}
	return ""
}

// ownFile returns the name of the file that has our values. It may be on disk only once they are proven.
func ownFile(owned draft.Owned) string {
	name := usualName
	for file := range owned.Paths {
		if path.Base(path.Dir(file)) == path.Base(ownDir) && strings.HasSuffix(file, ".conf-nodeseal.conf") {
			name = max(name, path.Base(file))
		}
	}
	return name
}

// fileHeader is how systemd names a file, and in newer versions the target of its link.
var fileHeader = regexp.MustCompile(`^# (/.*?/sysctl\.d/[^/]+\.conf)(?: -> .*)?$`)

type bootLine struct{ file, value string }

// laterLines returns the last line for each parameter in the files whose names follow ours.
func laterLines(config, ours string) map[string]bootLine {
	lines, file, afterGap := map[string]bootLine{}, "", true
	for line := range strings.Lines(config) {
		line = strings.TrimSpace(line)
		if match := fileHeader.FindStringSubmatch(line); match != nil && afterGap {
			file = match[1]
		}
		afterGap = line == ""
		if file == "" || path.Base(file) <= ours {
			continue
		}
		for name, value := range assignments(line) {
			lines[name] = bootLine{file, value}
		}
	}
	return lines
}

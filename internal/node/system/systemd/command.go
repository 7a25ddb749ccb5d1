package systemd

import (
	"bytes"
	"context"
	"encoding/hex"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// Gone reports whether a view has no file for a unit, or for its template.
func Gone(v draft.View, unit string) bool {
	template := instance.ReplaceAllString(unit, "@$1")
	return !slices.ContainsFunc(desired.UnitDirs, func(dir string) bool {
		return v.Exists(path.Join(dir, unit)) || v.Exists(path.Join(dir, template))
	})
}

// Missing reports whether a unit will not be there to start: the draft has no file for it, and
// no generator has made one.
func Missing(ctx context.Context, d *draft.Draft, unit string) bool {
	if !d.Live || !Gone(d.View, unit) {
		return false
	}
	status, err := Show(ctx, d.Machine, unit)
	// A package may go with no daemon-reload, and so leave its unit loaded.
	return err == nil && (status.Load != "loaded" || d.Grounded() && status.FileState != "generated")
}

// A CommandLine is a program and its arguments.
type CommandLine []string

// Flag returns the last value given to a flag with any of the names. One with no value is "true".
func (c CommandLine) Flag(names ...string) (value string, ok bool) {
	values := c.Values(names...)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

// Values returns each value given to a flag with any of the names.
func (c CommandLine) Values(names ...string) (values []string) {
	for i, arg := range c {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			values = append(values, value)
		case i+1 < len(c) && !strings.HasPrefix(c[i+1], "-"):
			values = append(values, c[i+1])
		default:
			values = append(values, "true")
		}
	}
	return values
}

// ExecStart returns what a service would run with the files of a view, and nothing if there is no
// such service. It reads files, not systemd, so it also answers for a change not yet made, at
// boot, and in a folder.
func ExecStart(v draft.View, service string) CommandLine {
	var start string
	var envFiles []string
	env := map[string]string{}
	for _, option := range Options(v, service) {
		switch {
		case option.Section != "Service":
		case option.Name == "ExecStart":
			start = option.Value
		case option.Name == "Environment" && option.Value == "":
			clear(env)
		case option.Name == "Environment":
			for _, word := range words(option.Value) {
				name, value, _ := strings.Cut(word, "=")
				env[name] = value
			}
		case option.Name == "EnvironmentFile" && option.Value == "":
			envFiles = nil
		case option.Name == "EnvironmentFile":
			envFiles = append(envFiles, strings.TrimPrefix(option.Value, "-"))
		}
	}
	for _, name := range envFiles {
		text, _ := v.ReadFile(name) // a file that systemd cannot read sets nothing either
		for _, match := range assignment.FindAllStringSubmatch(strings.ReplaceAll(string(text), "\\\n", ""), -1) {
			env[match[1]] = match[2] + match[3] + strings.TrimSpace(match[4])
		}
	}
	env["$"] = "$"
	var line CommandLine
	for _, word := range words(strings.TrimLeft(start, "-@:+!")) {
		if name, bare := strings.CutPrefix(word, "$"); bare && !strings.ContainsAny(name, "{$") {
			line = append(line, words(env[name])...)
		} else {
			line = append(line, os.Expand(word, func(name string) string { return env[name] }))
		}
	}
	return line
}

// MainProcess returns the command line of a running service, or nothing.
func MainProcess(ctx context.Context, m *draft.Machine, service string) CommandLine {
	pid, err := Ctl(ctx, m, "show --value --property=MainPID", service)
	if err != nil {
		return nil
	}
	line, err := m.FS.ReadFile(path.Join("/proc", strings.TrimSpace(pid), "cmdline"))
	if err != nil {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

var (
	instance   = regexp.MustCompile(`@.*(\.\w+)$`)
	assignment = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))`)
	word       = regexp.MustCompile(`(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s"'])+`)
	quoting    = regexp.MustCompile(`\\x[0-9a-f]{2}|\\.|%%|["']`)
)

func words(text string) []string {
	found := word.FindAllString(strings.ReplaceAll(text, "\\\n", " "), -1)
	for i := range found {
		found[i] = quoting.ReplaceAllStringFunc(found[i], unquote)
	}
	return found
}

func unquote(token string) string {
	if c, err := hex.DecodeString(strings.TrimPrefix(token, `\x`)); err == nil && len(c) == 1 {
		return string(c)
	}
	return token[1:]
}

// Files returns the paths of a unit and its drop-ins, in the order that they count.
func Files(v draft.View, service string) []string {
	main, dropIns := "", map[string]string{}
	for _, dir := range slices.Backward(desired.UnitDirs) {
		if v.Exists(path.Join(dir, service)) {
			main = path.Join(dir, service)
		}
		names, _ := v.List(path.Join(dir, service+".d"))
		for _, name := range names {
			if strings.HasSuffix(name, ".conf") {
				dropIns[name] = path.Join(dir, service+".d", name)
			}
		}
	}
	if main == "" {
		return nil
	}
	files := []string{main}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[name])
	}
	return files
}

// Options returns the lines of a unit's Files.
func Options(v draft.View, service string) (options []*unit.UnitOption) {
	for _, name := range Files(v, service) {
		text, _ := v.ReadFile(name) // a mask is a link to a device
		parsed, _ := unit.DeserializeOptions(bytes.NewReader(text))
		options = append(options, parsed...)
	}
	return options
}

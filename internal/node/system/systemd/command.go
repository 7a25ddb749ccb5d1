package systemd

import (
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/desired/unitfile"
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

// Values returns each value given to a flag with any of the names. As in Kubernetes' programs, an
// underscore in a flag's name stands for a dash.
func (c CommandLine) Values(names ...string) (values []string) {
	for i, arg := range c {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, strings.ReplaceAll(name, "_", "-")):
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
// boot, and in a folder. It sees through a shell whose script is one plain command.
func ExecStart(v draft.View, service string) CommandLine {
	line, env := started(v, service)
	if script, ok := line.Script(); ok {
		if command := plainCommand(script, env); len(command) > 0 {
			return command
		}
	}
	return line
}

// TakesFlags reports whether words at the end of a service's ExecStart can reach its program. After
// a shell's script they do only if the script passes them on.
func TakesFlags(v draft.View, service string) bool {
	line, _ := started(v, service)
	script, ok := line.Script()
	return !ok || allArguments.MatchString(script)
}

// started returns the process that systemd itself starts for a service, and its environment.
func started(v draft.View, service string) (CommandLine, map[string]string) {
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
			for _, word := range unitfile.Words(option.Value) {
				name, value, _ := strings.Cut(word, "=")
				env[name] = value
			}
		case option.Name == "EnvironmentFile" && option.Value == "":
			envFiles = nil
		case option.Name == "EnvironmentFile":
			pattern := strings.ReplaceAll(strings.TrimPrefix(option.Value, "-"), "[!", "[^")
			envFiles = append(envFiles, v.Glob(pattern)...)
		}
	}
	for _, name := range envFiles {
		text, _ := v.ReadFile(name) // a file that systemd cannot read sets nothing either
		maps.Copy(env, unitfile.Environment(text))
	}
	return unitfile.Command(start, env), env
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
	instance     = regexp.MustCompile(`@.*(\.\w+)$`)
	allArguments = regexp.MustCompile(`\$\{?[@*]`)
)

// Files returns the paths whose change restarts a service: its unit, and the drop-ins that are its own.
func Files(v draft.View, service string) []string {
	return slices.DeleteFunc(allFiles(v, service), func(file string) bool { return path.Base(path.Dir(file)) == "service.d" })
}

// allFiles returns the paths of a unit and its drop-ins, in the order that they count.
func allFiles(v draft.View, service string) []string {
	main, dropIns := "", map[string]string{}
	// Of two files with one name the later wins: the unit's over its template's, and those over the ones for all services.
	for _, name := range slices.Compact([]string{"service", instance.ReplaceAllString(service, "@$1"), service}) {
		for _, dir := range slices.Backward(desired.UnitDirs) {
			if name != "service" && v.Exists(path.Join(dir, name)) {
				main = path.Join(dir, name)
			}
			for _, file := range v.Glob(path.Join(dir, name+".d", "*.conf")) {
				dropIns[path.Base(file)] = file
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

// Options returns the lines of a unit and of all its drop-ins.
func Options(v draft.View, service string) (options []unitfile.Option) {
	for _, name := range allFiles(v, service) {
		text, _ := v.ReadFile(name) // a mask is a link to a device
		options = append(options, unitfile.Parse(text)...)
	}
	return options
}

package services

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/desired/unitfile"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// ReadBack asks systemd for the units' directives, and the running kubelet for its flags.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, owned draft.Owned) ([]draft.Reading, error) {
	d := draft.Settled(m, state, owned)
	all, err := readFlags(ctx, d)
	if err != nil {
		return nil, err
	}
	for _, unit := range []string{systemd.Containerd, systemd.Kubelet} {
		lines, _ := wanted(d, unit) // a value that cannot be had is not asked for
		if len(lines) == 0 {
			continue
		}
		u, err := load(ctx, d, unit)
		if err != nil {
			return nil, err
		}
		for _, l := range lines {
			if reading, told := u.read(l); told {
				all = append(all, reading)
			}
		}
	}
	return all, nil
}

func readFlags(ctx context.Context, d *draft.Draft) (all []draft.Reading, _ error) {
	flags, _ := wantedFlags(d) // a value that cannot be had is not asked for
	if len(flags) == 0 {
		return nil, nil
	}
	process, runs, err := systemd.FindToAsk(ctx, d.Machine, systemd.Kubelet, "kubelet")
	if !runs {
		return nil, err
	}
	next := systemd.ExecStart(d.Host, systemd.Kubelet)
	isDirect := len(next) > 0 && next[0] == process.Line[0]
	for _, f := range flags {
		found, ok := kubelet.HasFlag(process.Line, f.name, f.value)
		reading := draft.Reading{Setting: desired.Setting{Area: "kubelet flag", Name: f.name}, InForce: ok}
		if found != "" {
			reading.Found = desired.ShowKubeletFlag(f.name, found)
		}
		_, comes := kubelet.HasFlag(next, f.name, f.value)
		switch {
		case ok:
		case !isDirect && len(next) > 0:
			reading.Winner = next[0]
		case comes && process.OlderThan(d.Machine, systemd.Files(d.Host, systemd.Kubelet)...):
			if impact := flagImpact(process.Line, next); len(impact.StateFiles) == 0 {
				reading.Stale, reading.Needs = systemd.Kubelet, impact.Disruption
			}
		}
		all = append(all, reading)
	}
	return all, nil
}

// flagImpact is that of a restart with another command line, going by the flags alone.
func flagImpact(before, after systemd.CommandLine) desired.Impact {
	keys := func(line systemd.CommandLine) []v1alpha1.KeyState {
		return desired.WithKubeletFlags(nil, func(name string) (string, bool) { return line.Flag("--" + name) })
	}
	return desired.KubeletImpact(keys(before), keys(after))
}

// A loadedUnit is a service as systemd has it.
type loadedUnit struct {
	properties map[string]string
	// files are those that systemd says it has read, in order. They may lie where no plan looks.
	files []loadedFile
	// environment is that of the running program, or nil.
	environment       []string
	changedSinceStart bool
	// variableFiles has the EnvironmentFile that sets each variable last.
	variableFiles map[string]string
}

type loadedFile struct {
	path    string
	options []unitfile.Option
}

func load(ctx context.Context, d *draft.Draft, unit string) (loadedUnit, error) {
	u := loadedUnit{properties: map[string]string{}, variableFiles: map[string]string{}}
	out, err := systemd.Ctl(ctx, d.Machine, "show --all", unit)
	if err != nil {
		return u, err
	}
	for line := range strings.Lines(out) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		u.properties[name] = value
		if name == "EnvironmentFiles" { // a line for each
			pattern, _, _ := strings.Cut(value, " (ignore_errors=")
			u.readVariables(d.Host, pattern)
		}
	}
	paths := strings.Fields(u.properties["FragmentPath"] + " " + u.properties["DropInPaths"])
	for _, file := range paths {
		text, _ := d.Host.ReadFile(file) // one that has gone sets nothing
		u.files = append(u.files, loadedFile{file, unitfile.Parse(text)})
	}
	if process, runs := systemd.Find(ctx, d.Machine, unit, strings.TrimSuffix(unit, ".service")); runs {
		u.environment = process.Environment(d.Machine)
		u.changedSinceStart = process.OlderThan(d.Machine, paths...)
	}
	return u, nil
}

func (u loadedUnit) readVariables(v draft.View, pattern string) {
	for _, file := range v.Glob(pattern) {
		text, _ := v.ReadFile(file) // one that cannot be read sets nothing
		for name := range unitfile.Environment(text) {
			u.variableFiles[name] = file
		}
	}
}

func (u loadedUnit) read(l v1alpha1.DirectiveState) (_ draft.Reading, told bool) {
	reading := draft.Reading{Setting: desired.Setting{Area: "service", Name: l.Unit + " " + l.Name}}
	if len(u.files) == 0 {
		return reading, false
	}
	if l.Section == "Install" {
		return reading, false // the links are compared, and only a boot follows them
	}
	var options []unitfile.Option
	last := ""
	for _, f := range u.files {
		options = append(options, f.options...)
		if slices.ContainsFunc(f.options, func(o unitfile.Option) bool { return o.Section == l.Section && o.Name == l.Name }) {
			last = f.path
		}
	}
	values := inForce(options, l)
	shown, verdict := compare(l, u.properties)
	inFiles := hasLine(values, l)
	reading.InForce = verdict == same
	if verdict == cannotTell {
		reading.InForce = inFiles
	}
	reading.Found = cmp.Or(shown, strings.Join(values, "\n"))
	if !inFiles && !reading.InForce {
		reading.Winner = last
	}
	if l.Name == "Environment" {
		reading = u.readEnvironment(l, reading)
	}
	return reading, true
}

// hasLine is for a unit that systemd has loaded, whose command line has the wanted flags after the wanted text.
func hasLine(values []string, l v1alpha1.DirectiveState) bool {
	if l.Name == "ExecStart" && len(values) > 0 {
		have, want := fields(values[len(values)-1]), fields(l.Values[0])
		return len(have) >= len(want) && slices.Equal(have[:len(want)], want)
	}
	return !lacks(values, l)
}

// readEnvironment goes by the process, since an EnvironmentFile wins over every line. It tells names, and no values.
func (u loadedUnit) readEnvironment(l v1alpha1.DirectiveState, reading draft.Reading) draft.Reading {
	wanted := map[string]string{}
	var names, differing []string
	for _, line := range l.Values {
		for _, word := range unitfile.Words(line) {
			name, _, _ := strings.Cut(word, "=")
			wanted[name], names = word, append(names, name)
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for _, name := range names {
		if u.environment != nil && !slices.Contains(u.environment, wanted[name]) {
			differing = append(differing, name)
		}
	}
	switch {
	case len(differing) > 0:
		reading.InForce, reading.Found = false, "another value of "+strings.Join(differing, ", ")
		reading.Winner = cmp.Or(u.variableFiles[differing[0]], reading.Winner)
		if reading.Winner == "" && u.changedSinceStart {
			reading.Stale, reading.Needs = l.Unit, u.restartNeeds(l.Unit)
		}
	case reading.InForce:
		reading.Found = "the wanted " + cmp.Or(strings.Join(names, ", "), "empty list")
	default:
		reading.Found = "other variables"
	}
	return reading
}

func (u loadedUnit) restartNeeds(unit string) v1alpha1.Disruption {
	if unit == systemd.Containerd && desired.KillsContainers(u.properties["KillMode"]) {
		return v1alpha1.Drain
	}
	return v1alpha1.Restart
}

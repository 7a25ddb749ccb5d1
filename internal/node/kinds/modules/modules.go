// Package modules is the kind of setting for kernel modules: loaded, forbidden, or given options.
package modules

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/grub"
)

// Of several install or softdep lines kmod takes the first, and of several options the kernel the last.
const (
	loadFile      = "/etc/modules-load.d/nodeseal.conf"
	blacklistFile = "/etc/modprobe.d/00-nodeseal-blacklist.conf"
	optionsFile   = "/etc/modprobe.d/zz-nodeseal.conf"
)

// Kind sets NodeState.Modules.
var Kind = draft.Kind{Claim: claim, Probes: probes, Actions: []*draft.Action{load, unload, initramfs}}

// foundTopic notes the options that a module had before they were asked for. The topic of load notes
// the modules that were not loaded when the transaction began, and that of unload those that were
// loaded when they were forbidden.
const foundTopic = "module options found"

func claim(ctx context.Context, d *draft.Draft) error {
	if len(d.Want.Modules)+len(d.Base.State.Modules) == 0 {
		return nil
	}
	if err := claimFiles(d); err != nil {
		return err
	}
	p := planner{Draft: d, before: byName(d.Base.State), after: byName(d.Want)}
	if !d.Live {
		for _, m := range d.Want.Modules {
			if m.Autoload {
				d.LeaveOut("load module %s", m.Name)
			}
		}
		return nil
	}
	all := maps.Clone(p.before)
	maps.Copy(all, p.after)
	names := slices.Sorted(maps.Keys(all))
	// What is forbidden goes first: it may hold the device that another module is for.
	for _, pass := range []func(name string) error{p.refuseBuiltIn, p.refuseRoot, p.forbid, p.provide} {
		for _, name := range names {
			if err := pass(name); err != nil {
				return err
			}
		}
	}
	if p.rebootFor == "" {
		return nil
	}
	// The initramfs loads modules too, by its own copy of modprobe.d.
	step := draft.Step{Verb: "rebuild the initramfs for", Name: "module " + p.rebootFor, Lasting: grub.Obstacle(ctx, d.Machine) != nil}
	return d.Step(initramfs, step, struct{}{}, v1alpha1.Reboot)
}

func claimFiles(d *draft.Draft) error {
	texts := map[string]string{}
	for _, m := range d.Want.Modules {
		if m.Autoload {
			texts[loadFile] += m.Name + "\n"
		}
		if m.Blacklist {
			// blacklist stops only aliases. install stops the name, but not for a module with soft dependencies.
			texts[blacklistFile] += fmt.Sprintf("blacklist %[1]s\ninstall %[1]s /bin/false\nsoftdep %[1]s pre: post:\n", m.Name)
		}
		if len(m.Options) > 0 {
			texts[optionsFile] += fmt.Sprintf("options %s %s\n", m.Name, strings.Join(m.Options, " "))
		}
	}
	d.PutFirst(path.Dir(optionsFile)) // modprobe reads them, so they cannot wait for the proof
	d.PutLast(loadFile)
	for _, file := range slices.Sorted(maps.Keys(texts)) {
		if err := d.Own(file, draft.File([]byte(draft.Header+texts[file]))); err != nil {
			return err
		}
	}
	return nil
}

func byName(state v1alpha1.NodeState) map[string]v1alpha1.ModuleState {
	modules := map[string]v1alpha1.ModuleState{}
	for _, m := range state.Modules {
		modules[m.Name] = m
	}
	return modules
}

// A planner works out what the running kernel needs.
type planner struct {
	*draft.Draft
	before, after map[string]v1alpha1.ModuleState
	unloading     []string
	rebootFor     string
}

// refuseBuiltIn spares a setting that is applied already, so that a new kernel blocks no other change.
func (p *planner) refuseBuiltIn(name string) error {
	before, after := p.before[name], p.after[name]
	switch {
	case after.Blacklist && !before.Blacklist && builtIn(p.Host, name):
		return fmt.Errorf("module %s is built into the kernel, where a blacklist does nothing; the kernel argument initcall_blacklist can stop it", name)
	case len(after.Options) > 0 && !slices.Equal(before.Options, after.Options) && builtIn(p.Host, name):
		return fmt.Errorf("module %s is built into the kernel; give its options in kernelargs, as %[1]s.%s", name, after.Options[0])
	}
	return nil
}

// refuseRoot judges going back too: such a blacklist would leave nothing to go back with.
func (p *planner) refuseRoot(name string) error {
	isNew := p.after[name].Blacklist && !p.before[name].Blacklist
	if isNew && loaded(p.Host, name) && carries(p.Host, name, rootModules(p.Machine)) {
		return fmt.Errorf("the root file system needs module %s, so the node would not boot; take the blacklist out, or select other nodes", name)
	}
	return nil
}

func (p *planner) forbid(name string) error {
	if !p.after[name].Blacklist {
		return nil
	}
	isLoaded := loaded(p.Host, name)
	if p.Noted(unload.Name)[name] != "" || isLoaded && !p.before[name].Blacklist {
		p.Note(unload.Name, name, "was loaded")
	}
	if !isLoaded || slices.Contains(p.unloading, name) {
		return nil
	}
	p.Expect(goneTopic, name, "")
	if !p.idle(name) {
		p.rebootFor = cmp.Or(p.rebootFor, name)
		return nil
	}
	for _, holder := range holders(p.Host, name) {
		if err := p.forbid(holder); err != nil {
			return err
		}
	}
	p.unloading = append(p.unloading, name)
	return p.Step(unload, draft.Step{Verb: "unload", Name: "module " + name}, module{Name: name}, v1alpha1.Restart)
}

// idle reports whether nothing uses a module but others that are forbidden and idle.
func (p *planner) idle(name string) bool {
	above := holders(p.Host, name)
	return unused(p.Machine, p.Host, name, len(above)) &&
		!slices.ContainsFunc(above, func(holder string) bool { return !p.after[holder].Blacklist || !p.idle(holder) })
}

func (p *planner) provide(name string) error {
	after := p.after[name]
	switch {
	case after.Blacklist:
		return nil
	case loaded(p.Host, name):
		p.compareOptions(name)
		return nil
	}
	p.Note(load.Name, name, "was not loaded")
	if !after.Autoload && p.Noted(unload.Name)[name] == "" || builtIn(p.Host, name) {
		return nil
	}
	// Only a module that is newly asked for may fail a new state: the rest must not block a revert.
	m := module{Name: name, Optional: !after.Autoload || p.before[name].Autoload && !p.Base.Baked && !p.Repairs()}
	return p.Step(load, draft.Step{Verb: "load", Name: "module " + name}, m, v1alpha1.NoDisruption)
}

// compareOptions asks for a reboot if a loaded module has other options than it should. Loading it
// anew would be quicker, but takes with it the bonds, bridges and tunnels that its use count leaves out.
func (p *planner) compareOptions(name string) {
	if p.Grounded() && p.Noted(load.Name)[name] != "" {
		return // it has just been loaded, with the new files
	}
	before, after := p.before[name].Options, p.after[name].Options
	found := strings.Fields(p.Noted(foundTopic)[name])
	for _, option := range before {
		if !names(after, option) && !slices.Contains(found, option) {
			p.rebootFor = cmp.Or(p.rebootFor, name)
		}
	}
	for _, option := range after {
		have, readable := parameter(p.Machine, name, option)
		switch {
		case slices.Contains(before, option):
		case !readable || !reads(option, have):
			p.rebootFor = cmp.Or(p.rebootFor, name)
			if readable {
				p.Expect(optionTopic, name+" "+option, have)
			}
		case !names(before, option):
			found = append(found, option)
		}
	}
	if found = slices.DeleteFunc(found, func(option string) bool { return !slices.Contains(after, option) }); len(found) > 0 {
		p.Note(foundTopic, name, strings.Join(found, " "))
	}
}

// names reports whether options give any value to the parameter of another.
func names(options []string, option string) bool {
	return slices.ContainsFunc(options, func(other string) bool { return parameterName(other) == parameterName(option) })
}

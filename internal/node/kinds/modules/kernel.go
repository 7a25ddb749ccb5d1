package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

const sysModule = "/sys/module"

// loaded is false for a module that is built in, which has no initstate.
func loaded(v draft.View, name string) bool {
	return v.Exists(path.Join(sysModule, name, "initstate"))
}

func builtIn(v draft.View, name string) bool {
	release, _ := v.ReadFile("/proc/sys/kernel/osrelease")
	list, _ := v.ReadFile(path.Join("/lib/modules", strings.TrimSpace(string(release)), "modules.builtin"))
	return strings.Contains(strings.ReplaceAll(string(list), "-", "_"), "/"+name+".ko\n") ||
		v.Exists(path.Join(sysModule, name)) && !loaded(v, name)
}

// holders are the modules that depend on a loaded one.
func holders(v draft.View, name string) []string {
	above, _ := v.List(path.Join(sysModule, name, "holders")) // if they cannot be read, they count as users
	return above
}

// unused reports whether a module has no users but its holders. The count leaves out the devices
// that it drives and the network interfaces that it has made, so those are looked for too.
func unused(m *draft.Machine, v draft.View, name string, holders int) bool {
	count, _ := v.ReadFile(path.Join(sysModule, name, "refcnt"))
	drivers, _ := v.List(path.Join(sysModule, name, "drivers"))
	for _, driver := range drivers {
		dir := path.Join(sysModule, name, "drivers", driver)
		entries, _ := v.List(dir)
		for _, entry := range entries {
			if e, _ := v.Lstat(path.Join(dir, entry)); e.Type == hostfs.Symlink && entry != "module" {
				return false
			}
		}
	}
	return strings.TrimSpace(string(count)) == strconv.Itoa(holders) && !hasInterface(m, name)
}

func parameterName(option string) string {
	name, _, _ := strings.Cut(option, "=")
	return strings.ReplaceAll(name, "-", "_")
}

// parameter returns what a loaded module has for an option. Not all modules tell.
func parameter(m *draft.Machine, name, option string) (value string, readable bool) {
	text, err := m.FS.ReadFile(path.Join(sysModule, name, "parameters", parameterName(option)))
	return strings.TrimSpace(string(text)), err == nil
}

// reads reports whether the kernel's spelling of a value is what an option asks for.
func reads(option, have string) bool {
	plain := func(value string) string {
		if n, err := strconv.ParseInt(value, 0, 64); err == nil {
			return strconv.FormatInt(n, 10)
		}
		return cmp.Or(map[string]string{"y": "1", "on": "1", "n": "0", "off": "0"}[strings.ToLower(value)], value)
	}
	_, want, valued := strings.Cut(option, "=")
	if !valued {
		want = "1"
	}
	return plain(want) == plain(have)
}

// A module is the payload of load and unload.
type module struct {
	Name string `json:"name"`
	// Optional says that the transaction goes on if it cannot be loaded.
	Optional bool `json:"optional,omitempty"`
}

var (
	load      = &draft.Action{Name: "load module", Stage: draft.Ground, Do: draft.With(insert), Undo: draft.With(takeBack), Rehearse: draft.Dry(find)}
	unload    = &draft.Action{Name: "unload module", Stage: draft.Ground, Do: draft.With(remove), Undo: draft.With(putBack)}
	initramfs = &draft.Action{Name: "rebuild initramfs", Stage: draft.AfterFiles, Do: draft.With(rebuild), Undo: draft.With(rebuild)}
)

// insert heeds the host's blacklists, as the boot will.
func insert(ctx context.Context, m *draft.Machine, p *draft.Plan, mod module) error {
	_, err := m.Run(ctx, "modprobe", "--use-blacklist", "--", mod.Name)
	if err == nil && !loaded(m.Disk(), mod.Name) {
		err = errors.New("modprobe did not load it: the host blacklists it in modprobe.d, or it is only an alias")
	}
	if err != nil && mod.Optional {
		p.LeftOut = append(p.LeftOut, fmt.Sprintf("module %s is not loaded: %v", mod.Name, err))
		return nil
	}
	return err
}

// find refuses a module that the kernel does not have, unless a package may be about to bring it.
func find(ctx context.Context, m *draft.Machine, r *draft.Rehearsal, mod module) error {
	if mod.Optional || r.Pending.Programs {
		return nil
	}
	_, err := m.Run(ctx, "modprobe", "--dry-run", "--", mod.Name)
	return err
}

// remove does not use modprobe, which would also unload what the module depends on, such as bridge.
func remove(ctx context.Context, m *draft.Machine, _ *draft.Plan, mod module) error {
	if !loaded(m.Disk(), mod.Name) {
		return nil
	}
	_, err := m.Run(ctx, "rmmod", "--", mod.Name)
	return err
}

// takeBack leaves a module that has found users meanwhile. Health decides whether that matters.
func takeBack(ctx context.Context, m *draft.Machine, p *draft.Plan, mod module) error {
	if !hasInterface(m, mod.Name) { // rmmod would take those with it
		_ = remove(ctx, m, p, mod)
	}
	return nil
}

func putBack(ctx context.Context, m *draft.Machine, _ *draft.Plan, mod module) error {
	if loaded(m.Disk(), mod.Name) {
		return nil
	}
	_, err := m.Run(ctx, "modprobe", "--ignore-install", "--", mod.Name)
	return err
}

// rebuild renews one kernel's initramfs, and leaves the others to boot from if that one fails.
func rebuild(ctx context.Context, m *draft.Machine, _ *draft.Plan, _ struct{}) (err error) {
	if m.Has("update-initramfs") {
		_, err = m.Run(ctx, "update-initramfs", "-u")
	} else if m.Has("dracut") {
		_, err = m.Run(ctx, "dracut", "--force")
	}
	return err
}

// The topics of expectations. An option's has the value that the module had before.
const (
	goneTopic   = "module gone"
	optionTopic = "module option"
)

func probes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	add := func(name string, required bool, check func() error) {
		all = append(all, draft.Probe{Name: "module " + name, Required: required, Check: func(context.Context) error { return check() }})
	}
	for _, mod := range t.State.Modules {
		if mod.Autoload {
			add(mod.Name, false, func() error {
				if !loaded(m.Disk(), mod.Name) && !builtIn(m.Disk(), mod.Name) {
					return fmt.Errorf("module %s is not loaded", mod.Name)
				}
				return nil
			})
		}
	}
	if !t.Changed {
		return all
	}
	for _, e := range t.Plan.Expected(goneTopic) {
		add(e.Name, true, func() error {
			if loaded(m.Disk(), e.Name) {
				return draft.Hopeless{Err: fmt.Errorf("module %s is loaded in spite of its blacklist; forbid the modules that depend on it too", e.Name)}
			}
			return nil
		})
	}
	for _, e := range t.Plan.Expected(optionTopic) {
		name, option, _ := strings.Cut(e.Name, " ")
		add(e.Name, true, func() error {
			// The kernel may round a value, so any change is taken for ours.
			if have, readable := parameter(m, name, option); readable && have == e.Value {
				return draft.Hopeless{Err: fmt.Errorf("module %s was given %s, but still has %s", name, option, have)}
			}
			return nil
		})
	}
	return all
}

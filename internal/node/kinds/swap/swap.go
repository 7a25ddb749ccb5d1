// Package swap is the kind of setting that turns a host's swap off, and on again.
package swap

import (
	"context"
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

const (
	fstab  = "/etc/fstab"
	swaps  = "/proc/swaps"
	target = "swap.target"
	// topic notes the areas that were turned off, with their priorities.
	topic = "swap areas"
	// heldTopic has one note while swap stays off only because the kubelet could not start with it.
	heldTopic, heldNote = "swap held off", "kubelet"
)

// Kind sets NodeState.Swap.
var Kind = draft.Kind{Claim: claim, React: react, Actions: []*draft.Action{turnOff, turnOn}}

var (
	turnOff = &draft.Action{Name: "swap off", Stage: draft.AfterFiles, Do: draft.With(allOff), Undo: draft.With(backOn)}
	turnOn  = &draft.Action{Name: "swap on", Stage: draft.AfterFiles, Do: draft.With(on), Undo: draft.With(backOff)}
)

// areas are priorities by the path of a device or file.
type areas = map[string]string

// A change is the payload of both actions.
type change struct {
	// Before is what is on, and Bring what an earlier transaction turned off.
	Before areas `json:"before,omitempty"`
	Bring  areas `json:"bring,omitempty"`
	// Required says that the host must end with some swap.
	Required bool `json:"required,omitempty"`
}

func isOff(state v1alpha1.NodeState) bool { return state.Swap != nil && !*state.Swap }

func isSwap(fstabLine string) bool {
	words := strings.Fields(fstabLine)
	return len(words) > 2 && words[2] == "swap" && words[0][0] != '#'
}

// wasOff reports whether the last transaction kept swap off, by its state or for the kubelet's sake.
func wasOff(d *draft.Draft) bool { return isOff(d.Base.State) || d.Noted(heldTopic)[heldNote] != "" }

// asksForSwap reports whether a new change says enabled: true. Only that may be refused.
func asksForSwap(d *draft.Draft) bool {
	return d.Want.Swap != nil && *d.Want.Swap && d.GoesForward()
}

// kubeletFailsOnSwap reports whether the draft has a kubelet that swap would keep from starting.
func kubeletFailsOnSwap(ctx context.Context, d *draft.Draft) bool {
	c, _ := kubelet.Read(ctx, d.Machine, d.View) // the kubelet's own kind has judged that
	return len(c.Flags) > 0 && c.FailsOnSwap()
}

// claim follows the kubelet's, since the same commit may let the kubelet run with swap.
func claim(ctx context.Context, d *draft.Draft) error {
	if !isOff(d.Want) && !wasOff(d) {
		return nil
	}
	lines, err := d.Unamend(fstab)
	if err != nil {
		return err
	}
	units := append(unitFiles(d, desired.UnitDirs...), swapServices(d)...)
	hasSwap := len(units) > 0 || slices.ContainsFunc(lines, isSwap) || hasUnlistedSwap(d)
	if !isOff(d.Want) {
		// A folder has no kubelet that runs, and so becomes just what it was.
		if !d.Live || !hasSwap || asksForSwap(d) || !kubeletFailsOnSwap(ctx, d) {
			return nil
		}
		d.Note(heldTopic, heldNote, "true")
		d.Warn("swap stays off, since the kubelet would not start again with it; set failSwapOn: false to get it back, or keep swap.enabled: false")
	}
	if !wasOff(d) && !d.GoesBack {
		if err := refuseOtherServices(d); err != nil {
			return err
		}
	}
	// Generators make units for zram, and for a swap partition as soon as fstab does not name it. The
	// target's mask stops those. A host with no sign of swap is left as it is.
	if hasSwap || !d.Live {
		units = append(units, target)
	}
	if err := mask(d, units); err != nil {
		return err
	}
	return d.Amend(fstab, isSwap, nil)
}

// hasUnlistedSwap looks on a live host for swap that no file names, and for the mask that has kept such swap off.
func hasUnlistedSwap(d *draft.Draft) bool {
	if !d.Live {
		return false
	}
	link, _ := d.Host.Lstat(path.Join(desired.UnitDir, target))
	active, _ := read(d.Machine)
	generated := unitFiles(d, "/run/systemd/generator", "/run/systemd/generator.late")
	return link.Target == "/dev/null" || len(active)+len(generated) > 0
}

// mask leaves out the units that the state masks by name.
func mask(d *draft.Draft, units []string) error {
	for _, unit := range units {
		if slices.ContainsFunc(d.Want.Units, func(u v1alpha1.UnitState) bool { return u.Name == unit && u.Masked != nil && *u.Masked }) {
			continue
		}
		if err := d.Own(path.Join(desired.UnitDir, unit), draft.Link("/dev/null")); err != nil {
			return err
		}
	}
	return nil
}

func unitFiles(d *draft.Draft, dirs ...string) (units []string) {
	for _, dir := range dirs {
		names, _ := d.List(dir) // systemd finds no unit there either
		units = append(units, slices.DeleteFunc(names, func(name string) bool { return path.Ext(name) != ".swap" })...)
	}
	slices.Sort(units)
	return slices.Compact(units)
}

func react(ctx context.Context, d *draft.Draft) error {
	if d.Want.Swap == nil && !wasOff(d) {
		return nil
	}
	d.Watch(swaps)
	active, usedKiB := read(d.Machine)
	if d.Changed(fstab) {
		d.Plan().DaemonReload = d.Live
	}
	if held := d.Plan().Owned.Notes[heldTopic] != nil; !isOff(d.Want) && !held {
		c := change{Before: active, Bring: d.Noted(topic), Required: d.Want.Swap != nil}
		if len(c.Bring) == 0 && (!c.Required || len(active) > 0) {
			return nil
		}
		if kubeletFailsOnSwap(ctx, d) {
			const text = "with swap on, the kubelet would not start again; set failSwapOn: false in the same commit"
			if asksForSwap(d) {
				return errors.New(text)
			}
			d.Warn(text)
		}
		return d.Step(turnOn, draft.Step{Verb: "turn on", Name: "swap"}, c, v1alpha1.NoDisruption)
	}
	for _, known := range []areas{active, d.Noted(topic)} {
		for name, priority := range known {
			d.Note(topic, name, priority)
		}
	}
	if len(active) == 0 && d.Live {
		return nil
	}
	// What is swapped out must fit into memory with room to spare, or the pods go first.
	if usedKiB > availableKiB(d.Machine)/2 {
		d.Drain("swap")
	}
	return d.Step(turnOff, draft.Step{Verb: "turn off", Name: "swap"}, change{Before: active}, v1alpha1.Restart)
}

// read returns the areas that are on. A kernel without swap has no such file.
func read(m *draft.Machine) (active areas, usedKiB int) {
	if !m.Live {
		return nil, 0
	}
	text, _ := m.FS.ReadFile(swaps)
	active = areas{}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) == 5 && path.IsAbs(words[0]) {
			used, _ := strconv.Atoi(words[3])
			active[strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(words[0])] = words[4]
			usedKiB += used
		}
	}
	return active, usedKiB
}

var memAvailable = regexp.MustCompile(`(?m)^MemAvailable: *(\d+) kB`)

// availableKiB is zero if it is not known.
func availableKiB(m *draft.Machine) (n int) {
	text, _ := m.FS.ReadFile("/proc/meminfo")
	if match := memAvailable.FindSubmatch(text); match != nil {
		n, _ = strconv.Atoi(string(match[1]))
	}
	return n
}

func allOff(ctx context.Context, m *draft.Machine, _ *draft.Plan, _ change) error {
	_, err := m.Run(ctx, "swapoff", "--all")
	if left, _ := read(m); len(left) == 0 {
		return nil
	} else if err == nil {
		err = errors.New(swaps + " still lists an area")
	}
	return err
}

func backOn(ctx context.Context, m *draft.Machine, _ *draft.Plan, c change) error {
	return bring(ctx, m, c.Before)
}

// on does not fail over an area that has gone since, which would stand in the way of a revert.
func on(ctx context.Context, m *draft.Machine, p *draft.Plan, c change) error {
	err := bring(ctx, m, c.Bring)
	if active, _ := read(m); c.Required && len(active) == 0 {
		return errors.Join(errors.New("the host has no swap in fstab or in a unit that starts"), err)
	} else if err != nil {
		p.LeftOut = append(p.LeftOut, "some swap stays off: "+err.Error())
	}
	return nil
}

// bring starts the swap that the host has set up, and then what someone had turned on by hand.
func bring(ctx context.Context, m *draft.Machine, wanted areas) (err error) {
	_, _ = systemd.Ctl(ctx, m, "start", target) // what is on afterwards decides
	active, _ := read(m)
	for name, priority := range wanted {
		if _, ok := active[name]; ok {
			continue
		}
		args := []string{name}
		if !strings.HasPrefix(priority, "-") { // those below zero are the kernel's own
			args = []string{"--priority", priority, name}
		}
		_, failure := m.Run(ctx, "swapon", args...)
		err = errors.Join(err, failure)
	}
	return err
}

func backOff(ctx context.Context, m *draft.Machine, _ *draft.Plan, c change) (err error) {
	active, _ := read(m)
	for name := range active {
		if _, ok := c.Before[name]; !ok {
			_, failure := m.Run(ctx, "swapoff", name)
			err = errors.Join(err, failure)
		}
	}
	return err
}

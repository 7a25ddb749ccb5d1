package draft

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A Base is what the last transaction left.
type Base struct {
	State v1alpha1.NodeState `json:"state"`
	Owned Owned              `json:"owned"`
	// Baked says that State was applied to a folder, so none of its commands has run.
	Baked bool `json:"baked,omitempty"`
}

// A Draft is a plan in the making. Its own View shows the host as it will be. It writes nothing.
type Draft struct {
	*Machine
	View
	// Host shows the host as it is.
	Host View
	Want v1alpha1.NodeState
	Base Base
	// Kept is the part of the base's state that stays on the host if Want lacks it.
	Kept v1alpha1.NodeState

	before             Owned
	released           View
	claimed, modeGiven map[string]bool
	changes            map[string]FileChange
	plan               *Plan
	putFirst, putLast  []string
	announced          []string
	repairs            func() bool
	// first is the plan whose Ground steps are done, if this is the one that follows them.
	first *Plan
}

// NewPlan returns the plan that takes a host from base to want. With an error, the plan is good
// only for Stale.
func NewPlan(ctx context.Context, m *Machine, kinds []Kind, base Base, want v1alpha1.NodeState) (*Plan, error) {
	d := newDraft(m, base, want)
	return d.plan, d.complete(ctx, kinds)
}

func newDraft(m *Machine, base Base, want v1alpha1.NodeState) *Draft {
	host := m.Disk()
	return &Draft{
		Machine: m, Host: host, Want: want, Base: base, before: base.Owned,
		Kept:    desired.Kept(base.State, m.MissedKeeps),
		repairs: sync.OnceValue(func() bool { return desired.Digest(want) == desired.Digest(base.State) }),
		View:    View{disk: host.disk, over: map[string]hostfs.Entry{}},
		claimed: map[string]bool{}, modeGiven: map[string]bool{}, changes: map[string]FileChange{},
		plan: &Plan{fs: m.FS, stamps: host.disk.stamps, Owned: Owned{
			Paths: map[string]hostfs.Entry{}, Attributes: map[string]hostfs.Entry{},
			Shared: map[string]Shared{}, Values: map[string]map[string]Value{},
			FromLinks: map[string]hostfs.Entry{}, Private: map[string]bool{},
		}},
	}
}

func (d *Draft) complete(ctx context.Context, kinds []Kind) error {
	if err := d.claim(ctx, kinds); err != nil {
		return err
	}
	if err := d.amend(ctx, kinds); err != nil {
		return err
	}
	if err := d.compare(); err != nil {
		return err
	}
	if d.Grounded() {
		d.carryOver()
	}
	for _, kind := range kinds {
		if kind.React != nil {
			if err := kind.React(ctx, d); err != nil {
				return err
			}
		}
	}
	d.markOrder()
	return nil
}

func (d *Draft) claim(ctx context.Context, kinds []Kind) error {
	for _, kind := range kinds {
		if kind.Keep != nil {
			if err := kind.Keep(d); err != nil {
				return err
			}
		}
	}
	if err := d.release(); err != nil {
		return err
	}
	d.released = View{disk: d.disk, over: maps.Clone(d.over)}
	for _, kind := range kinds {
		if kind.Claim != nil {
			if err := kind.Claim(ctx, d); err != nil {
				return err
			}
		}
		for _, family := range kind.Values {
			if err := d.releaseValues(ctx, family); err != nil {
				return err
			}
		}
	}
	return d.finish()
}

// compare lists removals from the deepest path up, then the rest from the shallowest down. Read
// backwards, that is also the order in which they can be undone.
func (d *Draft) compare() error {
	var removals, others []FileChange
	for _, name := range slices.Sorted(maps.Keys(d.over)) {
		after := d.over[name]
		before, err := d.disk.get(name, !after.Unread)
		if err != nil {
			return err
		}
		if after.Unread {
			before = before.WithBody(after)
		}
		if before.Equal(after) {
			continue
		}
		d.changes[name] = FileChange{
			Path: name, Before: before, After: after,
			Private: d.holdsSecret(name, before, after),
		}
		if after.Type == hostfs.Absent {
			removals = append(removals, d.changes[name])
		} else {
			others = append(others, d.changes[name])
		}
	}
	slices.Reverse(removals)
	d.plan.Files = slices.Concat(removals, others)
	return nil
}

// Repairs reports whether Want is what the host was given last.
func (d *Draft) Repairs() bool { return d.repairs() }

// GoesForward reports whether Want is neither a repair nor the way back.
func (d *Draft) GoesForward() bool { return !d.GoesBack && !d.Repairs() }

// IsNew reports whether Want is a change forward that is still to be tried. A repair, the way back and a node that joins take
// a state that has been accepted before, so a setting that merely does no good must not block them.
func (d *Draft) IsNew() bool { return d.GoesForward() && !d.CatchesUp }

// Plan returns the plan so far. Its files and values are complete when kinds react.
func (d *Draft) Plan() *Plan { return d.plan }

// Changed reports whether the plan changes a path, or what it leads to.
func (d *Draft) Changed(name string) bool {
	for _, follow := range []bool{false, true} {
		resolved, _ := hostfs.Resolve(d.stat, name, follow)
		if _, ok := d.changes[resolved]; ok {
			return true
		}
	}
	return false
}

// NameKey has summaries name a changed key in place of its file.
func (d *Draft) NameKey(file, key string) {
	d.plan.Keys = append(d.plan.Keys, KeyChange{File: d.follow(file), Name: key})
}

// LeaveOut lists something that is not done because the host is a folder, or the user is not root.
func (d *Draft) LeaveOut(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(d.plan.LeftOut, text) {
		d.plan.LeftOut = append(d.plan.LeftOut, text)
	}
}

// Warn tells of something wrong that no transaction will mend. It neither refuses nor changes the plan.
func (d *Draft) Warn(format string, args ...any) {
	d.plan.Warnings = append(d.plan.Warnings, fmt.Sprintf(format, args...))
}

// Unmet is Warn for a part of the wanted state that the host will lack. The rest is carried out, so
// that no revert is blocked, but the host does not count as applied.
func (d *Draft) Unmet(what string) { d.plan.Unmet = append(d.plan.Unmet, what) }

// Need raises the plan's disruption on account of a setting. A folder needs nothing.
func (d *Draft) Need(level v1alpha1.Disruption, setting string) {
	switch {
	case d.Live && level.Exceeds(d.plan.Needs):
		d.plan.Needs, d.plan.NeededFor = level, setting
	case !d.Live && level == v1alpha1.Reboot:
		d.LeaveOut("reboot for %s", setting)
	}
}

// Drain is Need for a drain that cannot wait for a staged reboot, as that for a restart can.
func (d *Draft) Drain(setting string) {
	d.Need(v1alpha1.Drain, setting)
	d.plan.DrainFor = cmp.Or(d.plan.DrainFor, setting)
}

// ChangesKernel is Need for a setting that changes which kernel boots. It must come before the steps that do
// so. The new kernel gets one boot, and a rollback has failed unless the old one is the default again.
func (d *Draft) ChangesKernel(setting string) {
	d.Need(v1alpha1.Reboot, setting)
	d.Expect(kernelTopic, setting, "")
}

// Restart has a unit restarted on account of a setting, once however often it is asked for.
func (d *Draft) Restart(r Restart, setting string) {
	if !d.Live {
		d.LeaveOut("restart of %s", r.Unit)
		return
	}
	d.Need(v1alpha1.Restart, setting)
	if i := slices.IndexFunc(d.plan.Restarts, func(have Restart) bool { return have.Unit == r.Unit }); i >= 0 {
		have := &d.plan.Restarts[i]
		have.Clear = slices.Compact(slices.Sorted(slices.Values(slices.Concat(have.Clear, r.Clear))))
		have.Always = have.Always || r.Always
		// One that a Ground step has started since must be restarted, not stopped.
		have.WasRunning = have.WasRunning || r.WasRunning && !have.Always
		return
	}
	d.plan.Restarts = append(d.plan.Restarts, r)
}

// Reload has a unit reloaded on account of a setting.
func (d *Draft) Reload(unit, setting string) {
	if !d.Live {
		d.LeaveOut("reload of %s", unit)
	} else if !slices.Contains(d.plan.Reloads, unit) {
		d.plan.Reloads = append(d.plan.Reloads, unit)
		d.Need(v1alpha1.Restart, setting)
	}
}

// Spare takes back a unit's restart and reload.
func (d *Draft) Spare(unit string) {
	d.plan.Restarts = slices.DeleteFunc(d.plan.Restarts, func(r Restart) bool { return r.Unit == unit })
	d.plan.Reloads = slices.DeleteFunc(d.plan.Reloads, func(have string) bool { return have == unit })
}

// Command has a command run, once if several settings name it.
func (d *Draft) Command(c Command) {
	switch i := slices.IndexFunc(d.plan.Commands, func(have Command) bool { return have.Do == c.Do && have.Undo == c.Undo }); {
	case !d.Live:
		d.LeaveOut("command of %s", c.For)
	case i >= 0:
		d.plan.Commands[i].MayFail = d.plan.Commands[i].MayFail && c.MayFail
	default:
		d.plan.Commands = append(d.plan.Commands, c)
		d.Need(v1alpha1.Restart, c.For)
	}
}

// Expect leaves a note for a kind's own Check and Probes, which may run after a reboot.
func (d *Draft) Expect(topic, name, value string) {
	if e := (Expectation{topic, name, value}); d.Live && !slices.Contains(d.plan.Expectations, e) {
		d.plan.Expectations = append(d.plan.Expectations, e)
	}
}

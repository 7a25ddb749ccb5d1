// Package units is the kind of setting for systemd units: their state, and what a change of their files needs.
package units

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets NodeState.Units.
var Kind = draft.Kind{Claim: claim, React: react, Probes: probes, Values: []*draft.Values{enablement, activity}}

// A unit is switched off before its files go, and on after they come.
var (
	enablement = &draft.Values{
		Name: "start at boot of",
		Get: func(ctx context.Context, m *draft.Machine, unit string) (string, error) {
			s, err := systemd.Show(ctx, m, unit)
			return choose(s.FileState == "enabled", "enabled", "disabled"), err
		},
		Set: func(ctx context.Context, m *draft.Machine, unit, value string) error {
			_, err := systemd.Ctl(ctx, m, strings.TrimSuffix(value, "d"), unit)
			return err
		},
		Sign:  func(unit string) string { return path.Join(desired.UnitDir, "multi-user.target.wants", unit) },
		Early: func(value string) bool { return value == "disabled" },
	}
	activity = &draft.Values{
		Name: "state of",
		Get: func(ctx context.Context, m *draft.Machine, unit string) (string, error) {
			s, err := systemd.Show(ctx, m, unit)
			return choose(s.Running() && s.Active != "failed", "active", "inactive"), err
		},
		Set: func(ctx context.Context, m *draft.Machine, unit, value string) error {
			if value == "active" {
				return systemd.Start(ctx, m, "start", unit)
			}
			_, err := systemd.Ctl(ctx, m, "stop", unit)
			return err
		},
		Sign:     systemd.InvocationLink,
		Early:    func(value string) bool { return value == "inactive" },
		Volatile: true,
		Needs:    v1alpha1.Restart,
	}
)

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func claim(ctx context.Context, d *draft.Draft) error {
	for _, u := range d.Want.Units {
		var err error
		if file := path.Join(desired.UnitDir, u.Name); u.Masked != nil && *u.Masked {
			err = d.Own(file, draft.Link("/dev/null"))
		} else if u.Masked != nil && masked(d, u.Name) {
			err = d.Own(file, hostfs.Entry{})
		}
		if err == nil && u.Enabled != nil {
			err = d.OwnValue(ctx, enablement, u.Name, choose(*u.Enabled, "enabled", "disabled"))
		}
		if err == nil && u.Active != nil {
			err = d.OwnValue(ctx, activity, u.Name, choose(*u.Active, "active", "inactive"))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func masked(d *draft.Draft, unit string) bool {
	e, err := d.Lstat(path.Join(desired.UnitDir, unit))
	return err == nil && e.Target == "/dev/null"
}

func react(ctx context.Context, d *draft.Draft) error {
	p := d.Plan()
	for _, change := range p.Files {
		name, ok := unitOf(d, change.Path)
		if !ok || change.Before.SameBody(change.After) || change.Before.Type == hostfs.Directory || change.After.Type == hostfs.Directory {
			continue
		}
		p.DaemonReload = d.Live
		if !desired.Restartable(name) || masked(d, name) || change.Before.Target == "/dev/null" {
			continue
		}
		if !d.Live {
			d.LeaveOut("restart of %s, if it runs", name)
			continue
		}
		// A pattern finds the units that run, and so the instances of a template too.
		running, err := systemd.Ctl(ctx, d.Machine, "list-units --plain --no-legend --full",
			strings.NewReplacer("@.", "@*.", `\`, `\\`).Replace(name))
		if err != nil {
			return err
		}
		for line := range strings.Lines(running) {
			// One that had failed is not running, and its failing again would be no news.
			if fields := strings.Fields(line); !slices.Contains(fields[:min(len(fields), 3)], "failed") || essential(fields[0]) {
				d.Restart(draft.Restart{Unit: fields[0], WasRunning: true}, change.Path)
			}
		}
	}
	// The state that a unit had cannot come back once its package has gone.
	p.Values = slices.DeleteFunc(p.Values, func(v draft.ValueChange) bool {
		on := v.Family == activity.Name && v.After == "active" || v.Family == enablement.Name && v.After == "enabled"
		return v.Release && on && systemd.Missing(ctx, d, v.Name)
	})
	// A unit that is started or stopped anyway is not restarted too.
	p.Restarts = slices.DeleteFunc(p.Restarts, func(r draft.Restart) bool {
		return len(r.Clear) == 0 && slices.ContainsFunc(p.Values, func(v draft.ValueChange) bool {
			return v.Family == activity.Name && v.Name == r.Unit
		})
	})
	return nil
}

func essential(unit string) bool { return unit == systemd.Kubelet || unit == systemd.Containerd }

// unitOf returns the unit that a path is the file of, or a drop-in for.
func unitOf(d *draft.Draft, file string) (string, bool) {
	for _, dir := range desired.UnitDirs {
		dir, _ = d.Resolve(dir)
		if name, ok := desired.UnitOf(dir, file); ok {
			return name, true
		}
	}
	return "", false
}

// retired reports whether a unit is no longer meant to run.
func retired(m *draft.Machine, state v1alpha1.NodeState, unit string) bool {
	for _, u := range state.Units {
		if u.Name == unit && u.Active != nil {
			return !*u.Active
		}
	}
	return !essential(unit) && systemd.Gone(m.Disk(), unit)
}

func probes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	// touched is by unit, and true for those that this plan starts.
	touched, watched := map[string]bool{}, []string{systemd.Containerd, systemd.Kubelet}
	for _, u := range t.State.Units {
		if u.Active != nil && *u.Active {
			watched = append(watched, u.Name)
		}
	}
	// A unit that the state does not call for may rightly not start with the host.
	for _, r := range t.Plan.Restarts {
		if (r.Always || r.WasRunning) && !t.Booted {
			touched[r.Unit], watched = r.Always && !r.WasRunning, append(watched, r.Unit)
		}
	}
	for _, unit := range t.Plan.Reloads {
		if !t.Booted {
			touched[unit], watched = false, append(watched, unit)
		}
	}
	for _, v := range t.Plan.Values {
		if v.Family == activity.Name && v.After == "active" {
			touched[v.Name], watched = !v.Drift, append(watched, v.Name)
		} else if v.Family == activity.Name && t.Changed {
			watched = slices.DeleteFunc(watched, func(unit string) bool { return unit == v.Name })
		}
	}
	if t.Later {
		watched = slices.DeleteFunc(watched, func(unit string) bool { return retired(m, t.State, unit) })
	}
	slices.Sort(watched)
	for _, unit := range slices.Compact(watched) {
		if t.Changed && systemd.Gone(m.Disk(), unit) && (t.Plan.Restarted(unit) || slices.Contains(t.Plan.Reloads, unit)) {
			continue
		}
		probe := systemd.Running(m, unit, t)
		starts, ok := touched[unit]
		probe.Required = starts && t.Changed && !t.Booted
		// Other kinds know when the kubelet and containerd are up. Of the rest only time tells.
		if ok && !essential(unit) {
			probe.Steady = 3 * time.Second
		}
		all = append(all, probe)
	}
	return all
}

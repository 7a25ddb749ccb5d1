package files

import (
	"cmp"
	"context"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

func react(ctx context.Context, d *draft.Draft) error {
	previous := map[string]*v1alpha1.OnChange{}
	for _, f := range d.Base.State.Files {
		previous[f.Path] = cmp.Or(f.OnChange, &v1alpha1.OnChange{})
	}
	for _, f := range d.Want.Files {
		was, known := previous[f.Path]
		delete(previous, f.Path)
		if f.OnChange == nil {
			continue
		}
		command := draft.Command{For: f.Path, Do: f.OnChange.Command}
		if known {
			command.Undo = was.Command
		}
		if d.Changed(f.Path) {
			command.Undo = cmp.Or(command.Undo, command.Do)
			if err := OnChange(ctx, d, *f.OnChange, command); err != nil {
				return err
			}
		} else if known && command.Do != "" && (command.Do != was.Command || d.Base.Baked && d.Live) {
			d.Command(command)
		}
	}
	for _, f := range d.Base.State.Files {
		if was := previous[f.Path]; was != nil && d.Changed(f.Path) {
			if err := OnRemoval(ctx, d, *was, f.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

// OnChange asks for what a changed setting needs.
func OnChange(ctx context.Context, d *draft.Draft, on v1alpha1.OnChange, command draft.Command) error {
	if on.Drain {
		d.Drain(command.For)
	}
	if on.Reboot {
		d.Need(v1alpha1.Reboot, command.For)
	}
	if command.Do != "" {
		d.Command(command)
	}
	for _, unit := range on.Restart {
		if slices.Contains(desired.Components, string(unit)) {
			continue // the control plane's kind restarts it
		}
		status, err := systemd.Show(ctx, d.Machine, string(unit))
		if err != nil {
			return err
		}
		// A kubelet that is not running waits for "kubeadm join", and could not start.
		if !keptDown(d, string(unit)) {
			d.Restart(draft.Restart{Unit: string(unit), Always: unit != systemd.Kubelet, WasRunning: status.Running()}, command.For)
		}
	}
	for _, unit := range on.Reload {
		if !keptDown(d, string(unit)) {
			d.Reload(string(unit), command.For)
		}
	}
	return nil
}

// OnRemoval is OnChange for a setting that goes. Nothing must block a revert, so the command may
// fail for want of the file or a program, and a unit that has gone with its package is left alone.
func OnRemoval(ctx context.Context, d *draft.Draft, on v1alpha1.OnChange, name string) error {
	err := OnChange(ctx, d, on, draft.Command{For: name, Do: on.Command, Undo: on.Command, MayFail: true})
	for _, unit := range slices.Concat(on.Restart, on.Reload) {
		if !slices.Contains(desired.Components, string(unit)) && systemd.Missing(ctx, d, string(unit)) {
			d.Spare(string(unit))
		}
	}
	return err
}

// keptDown reports whether the same revision stops a unit or takes it away.
func keptDown(d *draft.Draft, unit string) bool {
	for _, u := range d.Want.Units {
		if u.Name == unit && (u.Active != nil && !*u.Active || u.Masked != nil && *u.Masked) {
			return true
		}
	}
	for _, change := range d.Plan().Values {
		if change.Name == unit && change.After == "inactive" {
			return true
		}
	}
	return systemd.Gone(d.View, unit) && !systemd.Gone(d.Host, unit)
}

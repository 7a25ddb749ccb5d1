// Package files is the kind of setting for whole paths, with their onchange.
package files

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/host/hostfs"
	"github.com/nodeseal/nodeseal/internal/host/setting"
	"github.com/nodeseal/nodeseal/internal/host/substitute"
	"github.com/nodeseal/nodeseal/internal/host/systemd"
	"github.com/nodeseal/nodeseal/internal/nodestate"
)

// Kind sets NodeState.Files.
var Kind = setting.Kind{Keep: keep, Claim: claim, React: react}

func keep(d *setting.Draft) error {
	for _, f := range d.Base.State.Files {
		if f.Keep && !slices.ContainsFunc(d.Want.Files, func(want v1alpha1.FileState) bool { return want.Path == f.Path }) {
			if err := d.Forget(f.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

func claim(ctx context.Context, d *setting.Draft) error {
	for _, f := range d.Want.Files {
		body, known, err := content(d, f)
		if err != nil {
			return err
		} else if !known {
			continue
		}
		want := hostfs.Entry{Content: body, Blob: f.SHA256, Target: f.Target, Mode: hostfs.Any}
		if f.Mode != "" {
			mode, err := strconv.ParseUint(f.Mode, 8, 12)
			if err != nil {
				return fmt.Errorf("%s: mode %q is not four octal digits", f.Path, f.Mode)
			}
			want.Mode = int(mode)
		}
		if want.UID, err = id(ctx, d, f.Path, "passwd", f.Owner); err != nil {
			return err
		}
		if want.GID, err = id(ctx, d, f.Path, "group", f.Group); err != nil {
			return err
		}
		if err := own(d, f, want); err != nil {
			return err
		}
	}
	return nil
}

func content(d *setting.Draft, f v1alpha1.FileState) (_ []byte, known bool, err error) {
	if f.Secret != nil {
		return d.Secret(*f.Secret, f.Path)
	}
	return substitute.File(d, f)
}

func own(d *setting.Draft, f v1alpha1.FileState, want hostfs.Entry) error {
	switch f.Kind {
	case v1alpha1.FileAttributes:
		return d.OwnAttributes(f.Path, want.Mode, want.UID, want.GID)
	case v1alpha1.FileContent:
		want.Type = hostfs.File
	case v1alpha1.FileDirectory:
		want.Type = hostfs.Directory
	case v1alpha1.FileSymlink:
		want.Type = hostfs.Symlink
	case v1alpha1.FileAbsent:
		want = hostfs.Entry{}
	default:
		return fmt.Errorf("%s: unknown kind %q", f.Path, f.Kind)
	}
	return d.Own(f.Path, want)
}

// id looks an account up in the host's database, which is "passwd" or "group".
func id(ctx context.Context, d *setting.Draft, file, database, account string) (int, error) {
	what := map[string]string{"passwd": "owner", "group": "group"}[database]
	if account == "" {
		return hostfs.Any, nil
	}
	if !d.FS.Owners {
		d.LeaveOut("%s %s of %s", what, account, file)
		return hostfs.Any, nil
	}
	if number, err := strconv.ParseUint(account, 10, 31); err == nil || account == "root" {
		return int(number), nil
	}
	table, _ := d.ReadFile("/etc/" + database)
	if number, ok := lookUp(string(table), account); ok {
		return number, nil
	}
	entry, _ := d.Run(ctx, "getent", database, account) // accounts from a directory service
	if number, ok := lookUp(entry, account); ok {
		return number, nil
	}
	if !d.Live && d.Announced(account) {
		d.LeaveOut("%s %s of %s", what, account, file)
		return hostfs.Any, nil
	} else if d.Provisional() {
		return math.MaxInt32, nil // it differs from what the path has, as the new account's id will
	}
	return 0, fmt.Errorf("%s: the %s %s does not exist on the host", file, what, account)
}

func lookUp(table, account string) (int, bool) {
	for line := range strings.Lines(table) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] == account {
			number, err := strconv.Atoi(fields[2])
			return number, err == nil
		}
	}
	return 0, false
}

func react(ctx context.Context, d *setting.Draft) error {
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
		command := setting.Command{For: f.Path, Do: f.OnChange.Command}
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
			if err := OnChange(ctx, d, *was, setting.Command{For: f.Path, Do: was.Command, Undo: was.Command}); err != nil {
				return err
			}
		}
	}
	return nil
}

// OnChange asks for what a changed setting needs.
func OnChange(ctx context.Context, d *setting.Draft, on v1alpha1.OnChange, command setting.Command) error {
	if on.Drain {
		d.Need(v1alpha1.Drain, command.For)
	}
	if on.Reboot {
		d.Need(v1alpha1.Reboot, command.For)
	}
	if command.Do != "" {
		d.Command(command)
	}
	for _, unit := range on.Restart {
		if slices.Contains(nodestate.Components, string(unit)) {
			continue // the control plane's kind restarts it
		}
		status, err := systemd.Show(ctx, d.Machine, string(unit))
		if err != nil {
			return err
		}
		// A kubelet that is not running waits for "kubeadm join", and could not start.
		if !keptDown(d, string(unit)) {
			d.Restart(setting.Restart{Unit: string(unit), Always: unit != systemd.Kubelet, WasRunning: status.Running()}, command.For)
		}
	}
	for _, unit := range on.Reload {
		if !keptDown(d, string(unit)) {
			d.Reload(string(unit), command.For)
		}
	}
	return nil
}

// keptDown reports whether the same revision stops a unit or takes it away.
func keptDown(d *setting.Draft, unit string) bool {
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

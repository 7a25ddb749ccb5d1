package transaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// A direction is that in which a plan is carried out.
type direction bool

const (
	forward  direction = true
	backward direction = false
)

// each does the steps in order until one fails, or all of them backwards whatever fails.
func each[T any](steps []T, dir direction, do func(T) error) (err error) {
	if dir == backward {
		for _, step := range slices.Backward(steps) {
			err = errors.Join(err, do(step))
		}
		return err
	}
	for _, step := range steps {
		if err := do(step); err != nil {
			return err
		}
	}
	return nil
}

func side[T any](dir direction, before, after T) T {
	if dir == forward {
		return after
	}
	return before
}

// hasFiles reports whether the host has one side of all of a plan's files.
func (h *Host) hasFiles(p *draft.Plan, dir direction) bool {
	return !slices.ContainsFunc(p.Files, func(f draft.FileChange) bool {
		have, err := h.FS.Read(f.Path)
		return err != nil || !have.Equal(side(dir, f.Before, f.After))
	})
}

// putFiles leaves the files that wait for the proof to confirm.
func (h *Host) putFiles(ctx context.Context, p *draft.Plan, dir direction) error {
	err := each(p.Files, dir, func(f draft.FileChange) error {
		if dir == forward && waits(p, f) {
			return nil
		}
		e := side(dir, f.Before, f.After)
		if dir == backward && e.Type == hostfs.Absent {
			if err := h.FS.Sweep(f.Path); err != nil { // a leftover would keep a folder that was made
				return err
			}
		}
		return h.FS.Put(f.Path, e)
	})
	err = errors.Join(err, h.keepHook(ctx, p.Files))
	if p.DaemonReload && (err == nil || dir == backward) {
		_, reloadErr := systemd.Ctl(ctx, h.Machine, "daemon-reload")
		err = errors.Join(err, reloadErr)
	}
	return err
}

// A valueFilter picks values by their family and the value to be set.
type valueFilter func(family *draft.Values, value string) bool

var (
	anyValue valueFilter = func(*draft.Values, string) bool { return true }
	lasting  valueFilter = func(family *draft.Values, _ string) bool { return !family.Volatile }
	// provenLive values are the kernel's, which disturb nothing and have a file for the next boot.
	provenLive valueFilter = func(family *draft.Values, _ string) bool {
		return family.Volatile && family.Needs == v1alpha1.NoDisruption
	}
)

func (f valueFilter) early() valueFilter {
	return func(family *draft.Values, value string) bool {
		return f(family, value) && family.Early != nil && family.Early(value)
	}
}

func (f valueFilter) late() valueFilter {
	return func(family *draft.Values, value string) bool { return f(family, value) && !f.early()(family, value) }
}

func familyNamed(name string) *draft.Values {
	for _, kind := range kinds {
		for _, family := range kind.Values {
			if family.Name == name {
				return family
			}
		}
	}
	return nil
}

func (h *Host) setValues(ctx context.Context, p *draft.Plan, dir direction, pick valueFilter) error {
	return each(p.Values, dir, func(v draft.ValueChange) error {
		family, value := familyNamed(v.Family), side(dir, v.Before, v.After)
		if family == nil {
			return fmt.Errorf("%s %s was planned by a newer Nodeseal", v.Family, v.Name)
		} else if !pick(family, value) {
			return nil
		}
		have, err := family.Get(ctx, h.Machine, v.Name)
		if err == nil && have != value {
			if err = family.Set(ctx, h.Machine, v.Name, value); err == nil {
				have, err = family.Get(ctx, h.Machine, v.Name)
			}
		}
		if err != nil && excused(v, dir, err) && ctx.Err() == nil {
			h.Log.Warn("a value stays as it is", "value", v.Family+" "+v.Name, "error", err)
			p.LeftOut = appendNew(p.LeftOut, fmt.Sprintf("%s %s stays as it is: %v", v.Family, v.Name, err))
			return nil
		} else if err != nil {
			return fmt.Errorf("set %s %s: %w", v.Family, v.Name, err)
		}
		if owned, ok := p.Owned.Values[v.Family][v.Name]; ok && dir == forward {
			owned.Seen = have
			p.Owned.Values[v.Family][v.Name] = owned
		}
		return nil
	})
}

// excused reports whether a transaction goes on without a value. Some kernel parameters can be
// raised but not lowered before the next boot, and some go with their module. That must not block a revert.
func excused(v draft.ValueChange, dir direction, err error) bool {
	if v.Drift {
		return true
	}
	goesBack := v.Release || dir == backward
	impossible := errors.Is(err, draft.ErrRefused) || errors.Is(err, fs.ErrNotExist)
	return goesBack && impossible
}

// reassert sets again the values that a boot has reset, such as a unit that is active but not
// enabled. The probes decide whether a failure matters.
func (h *Host) reassert(ctx context.Context, owned draft.Owned) {
	var lost draft.Plan
	for _, kind := range kinds {
		for _, family := range kind.Values {
			for name, value := range owned.Values[family.Name] {
				if have, _ := family.Get(ctx, h.Machine, name); family.Volatile && have != value.Seen {
					lost.Values = append(lost.Values, draft.ValueChange{Family: family.Name, Name: name, After: value.Wanted, Drift: true})
				}
			}
		}
	}
	_ = h.setValues(ctx, &lost, forward, anyValue) // all of them are excused
}

// revive starts the services that ran before the change and do not now. One that requires another
// stops with it, and does not come back when that is mended.
func (h *Host) revive(ctx context.Context, j *journal) {
	for _, unit := range slices.Concat(j.Open.Baseline, j.illness().names()) {
		if path.Ext(unit) != ".service" || strings.Contains(unit, " ") {
			continue
		}
		if s, err := systemd.Show(ctx, h.Machine, unit); err == nil && s.Load == "loaded" && s.Type != "oneshot" && (!s.Running() || s.Active == "failed") {
			if err := systemd.Start(ctx, h.Machine, "start", unit); err != nil {
				h.Log.Error("start after the rollback", "error", j.redact(err.Error()))
			}
		}
	}
}

// commandTimeout bounds an onchange command.
const commandTimeout = 10 * time.Minute

func (h *Host) runCommands(ctx context.Context, j *journal, dir direction) error {
	p := j.Open.Plan
	return each(p.Commands, dir, func(c draft.Command) error {
		text := side(dir, c.Undo, c.Do)
		if text == "" {
			return nil
		} else if err := h.late(); err != nil && dir == forward {
			return fmt.Errorf("the command of %s: %w", c.For, err)
		}
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		if _, err := h.Run(ctx, "sh", "-c", text); err != nil && c.MayFail && dir == forward {
			p.LeftOut = append(p.LeftOut, j.redact(fmt.Sprintf("the command of %s failed: %v", c.For, err)))
		} else if err != nil {
			return fmt.Errorf("the command of %s: %w", c.For, err)
		}
		return nil
	})
}

// restart restarts the plan's units in one call, so that systemd orders them and a unit that
// depends on another is not restarted twice.
func (h *Host) restart(ctx context.Context, p *draft.Plan, dir direction) error {
	var stop, start []string
	for _, r := range p.Restarts {
		status, err := systemd.Show(ctx, h.Machine, r.Unit)
		if err != nil {
			return err
		}
		runs := r.WasRunning || r.Always && (dir == forward || status.Type == "oneshot")
		if (status.Load == "not-found" || status.Load == "masked" && !status.Running()) && (!r.Always || dir == backward) {
			runs = false // its file has gone, or its package, which may leave it masked
		}
		if status.Running() && (!runs || len(r.Clear) > 0) {
			stop = append(stop, r.Unit)
		}
		if runs {
			start = append(start, r.Unit)
		}
	}
	var err error
	if len(stop) > 0 {
		_, err = systemd.Ctl(ctx, h.Machine, "stop", stop...)
	}
	err = errors.Join(err, h.clearState(p))
	if len(start) > 0 {
		h.Log.Info("restarting", "units", start)
		err = errors.Join(err, systemd.Start(ctx, h.Machine, "restart", start...))
	}
	reload := slices.DeleteFunc(slices.Clone(p.Reloads), func(unit string) bool { return slices.Contains(start, unit) })
	if len(reload) > 0 && (err == nil || dir == backward) {
		_, reloadErr := systemd.Ctl(ctx, h.Machine, "try-reload-or-restart", reload...)
		err = errors.Join(err, reloadErr)
	}
	return err
}

func (h *Host) clearState(p *draft.Plan) (err error) {
	for _, r := range p.Restarts {
		err = errors.Join(err, h.remove(r.Clear))
	}
	return err
}

func (h *Host) remove(files []string) (err error) {
	for _, file := range files {
		dir, resolveErr := h.FS.Resolve(path.Dir(file))
		err = errors.Join(err, resolveErr, h.FS.Remove(path.Join(dir, path.Base(file))))
	}
	return err
}

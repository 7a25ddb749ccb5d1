// Package kernelargs is the kind of setting for the kernel's command line, through GRUB or grubby.
package kernelargs

import (
	"context"
	"errors"
	"fmt"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/grub"
)

// topic names the setting and its notes.
const topic = "kernel arguments"

// Kind sets NodeState.KernelArgs.
var Kind = draft.Kind{Claim: claim, Probes: probes, Actions: []*draft.Action{generate, grubby}}

// A loader is one way to give a kernel its arguments.
type loader interface {
	// next returns the arguments of the next boot.
	next(ctx context.Context, m *draft.Machine) (line, error)
	// claim brings the next boot from now to the goal. The host's own arguments have the same names.
	claim(ctx context.Context, d *draft.Draft, now, own line, g goal) error
}

func claim(ctx context.Context, d *draft.Draft) error {
	want, before := line(d.Want.KernelArgs), parse(d.Noted(topic)["ours"])
	if len(want)+len(before)+len(d.Base.State.KernelArgs) == 0 {
		return nil
	}
	boot := detect(d)
	if !d.Live {
		if len(want) > 0 {
			d.LeaveOut("boot loader update and reboot for %s %s", topic, want)
		}
		if files, ok := boot.(grubFiles); ok {
			return files.claimSource(d, want)
		}
		return nil
	}
	running, err := booted(d.Machine)
	if err != nil {
		return err
	}
	if boot == nil {
		if running.gives(want) || d.Provisional() {
			return nil
		}
		return errors.New(topic + ": the host has neither GRUB with update-grub or grub2-mkconfig, nor boot entries with grubby")
	}
	now, err := boot.next(ctx, d.Machine)
	if err != nil {
		return fmt.Errorf("%s: %w", topic, err)
	}
	if _, files := boot.(grubFiles); files && d.Base.Baked {
		before = d.Base.State.KernelArgs // a folder gets GRUB's files, but no notes
	}
	own := ownArguments(now, parse(d.Noted(topic)["own"]), before, want)
	if len(want) > 0 {
		d.Note(topic, "ours", want.String())
		d.Note(topic, "own", own.named(want.names()).String())
	}
	g := newGoal(own, before, want)
	if !g.metBy(running) {
		d.Need(v1alpha1.Reboot, "the command line of the kernel")
	}
	return boot.claim(ctx, d, now, own, g)
}

// step is lasting on a host where a kernel that does not boot would stay down.
func step(ctx context.Context, m *draft.Machine, verb string) draft.Step {
	return draft.Step{Verb: verb, Name: topic, Lasting: grub.Obstacle(ctx, m) != nil}
}

func booted(m *draft.Machine) (line, error) {
	text, err := grub.Booted(m)
	return parse(text), err
}

// verify spares a reboot that would change nothing. Neither it nor the probe holds a host to the
// rest of a goal: its own arguments may have changed since, and that must not block a revert.
func verify(ctx context.Context, m *draft.Machine, boot loader, want line) error {
	now, err := boot.next(ctx, m)
	if err == nil && !now.gives(want) {
		err = fmt.Errorf("something else decides the boot loader's arguments: it has %s", shortfall(now, want))
	}
	return err
}

// shortfall shows only the names that are ours, since others' arguments may hold credentials.
func shortfall(have, want line) string {
	return fmt.Sprintf("%q, not %q", have.named(want.names()), want)
}

func probes(m *draft.Machine, t draft.Trial) []draft.Probe {
	want := line(t.State.KernelArgs)
	if len(want) == 0 || !t.Changed || !t.Booted {
		return nil
	}
	return []draft.Probe{{Name: topic, Required: true, Check: func(context.Context) error {
		running, err := booted(m)
		if err == nil && !running.gives(want) {
			err = draft.Hopeless{Err: errors.New("the kernel did not get its arguments: /proc/cmdline has " + shortfall(running, want))}
		}
		return err
	}}}
}

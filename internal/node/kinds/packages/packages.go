// Package packages is the kind of setting for the packages of apt and dnf. All of a revision's
// changes are one step, since packages that depend on each other's versions must move together.
package packages

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/files"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
)

// Kind sets NodeState.Packages.
var Kind = draft.Kind{Claim: claim, React: react, Probes: probes, Actions: []*draft.Action{action}}

const topic = "packages"

var action = &draft.Action{
	Name: topic, Stage: draft.Ground, Do: draft.With(do), Undo: draft.With(undo),
	Rehearse: draft.Dry(rehearse), Brings: draft.Brings{Programs: true},
}

func recall(notes map[string]string, name string) memory { return draft.Recall[memory](notes, name) }

func find(list []v1alpha1.PackageState, name string) *v1alpha1.PackageState {
	if i := slices.IndexFunc(list, func(p v1alpha1.PackageState) bool { return p.Name == name }); i >= 0 {
		return &list[i]
	}
	return nil
}

func claim(ctx context.Context, d *draft.Draft) error {
	memories := map[string]memory{}
	for name := range d.Noted(topic) {
		memories[name] = recall(d.Noted(topic), name)
	}
	switch {
	case !d.Live:
		for _, p := range d.Want.Packages {
			d.LeaveOut("package %s", p.Name)
		}
		return nil
	case !d.Grounded() && len(d.Want.Packages)+len(d.Base.State.Packages) > 0:
		if err := plan(ctx, d, memories); err != nil {
			return fmt.Errorf("packages: %w", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(memories)) {
		mem := memories[name]
		switch want := find(d.Want.Packages, name); {
		case mem.Missed == nil, want == nil:
		case pinsKernel(*want):
			d.Unmet(mem.Missed.Warning)
		case !d.Grounded():
			d.Warn("%s", mem.Missed.Warning)
		}
		mem.Changed = ""
		d.Plan().Remember(topic, name, mem)
	}
	return tellOfLaterKernels(ctx, d)
}

// plan asks for the step, and brings memories up to date.
func plan(ctx context.Context, d *draft.Draft, memories map[string]memory) error {
	mgr, err := managerOf(d.Machine)
	if err != nil {
		return err
	}
	for _, file := range mgr.databases() {
		d.Watch(file)
	}
	have, l, err := survey(ctx, mgr, d.Machine)
	if err != nil {
		return err
	}
	if l.damaged {
		d.Watch(path.Join(ledgerDir, ledgerFile))
		d.Warn("%s; restore it, or the next change of a package sets it aside", ledgerDamage)
	}
	var moves []move
	for _, want := range d.Want.Packages {
		m, mem := decide(want, memories[want.Name], have[want.Name])
		moves, memories[want.Name] = append(moves, m), mem
	}
	for _, was := range d.Base.State.Packages {
		if find(d.Want.Packages, was.Name) == nil {
			m, mem := release(was.Name, memories[was.Name], have[was.Name])
			memories[was.Name] = mem
			if find(d.Kept.Packages, was.Name) == nil {
				moves = append(moves, m)
			}
		}
	}
	if moves = slices.DeleteFunc(moves, move.idle); len(moves) == 0 {
		return nil
	}
	if err := refuseSkew(ctx, d, moves); err != nil {
		return err
	}
	step, needs := draft.Step{Verb: "change"}, v1alpha1.NoDisruption
	var names []string
	for _, m := range moves {
		if names = append(names, m.String()); m.Goal != nil {
			step.Lasting, needs = true, v1alpha1.Restart // its scripts restart its services
		}
	}
	step.Name = map[bool]string{true: "package ", false: "packages "}[len(moves) == 1] + strings.Join(names, ", ")
	return d.Step(action, step, moves, needs)
}

// planned returns the moves of a plan's step.
func planned(p *draft.Plan) (moves []move, err error) {
	for _, step := range p.Steps {
		if step.Action == topic {
			err = json.Unmarshal(step.Payload, &moves)
		}
	}
	return moves, err
}

func react(ctx context.Context, d *draft.Draft) error {
	moves, err := planned(d.Plan())
	if err != nil {
		return err
	}
	moves = slices.DeleteFunc(moves, func(m move) bool { return m.Goal == nil })
	if err := restartDaemons(ctx, d, moves); err != nil {
		return err
	}
	for _, m := range moves {
		if desired.IsSandboxPackage(m.Name) {
			containerd.ExpectSandbox(d)
		}
		if desired.IsKernelPackage(m.Name) {
			d.ChangesKernel("package " + m.Name)
		}
		if p := cmp.Or(find(d.Want.Packages, m.Name), find(d.Base.State.Packages, m.Name)); p.OnChange != nil {
			if err := onChange(ctx, d, m, *p.OnChange); err != nil {
				return err
			}
		}
	}
	for _, want := range d.Want.Packages {
		was := find(d.Base.State.Packages, want.Name)
		if was != nil && !moved(moves, want.Name) {
			for _, c := range desired.ChangedCommands(*was, want) {
				d.Command(draft.Command{For: "package " + want.Name, Do: c.Command, MayFail: c.MayFail})
			}
		}
	}
	return nil
}

// onChange asks for what a move needs. Where the package may end up absent or unchanged, all but the
// drain or reboot waits for the second plan, so that a unit or program that is gone blocks nothing.
func onChange(ctx context.Context, d *draft.Draft, m move, on v1alpha1.OnChange) error {
	certain := m.Leeway == never && !m.Goal.Absent
	switch changed := recall(d.Noted(topic), m.Name).Changed; {
	case changed == removes:
		return files.OnRemoval(ctx, d, on, "package "+m.Name)
	case changed == "" && !certain:
		on = v1alpha1.OnChange{Drain: on.Drain, Reboot: on.Reboot}
	}
	return files.OnChange(ctx, d, on, draft.Command{For: "package " + m.Name, Do: on.Command, Undo: on.Command})
}

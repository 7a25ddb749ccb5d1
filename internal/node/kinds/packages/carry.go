package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A job takes packages to their goals. It goes by what the host has now, so it can be repeated.
type job struct {
	manager
	machine *draft.Machine
	have    map[string]status
	ledger  ledger
	// notes hold the plan's memories.
	notes map[string]string
	// rollsBack says that the job undoes one of the same transaction.
	rollsBack bool
	// effects are those of the last moves that were found to be possible.
	effects []effect
	// arguments holds what installs each package.
	arguments map[string]string
	// givenUp says why a package stays as it is.
	givenUp map[string]error
}

func newJob(ctx context.Context, machine *draft.Machine, p *draft.Plan) (*job, error) {
	mgr, err := managerOf(machine)
	if err != nil {
		return nil, err
	}
	j := &job{
		manager: mgr, machine: machine, notes: p.Owned.Notes[topic],
		arguments: map[string]string{}, givenUp: map[string]error{},
	}
	return j, j.look(ctx)
}

func (j *job) listed(name string) bool { return new(recall(j.notes, name)).listed() }

func do(ctx context.Context, machine *draft.Machine, p *draft.Plan, moves []move) error {
	j, err := newJob(ctx, machine, p)
	if err != nil {
		return err
	}
	if err := j.carryOut(ctx, p, moves); err != nil {
		return err
	}
	for _, m := range moves {
		mem, now := recall(p.Owned.Notes[topic], m.Name), j.have[m.Name].Version
		mem.remember(now)
		switch why := j.givenUp[m.Name]; {
		case why != nil:
			mem.Missed = &miss{Goal: *m.Goal, Version: now, Warning: j.stays(m.Name).Error()}
			p.LeftOut = append(p.LeftOut, mem.Missed.Warning)
		case m.Goal != nil && m.Goal.Absent:
			mem.Changed = removes
		case m.Goal != nil:
			mem.Changed = installs
		}
		p.Remember(topic, m.Name, mem)
	}
	return nil
}

// undo goes back as far as it can, and then fails over what it could not.
func undo(ctx context.Context, machine *draft.Machine, p *draft.Plan, moves []move) error {
	var back []move
	for _, m := range moves {
		b := move{Name: m.Name, Locked: m.From.Locked, Leeway: ifInTheWay, OrAny: true}
		if m.Goal != nil && !m.From.Broken {
			b.Goal = exactly(m.From.Version)
		}
		back = append(back, b)
	}
	j, err := newJob(ctx, machine, p)
	if err != nil {
		return err
	}
	j.rollsBack = true
	err = j.carryOut(ctx, p, back)
	for _, name := range slices.Sorted(maps.Keys(j.givenUp)) {
		err = errors.Join(err, j.stays(name))
	}
	renewDaemons(ctx, machine, p)
	return err
}

func (j *job) stays(name string) error {
	return fmt.Errorf("package %s stays %s: %w", name, cmp.Or(j.have[name].Version, "absent"), j.givenUp[name])
}

func (j *job) carryOut(ctx context.Context, p *draft.Plan, moves []move) error {
	if j.ledger.damaged {
		aside, err := setLedgerAside(j.machine)
		if err != nil {
			return err
		}
		p.LeftOut = append(p.LeftOut, ledgerDamage+"; it is now in "+aside+", with the copies of those files")
	}
	if !j.rollsBack {
		j.forgetGone()
	}
	err := j.putBack(ctx)
	if err != nil && !j.rollsBack {
		return err
	}
	if len(j.pending(moves)) > 0 {
		err = errors.Join(err, j.change(ctx, moves))
	}
	// Locks are set after a failure too, as some were lifted.
	if lookErr := j.look(ctx); lookErr != nil {
		return cmp.Or(err, lookErr)
	}
	for _, m := range moves {
		if s := j.have[m.Name]; s.Version != "" && s.Locked != m.Locked {
			err = errors.Join(err, j.lock(ctx, m.Name, m.Locked))
		}
	}
	return errors.Join(err, j.putBack(ctx))
}

func (j *job) look(ctx context.Context) (err error) {
	j.have, j.ledger, err = survey(ctx, j.manager, j.machine)
	return err
}

func (j *job) pending(moves []move) []move {
	return slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return m.Goal.metBy(j.have[m.Name]) })
}

func (j *job) change(ctx context.Context, moves []move) error {
	// What settle cannot mend may be the very package that is about to go.
	if err := j.settle(ctx); ctx.Err() != nil {
		return err
	}
	if err := j.look(ctx); err != nil {
		return err
	}
	moves, err := j.prepare(ctx, j.pending(moves))
	if err != nil || len(moves) == 0 {
		return err
	}
	ran, err := j.commands(ctx, moves, "preinstall", func(m move) v1alpha1.InstallCommand { return m.Pre })
	if err == nil && ran {
		err = j.try(ctx, moves) // they may have changed anything
	}
	if err != nil {
		return err
	}
	if err := j.reach(ctx, moves); err != nil {
		return err
	}
	_, err = j.commands(ctx, moves, "postinstall", func(m move) v1alpha1.InstallCommand { return m.Post })
	return err
}

// note puts into the ledger what the way back from an order needs.
func (j *job) note(ctx context.Context, moves []move, o order) error {
	j.ledger = j.ledger.withDependencies(moves, j.effects, j.have).withKernels(moves, j.effects, j.have, runningRelease(j.machine))
	err := j.keepDisplaced(ctx, o)
	return errors.Join(err, j.ledger.write(j.machine))
}

// reach runs the package manager and judges by what the host then has, since it also fails over
// others' packages that were broken before.
func (j *job) reach(ctx context.Context, moves []move) error {
	o := j.order(moves)
	o.erases = slices.ContainsFunc(j.effects, func(e effect) bool { return e.verb == removes })
	if err := j.note(ctx, moves, o); err != nil && anyIsNew(moves) {
		return err
	}
	failure := j.carry(ctx, o)
	if err := cmp.Or(ctx.Err(), j.look(ctx)); err != nil {
		return cmp.Or(failure, err)
	}
	for _, m := range j.pending(moves) {
		err := cmp.Or(failure, fmt.Errorf("the package manager left %s %s", m.Name, cmp.Or(j.have[m.Name].Version, "absent")))
		if m.Leeway != ifInTheWay {
			return err
		}
		j.givenUp[m.Name] = err
	}
	return nil
}

func (j *job) commands(ctx context.Context, moves []move, name string, pick func(move) v1alpha1.InstallCommand) (ran bool, _ error) {
	for _, m := range moves {
		c := pick(m)
		if c.Command == "" {
			continue
		}
		ran = true
		if _, err := j.machine.Run(ctx, "sh", "-c", c.Command); err != nil && !c.MayFail {
			return ran, fmt.Errorf("the %s command of %s: %w", name, m.Name, err)
		}
	}
	return ran, nil
}

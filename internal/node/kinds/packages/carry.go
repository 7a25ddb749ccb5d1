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
	// arguments holds what installs each package.
	arguments map[string]string
	// givenUp says why a package stays as it is.
	givenUp map[string]error
}

func newJob(mgr manager, machine *draft.Machine) *job {
	return &job{manager: mgr, machine: machine, arguments: map[string]string{}, givenUp: map[string]error{}}
}

func do(ctx context.Context, machine *draft.Machine, p *draft.Plan, moves []move) error {
	j, err := carryOut(ctx, machine, moves)
	if err != nil {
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
func undo(ctx context.Context, machine *draft.Machine, _ *draft.Plan, moves []move) error {
	var back []move
	for _, m := range moves {
		b := move{Name: m.Name, Locked: m.From.Locked, Leeway: ifInTheWay, OrAny: true}
		if m.Goal != nil && !m.From.Broken {
			b.Goal = exactly(m.From.Version)
		}
		back = append(back, b)
	}
	j, err := carryOut(ctx, machine, back)
	if j != nil {
		for _, name := range slices.Sorted(maps.Keys(j.givenUp)) {
			err = errors.Join(err, j.stays(name))
		}
	}
	return err
}

func (j *job) stays(name string) error {
	return fmt.Errorf("package %s stays %s: %w", name, cmp.Or(j.have[name].Version, "absent"), j.givenUp[name])
}

func carryOut(ctx context.Context, machine *draft.Machine, moves []move) (*job, error) {
	mgr, err := managerOf(machine)
	if err != nil {
		return nil, err
	}
	j := newJob(mgr, machine)
	if err := j.look(ctx); err != nil {
		return nil, err
	}
	if len(j.pending(moves)) > 0 {
		err = j.change(ctx, moves)
	}
	// Locks are set after a failure too, as some were lifted.
	if lookErr := j.look(ctx); lookErr != nil {
		return j, cmp.Or(err, lookErr)
	}
	for _, m := range moves {
		if s := j.have[m.Name]; s.Version != "" && s.Locked != m.Locked {
			err = errors.Join(err, j.lock(ctx, m.Name, m.Locked))
		}
	}
	return j, err
}

func (j *job) look(ctx context.Context) (err error) {
	j.have, err = j.installed(ctx)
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

// reach runs the package manager and judges by what the host then has, since it also fails over
// others' packages that were broken before.
func (j *job) reach(ctx context.Context, moves []move) error {
	failure := j.carry(ctx, j.order(moves))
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

// prepare returns those of the moves that can be made, with their locks lifted and their files at
// hand. No package has changed when it fails.
func (j *job) prepare(ctx context.Context, moves []move) ([]move, error) {
	stale := j.refreshFor(ctx, moves)
	for _, m := range moves {
		if j.have[m.Name].Locked {
			if err := j.lock(ctx, m.Name, false); err != nil {
				return nil, err
			}
		}
	}
	return j.choose(ctx, moves, stale)
}

// refreshFor returns why the indexes may be stale. One repository that is down must not stop the
// packages of the others.
func (j *job) refreshFor(ctx context.Context, moves []move) error {
	if !slices.ContainsFunc(moves, func(m move) bool { return !m.Goal.Absent }) {
		return nil
	}
	return j.refresh(ctx)
}

// choose returns those of the moves that can be made, and downloads their files.
func (j *job) choose(ctx context.Context, moves []move, stale error) (possible []move, err error) {
	if err = j.try(ctx, moves); err == nil {
		return moves, nil
	}
	if possible, err = j.salvage(ctx, moves, err); err != nil && stale != nil {
		err = fmt.Errorf("%w; before that, %w", err, stale)
	}
	return possible, cmp.Or(err, ctx.Err())
}

// salvage returns the most moves that can be made together, if all the others may be given up.
func (j *job) salvage(ctx context.Context, moves []move, cause error) ([]move, error) {
	taken := slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return m.Leeway != never })
	rest := slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return m.Leeway == never })
	if len(rest) == 0 || len(taken) > 0 && j.try(ctx, taken) != nil {
		return nil, cause
	}
	// One move may have to wait for another, as a library's removal does for its user's.
	for before := 0; before != len(rest); {
		before = len(rest)
		rest = slices.DeleteFunc(rest, func(m move) bool {
			if j.givenUp[m.Name] = j.try(ctx, append(slices.Clone(taken), m)); j.givenUp[m.Name] != nil {
				return false
			}
			delete(j.givenUp, m.Name)
			taken = append(taken, m)
			return true
		})
	}
	for _, m := range rest {
		if m.Leeway == ifUnavailable && errors.Is(j.givenUp[m.Name], errMoreThanAsked) {
			return nil, j.givenUp[m.Name]
		}
		if m.Goal = new(goal); m.OrAny && j.have[m.Name].Version == "" && j.try(ctx, append(slices.Clone(taken), m)) == nil {
			taken = append(taken, m)
		}
	}
	return taken, nil
}

var errMoreThanAsked = errors.New("list that under packages to allow it")

// try returns what stands in the way of making exactly these moves. They may bring new packages
// with them, and must leave alone all others that the host has.
func (j *job) try(ctx context.Context, moves []move) (err error) {
	for _, m := range moves {
		if !m.Goal.Absent {
			if j.arguments[m.Name], err = j.find(ctx, m.Name, m.Goal.Version); err != nil {
				return fmt.Errorf("%s %s: %w", m.Name, cmp.Or(m.Goal.Version, "in any version"), err)
			}
		}
	}
	effects, err := j.rehearse(ctx, j.order(moves))
	if err != nil {
		return err
	}
	var more []string
	for _, e := range effects {
		asked := slices.ContainsFunc(moves, func(m move) bool {
			return m.Name == e.name && (m.Goal.Absent == (e.verb == removes) || len(j.have[e.name].Beside) > 0)
		})
		if !asked && e.verb != installs && (e.verb != replaces || !j.have[e.name].Broken) {
			more = append(more, string(e.verb)+" "+e.name)
		}
	}
	if len(more) > 0 {
		return fmt.Errorf("it would also %s; %w", draft.Few(more), errMoreThanAsked)
	}
	for _, m := range moves {
		if j.have[m.Name].Version == "" && !slices.Contains(effects, effect{m.Name, installs}) {
			return fmt.Errorf("%s is not a package's own name", m.Name)
		}
	}
	return j.download(ctx, j.order(moves))
}

func (j *job) order(moves []move) (o order) {
	for _, m := range moves {
		if o.repair = o.repair || j.have[m.Name].Broken; m.Goal.Absent {
			o.remove = append(o.remove, m.Name)
		} else {
			o.install = append(o.install, j.arguments[m.Name])
		}
	}
	return o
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

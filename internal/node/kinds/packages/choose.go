package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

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
	o := j.order(moves)
	effects, err := j.rehearse(ctx, o)
	if err != nil {
		return err
	}
	var more []string
	for _, e := range effects {
		if !j.allows(moves, o, e) {
			more = append(more, string(e.verb)+" "+e.name)
		}
	}
	if slices.Sort(more); len(more) > 0 {
		return fmt.Errorf("it would also %s; %w", j.machine.Few("what the packages' change would also do", more), errMoreThanAsked)
	}
	for _, m := range moves {
		comes := slices.ContainsFunc(effects, func(e effect) bool { return e.name == m.Name && e.verb == installs })
		if j.have[m.Name].Version == "" && !comes {
			return fmt.Errorf("%s is not a package's own name", m.Name)
		}
	}
	if err := j.refuseSkew(ctx, moves, effects); err != nil {
		return err
	}
	if err := j.download(ctx, o); err != nil {
		return err
	}
	j.effects = effects
	return nil
}

// allows reports whether an effect was asked for, or follows from that and leaves the host's own packages alone.
func (j *job) allows(moves []move, o order, e effect) bool {
	asked := slices.ContainsFunc(moves, func(m move) bool { return m.Name == e.name && m.Goal.Absent == (e.verb == removes) })
	switch {
	case asked, e.verb == installs:
		return true
	case e.verb == replaces:
		return j.have[e.name].Broken
	case slices.ContainsFunc(o.kernels, func(k kernel) bool { return k.Name == e.name }):
		return true
	}
	return slices.Contains(j.ledger.Brought, e.name) && !j.listed(e.name) && !j.have[e.name].Locked
}

func (j *job) order(moves []move) (o order) {
	for _, m := range moves {
		o.repair = o.repair || j.have[m.Name].Broken
		o.kernels = append(o.kernels, j.surplus(m)...)
		if m.Goal.Absent {
			o.remove = append(o.remove, m.Name)
		} else if !j.have[m.Name].isOutranked(m.Goal.Version) {
			o.install = append(o.install, j.arguments[m.Name])
		}
	}
	return o
}

package transaction

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

const (
	// probeTimeout is how long a probe may take to pass, and bootTimeout is added after a boot.
	probeTimeout = time.Minute
	bootTimeout  = 9 * time.Minute
	// attemptTimeout bounds one attempt of a probe that is repeated.
	attemptTimeout = 10 * time.Second
)

func (h *Host) kindProbes(t draft.Trial) (all []draft.Probe) {
	for _, kind := range kinds {
		if kind.Probes != nil {
			all = append(all, kind.Probes(h.Machine, t)...)
		}
	}
	return all
}

func (h *Host) probes(tx *transaction, t draft.Trial) []draft.Probe {
	all := h.kindProbes(t)
	// After a rollback, the agent's report of it is the proof that the cluster can be reached.
	if tx.Request.Cluster != nil && t.Changed {
		all = append(all, h.clusterProbe(*tx.Request.Cluster, t))
	}
	return all
}

// baseline returns the names of the probes that pass now, and what the programs say of the wanted values.
func (h *Host) baseline(ctx context.Context, tx *transaction) (passing []string, _ []Answer) {
	var questions []Question
	if tx.Request.mayBeNew() { // no answer fails any other, which need not wait for a program that hangs
		questions = h.questions(tx.Request.State, tx.Plan.Owned, nil)
	}
	answers := make(chan []Answer, 1)
	go func() { answers <- Ask(ctx, questions) }()
	probes := h.kindProbes(draft.Trial{Plan: tx.Plan, State: tx.Request.State, Since: time.Now()})
	for i, err := range attempt(ctx, probes) {
		if err == nil {
			passing = append(passing, probes[i].Name)
		}
	}
	return passing, <-answers
}

// illness returns the one that the open transaction must end, if any. A repair does not set out to,
// and neither does a transaction that only takes its ground back in order to ask for more.
func (j *journal) illness() *illness {
	if j.Open.Request.Repair || j.Open.Wanting != v1alpha1.NoDisruption {
		return nil
	}
	return j.Illness
}

// counted returns the probes that must pass: those that did before this change or before an illness.
func (h *Host) counted(j *journal, t draft.Trial) (all []draft.Probe) {
	tx, own := j.Open, h.probes(j.Open, t)
	passed := slices.Concat(tx.Baseline, j.illness().names())
	for _, p := range own {
		if p.Required || slices.Contains(passed, p.Name) {
			all = append(all, p)
		}
	}
	// A probe that this plan knows from before its change is either among its own, or goes with it.
	known := slices.Concat(own, h.kindProbes(draft.Trial{Plan: tx.Plan, State: t.State, Booted: t.Booted}))
	for _, p := range h.owedProbes(j.illness(), t.State, t.Booted) {
		if !hasProbe(known, p.Name) {
			all = append(all, p)
		}
	}
	return all
}

// prove returns nil once all that passed before passes again, and has done so for long enough.
// A change must then also be in force.
func (h *Host) prove(ctx context.Context, j *journal, state v1alpha1.NodeState, changed bool) error {
	tx := j.Open
	t := draft.Trial{Plan: tx.Plan, State: state, Changed: changed, Booted: tx.Rebooted || tx.Boot != h.boot, Since: tx.Began}
	defer h.stopAsking()
	var first, atOnce, last []draft.Probe
	for _, p := range h.counted(j, t) {
		p.Timeout = cmp.Or(p.Timeout, probeTimeout)
		switch {
		case p.AtOnce:
			atOnce = append(atOnce, p)
		case p.Last:
			last = append(last, p)
		default:
			if t.Booted {
				p.Timeout += bootTimeout
			}
			if j.illness() != nil {
				p.Steady = max(p.Steady, recoverySteady)
			}
			first = append(first, p)
		}
	}
	if changed {
		tx.sortChecks(last)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return await(ctx, atOnce) })
	group.Go(func() error {
		if err := await(ctx, first); err != nil {
			return err
		}
		if !changed {
			return await(ctx, last)
		}
		return h.proveInForce(ctx, j, t, last)
	})
	return group.Wait()
}

// proveInForce asks the programs of a healthy host for the new values, while the last probes run.
func (h *Host) proveInForce(ctx context.Context, j *journal, t draft.Trial, last []draft.Probe) error {
	c := newChange(j.Base, j.Open.Request, t.Plan)
	if c.isNew {
		if err := h.regain(ctx, t.Plan); err != nil {
			return err
		}
	}
	var answers []Answer
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return await(ctx, last) })
	group.Go(func() (err error) {
		answers, err = c.awaitInForce(ctx, h.questions(t.State, t.Plan.Owned, nil), t.Booted)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	c.record(answers)
	return nil
}

// await repeats probes until all have passed together for their steady time. Probes that are Last
// drop out as they pass.
func await(ctx context.Context, probes []draft.Probe) error {
	var steady time.Duration
	for _, p := range probes {
		steady = max(steady, p.Steady)
	}
	began, passingSince := time.Now(), time.Time{}
	for {
		next := time.Now().Add(pause(began)) // a slow probe has given the others their pause
		errs := attempt(ctx, probes)
		if err := hopeless(errs); err != nil {
			return err
		}
		var again, failing []draft.Probe
		for i, p := range probes {
			if errs[i] != nil && time.Since(began) > p.Timeout {
				return errs[i]
			}
			if errs[i] != nil {
				failing = append(failing, p)
			}
			if errs[i] != nil || !p.Last {
				again = append(again, p)
			}
		}
		if probes = again; len(failing) > 0 {
			passingSince = time.Time{}
		} else if passingSince = cmp.Or(passingSince, time.Now()); time.Since(passingSince) >= steady {
			return nil
		}
		if err := cmp.Or(ctx.Err(), sleep(ctx, time.Until(next))); err != nil {
			return err
		}
		if len(failing) < len(probes) {
			if err := repeatFailing(ctx, failing, began); err != nil {
				return err
			}
		}
	}
}

// restLimit is how long probes that pass are left alone while others fail.
const restLimit = 500 * time.Millisecond

// repeatFailing returns once each probe has passed, or the others have rested enough. Asking those
// too would take the processor from the very program that is awaited.
func repeatFailing(ctx context.Context, probes []draft.Probe, began time.Time) error {
	for until := time.Now().Add(restLimit); time.Now().Before(until); {
		errs := attempt(ctx, probes)
		if err := hopeless(errs); err != nil {
			return err
		}
		var failing []draft.Probe
		for i, p := range probes {
			if errs[i] != nil {
				failing = append(failing, p)
			}
		}
		if probes = failing; len(probes) == 0 {
			return nil
		}
		if err := sleep(ctx, pause(began)/2); err != nil {
			return err
		}
	}
	return nil
}

func hopeless(errs []error) error {
	for _, err := range errs {
		if errors.As(err, new(draft.Hopeless)) {
			return err
		}
	}
	return nil
}

// pause is short at first, since most changes settle at once.
func pause(began time.Time) time.Duration {
	return min(max(time.Since(began)/20, 50*time.Millisecond), time.Second)
}

func attempt(ctx context.Context, probes []draft.Probe) []error {
	errs := make([]error, len(probes))
	var group sync.WaitGroup
	for i, p := range probes {
		group.Go(func() {
			limit := attemptTimeout
			if p.Last {
				limit = p.Timeout
			}
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			errs[i] = p.Check(ctx)
		})
	}
	group.Wait()
	return errs
}

package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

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

func (h *Host) probes(tx *transaction, t setting.Trial) (all []setting.Probe) {
	for _, kind := range kinds {
		if kind.Probes != nil {
			all = append(all, kind.Probes(h.Machine, t)...)
		}
	}
	// After a rollback, the agent's report of it is the proof that the cluster can be reached.
	if tx.Request.Cluster != nil && t.Changed {
		all = append(all, h.clusterProbe(*tx.Request.Cluster, t))
	}
	return all
}

// baseline returns the names of the probes that pass now.
func (h *Host) baseline(ctx context.Context, tx *transaction) (passing []string) {
	probes := h.probes(tx, setting.Trial{Plan: tx.Plan, State: tx.Request.State, Since: time.Now()})
	for i, err := range attempt(ctx, probes) {
		if err == nil {
			passing = append(passing, probes[i].Name)
		}
	}
	return passing
}

// prove returns nil once all that passed before passes again, and has done so for long enough.
func (h *Host) prove(ctx context.Context, tx *transaction, state v1alpha1.NodeState, changed bool) error {
	t := setting.Trial{Plan: tx.Plan, State: state, Changed: changed, Booted: tx.Rebooted || tx.Boot != h.boot, Since: tx.Began}
	defer h.stopAsking()
	var first, last []setting.Probe
	for _, p := range h.probes(tx, t) {
		if p.Timeout = cmp.Or(p.Timeout, probeTimeout); t.Booted && !p.Last {
			p.Timeout += bootTimeout
		}
		switch {
		case !p.Required && !slices.Contains(tx.Baseline, p.Name):
		case p.Last:
			last = append(last, p)
		default:
			first = append(first, p)
		}
	}
	if err := await(ctx, first); err != nil {
		return err
	}
	return await(ctx, last)
}

// await repeats probes until all have passed together for their steady time. Probes that are Last
// drop out as they pass.
func await(ctx context.Context, probes []setting.Probe) error {
	var steady time.Duration
	for _, p := range probes {
		steady = max(steady, p.Steady)
	}
	began, passingSince := time.Now(), time.Time{}
	for {
		errs, passing := attempt(ctx, probes), true
		if i := slices.IndexFunc(errs, func(err error) bool { return errors.As(err, new(setting.Hopeless)) }); i >= 0 {
			return errs[i]
		}
		var again []setting.Probe
		for i, p := range probes {
			if errs[i] != nil && time.Since(began) > p.Timeout {
				return errs[i]
			}
			if passing = passing && errs[i] == nil; errs[i] != nil || !p.Last {
				again = append(again, p)
			}
		}
		if probes = again; !passing {
			passingSince = time.Time{}
		} else if passingSince = cmp.Or(passingSince, time.Now()); time.Since(passingSince) >= steady {
			return nil
		}
		if err := sleep(ctx, pause(began)); err != nil {
			return err
		}
	}
}

// pause is short at first, since most changes settle at once.
func pause(began time.Time) time.Duration {
	return min(max(time.Since(began)/20, 50*time.Millisecond), time.Second)
}

func attempt(ctx context.Context, probes []setting.Probe) []error {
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

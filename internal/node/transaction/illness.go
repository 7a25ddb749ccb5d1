package transaction

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// An illness lasts from a rollback that failed until the host is proven healthy.
type illness struct {
	// Why is what went wrong with the last such rollback.
	Why string `json:"why"`
	// Restored says that it put everything back, and only the probes failed.
	Restored bool `json:"restored,omitempty"`
	// Baselines are those of the transactions that failed.
	Baselines []baseline `json:"baselines,omitempty"`
}

// A baseline names probes that passed before a change. Plan is as much of it as makes them again.
type baseline struct {
	Probes []string   `json:"probes"`
	Plan   draft.Plan `json:"plan"`
}

// names returns the probes that must pass again. An illness that is nil has none.
func (ill *illness) names() (all []string) {
	if ill == nil {
		return nil
	}
	for _, b := range ill.Baselines {
		all = append(all, b.Probes...)
	}
	return all
}

// fallIll notes that the open transaction's rollback has failed.
func (j *journal) fallIll(why error, restored bool) {
	next := &illness{Why: Line(j.redact(why.Error())), Restored: restored}
	if j.Illness != nil {
		next.Baselines, next.Restored = j.Illness.Baselines, restored && j.Illness.Restored
	}
	known := next.names()
	more := slices.DeleteFunc(slices.Clone(j.Open.Baseline), func(name string) bool { return slices.Contains(known, name) })
	if len(more) > 0 {
		p := j.Open.Plan
		b := baseline{Probes: more, Plan: draft.Plan{Values: p.Values, Restarts: p.Restarts, Reloads: p.Reloads, Expectations: p.Expectations}}
		for _, f := range p.Files {
			b.Plan.Files = append(b.Plan.Files, draft.FileChange{Path: f.Path})
		}
		next.Baselines = append(next.Baselines, b)
	}
	j.Illness = next
}

// inferIllness reads a journal whose failed rollback came with no baseline. All probes would be too
// many, since some may never have passed. It takes those that the message names, and those without
// which the host is no node.
func (h *Host) inferIllness(j *journal) {
	if j.Illness != nil || j.Last == nil || j.Last.Outcome != RollbackFailed || j.Last.Recovered {
		return
	}
	why := j.Last.Message
	if _, after, found := strings.Cut(why, "; after the rollback: "); found {
		why = after
	}
	var names []string
	if !systemd.Gone(h.Disk(), systemd.Kubelet) {
		names = append(names, systemd.Kubelet, "kubelet health")
	}
	if !systemd.Gone(h.Disk(), systemd.Containerd) {
		names = append(names, systemd.Containerd, "CRI RuntimeReady")
	}
	for _, p := range h.kindProbes(draft.Trial{Plan: new(draft.Plan), State: j.Base.State}) {
		if strings.HasPrefix(why, p.Name+" ") {
			names = append(names, p.Name)
		}
	}
	j.Illness = &illness{Why: why, Baselines: []baseline{{Probes: names}}}
}

// owedProbes returns those that an illness waits for, as far as a state still has them.
func (h *Host) owedProbes(ill *illness, state v1alpha1.NodeState, booted bool) (all []draft.Probe) {
	if ill == nil {
		return nil
	}
	for _, b := range ill.Baselines {
		for _, p := range h.kindProbes(draft.Trial{Plan: &b.Plan, State: state, Booted: booted, Later: true, Since: time.Now()}) {
			if slices.Contains(b.Probes, p.Name) {
				all = append(all, p)
			}
		}
	}
	return all
}

// recoverySteady is how long a host must look healthy, so that a crash loop does not pass for it.
const recoverySteady = 10 * time.Second

// Recover ends the illness of a host that passes its probes again. It is false if it does not, or
// if a transaction comes in between. It holds the lock only to write the journal.
func (h *Host) Recover(ctx context.Context) (bool, error) {
	stamp := h.FS.Stamp(h.path(journalFile), false)
	j, err := h.load()
	if err != nil || j.Illness == nil || h.unsettled(j) {
		return false, err
	}
	if h.Live && !h.passesAgain(ctx, j) {
		return false, nil
	}
	unlock, err := h.lock(ctx, true)
	if err != nil {
		return false, err
	}
	defer unlock()
	if ctx.Err() != nil || stamp != h.FS.Stamp(h.path(journalFile), false) {
		return false, nil
	}
	if last := j.Last; last != nil && last.Outcome == RollbackFailed {
		last.Recovered, last.Message = true, Line("healthy again, after: "+last.Message)
		if j.Illness.Restored {
			last.Outcome = RolledBack
		}
	}
	j.Illness = nil
	return true, h.save(j)
}

func (h *Host) passesAgain(ctx context.Context, j *journal) bool {
	var first, last []draft.Probe
	for _, p := range h.owedProbes(j.Illness, j.Base.State, false) {
		if p.Last {
			last = append(last, p)
		} else {
			p.Timeout, p.Steady = 0, recoverySteady // the first failure ends this attempt
			first = append(first, p)
		}
	}
	if await(ctx, first) != nil {
		return false
	}
	return !slices.ContainsFunc(attempt(ctx, last), func(err error) bool { return err != nil })
}

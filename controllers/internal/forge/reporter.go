package forge

import (
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// spacing is the least time between two requests, which GitHub asks of those that write.
const spacing = time.Second

// reporter sends one source's statuses to one target.
type reporter struct {
	uid    types.UID
	target target
	ledger ledger
	// ref is the branch or tag that the source follows.
	ref string

	// api is nil until the Secret has been usable; ca holds the private CAs that it trusts.
	api *api
	ca  []byte

	problem   *problem
	failures  int
	notBefore time.Time
	// tried is when each commit's status was last sent, or failed to be.
	tried map[string]time.Time
}

// newReporter takes up the stored ledger, if that is about the same target.
func newReporter(src *v1alpha1.GitSource, t target) *reporter {
	r := &reporter{uid: src.UID, target: t, tried: map[string]time.Time{}}
	if t.is(src.Status.CommitStatus) {
		r.ledger = src.Status.CommitStatus.Commits
	}
	return r
}

// use takes a new token, to which the waits of the old one do not apply.
func (r *reporter) use(a *api, ca []byte) {
	r.api, r.ca, r.problem, r.failures, r.notBefore = a, ca, nil, 0, time.Time{}
}

// next returns the index of the status to send next and the time for it, or -1. Commits take turns,
// so that one which the forge chokes on does not hold up the others.
func (r *reporter) next() (index int, at time.Time) {
	index = -1
	for i, report := range r.ledger {
		gap, send := pace(report, r.target.provider)
		if due := r.tried[report.Commit].Add(gap); send && (index < 0 || due.Before(at)) {
			index, at = i, due
		}
	}
	if at.Before(r.notBefore) {
		at = r.notBefore
	}
	return index, at
}

// step sends one status if one is due, and returns how long it is until the next, or 0 if there is none.
func (r *reporter) step(ctx context.Context, source string, now func() time.Time) time.Duration {
	if i, at := r.next(); i >= 0 && !at.After(now()) {
		result := r.api.send(ctx, r.ledger[i], r.ref)
		r.record(&r.ledger[i], result, now())
		countRequest(source, result.problem)
	}
	maps.DeleteFunc(r.tried, func(commit string, _ time.Time) bool { return r.ledger.index(commit) < 0 })
	if i, at := r.next(); i >= 0 {
		return max(at.Sub(now()), time.Millisecond)
	}
	return 0
}

func (r *reporter) record(report *v1alpha1.CommitReport, result answer, now time.Time) {
	r.problem, r.tried[report.Commit] = result.problem, now
	wait := spacing
	switch p := result.problem; {
	case p == nil || p.reason == reasonRejected:
		r.failures = 0
		report.Sent, report.SentDescription, report.Pipeline = report.State, report.Description, 0
		report.Count++
		if report.State == v1alpha1.CommitPending {
			report.Pipeline = result.pipeline
		}
	case p.reason == reasonRateLimited && result.hold == 0:
		wait = time.Minute << min(r.failures, 4)
		r.failures++
	default:
		wait = spacing << min(r.failures, 7)
		r.failures++
	}
	r.notBefore = now.Add(max(wait, result.hold))
}

// retire tries once to end what the forge shows as pending, when nothing will report there any more.
func (r *reporter) retire(ctx context.Context) *problem {
	for _, report := range r.ledger {
		if report.Sent != v1alpha1.CommitPending || r.api == nil {
			continue
		}
		if time.Until(r.notBefore) > spacing {
			return &problem{reasonRateLimited, "the forge is not to be asked yet"}
		}
		if report.State == v1alpha1.CommitPending {
			report.State, report.Description = v1alpha1.CommitSuperseded, "the cluster stopped reporting here before this had rolled out"
		}
		result := r.api.send(ctx, report, r.ref)
		if result.problem != nil {
			return result.problem
		}
		r.notBefore = time.Now().Add(result.hold)
	}
	return nil
}

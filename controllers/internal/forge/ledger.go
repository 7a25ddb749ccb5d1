package forge

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/schedule"
	"github.com/nodeseal/nodeseal/source/trust"
)

const (
	// maxDescription is GitHub's limit, the lowest of the three.
	maxDescription = 140
	// maxReports is what the GitSource's status holds. Of those, maxFollowers may wait for one rollout.
	maxReports, maxFollowers = 50, 20
	// maxProgress keeps half of GitHub's 1,000 statuses for a commit and context for the outcome.
	maxProgress = 500
	// progressStep is how much longer each update of a status waits than the one before.
	progressStep = 5 * time.Second
)

// ledger holds the commits whose status may still change or has yet to be sent, oldest first.
type ledger []v1alpha1.CommitReport

func (l ledger) index(commit string) int {
	return slices.IndexFunc(l, func(r v1alpha1.CommitReport) bool { return r.Commit == commit })
}

func commitOf(revision string) string {
	_, commit, _ := strings.Cut(revision, "sha1:")
	return commit
}

// brief fits text into a description. GitHub refuses characters of four bytes.
func brief(text string) string {
	words := strings.FieldsFunc(text, func(c rune) bool { return c > 0xffff || !unicode.IsGraphic(c) || unicode.IsSpace(c) })
	runes := []rune(strings.Join(words, " "))
	if len(runes) > maxDescription {
		return string(runes[:maxDescription-1]) + "…"
	}
	return string(runes)
}

func rollingBack(src *v1alpha1.GitSource) bool {
	reason := conditions.GetReason(src, v1alpha1.RolledOutCondition)
	return reason == "RollingBack" || reason == "RolledBack"
}

// rollout says how the applied commit stands. It has no description until its nodes have been counted.
func rollout(src *v1alpha1.GitSource) v1alpha1.CommitReport {
	r := v1alpha1.CommitReport{
		Commit: commitOf(src.Status.LastAppliedRevision), Digest: src.Status.AppliedDigest,
		State: v1alpha1.CommitPending, Description: brief(conditions.GetMessage(src, v1alpha1.RolledOutCondition)),
	}
	switch reason := conditions.GetReason(src, v1alpha1.RolledOutCondition); {
	case conditions.IsTrue(src, v1alpha1.RolledOutCondition):
		r.State = v1alpha1.CommitSuccess
	case src.Spec.Leave != "": // the counts are no longer this commit's, and soon no controller is left to end it
		r.State, r.Description = v1alpha1.CommitSuperseded, "Nodeseal began to leave the cluster before this had rolled out"
	case reason == string(schedule.ReasonHalted) || rollingBack(src):
		r.State = v1alpha1.CommitFailure
	case reason == meta.ProgressingReason:
		r.Description = ""
	}
	return r
}

// current returns the commits that a source's status speaks of, oldest first.
func current(src *v1alpha1.GitSource) ledger {
	var now ledger
	put := func(r v1alpha1.CommitReport) {
		if i := now.index(r.Commit); i >= 0 {
			now[i] = r
		} else if r.Commit != "" {
			now = append(now, r)
		}
	}
	put(rollout(src))
	if verified := commitOf(src.Status.LastVerifiedRevision); now.index(verified) < 0 {
		put(v1alpha1.CommitReport{Commit: verified, State: v1alpha1.CommitPending, Description: brief(conditions.GetMessage(src, v1alpha1.ReadyCondition))})
	}
	for _, refused := range src.Status.Refused {
		r := v1alpha1.CommitReport{Commit: refused.Commit, State: v1alpha1.CommitFailure, Description: brief("refused: " + refused.Message)}
		if refused.Reason == string(trust.ReasonNotApproved) {
			r.State, r.Description = v1alpha1.CommitPending, brief("waiting for approval: "+refused.Message)
		}
		put(r)
	}
	return now
}

// follow returns the ledger as it stands after src's status.
func (l ledger) follow(src *v1alpha1.GitSource) ledger {
	now, next := current(src), slices.Clone(l)
	for _, want := range now {
		i := next.index(want.Commit)
		if i < 0 {
			next = append(next, want)
			continue
		}
		// A commit that was green stays so when a node joins or is repaired.
		if r := &next[i]; r.State != v1alpha1.CommitSuccess || r.Digest != want.Digest || rollingBack(src) {
			r.Digest, r.State, r.Description = want.Digest, want.State, want.Description
		}
	}
	var kept ledger
	finished, followers := next.finished(src), 0
	for _, r := range slices.Backward(next) {
		follows := false
		if now.index(r.Commit) < 0 && r.State != v1alpha1.CommitSuccess && r.State != v1alpha1.CommitSuperseded {
			if follows = r.Digest != "" && r.Digest == src.Status.AppliedDigest && followers < maxFollowers; follows {
				followers++
				r.State, r.Description = following(rollout(src))
			} else {
				r.State, r.Description = leftBehind(r, finished[r.Digest], now)
			}
		}
		if follows || now.index(r.Commit) >= 0 || unsent(r) {
			kept = append(kept, r)
		}
	}
	slices.Reverse(kept)
	return kept.trim()
}

// following is the status of an earlier commit that has the same objects as the applied one.
func following(applied v1alpha1.CommitReport) (v1alpha1.CommitState, string) {
	if applied.State == v1alpha1.CommitPending {
		return applied.State, "rolling out together with later commits; the newest shows the progress"
	}
	return applied.State, applied.Description
}

// finished returns the digests of earlier commits that rolled out, which may have happened between two looks.
func (l ledger) finished(src *v1alpha1.GitSource) map[string]bool {
	revisions := []string{src.Status.LastRolledOutRevision}
	for _, set := range src.Status.RolledOutSets {
		revisions = append(revisions, set.Revision)
	}
	digests := map[string]bool{}
	for _, revision := range revisions {
		if i := l.index(commitOf(revision)); i >= 0 && l[i].Digest != "" && l[i].State == v1alpha1.CommitPending {
			digests[l[i].Digest] = true
		}
	}
	return digests
}

// leftBehind is the last status of a commit that the cluster has moved on from. It is green only if
// the nodes had it: what follows may be its revert.
func leftBehind(r v1alpha1.CommitReport, finished bool, now ledger) (v1alpha1.CommitState, string) {
	switch {
	case r.State != v1alpha1.CommitPending:
		return r.State, r.Description
	case finished:
		return v1alpha1.CommitSuccess, "rolled out"
	case len(now) == 0:
		return v1alpha1.CommitSuperseded, "no longer on the branch"
	default:
		return v1alpha1.CommitSuperseded, fmt.Sprintf("superseded by %.7s before it had rolled out", now[len(now)-1].Commit)
	}
}

// trim forgets the oldest commits after a long outage, but last of all those that the forge shows as pending.
func (l ledger) trim() ledger {
	for len(l) > maxReports {
		i := max(0, slices.IndexFunc(l, func(r v1alpha1.CommitReport) bool { return r.Sent != v1alpha1.CommitPending }))
		l = slices.Delete(l, i, i+1)
	}
	return l
}

func unsent(r v1alpha1.CommitReport) bool {
	return r.Description != "" && (r.State != r.Sent || r.Description != r.SentDescription)
}

// pace says whether r is to be sent, and how long after the commit's last status. A new state goes
// at once. New words for the same state go ever more seldom, so that a slow rollout costs little.
func pace(r v1alpha1.CommitReport, provider v1alpha1.ForgeProvider) (gap time.Duration, send bool) {
	pending := r.State == v1alpha1.CommitPending
	switch {
	case !unsent(r), r.Count >= maxProgress && (pending || r.State == r.Sent):
		return 0, false
	case r.State != r.Sent:
		return 0, true
	case pending && provider == v1alpha1.GitLab: // it has no transition from running to running
		return 0, false
	default:
		return time.Duration(r.Count) * progressStep, true
	}
}

// worthStoring reports whether two ledgers differ in more than words that the status gives again.
func worthStoring(stored, l ledger) bool {
	return !slices.EqualFunc(stored, l, func(a, b v1alpha1.CommitReport) bool {
		a.Description = b.Description
		return a == b
	})
}

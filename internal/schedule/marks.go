package schedule

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// mark returns the node's mark of a kind, or nil.
func (n *node) mark(kind v1alpha1.MarkKind) *v1alpha1.Mark {
	for i := range n.marks {
		if n.marks[i].Kind == kind {
			return &n.marks[i]
		}
	}
	return nil
}

func (n *node) setMark(m v1alpha1.Mark) {
	n.dropMarks(m.Kind)
	n.marks = append(n.marks, m)
}

func (n *node) dropMarks(kinds ...v1alpha1.MarkKind) {
	n.marks = slices.DeleteFunc(n.marks, func(m v1alpha1.Mark) bool { return slices.Contains(kinds, m.Kind) })
}

func (n *node) newMark(kind v1alpha1.MarkKind) v1alpha1.Mark {
	return v1alpha1.Mark{Node: n.Name, Turn: n.Spec.Turn, Kind: kind}
}

// keeps reports whether a stored mark still holds.
func (n *node) keeps(m v1alpha1.Mark) bool {
	sameTurn := m.Turn == n.Spec.Turn
	rebuilt := n.Spec.Turn == 0
	if n.lagsBehind(m) {
		return true
	}
	switch m.Kind {
	case v1alpha1.CheckFailed: // it outlasts the turn in which the node goes back
		return sameTurn || m.Revision == n.Target || m.Revision == n.Status.Revision || n.Frozen != ""
	case v1alpha1.Opened: // only time ends it
		return true
	case v1alpha1.Halting: // it ends with the failure
		return true
	case v1alpha1.DownInSoak:
		return sameTurn || rebuilt
	case v1alpha1.NeverEnded: // after a restore the host may report that it has had later turns
		return sameTurn && n.Status.Turn <= m.Turn
	case v1alpha1.NotApplied:
		return (sameTurn || rebuilt) && n.Status.FailedRevision != ""
	case v1alpha1.Retry: // it outlasts a turn that only asks for more
		asks := n.Status.FailedRevision == "" && n.Status.Needs.Exceeds(v1alpha1.Restart)
		return sameTurn || m.Turn+1 == n.Spec.Turn && n.Spec.Allow == v1alpha1.Restart && (n.open() || asks)
	default:
		return sameTurn
	}
}

// lagsBehind reports whether the NodeConfig cannot speak of a mark's turn: it is a stale one, or
// it is gone or blank, as that of a Node which has just been deleted is.
func (n *node) lagsBehind(m v1alpha1.Mark) bool {
	switch {
	case m.Turn <= n.Spec.Turn:
		return false
	case n.Spec.Turn > 0: // only a trial proves that a lost turn, which bars any other, was this Node's
		return m.Kind != v1alpha1.NeverEnded || m.Trial != nil
	case m.Trial == nil:
		return false
	default:
		return turn.Reason(&n.Status) == "" || n.Created.Before(m.Trial.Began.Time)
	}
}

// fail closes the node's record with a mark. That of an excused turn blames no revision, but a
// hold excuses only for as long as it lasts.
func (n *node) fail(kind v1alpha1.MarkKind, message string) {
	r, m := n.record, n.newMark(kind)
	m.Message = message
	revision := cmp.Or(n.Spec.Revision, n.Status.Revision, n.Target) // a rebuilt NodeConfig names none
	if stale := n.Spec.Turn > 0 && r.Turn > max(n.Spec.Turn, n.Status.Turn); stale {
		m.Turn, revision = r.Turn, n.Target
		if n.Target == n.applied { // the objects are as stale, and to blame the good revision would bar its revert
			revision = ""
		}
	}
	if !n.Leaving || !r.Excused {
		m.Revision = revision
	}
	if !r.Excused {
		m.Trial = r.Trial
	}
	n.setMark(m)
	n.record = nil
}

// acquit clears what a failed node was trying of any blame for its later deletion: the node is well
// on what it had before, or gives notice.
func (n *node) acquit() {
	if !n.Ready || n.unhealthy() && !n.Leaving {
		return
	}
	for i, m := range n.marks {
		if m.Trial != nil && (m.Kind == v1alpha1.NotApplied || n.Leaving) {
			n.marks[i].Trial = blameless(m.Trial)
		}
	}
}

// blameless returns a copy of a trial that names no edit and no change.
func blameless(t *v1alpha1.Trial) *v1alpha1.Trial {
	return &v1alpha1.Trial{Began: t.Began, Canary: t.Canary}
}

// takeRetry acts on the group's retry annotation.
func (p *pass) takeRetry(n *node) {
	if !n.group.retries(n.Name, n.Addresses) {
		return
	}
	if n.failure() != "" {
		n.dropMarks(v1alpha1.DownInSoak, v1alpha1.NotApplied, v1alpha1.CheckFailed)
		n.setMark(n.newMark(v1alpha1.Retry))
	}
	if lost := n.mark(v1alpha1.NeverEnded); lost != nil {
		lost.Trial = nil
	}
	if relabelled := n.mark(v1alpha1.Relabelled); relabelled != nil {
		relabelled.Until = &metav1.Time{Time: p.Now.Truncate(time.Second)}
	}
	n.dropMarks(v1alpha1.DrainBlocked)
}

// retried reports whether an operator forgave the node's failure, and it has yet to try again.
func (n *node) retried() bool {
	m := n.mark(v1alpha1.Retry)
	return m != nil && (m.Turn == n.Spec.Turn || !n.open())
}

// failure says how the node last failed, if it did, whatever its target is now.
func (n *node) failure() string {
	for _, m := range n.marks {
		if cause := turn.Cause(m); cause != "" {
			return cause
		}
	}
	if n.Status.FailedRevision == "" && !n.unhealthy() {
		return ""
	}
	if c := meta.FindStatusCondition(n.Status.Conditions, v1alpha1.ConfigAppliedCondition); c != nil && !n.open() {
		return cmp.Or(c.Message, c.Reason)
	}
	return "its rollback failed"
}

// failedOn reports whether the node has failed on a revision, and must not be given it again.
func (n *node) failedOn(revision string) bool {
	if n.retried() {
		return false
	}
	if n.Status.FailedRevision == revision && !n.open() {
		return true
	}
	return slices.ContainsFunc(n.marks, func(m v1alpha1.Mark) bool { return turn.IsFailure(m.Kind) && m.Revision == revision })
}

// failureCounts reports whether the node is one of its group's maxFailures.
func (n *node) failureCounts(target string) bool {
	marked := func(blames func(v1alpha1.Mark) bool) bool {
		return slices.ContainsFunc(n.marks, func(m v1alpha1.Mark) bool { return turn.IsFailure(m.Kind) && blames(m) })
	}
	switch {
	case n.observed(), n.held && n.lost():
		return false
	case n.inTurn() && n.mark(v1alpha1.CheckFailed) == nil:
		return false
	case n.Unconfigured: // its failure halts no one, unless others wait for it
		offered := n.given == target || n.given == n.LastGood
		return offered && n.failedOn(n.given) && marked(func(m v1alpha1.Mark) bool { return m.Trial != nil && m.Trial.Canary })
	case n.Leaving: // only a failure from before its notice counts
		return n.failedOn(target) && marked(func(m v1alpha1.Mark) bool { return m.Revision == target })
	case n.Frozen != "" && n.mark(v1alpha1.CheckFailed) != nil:
		return true
	default:
		return n.failedOn(target)
	}
}

package schedule

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// aim chooses the revision for the node's next turn. A joining node's may change, in chooseForJoiner.
func (p *pass) aim(n *node) {
	if n.Frozen != "" {
		return
	}
	n.wanted = n.Target
	if p.retreats(n) {
		n.wanted = n.Spec.PreviousRevision
	}
	n.step = p.stepTo(n, n.wanted)
}

// noteRelabelled starts the wait of a node whose labels alone would cost it settings and its pods.
func (p *pass) noteRelabelled(n *node) {
	if n.step == nil || n.observed() {
		return
	}
	losesByLabels := n.step.ByLabels && n.drains() && !n.Rollback && !n.Restoring && !p.retreats(n)
	if losesByLabels && n.mark(v1alpha1.Relabelled) == nil {
		m := n.newMark(v1alpha1.Relabelled)
		m.Until = &metav1.Time{Time: p.nextSecond().Add(relabelGrace)}
		n.setMark(m)
	}
}

// retreats reports whether a check has failed in the soak, so that the node is to have what it had
// before. It does so before it takes a newer target too, whose turn would excuse the check as one
// that was failing already.
func (p *pass) retreats(n *node) bool {
	m, previous := n.mark(v1alpha1.CheckFailed), n.Spec.PreviousRevision
	switch {
	case m == nil || !n.PreviousIsStored:
		return false
	case m.Trial == nil || len(m.Trial.Edits) == 0: // after a mere repair there is nothing to undo
		return false
	case previous == p.Empty && n.Spec.Purpose == v1alpha1.Join: // it never ran workloads like that
		return false
	case m.Revision == n.Target:
		return true
	default:
		return m.Revision == n.applied && previous != n.applied && !n.Rollback && !n.Restoring
	}
}

// endFailedRetreat leaves a node nothing to undo once going back from a check has failed too.
func (n *node) endFailedRetreat() {
	m, failed := n.mark(v1alpha1.CheckFailed), n.Status.FailedRevision
	if m != nil && m.Trial != nil && failed != "" && failed == n.Spec.PreviousRevision {
		m.Trial = blameless(m.Trial)
	}
}

// outline returns that of a revision. One that is not known counts as empty.
func (p *pass) outline(revision string) *changes.Outline {
	if o := p.Outlines[revision]; o != nil {
		return o
	}
	return p.Outlines[p.Empty]
}

var noStep = new(changes.Step)

// stepTo returns the changes that a turn for revision would try.
func (p *pass) stepTo(n *node, revision string) *changes.Step {
	switch {
	case n.applied != revision:
	case n.fresh(): // nothing changes on the host, but nobody has seen it soak either
		return n.Past.Step(p.outline(p.Empty), p.outline(revision), nil)
	default:
		return noStep
	}
	var lastGood *changes.Outline
	// Every node was once empty. That must not make each deletion a way back on the nodes that are new.
	if previous := n.Spec.PreviousRevision; previous != p.Empty {
		lastGood = p.Outlines[previous]
	}
	return n.Past.Step(p.outline(n.applied), p.outline(revision), lastGood)
}

// took returns the changes since the last revision that was good on the node, up to the one that it was last given.
func (p *pass) took(n *node) *changes.Step {
	return n.Past.Step(p.outline(n.Spec.PreviousRevision), p.outline(n.given), nil)
}

// opaque reports whether the host has a revision of which nothing is known.
func (p *pass) opaque(n *node) bool { return p.Outlines[n.applied] == nil }

// direction returns the purpose of the node's next turn.
func (p *pass) direction(n *node) v1alpha1.Purpose {
	if n.Unconfigured {
		return v1alpha1.Join
	}
	if back, goesBack := p.wayBack(n); goesBack {
		return back
	}
	if p.isNewcomer(n) && n.group.trials.judge(n.step, true).proven() {
		return v1alpha1.CatchUp
	}
	return v1alpha1.Update
}

// wayBack returns GoBack or Revert if every setting that the node's next turn changes goes back.
func (p *pass) wayBack(n *node) (v1alpha1.Purpose, bool) {
	previous, last := n.Spec.PreviousRevision, n.Spec.Purpose
	switch {
	case n.applied == n.wanted && n.given == n.wanted && !n.staysStaged():
		return "", false
	case n.Rollback || p.retreats(n):
		return v1alpha1.GoBack, true
	case n.applied == n.wanted && n.fresh():
		return "", false
	case n.applied == n.wanted && previous == n.applied: // the turn only clears what an earlier one left
		return v1alpha1.GoBack, true
	case n.applied == n.wanted: // the same, but it had not soaked
		return v1alpha1.Revert, true
	case n.applied == p.Empty:
		return "", false
	case n.given == n.wanted && (last == v1alpha1.GoBack || last == v1alpha1.Revert): // a second turn, which allows more
		return last, true
	case n.step.Returns && n.step.Unproven:
		return v1alpha1.Revert, true
	case n.step.Returns:
		return p.byAge(n.leftAt()), true
	case n.wanted == previous:
		return p.byAge(n.givenAt()), true
	default:
		return "", false
	}
}

// leftAt is when the oldest of the values to which the node returns was left.
func (n *node) leftAt() time.Time {
	switch {
	case !n.step.Undated:
		return n.step.LeftAt
	case n.step.LeftAt.IsZero():
		return n.givenAt()
	default:
		return earlier(n.step.LeftAt, n.givenAt())
	}
}

func (p *pass) byAge(left time.Time) v1alpha1.Purpose {
	if p.isFuture(left.Add(recently)) {
		return v1alpha1.GoBack
	}
	return v1alpha1.Revert
}

// isNewcomer reports whether the node registered after all the changes that it is to take were made.
func (p *pass) isNewcomer(n *node) bool {
	if len(n.step.Edits) == 0 || n.Registered.UnixMilli() <= n.step.Edits[0] {
		return false
	}
	return n.fresh() || n.applied == p.Empty || p.isFuture(n.Registered.Add(young))
}

// chooseForJoiner keeps a joining node out of trying changes, if the last good state spares it that.
func (p *pass) chooseForJoiner(n *node) {
	if n.step == nil {
		return
	}
	troubled := p.halt != Wait{} || len(n.group.failed) > 0
	if !troubled && n.group.trials.judge(n.step, true).proven() {
		return
	}
	if n.wanted, n.step = n.LastGood, nil; n.wanted != "" {
		n.step = p.stepTo(n, n.wanted)
	}
}

package schedule

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// Drain is the progress of a node's drain.
type Drain struct {
	// Turn is the reservation that the drain is for.
	Turn int64
	Done bool
	// Ending is set once the pods have left. The wait for their volumes has a bound of its own.
	Ending bool
	// Blocker says which pod will not leave, and why. Awaited names a pod or volume that is on its way.
	Blocker, Awaited string
	// Refilled is set when a pod has landed on the node since it was drained.
	Refilled bool
}

// drainProgress returns the progress for the node's present turn.
func (n *node) drainProgress() Drain {
	if n.Drain.Turn != n.record.Turn {
		return Drain{}
	}
	return n.Drain
}

func (n *node) drainDeadline() time.Time { return n.record.Since.Add(n.group.drainTimeout) }

// inDrainingTurn reports whether the node has a turn that began with a drain, or is at that drain.
func (n *node) inDrainingTurn() bool {
	return n.record != nil && n.record.Allow.Exceeds(v1alpha1.Restart)
}

// drainLapsed reports whether a node that was drained may have pods again.
func (n *node) drainLapsed() bool {
	if !n.inDrainingTurn() {
		return false
	}
	return !n.Unschedulable || n.drainProgress().Refilled
}

// drainAgain keeps a node's place in the budget when its offer was withdrawn for a drain that had
// lapsed. Only the stored withdrawal proves that the agent will not begin, so this is a pass later.
func (p *pass) drainAgain(n *node) {
	r := n.record
	if !n.Spec.Withdrawn || n.Spec.Turn != r.Turn || n.Status.StartedTurn == r.Turn || !n.drainLapsed() {
		return
	}
	if n.Spec.Revision == "" {
		return // this NodeConfig asked for no drain, so the turn may be that of an earlier Node of its name
	}
	if n.move(turn.Redrain) {
		r.Turn, r.State, r.Since = n.nextTurn(), turn.Draining, p.Now.Truncate(time.Second)
	}
}

func (p *pass) drainStillWanted(n *node) bool {
	r := n.record
	if n.Frozen != "" {
		return !n.held && !n.Leaving // every commit freezes nodes for a moment, which must not undo a drain
	}
	if !p.stillWanted(n) {
		return false
	}
	drainedAgain := n.Spec.Withdrawn // a withdrawal clears what the agent had asked for
	if !drainedAgain && n.needs(r.Revision) != r.Allow {
		return false
	}
	goesForward := r.Purpose == v1alpha1.Update || r.Purpose == v1alpha1.CatchUp
	return n.Ready || !goesForward || n.needsCure()
}

func (p *pass) tendDrain(n *node) {
	wanted, progress := p.drainStillWanted(n), n.drainProgress()
	switch {
	case wanted && progress.Done && n.Unschedulable && n.Frozen == "":
		n.move(turn.Drained)
		n.record.State = ""
		p.tell(n)
		p.showTurn(n)
		return
	case wanted && progress.Ending, wanted && p.isFuture(n.drainDeadline()):
		p.wakeAt(n.drainDeadline())
		return
	case wanted:
		m := n.newMark(v1alpha1.DrainBlocked)
		m.Until = &metav1.Time{Time: p.nextSecond().Add(min(n.group.drainTimeout, maxDrainBackoff)).Truncate(time.Second)}
		m.Message = cmp.Or(progress.Blocker, "it waited in vain for "+cmp.Or(progress.Awaited, "its pods to leave"))
		n.setMark(m)
	}
	// The budget is free from the next pass on, once this release is stored.
	switch r := n.record; {
	case n.reason == v1alpha1.RebootPendingReason:
		n.move(turn.Relent)
		n.record = nil
	case r.Trial != nil && r.FromUnproven && n.applied == n.given:
		n.move(turn.Spare)
		r.Turn, r.Revision, r.State, r.Since = n.Spec.Turn, "", turn.Returning, p.nextSecond()
	default:
		n.move(turn.GiveUp)
		n.record = nil
	}
	p.classify(n)
	p.wakeAt(p.Now.Add(time.Nanosecond))
}

// keepsCordon reports whether a cordon of ours must stay.
func (n *node) keepsCordon() bool {
	return n.inTurn() || n.open() || n.awaited() || n.unhealthy() || n.Leaving
}

// instructDrain plans the node's drain and its cordon. Through a turn that drains, the cordon holds
// against anyone. At any other time an uncordon stands, and ends our mark.
func (n *node) instructDrain() {
	plan := n.plan
	switch {
	case n.state == turn.Draining:
		plan.DrainFor, plan.DrainSince, plan.DrainTimeout = n.record.Turn, n.record.Since, n.group.drainTimeout
	case n.inDrainingTurn() && n.state == turn.Offered:
		plan.GuardFor = n.record.Turn
	case n.drainLapsed() && n.state == turn.Withdrawn: // the next pass must find it as it is, to drain it again
		plan.GuardFor = n.record.Turn
	case n.inDrainingTurn() && (n.atWork() || n.awaited()):
		plan.Cordon = !n.Unschedulable
	case n.Cordoned:
		plan.Uncordon = !n.Unschedulable || !n.keepsCordon()
	}
}

func draining(n *node) Wait {
	switch progress := n.drainProgress(); {
	case progress.Blocker != "":
		return Wait{ReasonDrainBlocked, "draining " + n.Name + ": " + progress.Blocker}
	case progress.Awaited != "":
		return Wait{ReasonDraining, "draining " + n.Name + ": waiting for " + progress.Awaited}
	default:
		return Wait{ReasonDraining, "draining " + n.Name}
	}
}

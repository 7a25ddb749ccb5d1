package schedule

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// tend moves on a turn that has not started: it ends its drain, tells the node, or takes it back.
func (p *pass) tend(n *node) {
	if n.Unconfigured {
		p.chooseForJoiner(n)
	}
	p.noteRelabelled(n)
	switch n.state {
	case turn.Draining:
		p.tendDrain(n)
	case turn.Reserved:
		p.tendReserved(n)
	case turn.Offered:
		p.tendOffer(n)
	}
}

// tendReserved takes over from a controller that stopped between reserving and telling, or tells a
// NodeConfig that was rebuilt. The node may know of the turn already, so only a write to the
// NodeConfig can take it back.
func (p *pass) tendReserved(n *node) {
	switch {
	case n.reason == "": // its host may still be at work
	case p.stillWanted(n) && !n.failedOn(n.record.Revision) && !n.drainLapsed():
		p.tell(n)
	case n.move(turn.Withdraw):
		spec := &n.plan.Spec
		spec.Turn, spec.GivenAt, spec.Withdrawn = n.record.Turn, p.microNow(), true
		if n.record.FromUnproven && !n.fresh() {
			// The reservation took the place of a soak, so the node must not look as if that had ended.
			spec.Revision = n.record.Revision
		}
	}
}

func (p *pass) tendOffer(n *node) {
	deadline := n.givenAt().Add(TakeUp)
	if !n.Ready && !n.Unconfigured {
		deadline = n.givenAt().Add(takeUpWhileDown)
	}
	p.wakeAt(deadline)
	outdated := n.Frozen == "" && n.wanted != n.given
	forgotten := p.stop(n, v1alpha1.Join) != Wait{} // nothing else stops a join
	if outdated || forgotten || n.held || n.Leaving || !p.isFuture(deadline) || p.offerRisksQuorum(n) || n.drainLapsed() {
		n.plan.Spec.Withdrawn = n.move(turn.Withdraw)
	}
}

func (p *pass) offerRisksQuorum(n *node) bool {
	return n.step != nil && p.quorum(n) != Wait{}
}

// stillWanted reports whether a reserved turn would be given now, its place in the budget aside.
func (p *pass) stillWanted(n *node) bool {
	r := n.record
	if n.wanted != r.Revision || n.held || n.Leaving || n.observed() {
		return false
	}
	if r.Purpose == v1alpha1.Join && !n.Unconfigured {
		return false // it may run pods now, so it needs a place in the budget
	}
	return p.stop(n, r.Purpose) == Wait{} && p.quorum(n) == Wait{}
}

func (p *pass) microNow() *metav1.MicroTime {
	return &metav1.MicroTime{Time: p.Now.Truncate(time.Microsecond)}
}

// tell offers a node its reserved turn.
func (p *pass) tell(n *node) {
	if !n.move(turn.Tell) {
		return
	}
	r, spec := n.record, &n.plan.Spec
	n.recordedIn.confirm = true
	p.rememberApplied(n, r.Revision, !r.FromUnproven)
	spec.Turn, spec.Revision, spec.Allow, spec.Purpose = r.Turn, r.Revision, r.Allow, r.Purpose
	spec.GivenAt, spec.Withdrawn, spec.Rescue, spec.Soak = p.microNow(), false, !n.Ready, ""
	if r.Trial != nil && n.group.soak > 0 {
		spec.Soak = v1alpha1.Duration(n.group.soak.Round(time.Millisecond).String())
	}
	p.wakeAt(p.Now.Add(takeUpWhileDown))
}

// rememberApplied keeps the revision that a node is on, if that is good, before it is pointed at next.
func (p *pass) rememberApplied(n *node, next string, good bool) {
	found, moves := n.Status.Found, next != n.applied
	switch {
	case found != nil && (found.Rewound || !good || !moves): // what the cluster remembers is older than the host
		n.plan.Spec.PreviousRevision = ""
	case n.Rollback && moves && n.Spec.PreviousRevision == n.applied: // it is no longer good
		n.plan.Spec.PreviousRevision = ""
	case good && (moves || !n.fresh()):
		n.plan.Spec.PreviousRevision = n.applied
	case next == p.Empty || n.applied == p.Empty:
	case n.Spec.PreviousRevision == p.Empty && (moves || n.Spec.Purpose == v1alpha1.Join):
		// Going back that far would take all its settings.
		n.plan.Spec.PreviousRevision = ""
	}
}

// instruct fills in the rest of what is to be done to a node.
func (p *pass) instruct(n *node) {
	plan := n.plan
	plan.Turn = n.state
	plan.Spec.NoReboot = switchedOn(n.NoReboot)
	plan.Spec.ApplyGroup = n.Group
	// A turn ends in the mode in which it was given.
	if n.Frozen == "" && (plan.Spec.Turn > n.Spec.Turn || !n.inTurn() && !n.open()) {
		plan.Spec.Mode = n.group.mode
	}
	if plan.State == Observed && n.Frozen == "" {
		p.instructObserver(n)
	}
	if n.state == turn.Offered && n.Status.Found != nil { // its agent takes up no turn that was given in ignorance
		plan.Spec.Acknowledged = n.Status.Found.Turn
	}
	n.instructDrain()
	plan.MayGoBack = n.record != nil && n.record.Trial != nil || n.mark(v1alpha1.CheckFailed) != nil
}

// instructObserver gives a node its target to compare the host with, in no turn.
func (p *pass) instructObserver(n *node) {
	n.plan.Untaint = n.Unconfigured
	if n.Spec.Revision == n.Target || n.open() { // a turn that was given up on may yet go on
		return
	}
	p.rememberApplied(n, n.Target, n.leavesGoodRevision())
	n.plan.Spec.Revision, n.plan.Spec.Purpose = n.Target, ""
}

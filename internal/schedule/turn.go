package schedule

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// tend moves on a turn that has not started: it ends its drain, tells the node, or takes it back.
func (p *pass) tend(n *node) {
	switch r := n.reserved; {
	case r != nil && r.draining():
		p.tendDrain(n)
	case r != nil && r.turn > n.Spec.Turn && n.report.Reason != "":
		// The controller stopped between reserving and telling, or the NodeConfig was rebuilt. The
		// node may know of the turn already, so only a write to the NodeConfig can take it back.
		if p.stillWanted(n, r.revision, r.purpose) && !n.failedOn(r.revision) {
			p.give(n)
		} else {
			n.plan.Spec.Turn, n.plan.Spec.GivenAt, n.plan.Spec.Withdrawn = r.turn, p.microNow(), true
		}
	case n.open() && !n.started():
		patience := TakeUp
		if !n.Ready && !n.Unconfigured {
			patience = takeUpWhileDown
		}
		outdated := n.Frozen == "" && n.wanted() != n.given
		n.plan.Spec.Withdrawn = outdated || n.held || !p.before(n.givenAt().Add(patience))
	}
}

func (p *pass) stillWanted(n *node, revision string, purpose v1alpha1.Purpose) bool {
	return n.wanted() == revision && !n.held && n.group.mode != v1alpha1.Observe && p.stop(n, purpose) == Wait{}
}

func (p *pass) tendDrain(n *node) {
	r := n.reserved
	// Every commit freezes nodes for a moment, which must not undo a drain.
	wanted := n.Frozen != "" && !n.held ||
		p.stillWanted(n, r.revision, r.purpose) && n.needs(r.revision) == r.allow && (n.Ready || r.purpose != v1alpha1.Update || n.retried || n.inRescue())
	switch {
	case wanted && n.Frozen == "" && n.Drain.Turn == r.turn && n.Drain.Done:
		r.drainStart = 0
		n.plan.State, n.plan.Wait = Updating, updating(n)
		p.give(n)
		return
	case wanted && p.before(r.drainDeadline(n.group.drainTimeout)):
		return
	case wanted:
		n.setMark(v1alpha1.DrainBlocked)
		until := metav1.NewTime(p.now.Add(min(n.group.drainTimeout, maxDrainBackoff) + time.Second)).Rfc3339Copy()
		n.mark.Until, n.mark.Message = &until, cmp.Or(n.Drain.Blocker, "its pods did not leave in time")
	}
	// The budget is free from the next pass on, once this release is stored.
	n.reserved, n.working = nil, false
	p.classify(n)
	p.before(p.now.Add(time.Nanosecond))
}

func (p *pass) microNow() *metav1.MicroTime {
	return &metav1.MicroTime{Time: p.now.Truncate(time.Microsecond)}
}

// give tells a node of its reserved turn.
func (p *pass) give(n *node) {
	r, spec := n.reserved, &n.plan.Spec
	n.reservedIn.confirm = true
	p.leave(n, r.revision)
	spec.Turn, spec.Revision, spec.Allow, spec.Purpose = r.turn, r.revision, r.allow, r.purpose
	spec.GivenAt, spec.Withdrawn = p.microNow(), false
	p.before(p.now.Add(takeUpWhileDown))
}

// leave remembers the revision that a node is on, if that was good, before it is pointed at next.
func (p *pass) leave(n *node, next string) {
	_, soaked := n.soak()
	wasGood := (n.given == n.applied || n.Spec.Revision == "") && !p.now.Before(soaked) && n.failure() == "" && !n.retried
	if next != n.applied && next != n.Spec.PreviousRevision && wasGood {
		n.plan.Spec.PreviousRevision = n.applied
	}
}

// instruct fills in the rest of what is to be done to a node.
func (p *pass) instruct(n *node) {
	plan := n.plan
	plan.Spec.NoReboot = switchedOn(n.NoReboot)
	if n.Frozen == "" || n.Spec.ApplyGroup == "" {
		plan.Spec.ApplyGroup = n.Group
	}
	// A turn ends in the mode in which it was given.
	if n.Frozen == "" && (plan.Spec.Turn > n.Spec.Turn || !n.working) {
		plan.Spec.Mode = n.group.mode
	}
	if plan.State == Observed && n.Frozen == "" {
		p.leave(n, n.Target)
		plan.Spec.Revision, plan.Untaint = n.Target, n.Unconfigured
	}

	drained := n.open() && n.Spec.Allow.Exceeds(v1alpha1.Restart)
	if r := n.reserved; r != nil {
		drained = drained || r.allow.Exceeds(v1alpha1.Restart)
		if r.draining() {
			plan.DrainFor = r.turn
		}
	}
	plan.Uncordon = n.Cordoned && !drained && n.report.Reason != v1alpha1.RollbackFailedReason
}

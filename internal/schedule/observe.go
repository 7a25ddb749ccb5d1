package schedule

import (
	"cmp"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// observe works out where a node stands, before anything is decided for it.
func (p *pass) observe(n *node) {
	n.applied, n.given = cmp.Or(n.Status.Revision, p.Empty), cmp.Or(n.Spec.Revision, p.Empty)
	n.reason = turn.Reason(&n.Status)
	p.readHold(n)
	n.plan.AtTarget = n.Frozen == "" && n.has(n.Target)

	p.followTurn(n)
	n.acquit()
	n.endFailedRetreat()
	p.takeRetry(n)
	p.followOpening(n)
	p.aim(n)
	p.observeFound(n)

	unanswered := n.Spec.Withdrawn && n.Status.Turn < n.Spec.Turn
	unreported := n.reason == "" && !n.plan.AtTarget
	n.silent = unanswered || unreported
	n.down = !n.Ready || n.lost()
	if deadline := n.givenAt().Add(TakeUp); n.silent {
		n.down = n.down || !p.isFuture(deadline)
		p.wakeAt(deadline)
	}
	n.plan.Soaked = n.soaked()
	p.classify(n)
}

// readHold reads the hold annotation. A value that is not a time holds for good: the safe reading.
func (p *pass) readHold(n *node) {
	hold := switchedOn(n.Hold)
	if hold {
		if expiry, err := time.Parse(time.RFC3339, *n.Hold); err == nil {
			hold = p.isFuture(expiry)
			p.wakeAt(expiry)
		}
	}
	n.plan.Spec.Hold = hold
	n.held = hold || n.Status.Held
}

// observeFound stops the rollout for a node whose turn the cluster does not know. The objects in
// the cluster may be as old as its memory of that node, and only Git can tell.
func (p *pass) observeFound(n *node) {
	found := n.Status.Found
	switch {
	case found == nil || found.Turn == "" || found.Turn == n.Spec.Acknowledged:
	case !found.Rewound && n.applied == n.Target: // the objects are as new as the host
	case n.GitAsked:
		n.plan.Spec.Acknowledged = found.Turn
	case p.Polls && p.waitForGit == Wait{}:
		p.waitForGit = waitingForGit(n)
	}
}

func (p *pass) classify(n *node) {
	target := n.Target
	if n.Frozen != "" {
		target = n.given // a failure goes on halting others while the target is unknown
	}
	plan := n.plan
	plan.Wait, plan.HoldsGate, plan.Failure = Wait{}, false, ""
	n.failed = n.failureCounts(target)
	if n.failed || n.unhealthy() {
		plan.Failure, plan.AtTarget = n.failure(), false
	}
	switch {
	case n.inTurn():
		p.showTurn(n)
	case n.failed:
		plan.State = Failed
	case n.held:
		plan.State = Held
	case n.observed():
		plan.State = Observed
	case n.Leaving:
		plan.State = Leaving
	case n.Unconfigured:
		plan.State = Joining
	case n.awaited():
		plan.State, plan.Wait = Soaking, Wait{ReasonSoaking, n.Name + " is not Ready after its turn"}
		plan.HoldsGate = !n.onlyCatchesUp()
	case n.down:
		plan.State = Down
	case n.Frozen != "":
		plan.State, plan.Wait, plan.HoldsGate = Frozen, Wait{ReasonFrozen, n.Name + " gets nothing new: " + n.Frozen}, true
	case !n.has(n.Target) || n.retried():
		plan.State, plan.HoldsGate = Waiting, true
	case n.state == turn.Soaking:
		plan.State, plan.Wait, plan.HoldsGate = Soaking, soaking(n), true
	case n.unhealthy():
		plan.State = Failed
	default:
		plan.State = Updated
	}
}

// onlyCatchesUp reports whether the node's turn catches up, and no later commit is waiting for it.
func (n *node) onlyCatchesUp() bool {
	revision := n.given
	if n.record != nil {
		revision = cmp.Or(n.record.Revision, revision)
	}
	return n.purpose() == v1alpha1.CatchUp && revision == n.wanted
}

// showTurn says in the plan that the node is in a turn.
func (p *pass) showTurn(n *node) {
	n.plan.State, n.plan.Wait = Updating, updating(n)
	if n.state == turn.Draining {
		n.plan.State, n.plan.Wait = Draining, draining(n)
	}
	switch purpose := n.purpose(); {
	case n.Leaving || n.onlyCatchesUp():
		n.plan.HoldsGate = false
	case purpose == v1alpha1.Join:
		isCanary := n.record != nil && n.record.Trial != nil
		n.plan.HoldsGate = isCanary || n.Ready && !n.Unconfigured
	default:
		// A turn offered to a node that is down holds no one up unless it is taken.
		n.plan.HoldsGate = n.Ready || n.atWork()
	}
}

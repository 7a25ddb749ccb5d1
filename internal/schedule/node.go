package schedule

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// node is a Node with what has been worked out about it.
type node struct {
	*Node
	group      *group
	reserved   *reservation
	reservedIn *group
	mark       v1alpha1.Mark
	plan       *NodePlan

	// applied and given are status.revision and spec.revision, with the empty state for none.
	applied, given string
	// report is the agent's condition; its Reason is empty until the agent has reported.
	report *metav1.Condition
	held   bool
	// working is set while a turn is reserved, open or being carried out; lost once it is given up on.
	working, lost bool
	// silent is set while the agent owes an answer, and down once that or the Node says it is gone.
	silent, down bool
	// recovering is set while a node that went down in its turn may still come back.
	recovering bool
	// retried is set when an operator forgave the node's failure.
	retried bool
}

// observe works out where a node stands, before anything is decided for it.
func (p *pass) observe(n *node) {
	n.applied, n.given = cmp.Or(n.Status.Revision, p.empty), cmp.Or(n.Spec.Revision, p.empty)
	if n.report = meta.FindStatusCondition(n.Status.Conditions, v1alpha1.ConfigAppliedCondition); n.report == nil {
		n.report = new(metav1.Condition)
	}
	n.plan.Spec.Hold = p.onHold(n)
	n.held = n.plan.Spec.Hold || n.Status.Held
	n.plan.AtTarget = n.Frozen == "" && n.has(n.Target)
	p.observeTurn(n)

	n.silent = n.Spec.Withdrawn && n.Status.Turn < n.Spec.Turn || n.report.Reason == "" && !n.plan.AtTarget
	n.down = !n.Ready || n.lost || n.silent && !p.before(n.givenAt().Add(TakeUp))
	p.observeSoak(n)
	switch {
	case !n.group.retries(n.Name, n.Addresses):
	case n.failure() != "":
		n.setMark(v1alpha1.Retry)
	case n.mark.Kind == v1alpha1.DrainBlocked:
		n.mark = v1alpha1.Mark{}
	}
	n.retried = n.mark.Kind == v1alpha1.Retry && (n.mark.Turn == n.Spec.Turn || !n.open())
	p.classify(n)
}

// onHold reads the hold annotation. A value that is not a time holds for good: the safe reading.
func (p *pass) onHold(n *node) bool {
	if !switchedOn(n.Hold) {
		return false
	}
	expiry, err := time.Parse(time.RFC3339, *n.Hold)
	return err != nil || p.before(expiry)
}

func (n *node) has(revision string) bool {
	return n.applied == revision && n.given == revision && n.Status.Needs == "" && !n.open()
}

func (n *node) open() bool    { return n.Spec.Turn > n.Status.Turn && !n.Spec.Withdrawn }
func (n *node) started() bool { return n.open() && n.Status.StartedTurn >= n.Spec.Turn }

// givenAt is since when the agent has had something to answer.
func (n *node) givenAt() time.Time {
	if n.Spec.GivenAt != nil {
		return n.Spec.GivenAt.Time
	}
	return n.Created
}

// getting is the revision of the node's current turn.
func (n *node) getting() string {
	if n.reserved != nil {
		return n.reserved.revision
	}
	return n.given
}

// observeTurn releases a reservation whose turn is over.
func (p *pass) observeTurn(n *node) {
	// A NodeConfig that was rebuilt in mid-turn has no open turn, but its host is still at work.
	applying := n.started() || n.report.Reason == v1alpha1.ApplyingReason
	if r := n.reserved; r != nil && !applying {
		if n.Status.Turn >= r.turn || n.Spec.Turn > r.turn || n.Spec.Turn == r.turn && n.Spec.Withdrawn {
			n.reserved = nil
		}
	}
	if r := n.reserved; r != nil && r.turn <= n.Spec.Turn {
		r.drainStart = 0
	}
	if applying || n.reserved != nil && n.report.Reason == "" {
		downSince := later(n.Since, n.givenAt())
		n.lost = !p.before(n.givenAt().Add(lostAfter)) || !n.Ready && (n.held || !p.before(downSince.Add(lostWhileDown)))
	}
	if n.lost {
		n.reserved = nil
	}
	n.working = !n.lost && (n.reserved != nil || n.open() || applying)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// soak returns the span in which the node must stay healthy; it is empty if the node owes none.
func (n *node) soak() (from, until time.Time) {
	goodBefore := n.Spec.Purpose == v1alpha1.GoBack && (n.Rollback || n.given == n.Spec.PreviousRevision)
	if n.Status.AppliedAt == nil || n.Spec.Purpose == v1alpha1.Join || goodBefore {
		return time.Time{}, time.Time{}
	}
	// The agent's clock may be behind ours, but it cannot have finished before it was told.
	from = later(n.Status.AppliedAt.Time, n.givenAt())
	return from, from.Add(n.group.soak)
}

// observeSoak marks a node that its new revision seems to have taken down.
func (p *pass) observeSoak(n *node) {
	from, until := n.soak()
	drifted := n.applied == n.given && !n.Spec.Withdrawn && n.report.Reason == v1alpha1.DriftedReason
	if n.Ready || n.held || n.working || !n.has(n.given) && !drifted || n.mark.Kind != "" {
		return
	}
	// A Node's times are whole seconds, and in doubt a node is only down.
	afterSoak := !p.now.Before(until) && n.Since.Add(time.Second).After(until)
	if afterSoak || n.Since.Before(n.givenAt().Truncate(time.Second)) {
		return
	}
	if n.Since.Before(from.Truncate(time.Second)) && p.before(from.Add(recovery)) {
		n.recovering = true
		return
	}
	n.setMark(v1alpha1.DownInSoak)
	n.mark.Revision = n.given
}

// keeps reports whether a mark still holds. A retry outlasts a turn that only asks for more.
func (n *node) keeps(m v1alpha1.Mark) bool {
	asking := n.Spec.Allow == v1alpha1.Restart && (n.open() || n.Status.FailedRevision == "" && n.Status.Needs.Exceeds(v1alpha1.Restart))
	return m.Turn == n.Spec.Turn || m.Kind == v1alpha1.Retry && m.Turn+1 == n.Spec.Turn && asking
}

func (n *node) setMark(kind v1alpha1.MarkKind) {
	n.mark = v1alpha1.Mark{Node: n.Name, Turn: n.Spec.Turn, Kind: kind}
}

// failure says how the node failed on the revision that it was last given, if it did.
func (n *node) failure() string {
	switch {
	case n.mark.Kind == v1alpha1.DownInSoak:
		return "it went down while it soaked"
	case n.lost && n.started():
		return "it never ended its turn"
	case n.Status.FailedRevision != "":
		return cmp.Or(n.report.Message, n.report.Reason)
	default:
		return ""
	}
}

// failedOn reports whether the node's failure counts against revision.
func (n *node) failedOn(revision string) bool {
	if n.retried {
		return false
	}
	return n.Status.FailedRevision == revision || n.given == revision && (n.mark.Kind == v1alpha1.DownInSoak || n.lost && n.started())
}

func (p *pass) classify(n *node) {
	_, soaked := n.soak()
	target := n.Target
	if n.Frozen != "" {
		target = n.given // a failure goes on halting others while the target is unknown
	}
	plan := n.plan
	switch {
	case n.working && n.reserved != nil && n.reserved.draining():
		plan.State, plan.Wait = Draining, draining(n)
	case n.working:
		plan.State, plan.Wait = Updating, updating(n)
	case n.held && (n.lost || !n.failedOn(target)): // a hold forgives no failure
		plan.State = Held
	case n.group.mode == v1alpha1.Observe:
		plan.State = Observed
	case n.Unconfigured:
		plan.State = Joining
	case n.failedOn(target):
		plan.State, plan.AtTarget = Failed, false
	case n.recovering:
		plan.State, plan.Wait = Soaking, Wait{ReasonSoaking, n.Name + " is not Ready after its turn"}
	case n.down:
		plan.State = Down
	case n.Frozen != "":
		plan.State, plan.Wait = Frozen, Wait{ReasonFrozen, n.Name + " gets nothing new: " + n.Frozen}
	case !plan.AtTarget || n.retried:
		plan.State = Waiting
	case p.before(soaked):
		plan.State, plan.Wait = Soaking, Wait{ReasonSoaking, n.Name + " soaks until " + stamp(soaked)}
	default:
		plan.State = Updated
	}
	switch plan.State {
	case Updating, Draining:
		// A turn offered to a node that is down holds no one up unless it is taken.
		plan.HoldsGate = n.purpose() != v1alpha1.Join && (n.Ready || n.started())
	case Waiting, Soaking, Frozen:
		plan.HoldsGate = true
	}
}

func (n *node) usesBudget() bool { return (n.working || n.recovering) && n.purpose() != v1alpha1.Join }

// purpose is that of the node's current turn. The taint does not tell: it may come or go in mid-turn.
func (n *node) purpose() v1alpha1.Purpose {
	if n.reserved != nil {
		return n.reserved.purpose
	}
	return n.Spec.Purpose
}

// charge counts the node's turn in its group and, if it has moved, in the one that reserved it too.
func (n *node) charge() {
	n.group.busy++
	if n.reserved != nil && n.reservedIn != n.group {
		n.reservedIn.busy++
	}
}

// goesBack reports whether the target is a revision that the node has already been good on.
func (n *node) goesBack() bool {
	if n.applied == n.Target && n.given == n.Target {
		return false
	}
	// A node that joined on a bad commit has no past of its own to go by.
	return n.Rollback || n.RolledOutBefore && n.Spec.Purpose == v1alpha1.Join || n.Target == n.Spec.PreviousRevision || n.Target == n.applied && n.Spec.Revision != ""
}

// wanted is the revision that the node's next turn should have; it is empty if there is none.
// A joining node takes no part in trying a revision out.
func (n *node) wanted() string {
	if n.Frozen != "" {
		return ""
	}
	if t := n.group.trial(n.Target); n.Unconfigured && (t.failed || t.soaked < max(n.group.canary, 1)) {
		return n.LastGood
	}
	return n.Target
}

// needs is what a turn for revision must allow.
func (n *node) needs(revision string) v1alpha1.Disruption {
	needs := n.Status.Needs
	if n.given != revision || n.Spec.Withdrawn || !needs.Exceeds(v1alpha1.Restart) || needs == v1alpha1.Reboot && switchedOn(n.NoReboot) {
		return v1alpha1.Restart // on a no-reboot node, that is enough to stage it
	}
	return needs
}

// blockedUntil is when a drain that the target needs may be tried again; zero if none was blocked.
func (n *node) blockedUntil() time.Time {
	if n.mark.Kind != v1alpha1.DrainBlocked || !n.needs(n.Target).Exceeds(v1alpha1.Restart) {
		return time.Time{}
	}
	return n.mark.Until.Time
}

// inRescue reports whether a node took a turn while it was down, and asked for more.
func (n *node) inRescue() bool {
	return !n.Ready && n.Since.Before(n.givenAt().Truncate(time.Second)) && n.needs(n.Target).Exceeds(v1alpha1.Restart)
}

func (n *node) awaitsPerson(revision string) bool {
	return n.given == revision && !n.Spec.Withdrawn && n.report.Reason == v1alpha1.RebootPendingReason && switchedOn(n.NoReboot)
}

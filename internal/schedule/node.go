package schedule

import (
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// node is a Node with what has been worked out about it.
type node struct {
	*Node
	group *group
	plan  *NodePlan

	// state changes only by move, once observe has read it.
	state turn.State
	// record is nil while the node has no turn in a ledger. It stays in the group that reserved it.
	record     *turn.Record
	recordedIn *group
	marks      []v1alpha1.Mark
	// former is the group that the node is leaving, and alsoMarkedIn one that keeps its marks for one more pass.
	former, alsoMarkedIn *group

	// applied and given are status.revision and spec.revision, with the empty state for none.
	applied, given string
	// reason is the agent's, and empty until it has reported.
	reason string
	// wanted is the revision for the node's next turn, and step the way to it. They are zero while
	// that cannot be known.
	wanted string
	step   *changes.Step

	held bool
	// failed is set while the node is one of its group's maxFailures.
	failed bool
	// silent is set while the agent owes an answer, and down once that or the Node says it is gone.
	silent, down bool
}

// move makes a transition of the table. It reports false, and does nothing, if there is none.
func (n *node) move(event turn.Event) bool {
	var moved bool
	n.state, moved = n.state.After(event)
	return moved
}

// registeredAfter reports whether an entry of a ledger, with its trial if it has one, was that of an
// earlier Node of the same name.
func (n *node) registeredAfter(g *group, t *v1alpha1.Trial) bool {
	if t != nil {
		return n.Registered.After(t.Began.Time)
	}
	return !g.asOf.IsZero() && n.Registered.After(g.asOf)
}

// fresh reports whether the host has a state that no turn of its NodeConfig gave it.
func (n *node) fresh() bool { return n.Spec.Revision == "" || n.Status.Found != nil }

func (n *node) open() bool { return n.Spec.Turn > n.Status.Turn && !n.Spec.Withdrawn }

func (n *node) has(revision string) bool {
	if n.applied != revision || n.given != revision {
		return false
	}
	return n.Status.Needs == "" && n.Status.Found == nil && !n.open() && !n.staysStaged()
}

// staysStaged reports whether a turn was withdrawn that would have replaced a staged change.
func (n *node) staysStaged() bool {
	return n.Spec.Withdrawn && n.reason == v1alpha1.RebootPendingReason
}

// inTurn reports whether a turn is reserved, offered or being carried out.
func (n *node) inTurn() bool {
	if n.state == turn.Returning {
		return n.open()
	}
	return n.state.InFlight() || n.open() && !n.lost()
}

// atWork reports whether the agent is changing the host.
func (n *node) atWork() bool { return n.state == turn.Applying || n.state == turn.Away }

// lost reports whether the turn was given up on, though it is still open.
func (n *node) lost() bool { return n.mark(v1alpha1.NeverEnded) != nil }

// awaited reports whether the node's turn has ended, and it has yet to be Ready.
func (n *node) awaited() bool { return n.state == turn.Returning && !n.record.Excused }

// unhealthy reports whether a rollback failed, and the host has not been proven healthy since.
func (n *node) unhealthy() bool {
	return n.Status.Unhealthy || n.reason == v1alpha1.RollbackFailedReason
}

func (n *node) observed() bool { return n.group.mode == v1alpha1.Observe }

// givenAt is since when the agent has had something to answer.
func (n *node) givenAt() time.Time {
	if n.Spec.GivenAt != nil {
		return n.Spec.GivenAt.Time
	}
	return n.Created
}

// purpose is that of the node's latest turn. The taint does not tell: it may come or go in mid-turn.
func (n *node) purpose() v1alpha1.Purpose {
	if n.record != nil {
		return n.record.Purpose
	}
	return n.Spec.Purpose
}

func (n *node) usesBudget() bool {
	return (n.inTurn() || n.awaited()) && n.purpose() != v1alpha1.Join
}

// charge counts the node's turn in its group and, if it has moved, in the one that reserved it too.
func (n *node) charge() {
	n.group.busy++
	if n.record != nil && n.recordedIn != n.group {
		n.recordedIn.busy++
	}
}

// soaked reports whether the node vouches for the revision that it has.
func (n *node) soaked() bool {
	if n.down || n.held || n.Leaving || n.observed() {
		return false
	}
	if n.Status.Needs != v1alpha1.NoDisruption {
		return false // the repair may have taken the place of a soak
	}
	if n.Spec.Purpose == "" {
		return false // its revision is only one that an observer compared it with
	}
	return !n.fresh() && n.provenOnApplied()
}

// provenOnApplied reports whether the node's last turn put it on what it has, and nothing went wrong since.
func (n *node) provenOnApplied() bool {
	if n.applied != n.given || n.record != nil || n.open() {
		return false
	}
	if n.Spec.Withdrawn {
		return false // that turn may have taken the place of a soak
	}
	return n.Ready && n.failure() == "" && !n.retried()
}

// needs is what a turn for revision must allow.
func (n *node) needs(revision string) v1alpha1.Disruption {
	asked := n.Status.Needs
	switch {
	case n.given != revision || n.Spec.Withdrawn || !asked.Exceeds(v1alpha1.Restart):
		return v1alpha1.Restart
	case asked == v1alpha1.Reboot && switchedOn(n.NoReboot):
		return v1alpha1.Restart // that is enough to stage it
	default:
		return asked
	}
}

// drains reports whether the node's next turn begins with a drain.
func (n *node) drains() bool { return n.needs(n.wanted).Exceeds(v1alpha1.Restart) }

// inRescue reports whether a node took a turn while it was down, and asked for more.
func (n *node) inRescue() bool { return !n.Ready && n.Spec.Rescue && n.drains() }

// needsCure reports whether a node that is not Ready is still worth a turn that goes forward.
func (n *node) needsCure() bool { return n.inRescue() || n.retried() || n.failure() != "" }

// mayStageToo reports whether a turn could add the node to those that wait for a person's reboot.
// A sick node is not counted as one: to keep etcd's quorum, those that have staged may be waiting for its cure.
func (n *node) mayStageToo() bool {
	return switchedOn(n.NoReboot) && n.state != turn.Staged && !n.unhealthy()
}

func (n *node) awaitsPerson() bool {
	if n.given != n.wanted || n.Spec.Withdrawn {
		return false
	}
	return n.reason == v1alpha1.RebootPendingReason && switchedOn(n.NoReboot)
}

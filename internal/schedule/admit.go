package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// candidate is a node that is due a turn.
type candidate struct {
	*node
	purpose v1alpha1.Purpose
	rank    int
}

// admit reserves turns in a group.
func (p *pass) admit(g *group, closed gates) {
	var queue []candidate
	for _, n := range g.nodes {
		if n.plan.State == Joining {
			p.join(n)
		} else if p.isDue(n) {
			purpose := p.direction(n)
			queue = append(queue, candidate{n, purpose, n.rank(purpose)})
		}
	}
	slices.SortFunc(queue, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), a.blockedUntil().Compare(b.blockedUntil()), cmp.Compare(a.Name, b.Name))
	})
	if len(queue) > 0 && len(g.unavailable) >= g.budget() {
		g.noRoom = noRoomToDrain(g)
	}
	for _, c := range queue {
		wait := cmp.Or(p.stop(c.node, c.purpose), closed.of(c.purpose))
		if wait == (Wait{}) {
			wait = p.obstacle(c.node)
		}
		if wait == (Wait{}) {
			wait = p.pace(c.node, c.purpose)
		}
		if wait == (Wait{}) {
			p.reserve(c.node, c.purpose)
			c.charge()
			continue
		}
		p.wakeWhenOver(c.node, wait)
		if c.Ready {
			c.plan.Wait = wait
		}
		if c.purpose == v1alpha1.CatchUp && !c.down {
			c.plan.HoldsGate = false
		}
	}
}

func (p *pass) isDue(n *node) bool {
	switch {
	case n.step == nil || n.lost():
		return false
	case n.plan.State == Waiting:
		return true
	case n.plan.State == Failed:
		free := !n.held && !n.Leaving && !n.Unconfigured
		return free && p.retreats(n) && !n.has(n.wanted)
	case n.plan.State == Down && !n.silent && !n.plan.AtTarget:
		// Its last revision may be the cause, and its agent may be alive.
		_, goesBack := p.wayBack(n)
		return goesBack || n.needsCure()
	default:
		return false
	}
}

// rank orders a group's queue. Newcomers follow the rest, or a stream of them could keep the budget for ever.
func (n *node) rank(purpose v1alpha1.Purpose) int {
	const first, goingBack, asking, ordinary, newcomer, blocked, down = 0, 1, 2, 3, 4, 5, 6
	switch {
	case n.down:
		return down
	case !n.blockedUntil().IsZero():
		return blocked
	case n.retried() || n.failure() != "":
		return first
	case n.Status.Found != nil && n.applied == n.wanted: // as a canary it puts nothing more at risk
		return first
	case purpose == v1alpha1.GoBack:
		return goingBack
	case purpose == v1alpha1.CatchUp:
		return newcomer
	case n.Status.Needs != "":
		return asking
	default:
		return ordinary
	}
}

// blockedUntil is when a drain that the node needs may be tried again; zero if none was blocked.
func (n *node) blockedUntil() time.Time {
	if m := n.mark(v1alpha1.DrainBlocked); m != nil && n.drains() {
		return m.Until.Time
	}
	return time.Time{}
}

// stop says what forbids a turn outright. Nothing that a failed or dead node causes stops going back.
func (p *pass) stop(n *node, purpose v1alpha1.Purpose) Wait {
	switch {
	case p.waitForGit != Wait{} && !n.Rollback && !n.Restoring:
		return p.waitForGit
	case purpose == v1alpha1.Join:
		return Wait{}
	case n.group.paused:
		return paused(n.group)
	case purpose == v1alpha1.GoBack:
		return Wait{}
	case purpose == v1alpha1.Revert && n.retried():
		return Wait{}
	case purpose == v1alpha1.Revert: // only its own failures halt it
		return cmp.Or(p.revertHalt, p.haltOf(n.step.Edits))
	case p.halt != Wait{} && !n.retried():
		return p.halt
	case n.group == p.controlPlane && !n.Ready && n.needsCure():
		return Wait{} // the fix for a node that failed cannot wait for that node
	default:
		return p.controlPlaneDown
	}
}

// obstacle says what about the node itself is in the way of its next turn.
func (p *pass) obstacle(n *node) Wait {
	takesAway := n.step.TakesAway || p.opaque(n)
	switch relabelled := n.mark(v1alpha1.Relabelled); {
	case n.silent:
		return Wait{ReasonNoAgent, "the agent of " + n.Name + " has not answered"}
	case n.MissingSource != "" && takesAway && !n.Restoring:
		return sourceMissing(n)
	case n.state == turn.Soaking && n.Status.FailingCheck != nil && n.wanted != n.Spec.PreviousRevision && !n.Rollback:
		return soaking(n) // a new turn would excuse the check
	case n.awaitsPerson():
		return Wait{ReasonRebootPending, n.Name + " waits for a person to reboot it (" + v1alpha1.NoRebootAnnotation + ")"}
	case relabelled != nil && n.step.ByLabels && n.drains() && p.isFuture(relabelled.Until.Time):
		return relabelledWait(n, relabelled)
	case p.isFuture(n.blockedUntil()):
		return drainBlocked(n)
	default:
		return p.quorum(n)
	}
}

// pace applies the group's windows, canaries and budget.
func (p *pass) pace(n *node, purpose v1alpha1.Purpose) Wait {
	g := n.group
	if n.drains() && !p.mayDrainNow(n) {
		return outsideWindow(n, g.windowAt(p.Now))
	}
	if owesSoak(purpose) {
		if c := g.trials.judge(n.step, p.isNewcomer(n)).awaited(n.mayStageToo()); c != nil {
			return awaitingCanary(c)
		}
	}
	slots := g.budget()
	if n.drains() {
		slots -= len(g.unavailable)
		if n.unavailable() {
			slots++ // draining it makes no other node unavailable
		}
	}
	if n.inRescue() || purpose == v1alpha1.GoBack || purpose == v1alpha1.Revert {
		slots = max(slots, 1)
	}
	switch {
	case slots <= 0:
		return g.noRoom
	case g.busy >= slots:
		return budgetUsed(g)
	default:
		return Wait{}
	}
}

// wakeWhenOver asks for a decision at the end of a wait that time alone ends.
func (p *pass) wakeWhenOver(n *node, wait Wait) {
	switch wait.Reason {
	case ReasonWindow:
		p.wakeAt(n.group.windowAt(p.Now).opens)
	case ReasonDrainBlocked:
		p.wakeAt(n.blockedUntil())
	case ReasonRelabelled:
		p.wakeAt(n.mark(v1alpha1.Relabelled).Until.Time)
	}
}

// join configures a node that runs no workloads yet, so no budget, gate or window applies.
func (p *pass) join(n *node) {
	tainted := func(reason Reason, why string) Wait { return Wait{reason, n.Name + " stays tainted: " + why} }
	switch {
	case n.wanted == "":
		n.plan.Wait = tainted(ReasonFrozen, cmp.Or(n.Frozen, "no commit has finished rolling out yet"))
	case n.failedOn(n.wanted):
		n.plan.Wait = tainted(ReasonFailed, n.failure())
	case n.has(n.wanted):
		n.plan.Untaint = true
	case n.lost():
		n.plan.Wait = tainted(ReasonNoAgent, "it never ended its turn")
	default:
		wait := cmp.Or(p.stop(n, v1alpha1.Join), p.obstacle(n), p.joinersCanary(n))
		if wait == (Wait{}) {
			p.reserve(n, v1alpha1.Join)
			return
		}
		p.wakeWhenOver(n, wait)
		n.plan.Wait = tainted(wait.Reason, wait.Message)
	}
}

// joinersCanary holds back a joining node whose last good state has a change that its group never tried.
func (p *pass) joinersCanary(n *node) Wait {
	v := n.group.trials.judge(n.step, true)
	if v.proven() || n.retried() {
		return Wait{}
	}
	if c := v.awaited(n.mayStageToo()); c != nil {
		return awaitingCanary(c)
	}
	var edits []int64
	for _, made := range v.untried {
		edits = append(edits, made.Edit)
	}
	return cmp.Or(n.group.failureHalt, p.haltOf(edits))
}

// reserve gives the node a place in its group's ledger, and tells it at once unless it must be drained.
func (p *pass) reserve(n *node, purpose v1alpha1.Purpose) {
	event := turn.Reserve
	if n.drains() {
		event = turn.Drain
	}
	if !n.move(event) {
		return
	}
	n.record, n.recordedIn = &turn.Record{
		Node: n.Name, Turn: n.nextTurn(), Revision: n.wanted, Purpose: purpose, Allow: n.needs(n.wanted),
		Trial: p.newTrial(n, purpose), FromUnproven: !n.leavesGoodRevision(), Excused: !n.Ready && purpose != v1alpha1.Join,
	}, n.group
	if !n.record.Excused {
		n.group.trials.addTrying(n.Name, n.step, false)
	}
	if n.state == turn.Draining {
		n.record.State, n.record.Since = turn.Draining, p.Now.Truncate(time.Second)
		p.wakeAt(n.drainDeadline())
	} else {
		p.tell(n)
	}
	p.showTurn(n)
}

// nextTurn is a number that no mark has. A rebuilt NodeConfig counts from 0, and its node keeps some marks.
func (n *node) nextTurn() int64 {
	last := max(n.Spec.Turn, n.Status.Turn)
	for _, m := range n.marks {
		last = max(last, m.Turn)
	}
	return last + 1
}

// leavesGoodRevision reports whether what the host has is fit to go back to.
func (n *node) leavesGoodRevision() bool {
	if n.fresh() {
		return !n.unhealthy()
	}
	return n.provenOnApplied() && !n.Rollback
}

package schedule

import (
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// followTurn brings a node's record up to date with its NodeConfig, its Node and the clock.
func (p *pass) followTurn(n *node) {
	if n.record != nil && n.record.Turn < max(n.Spec.Turn, n.Status.Turn) {
		n.record = nil
	}
	if n.record == nil {
		p.adopt(n)
	}
	n.state = turn.Of(&n.Spec, &n.Status, n.record, n.marks)
	r := n.record
	if r == nil {
		return
	}
	if r.Trial == nil && owesSoak(r.Purpose) {
		r.Trial = p.trialOf(n, p.took(n))
		r.Trial.Began.Time = later(n.givenAt(), n.Registered).Truncate(time.Second)
	}
	p.drainAgain(n)
	r.Excused = p.excuses(n)

	switch n.state {
	case turn.Draining, turn.Returning, turn.Soaking:
	case turn.Reserved:
		p.followReserved(n)
	case turn.Offered:
		r.State = ""
	case turn.Applying, turn.Away:
		p.followWork(n)
	case turn.Withdrawn:
		n.record = nil
	case turn.Staged:
		r.State, r.Rebooted = turn.Staged, true
	default:
		p.followOutcome(n)
	}
	if n.state == turn.Returning {
		p.followReturn(n)
	}
	if n.state == turn.Soaking {
		p.followSoak(n)
	}
}

func owesSoak(purpose v1alpha1.Purpose) bool {
	return purpose == v1alpha1.Update || purpose == v1alpha1.Revert
}

// adopt makes a record for a turn that no ledger has: its group was deleted or renamed, it was given
// up on too soon, or it was stored by a release whose ledger ended with the turn.
func (p *pass) adopt(n *node) {
	reported := turn.Reported(&n.Spec, &n.Status)
	r := turn.Record{Node: n.Name, Turn: n.Spec.Turn, Revision: n.given, Purpose: n.Spec.Purpose, Allow: n.Spec.Allow}
	switch lost := n.mark(v1alpha1.NeverEnded); {
	case n.Spec.Turn == 0 || n.Spec.Turn < n.Status.Turn || n.Spec.Withdrawn && reported != turn.Applying:
		return
	case lost != nil && lost.Turn > n.Spec.Turn: // the NodeConfig is a stale one
		return
	case lost != nil && reported == turn.Applying && (!n.Ready || !p.isFuture(n.givenAt().Add(lostAfter))):
		return
	case lost != nil:
		r.Trial = lost.Trial
		n.dropMarks(v1alpha1.NeverEnded)
	case reported == turn.Offered, reported == turn.Applying, reported == turn.Staged:
	default:
		ended, soaks := p.unrecordedSoak(n)
		if !soaks {
			return
		}
		r.Revision, r.State, r.Since = "", turn.Soaking, ended
		if !n.Ready {
			r.State = turn.Returning
		}
	}
	n.record, n.recordedIn = new(r), n.group
}

// unrecordedSoak returns when a turn ended that is newer than the ledger, and whether its soak lasts.
// Only the node's clock tells that, so it is believed only as far as it can be true.
func (p *pass) unrecordedSoak(n *node) (ended time.Time, soaks bool) {
	if !n.givenAt().After(n.group.asOf) || !owesSoak(n.Spec.Purpose) || n.Status.AppliedAt == nil {
		return ended, false
	}
	if n.applied != n.given || n.fresh() || n.failure() != "" || n.group.soak == 0 {
		return ended, false
	}
	ended = later(n.Status.AppliedAt.Time, n.givenAt())
	// A mere doubt is no reason to blame the turn for a node that is down.
	mayBeLater := n.Ready && n.Status.AppliedAt.Time.Before(n.givenAt().Truncate(time.Second))
	if mayBeLater || p.isFuture(ended) {
		ended = earlier(p.Now, n.givenAt().Add(lostAfter))
	}
	return roundUp(ended), p.isFuture(ended.Add(n.group.soak))
}

// excuses reports whether the node may go down in its turn or soak without having failed.
func (p *pass) excuses(n *node) bool {
	r := n.record
	// Notice counts only if it came while the node was Ready: autoscalers taint dead nodes too.
	gaveNotice := n.Leaving && (n.Ready || r.Excused || p.gaveNotice(n.Name, r.Trial))
	downAlready := !n.Ready && n.Spec.Rescue && r.Turn == n.Spec.Turn && r.State != turn.Soaking && r.Excused
	drainedWhileDown := !n.Ready && n.state == turn.Draining
	return n.held || n.observed() || gaveNotice || downAlready || drainedWhileDown
}

// followReserved gives up on a host that was at work when its NodeConfig was rebuilt, and has not reported since.
func (p *pass) followReserved(n *node) {
	if n.reason != "" {
		return
	}
	deadline := n.Created.Add(lostAfter)
	if !n.Ready {
		deadline = n.Created.Add(lostWhileAway)
	}
	p.wakeAt(deadline)
	if !p.isFuture(deadline) || !n.Ready && n.held {
		n.record, n.state = nil, turn.Reported(&n.Spec, &n.Status)
	}
}

func (p *pass) followWork(n *node) {
	r := n.record
	r.Revision = n.given
	if n.Ready {
		n.move(turn.ComeBack)
		r.State = ""
	} else if n.move(turn.GoDown) {
		r.State, r.Since = turn.Away, p.nextSecond()
	}
	deadline := n.givenAt().Add(lostAfter)
	if n.state == turn.Away {
		deadline = earlier(deadline, r.Since.Add(lostWhileAway))
	}
	p.wakeAt(deadline)
	// Nobody waits for a node that is away and was said to be going.
	letGo := n.state == turn.Away && (n.held || n.Leaving && r.Excused)
	if (letGo || !p.isFuture(deadline)) && n.move(turn.Expire) {
		n.fail(v1alpha1.NeverEnded, "")
	}
}

// followOutcome reads the agent's report of a turn that has ended.
func (p *pass) followOutcome(n *node) {
	r := n.record
	switch takenUp := n.Status.StartedTurn == r.Turn; {
	case takenUp && n.state == turn.Failed:
		n.fail(v1alpha1.NotApplied, "")
	case takenUp && n.applied == r.Revision && n.reason != v1alpha1.DisruptionNeededReason:
		n.state, _ = turn.Applying.After(turn.Succeed)
		r.Revision, r.State, r.Since = "", turn.Returning, p.nextSecond()
		r.Rebooted, r.FromUnproven = r.Rebooted || r.Allow == v1alpha1.Reboot, false
	default:
		n.record = nil
	}
}

func (p *pass) followReturn(n *node) {
	r := n.record
	deadline := r.Since.Add(recovery)
	switch {
	case n.Ready && r.Trial != nil && !n.held:
		n.move(turn.ComeBack)
		r.State, r.Since = turn.Soaking, p.nextSecond()
		p.shareTrial(r)
	case r.Trial == nil && (n.Ready || r.Excused || r.Purpose == v1alpha1.Join || !p.isFuture(deadline)):
		n.move(turn.Finish)
		n.record = nil
	case r.Excused:
	case p.isFuture(deadline):
		p.wakeAt(deadline)
	case n.move(turn.Expire):
		n.fail(v1alpha1.DownInSoak, "")
	}
}

// shareTrial lets all soaks that begin in one second share an entry of the ledger.
func (p *pass) shareTrial(r *turn.Record) {
	// It is rounded down, or a Node that replaces this one at once would seem to be older than the trial.
	if began := r.Since.Add(-time.Second); began.After(r.Trial.Began.Time) && p.stillSuspect(r.Trial) == r.Trial {
		shared := *r.Trial
		shared.Began.Time = began
		r.Trial = &shared
	}
}

// followSoak ends a soak only on seeing the node well, so a controller that was away misses no death.
func (p *pass) followSoak(n *node) {
	r, check := n.record, n.Status.FailingCheck
	if r.Excused {
		check = nil
	}
	justRebooted := r.Rebooted && p.isFuture(r.Since.Add(recovery))
	until := r.Since.Add(n.group.soak)
	if check != nil {
		until = until.Add(longestCheck)
	}
	switch {
	case n.held || !n.Ready && (r.Excused || justRebooted): // nothing watches a held node, so its soak starts again
		n.move(turn.Flicker)
		r.State, r.Rebooted = turn.Returning, false
		p.followReturn(n)
	case !n.Ready:
		n.move(turn.GoDown)
		n.fail(v1alpha1.DownInSoak, "")
	case check != nil && check.TimedOut:
		n.move(turn.Fail)
		n.fail(v1alpha1.CheckFailed, check.Name)
	case n.group.soak > 0 && p.isFuture(until):
		p.wakeAt(until)
	default:
		n.move(turn.Finish)
		if !r.Excused {
			n.group.noteSoaked(r.Trial)
		}
		n.record = nil
	}
}

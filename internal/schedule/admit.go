package schedule

import (
	"cmp"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// admit reserves turns in a group. forward and back say why its gate is closed, if it is.
func (p *pass) admit(g *group, forward, back Wait) {
	var queue []*node
	for _, n := range g.nodes {
		switch {
		case n.plan.State == Joining:
			p.join(n)
		case n.plan.State == Waiting, n.plan.State == Down && n.worthRescuing():
			queue = append(queue, n)
		}
	}
	slices.SortFunc(queue, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), a.blockedUntil().Compare(b.blockedUntil()), cmp.Compare(a.Name, b.Name))
	})

	for _, n := range queue {
		purpose, gate := v1alpha1.Update, forward
		if n.goesBack() {
			purpose, gate = v1alpha1.GoBack, back
		}
		wait := cmp.Or(p.stop(n, purpose), gate)
		if wait == (Wait{}) {
			wait = p.obstacle(n, n.Target)
		}
		if wait == (Wait{}) {
			wait = p.pace(n, purpose)
		}
		if wait != (Wait{}) {
			if n.Ready {
				n.plan.Wait = wait
			}
			continue
		}
		p.reserve(n, n.Target, purpose)
		n.charge()
		n.plan.HoldsGate = n.Ready
		g.trial(n.Target).trying = append(g.trial(n.Target).trying, n.Name)
	}
}

// worthRescuing reports whether a node that is not Ready should be offered a turn all the same:
// its last revision may be the cause, and its agent may be alive.
func (n *node) worthRescuing() bool {
	return n.Frozen == "" && !n.lost && !n.silent && !n.plan.AtTarget && (n.goesBack() || n.inRescue() || n.retried || n.failure() != "")
}

// rank orders a group's queue: failed nodes, those going back, those that asked for more, the
// rest, those whose drain was blocked, and last those that are down.
func (n *node) rank() int {
	switch {
	case n.down:
		return 5
	case !n.blockedUntil().IsZero():
		return 4
	case n.retried || n.failure() != "":
		return 0
	case n.goesBack():
		return 1
	case n.Status.Needs != "":
		return 2
	default:
		return 3
	}
}

// stop says what forbids a turn outright. Nothing that a failed or dead node causes stops going back.
func (p *pass) stop(n *node, purpose v1alpha1.Purpose) Wait {
	switch {
	case purpose == v1alpha1.Join:
		return Wait{}
	case n.group.paused:
		return paused(n.group)
	case purpose == v1alpha1.GoBack:
		return Wait{}
	case !n.retried && p.halt != Wait{}:
		return p.halt
	case !n.Ready && n.Group == v1alpha1.ControlPlaneGroup && (n.inRescue() || n.retried || n.failure() != ""):
		return Wait{} // the fix for a node that failed cannot wait for that node
	default:
		return p.controlPlaneDown
	}
}

// obstacle says what about the node itself is in the way of a turn for revision.
func (p *pass) obstacle(n *node, revision string) Wait {
	switch {
	case n.silent:
		return Wait{ReasonNoAgent, "the agent of " + n.Name + " has not answered"}
	case n.awaitsPerson(revision):
		return Wait{ReasonRebootPending, n.Name + " waits for a person to reboot it (" + v1alpha1.NoRebootAnnotation + ")"}
	case n.mark.Kind == v1alpha1.DrainBlocked && n.needs(revision).Exceeds(v1alpha1.Restart) && p.before(n.mark.Until.Time):
		return drainBlocked(n)
	default:
		return Wait{}
	}
}

// pace applies the group's windows, canaries and budget.
func (p *pass) pace(n *node, purpose v1alpha1.Purpose) Wait {
	g, drains := n.group, n.needs(n.Target).Exceeds(v1alpha1.Restart)
	if drains && !n.Urgent {
		if g.window == nil {
			g.window = nextWindow(g.windows, p.now)
		}
		if !g.window.open {
			p.before(g.window.opens)
			return outsideWindow(n)
		}
	}
	if t := g.trial(n.Target); purpose == v1alpha1.Update && t.soaked < g.canary && len(t.trying) >= g.canary {
		return Wait{ReasonCanary, "waiting for the canary " + list(t.trying)}
	}
	slots := g.budget()
	if drains {
		slots -= len(g.down)
		if n.inRescue() {
			slots = max(slots, 1) // it is down already
		}
	}
	if purpose == v1alpha1.GoBack {
		slots = max(slots, 1)
	}
	switch {
	case slots <= 0:
		return noRoomToDrain(g)
	case g.busy >= slots:
		return budgetUsed(g)
	default:
		return Wait{}
	}
}

// join configures a node that runs no workloads yet, so no budget, gate or window applies.
func (p *pass) join(n *node) {
	revision := n.wanted()
	switch {
	case revision == "":
		n.plan.Wait = Wait{ReasonFrozen, n.Name + " stays tainted: " + cmp.Or(n.Frozen, "no commit has finished rolling out yet")}
	case n.failedOn(revision):
		n.plan.Wait = Wait{ReasonFailed, n.Name + " stays tainted: " + n.failure()}
	case n.has(revision):
		n.plan.Untaint = true
	case n.lost:
		n.plan.Wait = Wait{ReasonNoAgent, n.Name + " stays tainted: it never ended its turn"}
	default:
		if n.plan.Wait = p.obstacle(n, revision); n.plan.Wait == (Wait{}) {
			p.reserve(n, revision, v1alpha1.Join)
		}
	}
}

func (p *pass) reserve(n *node, revision string, purpose v1alpha1.Purpose) {
	allow := n.needs(revision)
	n.reservedIn, n.working = n.group, true
	n.reserved = &reservation{n.Name, max(n.Spec.Turn, n.Status.Turn) + 1, terms{revision: revision, purpose: purpose, allow: allow}}
	if allow.Exceeds(v1alpha1.Restart) {
		n.reserved.drainStart = p.now.Unix()
		n.plan.State, n.plan.Wait = Draining, draining(n)
		p.before(n.reserved.drainDeadline(n.group.drainTimeout))
	} else {
		n.plan.State, n.plan.Wait = Updating, updating(n)
		p.give(n)
	}
}

// Package schedule decides which nodes may take a turn now, and why the rest wait. It is pure.
//
// A Plan is safe to carry out from stale data on one condition: every group status that is changed
// or to be confirmed is written first, under the resourceVersion that was read, and nothing else is done unless all of
// those writes succeed. So are the groups' annotations and deletions, all in the order of Plan.Groups.
// Each NodeConfig is then written under its own resourceVersion.
package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/turn"
)

const (
	// TakeUp is how long an agent has to take up a turn, or to make its first report.
	TakeUp = time.Minute
	// takeUpWhileDown is the same for a node that is not Ready, whose agent is probably dead too.
	takeUpWhileDown = 10 * time.Second
	// A turn is given up for lost when its node has been away for lostWhileAway, or after lostAfter.
	lostWhileAway = 10 * time.Minute
	lostAfter     = time.Hour
	// recovery is how long a node may take to be Ready once its turn has ended.
	recovery = 2 * time.Minute
	// longestCheck is how long a failing check may hold a soak open. It is more than any check's timeout.
	longestCheck = 11 * time.Minute
	// maxDrainBackoff bounds the wait before a blocked drain is tried again.
	maxDrainBackoff = 10 * time.Minute
	// relabelGrace is how long a node waits before its labels alone cost it settings and its pods.
	relabelGrace = 10 * time.Minute
	// recently is how long after a change its revert needs no canary and no soak.
	recently = 7 * 24 * time.Hour
	// young is how long a node counts as new once it has had a turn, since its labels may come late.
	young = time.Hour
)

// pass is one run of Decide.
type pass struct {
	*Cluster
	wake   time.Time
	groups []*group
	// retired are the groups that a commit has removed. They have no nodes.
	retired []*group
	nodes   []node
	plans   []NodePlan
	// controlPlane is nil in a Cluster without that group.
	controlPlane *group
	sequels      map[int64]changes.Sequel

	// Each of these stops some turns, and is zero or says why. See stop.
	halt, revertHalt, controlPlaneDown, waitForGit Wait
}

// Decide plans the next step of the rollout.
func Decide(c Cluster) Plan {
	p := newPass(&c)
	for i := range p.nodes {
		p.observe(&p.nodes[i])
	}
	p.countVanished()
	p.followHalts()
	for _, g := range p.groups {
		p.tally(g)
	}
	for i := range p.nodes {
		p.tend(&p.nodes[i])
	}
	var closed gates
	for rest := p.groups; len(rest) > 0; {
		tier := leadingTier(rest)
		for _, g := range tier {
			p.admit(g, closed)
			g.summarize()
		}
		closed, rest = closed.after(tier), rest[len(tier):]
	}
	return p.plan()
}

// leadingTier returns the first groups, as far as they have one order.
func leadingTier(groups []*group) []*group {
	if i := slices.IndexFunc(groups, func(g *group) bool { return g.order != groups[0].order }); i >= 0 {
		return groups[:i]
	}
	return groups
}

func newPass(c *Cluster) *pass {
	p := &pass{Cluster: c, nodes: make([]node, len(c.Nodes)), plans: make([]NodePlan, len(c.Nodes))}
	groups := map[string]*group{}
	for _, g := range c.Groups {
		groups[g.Name] = newGroup(g)
		if g.Retired() {
			p.retired = append(p.retired, groups[g.Name])
		} else {
			p.groups = append(p.groups, groups[g.Name])
		}
	}
	slices.SortFunc(p.groups, func(a, b *group) int { return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.name, b.name)) })
	p.controlPlane = groups[v1alpha1.ControlPlaneGroup]

	nodes := make(map[string]*node, len(c.Nodes))
	for i := range c.Nodes {
		n := &p.nodes[i]
		n.Node, n.group, n.plan = &c.Nodes[i], groups[c.Nodes[i].Group], &p.plans[i]
		n.plan.Name, n.plan.Spec = n.Name, n.Spec
		n.group.nodes = append(n.group.nodes, n)
		nodes[n.Name] = n
	}
	p.followMoves(groups)
	for _, g := range p.groups {
		p.readLedger(g, g, nodes)
	}
	for _, g := range p.retired {
		p.readLedger(g, g.heirs[0], nodes)
	}
	p.dropRepeatedVanished()
	return p
}

// readLedger hands a group's records and marks to their nodes, wherever those are now. What is left
// over belongs to nodes that have been deleted, and goes to keeper.
func (p *pass) readLedger(g, keeper *group, nodes map[string]*node) {
	records := turn.Records(g.status)
	for i := range records {
		r := &records[i]
		switch n := nodes[r.Node]; {
		case n == nil || n.registeredAfter(g, r.Trial):
			p.noteDeletedInTurn(keeper, r)
		case n.record != nil && n.record.Turn >= r.Turn:
		case g.retired:
			n.record, n.recordedIn = r, n.group
		default:
			n.record, n.recordedIn = r, g
		}
	}
	for _, m := range g.status.Marks {
		if n := nodes[m.Node]; m.Kind == v1alpha1.Vanished || n == nil || n.registeredAfter(g, m.Trial) {
			p.noteDeletedWithMark(keeper, m)
		} else if n.keeps(m) {
			n.takeMark(g, m)
		}
	}
}

// isFuture reports whether t is still to come. A caller that waits for it must call wakeAt.
func (p *pass) isFuture(t time.Time) bool { return p.Now.Before(t) }

// wakeAt asks for another decision at t, unless that has passed.
func (p *pass) wakeAt(t time.Time) {
	if p.isFuture(t) && (p.wake.IsZero() || t.Before(p.wake)) {
		p.wake = t
	}
}

func (p *pass) nextSecond() time.Time { return roundUp(p.Now) }

// roundUp is for the ledger, which holds whole seconds. No wait may come out short by that.
func roundUp(t time.Time) time.Time { return t.Add(time.Second - 1).Truncate(time.Second) }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (p *pass) plan() Plan {
	for i := range p.nodes {
		n := &p.nodes[i]
		p.instruct(n)
		if n.record != nil {
			n.recordedIn.ledger.Add(n.record)
		}
		if n.alsoMarkedIn != nil {
			n.alsoMarkedIn.departed = append(n.alsoMarkedIn.departed, n.marks...)
		}
	}
	plan := Plan{Nodes: p.plans, AskGit: p.waitForGit != Wait{}, haltedSources: p.haltedSources()}
	for _, g := range p.groups {
		p.wakeAt(g.openUntil)
		marks := slices.Concat(g.vanished, g.departed)
		for _, n := range g.nodes {
			marks = append(marks, n.marks...)
			g.asOf = later(g.asOf, n.Registered) // the API server's clock may be ahead
		}
		slices.SortFunc(marks, func(a, b v1alpha1.Mark) int {
			return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Kind, b.Kind), began(a).Compare(began(b)))
		})
		plan.Groups = append(plan.Groups, GroupPlan{
			Name: g.name, Ledger: g.ledger, Marks: marks, AsOf: later(g.asOf, p.Now.Truncate(time.Microsecond)),
			Confirm: g.confirm, TookRetry: g.retry != nil, Summary: g.summary,
			TakesPauseOf: g.takesPauseOf, Closes: g.opened && !p.isFuture(g.openUntil),
		})
	}
	for _, g := range p.retired {
		plan.Groups = append(plan.Groups, g.retirement(p.Now))
	}
	plan.Wake = p.wake
	return plan
}

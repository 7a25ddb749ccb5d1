// Package schedule decides which nodes may take a turn now, and why the rest wait. It is pure.
//
// A Plan is safe to carry out from stale data on one condition: every group status that is changed
// or to be confirmed is written first, under the resourceVersion that was read, and nothing else is done unless all of
// those writes succeed. Each NodeConfig is then written under its own resourceVersion.
package schedule

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const (
	// TakeUp is how long an agent has to take up a turn, or to make its first report.
	TakeUp = time.Minute
	// takeUpWhileDown is the same for a node that is not Ready, whose agent is probably dead too.
	takeUpWhileDown = 10 * time.Second
	// A turn is given up for lost when its node has been down for lostWhileDown, or after lostAfter.
	lostWhileDown = 10 * time.Minute
	lostAfter     = time.Hour
	// recovery is how long a node that went down in its turn may stay so once the turn has ended.
	recovery = 2 * time.Minute
	// maxDrainBackoff bounds the wait before a blocked drain is tried again.
	maxDrainBackoff = 10 * time.Minute
)

// Cluster is everything that a decision rests on.
type Cluster struct {
	Now time.Time
	// Empty is the revision of a node that has never been given one.
	Empty string
	// Groups must include the group of every node.
	Groups []*v1alpha1.ApplyGroup
	Nodes  []Node
}

// Node is a node, its NodeConfig and what it ought to have.
type Node struct {
	Name      string
	Addresses []corev1.NodeAddress
	Group     string

	Ready bool
	// Since is when Ready last changed.
	Since time.Time
	// Hold and NoReboot are the values of the Node's annotations; nil when it has none.
	Hold, NoReboot *string
	// Unconfigured is set while the Node has the startup taint.
	Unconfigured bool
	// Cordoned is set while the Node has our cordon.
	Cordoned bool

	// Target is the node's desired revision, unless Frozen says why that cannot be known.
	Target, Frozen string
	// LastGood is the revision that the last rolled-out sets give a joining node, if there are any.
	LastGood string
	// RolledOutBefore is set when Target comes from sets that have already finished rolling out.
	RolledOutBefore bool
	// Rollback is set while an operator's rollback decides Target; Urgent if it ignores windows.
	Rollback, Urgent bool

	// Created is when the NodeConfig was.
	Created time.Time
	Spec    v1alpha1.NodeConfigSpec
	Status  v1alpha1.NodeConfigStatus
	Drain   Drain
}

// Drain is the progress of a node's drain.
type Drain struct {
	// Turn is the reservation that the drain is for.
	Turn int64
	Done bool
	// Blocker says which pod will not leave, and why.
	Blocker string
}

// Plan is what to do now.
type Plan struct {
	// Groups are in the order of rollout.
	Groups []GroupPlan
	// Nodes are in the order of Cluster.Nodes.
	Nodes []NodePlan
	// Wake is when time alone may change the plan; zero for never.
	Wake time.Time
}

// GroupPlan is a group's new ledger, and how it stands.
type GroupPlan struct {
	Name  string
	Turns map[string]v1alpha1.Reservations
	Marks []v1alpha1.Mark
	// Confirm is set when the status must be written even if it is the same, to prove it current.
	Confirm bool
	// TookRetry is set when Marks hold the retry annotation's effect, so that it can be removed.
	TookRetry bool
	Summary
}

// NodePlan is how a node stands, and what to do to it.
type NodePlan struct {
	Name  string
	State State
	// Wait says what the node waits for; it is zero for a node that is done.
	Wait Wait
	// AtTarget is set when the host has its desired revision and needs no repair.
	AtTarget bool
	// HoldsGate is set when the rollout is not done until something happens to this node.
	HoldsGate bool

	// Spec is the NodeConfig's new spec, but for the fields that only describe it.
	Spec v1alpha1.NodeConfigSpec
	// DrainFor is the turn to drain the node for; 0 for no drain.
	DrainFor int64
	Uncordon bool
	Untaint  bool
}

// State is where a node is in a rollout.
type State string

// The values of State.
const (
	Updated  State = "updated"
	Soaking  State = "soaking"
	Updating State = "updating"
	Draining State = "draining"
	Waiting  State = "waiting"
	Frozen   State = "frozen"
	Joining  State = "joining"
	Failed   State = "failed"
	Down     State = "down"
	Held     State = "held"
	Observed State = "observed"
)

// States lists every State.
var States = []State{Updated, Soaking, Updating, Draining, Waiting, Frozen, Joining, Failed, Down, Held, Observed}

// pass is one run of Decide.
type pass struct {
	now    time.Time
	empty  string
	wake   time.Time
	groups []*group
	nodes  []*node
	plans  []NodePlan
	// halt and controlPlaneDown stop every turn that does not go back; each is zero or says why.
	halt, controlPlaneDown Wait
}

// Decide plans the next step of the rollout.
func Decide(c Cluster) Plan {
	p := newPass(c)
	for _, n := range p.nodes {
		p.observe(n)
	}
	for _, g := range p.groups {
		p.tally(g)
	}
	for _, n := range p.nodes {
		p.tend(n)
	}
	var forward, back Wait // what closes the gate, for each direction
	for first := 0; first < len(p.groups); {
		last := first
		for ; last < len(p.groups) && p.groups[last].order == p.groups[first].order; last++ {
			p.admit(p.groups[last], forward, back)
		}
		for _, g := range p.groups[first:last] {
			f, b := g.gates()
			forward, back = cmp.Or(forward, f), cmp.Or(back, b)
		}
		first = last
	}
	return p.plan()
}

func newPass(c Cluster) *pass {
	p := &pass{now: c.Now, empty: c.Empty, plans: make([]NodePlan, len(c.Nodes))}
	groups := map[string]*group{}
	for _, g := range c.Groups {
		groups[g.Name] = newGroup(g)
		p.groups = append(p.groups, groups[g.Name])
	}
	slices.SortFunc(p.groups, func(a, b *group) int { return cmp.Or(cmp.Compare(a.order, b.order), cmp.Compare(a.name, b.name)) })

	nodes := make(map[string]*node, len(c.Nodes))
	p.nodes = make([]*node, 0, len(c.Nodes))
	for i := range c.Nodes {
		n := &node{Node: &c.Nodes[i], group: groups[c.Nodes[i].Group], plan: &p.plans[i]}
		n.plan.Name, n.plan.Spec = n.Name, n.Spec
		n.group.nodes = append(n.group.nodes, n)
		nodes[n.Name] = n
		p.nodes = append(p.nodes, n)
	}
	// The ledgers are rebuilt from the nodes, so the turn of a deleted node falls away.
	for _, g := range p.groups {
		for _, r := range unpack(g.status.Reserved) {
			if n := nodes[r.node]; n != nil && (n.reserved == nil || n.reserved.turn < r.turn) {
				n.reserved, n.reservedIn = &r, g
			}
		}
		for _, m := range g.status.Marks {
			if n := nodes[m.Node]; n != nil && n.keeps(m) {
				n.mark = m
			} else if n == nil && g.remembers(m) {
				g.lost = append(g.lost, m)
			}
		}
	}
	return p
}

// before reports whether t is still to come, and if so wakes the caller then.
func (p *pass) before(t time.Time) bool {
	if !p.now.Before(t) {
		return false
	}
	if p.wake.IsZero() || t.Before(p.wake) {
		p.wake = t
	}
	return true
}

func (p *pass) plan() Plan {
	plan := Plan{Nodes: p.plans}
	turns := map[*group][]reservation{}
	for _, n := range p.nodes {
		p.instruct(n)
		if n.reserved != nil {
			turns[n.reservedIn] = append(turns[n.reservedIn], *n.reserved)
		}
	}
	for _, g := range p.groups {
		gp := GroupPlan{Name: g.name, Turns: pack(turns[g]), Marks: g.lost, Confirm: g.confirm, TookRetry: g.retry != nil, Summary: g.summary()}
		for _, n := range g.nodes {
			if n.mark.Kind != "" {
				gp.Marks = append(gp.Marks, n.mark)
			}
		}
		slices.SortFunc(gp.Marks, func(a, b v1alpha1.Mark) int { return cmp.Compare(a.Node, b.Node) })
		plan.Groups = append(plan.Groups, gp)
	}
	plan.Wake = p.wake
	return plan
}

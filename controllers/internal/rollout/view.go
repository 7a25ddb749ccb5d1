package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// node is one node. It lasts from pass to pass, so that what is known of it need not be worked out again.
type node struct {
	cluster.Member
	view *schedule.Node
	plan *schedule.NodePlan
	// offers are the states that it may be given: its target and, if it is joining, the last good one.
	offers []offer
	// sources configure or group the node, or did when it was last told anything.
	sources []string
	known

	// foundAt is when foundTurn was first seen as its status.found.turn.
	foundTurn string
	foundAt   time.Time
}

// known holds for as long as the node's traits are the same.
type known struct {
	// live is what the objects in the cluster ask of the node, and target the same after rollbacks.
	live, target answer
	past         *changes.Past
	pastIn       *changes.History
	// listed is a state whose objects the NodeConfig lists already.
	listed *desired.Desired
}

// answer is what a fleet asks of a node.
type answer struct {
	*desired.Desired
	fleet *desired.Fleet
}

// update takes the node as this pass sees it.
func (n *node) update(m cluster.Member, live, target *desired.Fleet, history *changes.History) {
	if n.Member != m {
		n.listed = nil
		if n.Node == nil || !sameTraits(n.Traits(), m.Traits()) {
			n.known = known{}
		}
	}
	n.Member, n.offers = m, n.offers[:0]
	if n.live.fleet != live {
		n.live, n.pastIn = answer{live.For(m.Traits()), live}, nil // its group may differ, which selectors see
	}
	if target == live {
		n.target = n.live
	} else if n.target.fleet != target {
		n.target = answer{target.For(m.Traits()), target}
	}
	if n.pastIn != history {
		n.past, n.pastIn = history.Of(m.Traits().Seen(n.live.Group)), history
	}
}

func sameTraits(a, b desired.Node) bool {
	return a.ControlPlane == b.ControlPlane && maps.Equal(a.Labels, b.Labels)
}

type offer struct {
	*desired.Desired
	from *compiled
}

func (n *node) offer(revision string) (offer, bool) {
	i := slices.IndexFunc(n.offers, func(o offer) bool { return o.Revision == revision })
	if i < 0 {
		return offer{}, false
	}
	return n.offers[i], true
}

// readNodes works out what each node ought to have, and fills in p.view.
func (p *pass) readNodes(ctx context.Context) error {
	members, strays, err := p.roster.Members(ctx, p.informers)
	if err != nil {
		return err
	}
	p.strays = strays
	cache := p.newFleetCache()
	if err := cache.followRollbacks(ctx, members); err != nil {
		return err
	}
	live, target := cache.compile(ctx, liveObjects), cache.compile(ctx, afterRollbacks)
	lastGood := sync.OnceValue(func() *compiled { return cache.compile(ctx, lastRolledOut) })
	if err := p.recordChanges(ctx, live.Fleet); err != nil {
		return err
	}
	p.beginView(len(members))
	p.enrol(members)
	for i, n := range p.nodes {
		n.update(members[i], live.Fleet, target.Fleet, p.history.History)
		n.view = &p.view.Nodes[i]
		p.describe(n)
		p.noteFound(n)
		if n.view.Frozen = p.frozen(n, target); n.view.Frozen != "" {
			if told := p.group(n.view.Spec.ApplyGroup); told != nil && !told.Retired() {
				n.view.Group = n.view.Spec.ApplyGroup
			}
			continue
		}
		p.aim(n, target)
		if n.view.Unconfigured {
			p.offerLastGood(n, lastGood())
		}
	}
	p.fleets, p.kept = cache.usedFleets, cache.usedKept
	err = p.readRevisions(ctx)
	p.spareNodesThatAreBack()
	return err
}

func (p *pass) beginView(nodes int) {
	p.views = slices.Grow(p.views[:0], nodes)[:nodes]
	p.view = schedule.Cluster{
		Now: p.now, Empty: emptyRevision, Groups: p.groups, Nodes: p.views,
		History: p.history.History, Outlines: p.revisions.outlines, GaveNotice: p.notices.read(),
	}
	for _, name := range p.sourceNames {
		s := p.sets[name]
		p.view.Polls = p.view.Polls || s.polls()
		if s.setAside() {
			p.view.SetAside = append(p.view.SetAside, name)
		}
	}
}

// enrol fills p.nodes in the order of members, and forgets the nodes that are gone.
func (p *pass) enrol(members []cluster.Member) {
	p.nodes = make([]*node, len(members))
	for i, m := range members {
		if p.nodes[i] = p.byName[m.Node.Name]; p.nodes[i] == nil {
			p.nodes[i], p.churns = new(node), true
			p.byName[m.Node.Name] = p.nodes[i]
		}
	}
	if len(p.byName) == len(members) {
		return
	}
	p.churns = true
	clear(p.byName)
	for i, m := range members {
		p.byName[m.Node.Name] = p.nodes[i]
	}
}

// union merges sorted lists, and may return the first.
func union(lists ...[]string) []string {
	if !slices.ContainsFunc(lists[1:], func(list []string) bool { return !slices.Equal(list, lists[0]) }) {
		return lists[0]
	}
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// describe reads what a Node and its NodeConfig say.
func (p *pass) describe(n *node) {
	annotation := func(key string) *string {
		if value, ok := n.Node.Annotations[key]; ok {
			return new(value)
		}
		return nil
	}
	*n.view = schedule.Node{
		Name: n.Node.Name, Addresses: n.Node.Status.Addresses, Registered: n.Node.CreationTimestamp.Time,
		Group: n.live.Group, Past: n.past, Created: p.now, Drain: p.drainer.progress(n.Node.Name),
		Ready: cluster.IsReady(n.Node), Leaving: cluster.GivesNotice(n.Node),
		Hold: annotation(v1alpha1.HoldAnnotation), NoReboot: annotation(v1alpha1.NoRebootAnnotation),
		Unschedulable: n.Node.Spec.Unschedulable, Cordoned: annotation(v1alpha1.CordonedAnnotation) != nil,
		Unconfigured: slices.ContainsFunc(n.Node.Spec.Taints, isStartupTaint),
	}
	if n.Config != nil {
		n.view.Created, n.view.Spec, n.view.Status = n.Config.CreationTimestamp.Time, n.Config.Spec, n.Config.Status
	}
	n.sources = union(n.live.Sources, n.target.Sources, n.view.Spec.Sources)
	if p.staysAsItIs(n) {
		n.view.Hold = new("")
	}
}

func isStartupTaint(t corev1.Taint) bool { return t.Key == v1alpha1.UnconfiguredTaint }

// frozen says why a node must get nothing new, if it must not.
func (p *pass) frozen(n *node, target *compiled) string {
	for _, name := range n.sources {
		if s := p.sets[name]; s != nil && cmp.Or(s.fault, target.faults[name]) != "" {
			return cmp.Or(s.fault, target.faults[name])
		}
	}
	if n.view.Spec.Revision == "" {
		// A new NodeConfig does not tell which sources concern the node, and a damaged set may not either.
		for _, name := range p.sourceNames {
			if s := p.sets[name]; s.mismatch() {
				return s.fault
			}
		}
	}
	switch {
	case len(target.commits) == 0:
		return "no GitSource has applied a commit yet"
	case n.target.Err != nil:
		return n.target.Err.Error()
	default:
		return ""
	}
}

func (p *pass) aim(n *node, target *compiled) {
	p.addOffer(n, offer{n.target.Desired, target})
	n.view.Target = n.target.Revision
	if n.view.Target != n.view.Status.Revision {
		n.view.MissingSource = p.missingSource(n)
	}
	for _, name := range n.sources {
		switch s := p.sets[name]; {
		case s.leave() == v1alpha1.LeaveRestore:
			n.view.Restoring = true
		case s != nil && s.rollback != nil && s.leave() == "" && n.target.Revision != n.live.Revision:
			_, urgent := s.source.Annotations[v1alpha1.RollbackNowAnnotation]
			n.view.Rollback, n.view.Urgent = true, n.view.Urgent || urgent
		}
	}
}

func (p *pass) offerLastGood(n *node, lastGood *compiled) {
	if len(lastGood.commits) == 0 || len(lastGood.faults) > 0 {
		return
	}
	if good := lastGood.For(n.Traits()); good.Err == nil {
		p.addOffer(n, offer{good, lastGood})
		n.view.LastGood = good.Revision
	}
}

func (p *pass) addOffer(n *node, o offer) {
	n.offers = append(n.offers, o)
	p.revisions.learn(o.Revision, o.State)
}

package rollout

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

var emptyRevision = nodestate.Digest(nodestate.Empty())

// node is one node in a pass.
type node struct {
	cluster.Member
	view *schedule.Node
	plan *schedule.NodePlan
	// offers are the states that it may be given: its target and, if it is joining, the last good one.
	offers []offer
	// sources configure or group the node, or did when it was last told anything.
	sources []string
	known
}

// known is what a pass may take from the last one, for as long as the node's Member is the same.
type known struct {
	// live is what fleet, the objects in the cluster, asks of the node.
	fleet *nodestate.Fleet
	live  *nodestate.Desired
	// listed is a state whose objects the NodeConfig lists already.
	listed *nodestate.Desired
}

// reset readies a slot, in which the last pass had this node or another.
func (n *node) reset(m cluster.Member, view *schedule.Node, live *nodestate.Fleet) {
	k := n.known
	if n.Member != m || k.fleet != live {
		k = known{fleet: live, live: live.For(m.Traits())}
	}
	*n = node{Member: m, view: view, offers: n.offers[:0], known: k}
}

type offer struct {
	*nodestate.Desired
	from *compiled
}

func (n *node) offer(revision string) (offer, bool) {
	i := slices.IndexFunc(n.offers, func(o offer) bool { return o.Revision == revision })
	if i < 0 {
		return offer{}, false
	}
	return n.offers[i], true
}

// readNodes works out what each node ought to have.
func (p *pass) readNodes(ctx context.Context) (schedule.Cluster, error) {
	members, strays, err := p.roster.Members(ctx, p.informers)
	if err != nil {
		return schedule.Cluster{}, err
	}
	p.strays = strays
	cache := &fleetCache{pass: p, usedFleets: map[string]*nodestate.Fleet{}, usedKept: map[string][]v1alpha1.Object{}}
	live, target := cache.compile(ctx, liveObjects), cache.compile(ctx, afterRollbacks)
	lastGood := sync.OnceValue(func() *compiled { return cache.compile(ctx, lastRolledOut) })

	if len(p.views) != len(members) {
		p.views, p.slots = make([]schedule.Node, len(members)), make([]node, len(members))
	}
	view := schedule.Cluster{Now: p.now, Empty: emptyRevision, Groups: p.groups, Nodes: p.views}
	p.nodes = make([]*node, 0, len(members))
	for i, m := range members {
		view.Nodes[i] = p.describe(m)
		n := &p.slots[i]
		n.reset(m, &view.Nodes[i], live.Fleet)
		p.nodes = append(p.nodes, n)
		desired := n.live
		if target.Fleet != live.Fleet {
			desired = target.For(m.Traits())
		}
		n.sources = union(n.live.Sources, desired.Sources, n.view.Spec.Sources)
		n.view.Group = n.live.Group
		if p.staysAsItIs(n) {
			n.view.Hold = new("")
		}
		if n.view.Frozen = p.frozen(n, desired, target); n.view.Frozen != "" {
			if slices.ContainsFunc(p.groups, func(g *v1alpha1.ApplyGroup) bool { return g.Name == n.view.Spec.ApplyGroup }) {
				n.view.Group = n.view.Spec.ApplyGroup
			}
			continue
		}
		p.aim(n, offer{desired, target})
		if n.view.Unconfigured && len(lastGood().commits) > 0 && len(lastGood().faults) == 0 {
			if good := lastGood().For(m.Traits()); good.Err == nil {
				n.view.LastGood, n.offers = good.Revision, append(n.offers, offer{good, lastGood()})
			}
		}
	}
	p.fleets, p.kept = cache.usedFleets, cache.usedKept
	return view, nil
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
func (p *pass) describe(m cluster.Member) schedule.Node {
	annotation := func(key string) *string {
		if value, ok := m.Node.Annotations[key]; ok {
			return new(value)
		}
		return nil
	}
	n := schedule.Node{
		Name: m.Node.Name, Addresses: m.Node.Status.Addresses, Created: p.now, Drain: p.drainer.progress(m.Node.Name),
		Hold: annotation(v1alpha1.HoldAnnotation), NoReboot: annotation(v1alpha1.NoRebootAnnotation),
		Cordoned:     annotation(v1alpha1.CordonedAnnotation) != nil,
		Unconfigured: slices.ContainsFunc(m.Node.Spec.Taints, isStartupTaint),
	}
	for _, c := range m.Node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			n.Ready, n.Since = c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
		}
	}
	if m.Config != nil {
		n.Created, n.Spec, n.Status = m.Config.CreationTimestamp.Time, m.Config.Spec, m.Config.Status
	}
	return n
}

func isStartupTaint(t corev1.Taint) bool { return t.Key == v1alpha1.UnconfiguredTaint }

// frozen says why a node must get nothing new, if it must not.
func (p *pass) frozen(n *node, desired *nodestate.Desired, target *compiled) string {
	for _, name := range n.sources {
		if s := p.sets[name]; s != nil && cmp.Or(s.fault, target.faults[name]) != "" {
			return cmp.Or(s.fault, target.faults[name])
		}
	}
	if n.view.Spec.Revision == "" {
		// A new NodeConfig does not tell which sources concern the node, and a damaged set may not either.
		for _, name := range slices.Sorted(maps.Keys(p.sets)) {
			if s := p.sets[name]; s.mismatch() {
				return s.fault
			}
		}
	}
	switch {
	case len(target.commits) == 0:
		return "no GitSource has applied a commit yet"
	case desired.Err != nil:
		return desired.Err.Error()
	default:
		return ""
	}
}

func (p *pass) aim(n *node, target offer) {
	n.view.Target, n.offers = target.Revision, append(n.offers, target)
	n.view.RolledOutBefore = !slices.ContainsFunc(n.sources, func(name string) bool {
		s := p.sets[name]
		return s != nil && !slices.ContainsFunc(s.source.Status.RolledOutSets, func(k v1alpha1.KeptSet) bool { return k.Digest == s.digest })
	})
	if n.view.RolledOutBefore && target.Revision != n.view.Spec.Revision && len(nodestate.Secrets(target.State)) > 0 {
		n.view.RolledOutBefore = false // the objects have, but perhaps with other values in their Secrets
	}
	if target.Revision == n.live.Revision {
		return
	}
	for _, name := range n.sources {
		if s := p.sets[name]; s != nil && s.rollback != nil && s.leave() == "" {
			_, urgent := s.source.Annotations[v1alpha1.RollbackNowAnnotation]
			n.view.Rollback, n.view.Urgent = true, n.view.Urgent || urgent
		}
	}
}

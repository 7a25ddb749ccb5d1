package simulation

import (
	"cmp"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// This file is what the oracle lets pass because a cache is behind in a way that no lock covers.

// noteUnseenNodes excuses what follows when a cache lacks a Node. It may be handed a turn that is
// meant for an earlier one of its name.
func (o *oracle) noteUnseenNodes() {
	for name, n := range o.world.nodes {
		if seen := o.seen.nodes[name]; n == nil || seen != nil && seen.uid == n.uid {
			continue
		}
		n.host.look = look{forgotten: true}
		if earlier := o.seen.nodes[name]; earlier != nil {
			n.host.retriedAt = max(n.host.retriedAt, earlier.host.retriedAt)
			earlier.host.checkFailedOn = cmp.Or(earlier.host.checkFailedOn, n.host.checkFailedOn)
			if t := earlier.host.trial; t != nil && earlier.ready && t.firstDownAt != 0 {
				t.excused = true // its soak may seem to begin now, and so to be the later Node's
			}
		}
		if t := n.host.trial; t != nil {
			t.excused, t.givenUp, t.owesSoak, o.troubled = true, true, false, true
		}
	}
}

// noteOlderLedgers excuses a new leader for a halt that stands only in a status which it has not seen.
// The lock covers the groups that it writes, and no other.
func (o *oracle) noteOlderLedgers() {
	o.olderLedger = false
	for _, stored := range o.world.groups {
		if stored != nil && stored.Status.AsOf != nil {
			g := o.seen.placeOf(stored.Name)
			o.olderLedger = o.olderLedger || g < 0 || o.seen.groups[g].Status.AsOf != stored.Status.AsOf
		}
	}
	if o.olderLedger {
		o.vanished = nil
		clear(o.deaths)
	}
}

// isListed reports whether some group was seen with a turn or a mark of the node.
func (o *oracle) isListed(n *node) bool {
	name := nodeNames[n.name]
	for _, g := range o.seen.groups {
		if g == nil {
			continue
		}
		if slices.ContainsFunc(g.Status.Marks, func(m v1alpha1.Mark) bool { return m.Node == name && m.Kind != v1alpha1.Vanished }) {
			return true
		}
		for _, part := range [...]map[string]v1alpha1.Reservations{g.Status.Reserved, g.Status.Soaking} {
			for _, turns := range part {
				if turns.Nodes[name] != 0 {
					return true
				}
			}
		}
	}
	return false
}

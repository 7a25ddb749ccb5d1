package schedule

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// This file keeps levers and failures with the nodes when those change their group.
//
// A NodeConfig names the group that its node was last told of. Groups are written before NodeConfigs,
// so that name lasts until the node's new group has stored all that comes with it.

// followMoves hands what each node's former group holds for it to its present one.
func (p *pass) followMoves(groups map[string]*group) {
	for i := range p.nodes {
		n := &p.nodes[i]
		switch former := groups[n.Spec.ApplyGroup]; former {
		case nil:
		case n.group:
			former.keepsNodes = true
		default:
			n.former = former
			former.handTo(n.group)
		}
	}
	for _, g := range p.retired {
		g.stillNamed = len(g.heirs) > 0
		if g.stillNamed {
			continue
		}
		if !g.handedOver() {
			for _, heir := range p.standIns(g) {
				g.handTo(heir)
			}
		}
		// Its vanished nodes halt every group, so any can remember them.
		g.heirs = append(g.heirs, p.groups[len(p.groups)-1])
	}
}

// handTo passes on a person's pause, and a retry that has not been taken. A pause in Git stays
// where Git puts it.
func (g *group) handTo(heir *group) {
	if slices.Contains(g.heirs, heir) {
		return
	}
	g.heirs = append(g.heirs, heir)
	if g.pausedByPerson && !heir.pausedByPerson {
		heir.paused, heir.takesPauseOf = true, g.name
	} else if g.pausedByPerson {
		heir.confirm = true // the cache may show a pause that has ended
	}
	switch {
	case g.retry == nil:
	case heir.retry == nil, len(g.retry) == 0:
		heir.retry = g.retry
	case len(heir.retry) > 0:
		heir.retry = slices.Concat(heir.retry, g.retry)
	}
}

// standIns returns the groups that take the place of a retired one which had no nodes: those of its
// order that may be the same under a new name, or else those that waited behind it.
func (p *pass) standIns(retired *group) (heirs []*group) {
	for i, g := range p.groups {
		switch {
		case g.order == retired.order && !g.keepsNodes && g.name != v1alpha1.WorkersGroup:
			heirs = append(heirs, g)
		case g.order > retired.order && len(heirs) == 0:
			return leadingTier(p.groups[i:])
		}
	}
	return heirs
}

// handedOver reports whether an earlier pass has stored with its heirs all that a retired group held.
func (g *group) handedOver() bool {
	ready := meta.FindStatusCondition(g.status.Conditions, v1alpha1.ReadyCondition)
	return ready != nil && ready.Reason == string(ReasonRetired)
}

// followHalts marks the failed nodes that leave a halted group for one which would tolerate them.
// Else a commit that splits a group, or merges it into a larger one, would end its halt.
func (p *pass) followHalts() {
	before, after := map[*group]int{}, map[*group]int{}
	for i := range p.nodes {
		if n := &p.nodes[i]; n.failed {
			before[cmp.Or(n.former, n.group)]++
			after[n.group]++
		}
	}
	for i := range p.nodes {
		switch n := &p.nodes[i]; {
		case !n.failed:
			n.dropMarks(v1alpha1.Halting)
		case n.former == nil:
		case before[n.former] > n.former.maxFailures && after[n.group] <= n.group.maxFailures:
			n.setMark(n.newMark(v1alpha1.Halting))
		}
	}
}

func (n *node) bringsHalt() bool { return n.mark(v1alpha1.Halting) != nil }

// takeMark gives a node a mark that g stores.
func (n *node) takeMark(g *group, m v1alpha1.Mark) {
	if g != n.group && n.group.stores(m) {
		return
	}
	n.setMark(m)
	if g != n.group && !g.retired {
		// The two groups are written one after the other, and a crash between them must lose nothing.
		n.alsoMarkedIn = g
	}
}

func (g *group) stores(m v1alpha1.Mark) bool {
	return slices.ContainsFunc(g.status.Marks, func(own v1alpha1.Mark) bool {
		return own.Node == m.Node && own.Kind == m.Kind && own.Turn >= m.Turn
	})
}

// dropRepeatedVanished counts a node once that vanished while two groups knew of it.
func (p *pass) dropRepeatedVanished() {
	type identity struct {
		node        string
		turn, began int64
	}
	seen := map[identity]bool{}
	for _, g := range p.groups {
		g.vanished = slices.DeleteFunc(g.vanished, func(m v1alpha1.Mark) bool {
			id := identity{m.Node, m.Turn, began(m).Unix()}
			repeated := seen[id]
			seen[id] = true
			return repeated
		})
	}
}

// retirement empties a retired group's ledger. A paused one is kept while a NodeConfig names it,
// since that node may move again before it is told.
func (g *group) retirement(now time.Time) GroupPlan {
	return GroupPlan{
		Name: g.name, AsOf: later(g.asOf, now.Truncate(time.Microsecond)),
		Confirm: !g.handedOver(), TookRetry: g.retry != nil, Delete: !g.pausedByPerson || !g.stillNamed,
		Summary: Summary{Done: true, Wait: Wait{ReasonRetired, "a commit has removed it, and other groups are taking its nodes"}},
	}
}

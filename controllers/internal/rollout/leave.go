package rollout

import (
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// onlyGroups stands for a source's objects less all that configure a node. Nodes show its revision
// as their commit.
var onlyGroups = v1alpha1.KeptSet{Revision: "restore"}

func (s *set) leave() v1alpha1.Leave {
	if s == nil || s.source == nil {
		return ""
	}
	return s.source.Spec.Leave
}

func (s *set) groups() []v1alpha1.Object {
	return slices.DeleteFunc(slices.Clone(s.objects), func(obj v1alpha1.Object) bool {
		_, isGroup := obj.(*v1alpha1.ApplyGroup)
		return !isGroup
	})
}

// staysAsItIs reports whether a source of the node is leaving with its settings kept. Such a node is
// held: a turn under way ends, a drain is given up, and nothing new starts.
func (p *pass) staysAsItIs(n *node) bool {
	return slices.ContainsFunc(n.sources, func(name string) bool { return p.sets[name].leave() == v1alpha1.LeaveKeep })
}

// planLeave tells agents to leave their hosts, once every source is leaving in the same way and the
// node is ready for it. With no source left, what was said stands.
func (p *pass) planLeave() {
	var ways []v1alpha1.Leave
	for _, s := range p.sets {
		if s.source != nil {
			ways = append(ways, s.leave())
		}
	}
	if ways = slices.Compact(ways); len(ways) == 0 {
		return
	}
	restored := !slices.ContainsFunc(p.nodes, func(n *node) bool { return n.plan.HoldsGate })
	for _, n := range p.nodes {
		spec := &n.plan.Spec
		inTurn := n.plan.State == schedule.Updating || n.plan.State == schedule.Draining
		switch way := ways[0]; {
		case len(ways) > 1:
			spec.Leave = ""
		case way == spec.Leave:
		case way == v1alpha1.LeaveKeep && !inTurn && !n.view.Cordoned,
			way == v1alpha1.LeaveRestore && restored && n.plan.AtTarget && n.view.Target == emptyRevision && !n.view.Cordoned:
			spec.Leave = way
		default:
			spec.Leave = ""
		}
	}
}

// recordLeave sets RolledOut of a source that is leaving. It is never true, so that nothing is taken
// for a set that has rolled out.
func recordLeave(src *v1alpha1.GitSource, nodes schedule.Summary, message string) {
	reason := string(nodes.Wait.Reason)
	switch {
	case nodes.Done && src.Spec.Leave == v1alpha1.LeaveKeep:
		reason, message = "Leaving", "the nodes keep what they have, and get nothing new"
	case nodes.Done:
		reason = "Restored"
	}
	conditions.MarkFalse(src, v1alpha1.RolledOutCondition, reason, "%s", cluster.Brief(message))
}

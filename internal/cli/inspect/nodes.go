package inspect

import (
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// Node is what one node's agent reports, and what the controller knows beside that.
type Node struct {
	Name  string `json:"name"`
	Group string `json:"group"`
	// Commit is the one that last changed the node, which may be older than its source's.
	Commit string `json:"commit"`
	// Turn is the state of its latest turn.
	Turn turn.State `json:"turn"`
	State

	failed bool
}

// ledger is what all groups remember of nodes, by name.
type ledger struct {
	records map[string]*turn.Record
	marks   map[string][]v1alpha1.Mark
}

func ledgerOf(groups []v1alpha1.ApplyGroup) ledger {
	l := ledger{map[string]*turn.Record{}, map[string][]v1alpha1.Mark{}}
	for _, g := range groups {
		for _, r := range turn.Records(&g.Status) {
			l.records[r.Node] = &r
		}
		for _, m := range g.Status.Marks {
			l.marks[m.Node] = append(l.marks[m.Node], m)
		}
	}
	return l
}

// nodesOf includes the deleted nodes that halt the rollout, and puts those first that need a person.
func nodesOf(configs []v1alpha1.NodeConfig, groups []v1alpha1.ApplyGroup) []Node {
	nodes, l := []Node{}, ledgerOf(groups)
	for i := range configs {
		nodes = append(nodes, nodeOf(&configs[i], l))
	}
	for _, g := range groups {
		for _, m := range g.Status.Marks {
			if m.Halts {
				gone := State{Reason: string(m.Kind), Message: "it was deleted, with no notice, before it had soaked"}
				nodes = append(nodes, Node{Name: m.Node, Group: g.Name, Turn: turn.Vanished, State: gone, failed: true})
			}
		}
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return a.urgency() - b.urgency() })
	return nodes
}

func nodeOf(nc *v1alpha1.NodeConfig, l ledger) Node {
	n := Node{
		Name: nc.Name, Group: nc.Spec.ApplyGroup, Commit: nc.Status.Commit, failed: nc.Status.FailedRevision != "" || nc.Status.Unhealthy,
		Turn:  turn.Of(&nc.Spec, &nc.Status, l.records[nc.Name], l.marks[nc.Name]),
		State: stateOf(nc.Status.Conditions, v1alpha1.ConfigAppliedCondition),
	}
	switch {
	case n.Reason == "":
		n.State = State{Reason: "NoAgent", Message: "its agent has not reported"}
	case n.Turn == turn.Offered || n.Turn == turn.Withdrawn:
		n.State = State{Reason: "WaitingForAgent", Message: "its agent has not taken up the turn for " + nc.Spec.Commit}
	case nc.Spec.Hold && n.OK:
		n.State = State{Reason: v1alpha1.HeldReason, Message: "until 'nodeseal release " + nc.Name + "'"}
	}
	for _, m := range l.marks[nc.Name] {
		if cause := turn.Cause(m); cause != "" && m.Revision != "" {
			n.State, n.failed = State{Reason: string(m.Kind), Message: cause}, true
		}
	}
	return n
}

// The values of Node.urgency.
const (
	hasFailed = iota
	isNotOK
	hasWarning
	inOrder
)

func (n Node) urgency() int {
	switch {
	case n.failed:
		return hasFailed
	case !n.OK:
		return isNotOK
	case strings.Contains(n.Message, "; warning: "):
		return hasWarning
	default:
		return inOrder
	}
}

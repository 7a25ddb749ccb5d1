package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Wait says what something waits for, in words that a person can act on.
type Wait struct {
	Reason  Reason
	Message string
}

// Reason is the reason of a condition.
type Reason string

// The values of Reason.
const (
	ReasonHalted           Reason = "Halted"
	ReasonPaused           Reason = "Paused"
	ReasonControlPlaneDown Reason = "ControlPlaneDown"
	ReasonFrozen           Reason = "Frozen"
	ReasonDrainBlocked     Reason = "DrainBlocked"
	ReasonDraining         Reason = "Draining"
	ReasonUpdating         Reason = "Updating"
	ReasonNodesDown        Reason = "NodesDown"
	ReasonRebootPending    Reason = "RebootPending"
	ReasonWindow           Reason = "OutsideWindow"
	ReasonNoAgent          Reason = "WaitingForAgent"
	ReasonSoaking          Reason = "Soaking"
	ReasonCanary           Reason = "Canary"
	ReasonBudget           Reason = "BudgetUsed"
	ReasonGate             Reason = "WaitingForGroup"
	ReasonFailed           Reason = "Failed"
	ReasonDone             Reason = "RolledOut"
)

// urgency lists the reasons from cause to consequence: of several, a condition shows the first.
var urgency = []Reason{
	ReasonHalted, ReasonPaused, ReasonControlPlaneDown, ReasonFrozen, ReasonDrainBlocked, ReasonDraining, ReasonUpdating,
	ReasonNodesDown, ReasonRebootPending, ReasonWindow, ReasonNoAgent, ReasonSoaking, ReasonCanary, ReasonBudget, ReasonGate,
}

// holdsRevert reports whether a node that waits for this keeps later groups from going back.
func (r Reason) holdsRevert() bool {
	switch r {
	case ReasonHalted, ReasonControlPlaneDown, ReasonNodesDown, ReasonFrozen, ReasonSoaking, ReasonGate:
		return false
	default:
		return true
	}
}

// Summary is how a number of nodes stand.
type Summary struct {
	Nodes, Updated, Updating, Failed int
	// Done is set when every node is done or passed over.
	Done bool
	// Wait says why not, or else who was passed over.
	Wait Wait
}

// Summarize adds up nodes: those of a group, or those that a source concerns.
func Summarize(nodes []*NodePlan) Summary {
	s := Summary{Nodes: len(nodes), Done: true}
	passedOver := map[State][]string{}
	for _, n := range nodes {
		switch {
		case n.State == Updating || n.State == Draining:
			s.Updating++
		case n.State == Failed:
			s.Failed++
		case n.AtTarget:
			s.Updated++
		}
		switch {
		case n.HoldsGate && (s.Done || slices.Index(urgency, n.Wait.Reason) < slices.Index(urgency, s.Wait.Reason)):
			s.Done, s.Wait = false, n.Wait
		case !n.HoldsGate && !n.AtTarget:
			passedOver[n.State] = append(passedOver[n.State], n.Name)
		}
	}
	if !s.Done {
		return s
	}
	s.Wait = Wait{ReasonDone, fmt.Sprintf("%d of %d nodes updated", s.Updated, s.Nodes)}
	var parts []string
	for _, state := range States {
		if names := passedOver[state]; len(names) > 0 {
			parts = append(parts, fmt.Sprintf("%d %s (%s)", len(names), state, list(names)))
		}
	}
	if len(parts) > 0 {
		s.Wait.Message += "; passed over: " + strings.Join(parts, ", ")
	}
	if i := slices.IndexFunc(nodes, func(n *NodePlan) bool { return n.State == Joining && n.Wait != Wait{} }); i >= 0 {
		s.Wait.Message += "; " + nodes[i].Wait.Message
	}
	return s
}

// list names a few nodes.
func list(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func halted(g *group, failed []*node) Wait {
	var names []string
	cause := "it went down while it soaked, and has been deleted"
	for i, n := range failed {
		if names = append(names, n.Name); i == 0 {
			cause = n.failure()
		}
	}
	for _, m := range g.lost {
		names = append(names, m.Node)
	}
	return Wait{ReasonHalted, fmt.Sprintf("halted: %s failed in %s (%s); revert or fix the commit, or run 'nodeseal retry'",
		list(names), g.name, cause)}
}

func paused(g *group) Wait {
	return Wait{ReasonPaused, fmt.Sprintf("%s is paused; run 'nodeseal resume %[1]s'", g.name)}
}

func controlPlaneDown(names []string) Wait {
	return Wait{ReasonControlPlaneDown, fmt.Sprintf("nothing starts while the control plane's %s is down; repair it, or run 'nodeseal hold %s'",
		list(names), names[0])}
}

func behind(g *group, cause Wait) Wait {
	if cause.Reason == ReasonPaused {
		return cause
	}
	return Wait{ReasonGate, "waiting for " + g.name + ": " + cause.Message}
}

func updating(n *node) Wait {
	switch {
	case !n.open() || n.started() && n.Ready:
		return Wait{ReasonUpdating, "updating " + n.Name}
	case n.started():
		return Wait{ReasonUpdating, "updating " + n.Name + ", which is not Ready"}
	default:
		return Wait{ReasonUpdating, "updating " + n.Name + ", whose agent has yet to start"}
	}
}

func draining(n *node) Wait {
	if n.Drain.Turn == n.reserved.turn && n.Drain.Blocker != "" {
		return Wait{ReasonDrainBlocked, "draining " + n.Name + ": " + n.Drain.Blocker}
	}
	return Wait{ReasonDraining, "draining " + n.Name}
}

func drainBlocked(n *node) Wait {
	return Wait{ReasonDrainBlocked, fmt.Sprintf("could not drain %s: %s; the next try is at %s, or run 'nodeseal retry'",
		n.Name, n.mark.Message, stamp(n.mark.Until.Time))}
}

func outsideWindow(n *node) Wait {
	what := "drain"
	if n.Status.Needs == v1alpha1.Reboot {
		what = "reboot"
	}
	return Wait{ReasonWindow, fmt.Sprintf("%s needs a %s, and the next window of %s opens at %s", n.Name, what, n.group.name, stamp(n.group.window.opens))}
}

func noRoomToDrain(g *group) Wait {
	return Wait{ReasonNodesDown, fmt.Sprintf("no node of %s can be drained while %s is down (maxUnavailable is %d); repair, delete or hold it",
		g.name, list(g.down), g.budget())}
}

func budgetUsed(g *group) Wait {
	return Wait{ReasonBudget, fmt.Sprintf("%s has its %d turns under way", g.name, g.busy)}
}

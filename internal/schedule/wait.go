package schedule

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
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
	ReasonGit              Reason = "WaitingForGit"
	ReasonControlPlaneDown Reason = "ControlPlaneDown"
	ReasonQuorum           Reason = "Quorum"
	ReasonRelabelled       Reason = "Relabelled"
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
	ReasonRetired          Reason = "Retired"
	ReasonDone             Reason = "RolledOut"
)

// urgency lists the reasons from cause to consequence: of several, a condition shows the first.
var urgency = []Reason{
	ReasonHalted, ReasonPaused, ReasonGit, ReasonQuorum, ReasonControlPlaneDown, ReasonFrozen, ReasonDrainBlocked, ReasonDraining, ReasonUpdating,
	ReasonNodesDown, ReasonRebootPending, ReasonRelabelled, ReasonWindow, ReasonNoAgent, ReasonSoaking, ReasonCanary, ReasonBudget, ReasonGate,
}

func (r Reason) comesBefore(other Reason) bool {
	return r != other && slices.Index(urgency, r) < slices.Index(urgency, other)
}

// holdsRevert reports whether a node that waits for this keeps later groups from going back.
func (r Reason) holdsRevert() bool {
	switch r {
	case ReasonHalted, ReasonGit, ReasonQuorum, ReasonControlPlaneDown, ReasonNodesDown, ReasonFrozen, ReasonRelabelled, ReasonSoaking, ReasonGate:
		return false
	default:
		return true
	}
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

func namesOf(nodes []*node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return names
}

const waysOutOfAHalt = "revert or fix the commit, or run 'nodeseal retry'"

func haltedByFailures(g *group, failed []*node) Wait {
	return Wait{ReasonHalted, fmt.Sprintf("halted: %s failed in %s (%s); %s", list(namesOf(failed)), g.name, failed[0].failure(), waysOutOfAHalt)}
}

func haltedByVanished(g *group, marks []v1alpha1.Mark) Wait {
	var names []string
	for _, m := range marks {
		names = append(names, m.Node)
	}
	slices.Sort(names)
	return Wait{ReasonHalted, fmt.Sprintf("halted: %s vanished from %s while trying the change; %s", list(names), g.name, waysOutOfAHalt)}
}

func paused(g *group) Wait {
	if !g.pausedByPerson && g.takesPauseOf == "" {
		return Wait{ReasonPaused, g.name + " is paused in Git; remove its annotation " + v1alpha1.PausedAnnotation + " there"}
	}
	return Wait{ReasonPaused, g.name + " is paused; run 'nodeseal resume " + g.name + "'"}
}

func waitingForGit(n *node) Wait {
	return Wait{ReasonGit, n.Name + " has had a turn that the cluster does not know, as after a restore from a backup, " +
		"so no node is moved until Git has been read; see the GitSource's Ready condition"}
}

func sourceMissing(n *node) Wait {
	return Wait{ReasonFrozen, fmt.Sprintf("%s would lose settings that may be those of GitSource %s, which has applied no commit here; "+
		"install it, or if it is gone for good run 'kubectl annotate node --all %s=%[2]s'", n.Name, n.MissingSource, v1alpha1.ForgetSourceAnnotation)}
}

func controlPlaneDown(names []string) Wait {
	return Wait{ReasonControlPlaneDown, fmt.Sprintf("nothing starts while the control plane's %s is down; repair it, or run 'nodeseal hold %s'",
		list(names), names[0])}
}

func quorumAtRisk(n *node, down []string) Wait {
	return Wait{ReasonQuorum, fmt.Sprintf("etcd would lose its quorum if %s took its turn while %s is down; repair or replace that node", n.Name, list(down))}
}

func nobodyTookIt(names []string) Wait {
	return Wait{ReasonNodesDown, fmt.Sprintf("no node has the change: all that it is for are down or failed (%s); repair one, or run 'nodeseal hold %s'",
		list(names), strings.Join(names[:min(len(names), 3)], " "))}
}

func behind(tier []*group) Wait {
	var names []string
	for _, g := range tier {
		if len(g.nodes) > 0 || len(g.vanished) > 0 {
			names = append(names, g.name)
		}
	}
	return Wait{ReasonGate, "waiting for " + list(names)}
}

func updating(n *node) Wait {
	switch n.state {
	case turn.Away:
		return Wait{ReasonUpdating, "updating " + n.Name + ", which is not Ready"}
	case turn.Offered:
		return Wait{ReasonUpdating, "updating " + n.Name + ", whose agent has yet to start"}
	default:
		return Wait{ReasonUpdating, "updating " + n.Name}
	}
}

func soaking(n *node) Wait {
	if check := n.Status.FailingCheck; check != nil {
		return Wait{ReasonSoaking, n.Name + " soaks while its check " + check.Name + " fails"}
	}
	return Wait{ReasonSoaking, n.Name + " soaks until " + stamp(n.record.Since.Add(n.group.soak))}
}

func awaitingCanary(c *count) Wait {
	message := "waiting for the canary " + c.first
	if c.trying+c.staged > 1 {
		message += " and " + strconv.Itoa(c.trying+c.staged-1) + " more"
	}
	return Wait{ReasonCanary, message}
}

func drainBlocked(n *node) Wait {
	m := n.mark(v1alpha1.DrainBlocked)
	return Wait{ReasonDrainBlocked, fmt.Sprintf("could not drain %s: %s; the next try is at %s, or run 'nodeseal retry'", n.Name, m.Message, stamp(m.Until.Time))}
}

func disruption(n *node) string { return strings.ToLower(string(n.Status.Needs)) }

func relabelledWait(n *node, m *v1alpha1.Mark) Wait {
	return Wait{ReasonRelabelled, fmt.Sprintf("the labels of %s would take settings away from it by a %s, so it waits until %s; "+
		"put the label back, or run 'nodeseal retry %[1]s'", n.Name, disruption(n), stamp(m.Until.Time))}
}

func outsideWindow(n *node, next *window) Wait {
	otherWay := "revert the change that needs the " + disruption(n) + ", or "
	if n.Rollback {
		otherWay = "run 'nodeseal rollback --now', or "
	} else if n.applied == n.wanted {
		otherWay = "" // it is a repair
	}
	return Wait{ReasonWindow, fmt.Sprintf("%s needs a %s%s, and the next window of %s opens at %s; "+
		"newer commits and later groups wait behind it: %srun 'nodeseal open %[4]s --for 2h'",
		n.Name, disruption(n), cause(n), n.group.name, stamp(next.opens), otherWay)}
}

// cause is what the agent says needs the disruption. It is cut so that the ways out still fit a condition.
func cause(n *node) string {
	c := meta.FindStatusCondition(n.Status.Conditions, v1alpha1.ConfigAppliedCondition)
	if c == nil || c.Message == "" {
		return ""
	}
	if setting, named := strings.CutSuffix(c.Message, " needs a "+disruption(n)); named {
		return fmt.Sprintf(" for %.200s", setting)
	}
	return fmt.Sprintf(" (%.200s)", c.Message)
}

func noRoomToDrain(g *group) Wait {
	how, remedy := "down", "repair, delete"
	if slices.ContainsFunc(g.unavailable, func(n *node) bool { return !n.down }) {
		how, remedy = "down or cordoned", "uncordon, repair, delete"
	}
	return Wait{ReasonNodesDown, fmt.Sprintf("no node of %s can be drained while %s is %s (maxUnavailable is %d); %s or hold it",
		g.name, list(namesOf(g.unavailable)), how, g.budget(), remedy)}
}

func budgetUsed(g *group) Wait {
	return Wait{ReasonBudget, g.name + " has its " + strconv.Itoa(g.busy) + " turns under way"}
}

package schedule

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// group is an ApplyGroup with its defaults filled in, and what its nodes add up to.
type group struct {
	name           string
	order          int32
	maxUnavailable intstr.IntOrString
	maxFailures    int
	soak           time.Duration
	drainTimeout   time.Duration
	windows        []v1alpha1.Window
	mode           v1alpha1.ApplyMode
	retired        bool
	// paused is set for a pause of any kind, and pausedByPerson for one that the group stores and resume ends.
	paused, pausedByPerson bool
	// opened is set while the group has the annotation that holds openUntil.
	opened    bool
	openUntil time.Time
	// retry holds the names in the retry annotation: nil without one, empty for all nodes.
	retry  []string
	status *v1alpha1.ApplyGroupStatus
	asOf   time.Time

	// heirs take nodes from the group, or its place if it is retired.
	heirs []*group
	// keepsNodes is set if one of its nodes was in it before, and stillNamed if a NodeConfig names a retired group.
	keepsNodes, stillNamed bool
	takesPauseOf           string
	// departed are the marks of nodes that have moved, until their new group stores them.
	departed []v1alpha1.Mark

	nodes []*node
	// busy counts the turns that use the budget. The unavailable nodes use it for drains only.
	busy        int
	unavailable []*node
	failed      []*node
	// noRoom says that the unavailable nodes take the whole budget.
	noRoom Wait
	// vanished are the marks of deleted nodes, and justVanished the trials of those that are new.
	vanished     []v1alpha1.Mark
	justVanished []*v1alpha1.Trial
	// failureHalt and vanishHalt are zero, or say how this group halts the rollout.
	failureHalt, vanishHalt Wait
	trials                  trials
	window                  *window

	summary Summary
	ledger  turn.Ledger
	// confirm is set once the pass relies on the stored group, as when a node is told of a turn that stands in its ledger.
	confirm bool
}

func newGroup(g *v1alpha1.ApplyGroup) *group {
	maxUnavailable := intstr.FromString("10%")
	if g.Name == v1alpha1.ControlPlaneGroup {
		maxUnavailable = intstr.FromInt32(1)
	}
	out := &group{
		name:           g.Name,
		order:          g.Order(),
		maxUnavailable: ptr.Deref(g.Spec.MaxUnavailable, maxUnavailable),
		maxFailures:    int(g.Spec.MaxFailures),
		soak:           g.Spec.Soak.Or(time.Minute),
		drainTimeout:   g.Spec.DrainTimeout.Or(30 * time.Minute),
		windows:        g.Spec.Windows,
		mode:           cmp.Or(g.Spec.Mode, v1alpha1.Enforce),
		status:         &g.Status,
		trials:         trials{canary: int(ptr.Deref(g.Spec.Canary, 1))},
	}
	if g.Status.AsOf != nil {
		out.asOf = g.Status.AsOf.Time
	}
	out.retired, out.paused, out.pausedByPerson = g.Retired(), g.Paused(), g.PausedByPerson()
	out.openUntil, out.opened = g.OpenUntil()
	if value, ok := g.Annotations[v1alpha1.RetryAnnotation]; ok {
		out.retry = append([]string{}, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
	}
	return out
}

// switchedOn reads an annotation that acts by being there. People still write "false".
func switchedOn(value *string) bool { return value != nil && !strings.EqualFold(*value, "false") }

func (g *group) budget() int { return g.budgetFor(len(g.nodes)) }

func (g *group) budgetFor(size int) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(&g.maxUnavailable, size, false) // the schema allows nothing else
	return max(n, 1)
}

func (g *group) retries(name string, addresses []corev1.NodeAddress) bool {
	names := func(s string) bool {
		return s == name || slices.ContainsFunc(addresses, func(a corev1.NodeAddress) bool { return a.Address == s })
	}
	return g.retry != nil && (len(g.retry) == 0 || slices.ContainsFunc(g.retry, names))
}

// tally adds up a group's nodes, and finds what in it stops all groups.
func (p *pass) tally(g *group) {
	var failedInRevert []*node
	for _, n := range g.nodes {
		if n.usesBudget() {
			n.charge()
		}
		if n.unavailable() {
			g.unavailable = append(g.unavailable, n)
		}
		if n.failed {
			g.failed = append(g.failed, n)
		}
		if n.failed && n.Spec.Purpose == v1alpha1.Revert {
			failedInRevert = append(failedInRevert, n)
		}
	}
	p.countTrials(g)

	if len(g.failed) > g.maxFailures || slices.ContainsFunc(g.failed, (*node).bringsHalt) {
		g.failureHalt = haltedByFailures(g, g.failed)
	}
	if len(failedInRevert) > g.maxFailures {
		p.revertHalt = cmp.Or(p.revertHalt, haltedByFailures(g, failedInRevert))
	}
	if marks := p.halting(g); len(marks) > 0 {
		g.vanishHalt = haltedByVanished(g, marks)
	}
	p.halt = cmp.Or(p.halt, g.failureHalt, g.vanishHalt)
	if g == p.controlPlane {
		p.tallyControlPlane(g)
	}
}

// unavailable reports whether the node runs no new pods for a reason that is not a turn of ours.
func (n *node) unavailable() bool {
	switch {
	case n.held || n.Unconfigured || n.observed():
		return false
	case n.purpose() == v1alpha1.Join && n.down: // it has lost its taint, and its turn is not charged
		return true
	case n.atWork() || n.awaited(): // it is charged, and may go down; one that was only offered a turn is still just down
		return false
	case n.down:
		return true
	case n.inTurn():
		return false
	default:
		return n.Unschedulable && (!n.Cordoned || n.keepsCordon())
	}
}

// summarize is called once the group's turns are given.
func (g *group) summarize() {
	if g.failureHalt != (Wait{}) {
		for _, n := range g.failed {
			n.plan.Wait, n.plan.HoldsGate = g.failureHalt, true
		}
	}
	plans := make([]*NodePlan, len(g.nodes))
	for i, n := range g.nodes {
		plans[i] = n.plan
	}
	g.summary = summarize(plans)
	if g.vanishHalt != (Wait{}) {
		g.summary.Done, g.summary.Wait = false, g.vanishHalt
	} else if g.paused && g.summary.Done {
		g.summary.Done, g.summary.Wait = false, paused(g)
	}
}

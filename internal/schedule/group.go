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
)

// group is an ApplyGroup with its defaults filled in, and what its nodes add up to.
type group struct {
	name           string
	order          int32
	maxUnavailable intstr.IntOrString
	maxFailures    int
	canary         int
	soak           time.Duration
	drainTimeout   time.Duration
	windows        []v1alpha1.Window
	mode           v1alpha1.ApplyMode
	paused         bool
	// retry holds the names in the retry annotation: nil without one, empty for all nodes.
	retry  []string
	status v1alpha1.ApplyGroupStatus

	nodes []*node
	// lost are the marks of nodes that went down in soak and have been deleted since.
	lost []v1alpha1.Mark
	// busy counts the turns that use the budget; down names the nodes that use it for drains only.
	busy   int
	down   []string
	trials map[string]*trial
	window *window
	// confirm is set once a node is told of a turn that stands in this ledger.
	confirm bool
}

// trial is how far a revision has been tried in a group.
type trial struct {
	// trying are the nodes that have it or are getting it; soaked of them have stayed healthy.
	trying []string
	soaked int
	failed bool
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
		canary:         int(ptr.Deref(g.Spec.Canary, 1)),
		soak:           g.Spec.Soak.Or(time.Minute),
		drainTimeout:   g.Spec.DrainTimeout.Or(30 * time.Minute),
		windows:        g.Spec.Windows,
		mode:           cmp.Or(g.Spec.Mode, v1alpha1.Enforce),
		status:         g.Status,
		trials:         map[string]*trial{},
	}
	if value, ok := g.Annotations[v1alpha1.PausedAnnotation]; ok {
		out.paused = switchedOn(&value)
	}
	if value, ok := g.Annotations[v1alpha1.RetryAnnotation]; ok {
		out.retry = append([]string{}, strings.Fields(strings.ReplaceAll(value, ",", " "))...)
	}
	return out
}

// switchedOn reads an annotation that acts by being there. People still write "false".
func switchedOn(value *string) bool { return value != nil && !strings.EqualFold(*value, "false") }

func (g *group) budget() int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(&g.maxUnavailable, len(g.nodes), false) // the schema allows nothing else
	return max(n, 1)
}

func (g *group) retries(name string, addresses []corev1.NodeAddress) bool {
	names := func(s string) bool {
		return s == name || slices.ContainsFunc(addresses, func(a corev1.NodeAddress) bool { return a.Address == s })
	}
	return g.retry != nil && (len(g.retry) == 0 || slices.ContainsFunc(g.retry, names))
}

// remembers reports whether a deleted node's failure still counts. Autoscalers delete dead nodes,
// and that must not hand the same revision to the next canary.
func (g *group) remembers(m v1alpha1.Mark) bool {
	wanted := func(n *node) bool { return n.Target == m.Revision || n.Frozen != "" }
	return m.Kind == v1alpha1.DownInSoak && !g.retries(m.Node, nil) && slices.ContainsFunc(g.nodes, wanted)
}

func (g *group) trial(revision string) *trial {
	if g.trials[revision] == nil {
		g.trials[revision] = &trial{}
	}
	return g.trials[revision]
}

// tally adds up a group's nodes, and finds what in it stops all groups.
func (p *pass) tally(g *group) {
	var failed []*node
	for _, n := range g.nodes {
		if n.usesBudget() {
			n.charge()
		}
		// A node may go down in its turn; one that was only offered a turn is still just down.
		inTurn := n.recovering || n.working && n.started()
		if n.down && !inTurn && !n.held && !n.Unconfigured && g.mode != v1alpha1.Observe {
			g.down = append(g.down, n.Name)
		}
		trial := g.trial(n.Target)
		switch n.plan.State {
		case Failed:
			failed, trial.failed = append(failed, n), true
		case Updated:
			trial.soaked++
			trial.trying = append(trial.trying, n.Name)
		case Soaking:
			trial.trying = append(trial.trying, n.Name)
		case Updating, Draining:
			if n.getting() == n.Target && n.purpose() != v1alpha1.Join {
				trial.trying = append(trial.trying, n.Name)
			}
		}
	}
	for _, m := range g.lost {
		g.trial(m.Revision).failed = true
	}
	if len(failed)+len(g.lost) > g.maxFailures {
		halt := halted(g, failed)
		p.halt = cmp.Or(p.halt, halt)
		for _, n := range failed {
			n.plan.Wait, n.plan.HoldsGate = halt, true
		}
	}
	if g.name == v1alpha1.ControlPlaneGroup {
		p.tallyControlPlane(g)
	}
}

func (p *pass) tallyControlPlane(g *group) {
	if len(g.down) > 0 {
		p.controlPlaneDown = controlPlaneDown(g.down)
	}
	for _, n := range g.nodes {
		if n.plan.State == Down && !n.plan.AtTarget {
			n.plan.Wait, n.plan.HoldsGate = p.controlPlaneDown, true
		}
	}
}

func (g *group) summary() Summary {
	plans := make([]*NodePlan, len(g.nodes))
	for i, n := range g.nodes {
		plans[i] = n.plan
	}
	s := Summarize(plans)
	if g.paused && s.Done {
		s.Done, s.Wait = false, paused(g)
	}
	return s
}

// gates returns what in this group keeps later groups from going forward, and from going back.
func (g *group) gates() (forward, back Wait) {
	if s := g.summary(); !s.Done {
		forward = behind(g, s.Wait)
	}
	if g.paused {
		return forward, behind(g, paused(g))
	}
	for _, n := range g.nodes {
		if n.plan.HoldsGate && n.plan.Wait.Reason.holdsRevert() {
			return forward, behind(g, n.plan.Wait)
		}
	}
	return forward, Wait{}
}

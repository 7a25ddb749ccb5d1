package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render"
)

// A side is an overlay before or after the change.
type side struct {
	rendered *render.Result
	fleet    *desired.Fleet
	// groups has the built-in ones too.
	groups map[string]*v1alpha1.ApplyGroup
	// desired is in the order of the cluster's nodes.
	desired []*desired.Desired
}

// refusal is a fault that the controller finds only with the nodes at hand.
type refusal struct{ error }

func (refusal) Is(target error) bool { return target == render.ErrInvalid }

func newSide(rendered *render.Result, nodes []Node) (*side, error) {
	fleet, err := desired.Compile(rendered.Objects)
	if err != nil {
		return nil, refusal{err}
	}
	s := &side{rendered: rendered, fleet: fleet, groups: map[string]*v1alpha1.ApplyGroup{}}
	for _, name := range []string{v1alpha1.ControlPlaneGroup, v1alpha1.WorkersGroup} {
		s.groups[name] = &v1alpha1.ApplyGroup{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	for _, object := range rendered.Objects {
		if g, ok := object.(*v1alpha1.ApplyGroup); ok {
			s.groups[g.Name] = g
		}
	}
	for i, n := range nodes {
		if d := s.of(i, n); d.Err != nil {
			return nil, refusal{fmt.Errorf("node %s: %w", n.Name, d.Err)}
		}
	}
	return s, nil
}

// of returns the desired state of node i. Nodes are asked for in their order.
func (s *side) of(i int, n Node) *desired.Desired {
	if i == len(s.desired) {
		s.desired = append(s.desired, s.fleet.For(desired.Node{Labels: n.Labels}))
	}
	return s.desired[i]
}

func (s *side) observes(group string) bool { return s.groups[group].Spec.Mode == v1alpha1.Observe }

// A cohort is the nodes that have the same objects and group as each other, before and after.
type cohort struct {
	before, after *desired.Desired
	nodes         []string
	// mixed is set for made-up nodes that no one selector implies.
	mixed bool
}

// compare fills in the cluster's plan.
func (c *Cluster) compare(before, after *side, nodes []Node) {
	plain, complete := len(nodes), true
	if c.NodesFrom == "" {
		var mixed []Node
		nodes, mixed, complete = impliedNodes(slices.Concat(before.fleet.Selectors(), after.fleet.Selectors()))
		plain, nodes = len(nodes), append(nodes, mixed...)
	}
	var cohorts []*cohort
	found := map[[2]*desired.Desired]*cohort{}
	for i, n := range nodes {
		pair := [2]*desired.Desired{before.of(i, n), after.of(i, n)}
		if found[pair] == nil {
			found[pair] = &cohort{before: pair[0], after: pair[1], mixed: i >= plain}
			cohorts = append(cohorts, found[pair])
		}
		found[pair].nodes = append(found[pair].nodes, n.Name)
	}
	slices.SortStableFunc(cohorts[:countPlain(cohorts)], func(a, b *cohort) int {
		return cmp.Or(cmp.Compare(after.groups[a.after.Group].Order(), after.groups[b.after.Group].Order()), cmp.Compare(a.after.Group, b.after.Group))
	})
	c.warnOfIdleObjects(after, cohorts)
	cohorts = slices.DeleteFunc(cohorts, c.conflicts)
	c.classify(before, after, cohorts)
	c.compareGroups(before, after, cohorts)
	if len(c.Classes)+len(c.Groups)+len(c.Moves) == 0 {
		return
	}
	if c.Status == Unchanged {
		c.Status = Changed
	}
	if !complete {
		c.warn("the selectors overlap in too many ways to try them all; give --nodes")
	}
	if c.NodesFrom != "" {
		c.pace(before, after, cohorts)
	}
}

func countPlain(cohorts []*cohort) int {
	if i := slices.IndexFunc(cohorts, func(k *cohort) bool { return k.mixed }); i >= 0 {
		return i
	}
	return len(cohorts)
}

// conflicts reports whether made-up nodes have no state on a side. The cluster may have no such node.
func (c *Cluster) conflicts(k *cohort) bool {
	if err := k.after.Err; err != nil && (k.before.Err == nil || k.before.Err.Error() != err.Error()) {
		text := "the commit is refused if a node has these labels"
		if !slices.ContainsFunc(c.warnings, func(w string) bool { return strings.HasSuffix(w, err.Error()) }) {
			c.warn("%s (%s): %v", text, cmp.Or(k.nodes[0], "any"), err)
		}
	}
	return k.before.Err != nil || k.after.Err != nil
}

func (c *Cluster) warnOfIdleObjects(s *side, cohorts []*cohort) {
	idle := map[desired.Ref]bool{}
	for _, object := range s.rendered.Objects {
		if ref := desired.RefOf(object); ref.Kind != v1alpha1.ApplyGroupKind || !desired.IsBuiltIn(ref.Name) {
			idle[ref] = true
		}
	}
	for _, k := range cohorts {
		delete(idle, desired.Ref{Kind: v1alpha1.ApplyGroupKind, Name: k.after.Group})
		for _, ref := range k.after.Objects {
			delete(idle, ref)
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(idle), func(a, b desired.Ref) int { return cmp.Compare(a.String(), b.String()) }) {
		c.warn("the selector of %s matches no node", ref)
	}
}

// start returns the state that a cohort's hosts have. Nothing was written to those that were only observed.
func (k *cohort) start(before, after *side) (state v1alpha1.NodeState, revision string) {
	if before.observes(k.before.Group) && !after.observes(k.after.Group) {
		return desired.Empty(), desired.Digest(desired.Empty())
	}
	return k.before.State, k.before.Revision
}

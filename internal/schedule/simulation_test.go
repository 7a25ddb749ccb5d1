package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// sabotage breaks a rule on purpose, by lying to the scheduler or by misusing its plan.
type sabotage struct {
	input  func(*Cluster)
	noLock bool
}

// controller runs Decide on a cache that is brought up to date object by object, at random.
type controller struct {
	nodes  map[*simNode]seen
	groups [3]simGroup
	commit simCommit
	drains map[string]int64
}

type seen struct {
	simObjects
	step int
}

func (c *controller) refresh(w *world, chance float64) {
	if c.nodes == nil {
		c.nodes, c.drains, chance = map[*simNode]seen{}, map[string]int64{}, 1
	}
	for _, n := range w.nodes {
		if _, known := c.nodes[n]; !known || w.rng.Float64() < chance {
			c.nodes[n] = seen{n.simObjects, w.step}
		}
	}
	for i, g := range w.groups {
		if w.rng.Float64() < chance {
			c.groups[i] = *g
		}
	}
	if w.rng.Float64() < chance {
		c.commit = w.head()
	}
}

type simulation struct {
	*world
	sabotage
	// Two controllers take turns to lead, so a new leader starts from an old cache.
	controllers [2]controller
	leader      int
	plan        Plan
}

// reconcile is one pass of the leader, which may stop dead before any write. It reports whether it wrote.
func (s *simulation) reconcile(crash float64) (wrote bool, err error) {
	c := &s.controllers[s.leader]
	cluster := s.view(c)
	s.plan = Decide(cluster)
	if err := s.checkReasons(); err != nil {
		return false, err
	}
	for _, gp := range s.plan.Groups {
		i := slices.IndexFunc(s.groups, func(g *simGroup) bool { return g.Name == gp.Name })
		cached, g := &c.groups[i], s.groups[i]
		g.mostNodes = max(g.mostNodes, gp.Nodes)
		before, after := byNode(cached.Status.Reserved), byNode(gp.Turns)
		if slices.Equal(before, after) && slices.Equal(cached.Status.Marks, gp.Marks) && !gp.TookRetry && !gp.Confirm {
			continue
		}
		if cached.version != g.version && !s.noLock || s.rng.Float64() < crash {
			return true, nil
		}
		for _, r := range after {
			same := func(old reservation) bool { return old.node == r.node && old.turn == r.turn }
			if r.purpose == v1alpha1.Update && !slices.ContainsFunc(before, same) {
				if err := s.checkOrder(c, g, r, after); err != nil {
					return true, err
				}
			}
		}
		g.Status.Reserved, g.Status.Marks = gp.Turns, gp.Marks
		if s.touch(&g.version); gp.TookRetry {
			s.annotate(g, "", false)
		}
		*cached, wrote = *g, true
	}
	for i, np := range s.plan.Nodes {
		if s.rng.Float64() < crash {
			return true, nil
		}
		wrote = s.carryOut(c, s.nodes[i], np) || wrote
	}
	return wrote, nil
}

func (s *simulation) view(c *controller) Cluster {
	cluster := Cluster{Now: s.now, Empty: emptyRevision, Nodes: make([]Node, 0, len(s.nodes))}
	for i := range c.groups {
		g := c.groups[i].ApplyGroup
		cluster.Groups = append(cluster.Groups, &g)
	}
	for _, n := range s.nodes {
		node := c.nodes[n].Node
		node.Target, node.LastGood = c.commit[node.Group], s.lastGood[node.Group]
		if node.Drain = (Drain{Turn: c.drains[n.Name], Done: !n.drainBlocked}); n.drainBlocked {
			node.Drain.Blocker = "a budget has no room"
		}
		cluster.Nodes = append(cluster.Nodes, node)
	}
	if s.input != nil {
		s.input(&cluster)
	}
	return cluster
}

func (s *simulation) carryOut(c *controller, n *simNode, np NodePlan) (changed bool) {
	cached := c.nodes[n]
	changed = c.drains[n.Name] != np.DrainFor || np.Uncordon || np.Untaint
	c.drains[n.Name] = np.DrainFor
	n.Cordoned = np.DrainFor != 0 || n.Cordoned && !np.Uncordon
	n.Unconfigured = n.Unconfigured && !np.Untaint
	if reflect.DeepEqual(&cached.Spec, &np.Spec) {
		return changed
	}
	if cached.version != n.version {
		return true
	}
	if np.Spec.Turn > n.Spec.Turn && !np.Spec.Withdrawn {
		n.chargedTo = cached.Group
		for _, gp := range s.plan.Groups {
			if slices.ContainsFunc(unpack(gp.Turns), func(r reservation) bool { return r.node == n.Name }) {
				n.chargedTo = gp.Name
			}
		}
	}
	n.Spec = np.Spec
	s.touch(&n.version)
	return true
}

func (s *simulation) group(name string) *simGroup {
	return s.groups[slices.IndexFunc(s.groups, func(g *simGroup) bool { return g.Name == name })]
}

// checkOrder runs when a turn is reserved. Each node of an earlier group must have had its revision,
// or a reason to be passed over, at some time since the controller last saw it. And while no node of
// the group has had the revision, only the canaries may be on their way to it.
func (s *simulation) checkOrder(c *controller, g *simGroup, r reservation, turns []reservation) error {
	trying, tried := 0, r.revision == emptyRevision
	if err := s.checkHalt(c, r); err != nil {
		return err
	}
	for _, other := range s.nodes {
		seen := c.nodes[other]
		excused := other.excusedAt >= seen.step || slices.ContainsFunc(unpack(s.group(seen.Group).Status.Reserved), joins(other))
		until, had := other.lastHad[c.commit[seen.Group]]
		if s.group(seen.Group).Order() < g.Order() && !excused && (!had || until < seen.step) {
			return fmt.Errorf("order: %s of %s got a turn before %s of %s was done", r.node, g.Name, other.Name, seen.Group)
		}
		if seen.Group == g.Name {
			tried = tried || had
			same := func(t reservation) bool {
				return t.node == other.Name && t.node != r.node && t.revision == r.revision && t.purpose == v1alpha1.Update
			}
			if slices.ContainsFunc(turns, same) {
				trying++
			}
		}
	}
	if canary := int(*g.Spec.Canary); canary > 0 && !tried && trying >= canary {
		return fmt.Errorf("canary: %s joined %d others on an untried revision", r.node, trying)
	}
	return nil
}

// checkHalt fails a turn that was reserved in plain sight of more failures than a group allows.
func (s *simulation) checkHalt(c *controller, r reservation) error {
	failures := map[string]int32{}
	for _, n := range s.nodes {
		seen := c.nodes[n]
		reserved := slices.ContainsFunc(s.plan.Nodes, func(np NodePlan) bool { return np.Name == n.Name && (np.State == Updating || np.State == Draining) })
		if !reserved && !seen.Unconfigured && seen.Spec.Turn == seen.Status.Turn && seen.Status.FailedRevision == c.commit[seen.Group] {
			failures[seen.Group]++
		}
	}
	for _, g := range s.groups {
		if failures[g.Name] > g.Spec.MaxFailures && !s.retried {
			return fmt.Errorf("halt: %s got a turn after %d failures in %s", r.node, failures[g.Name], g.Name)
		}
	}
	return nil
}

func joins(n *simNode) func(reservation) bool {
	return func(r reservation) bool { return r.node == n.Name && r.purpose == v1alpha1.Join }
}

// note remembers what the checks will want to know of a node as it is now.
func (s *simulation) note(n *simNode) {
	silent := len(n.Status.Conditions) == 0 || n.Spec.Withdrawn && n.Spec.Turn > n.Status.Turn
	if !n.Ready || !n.agentAlive || silent || n.Hold != nil || n.Unconfigured || n.Spec.Purpose == v1alpha1.Join && n.Spec.Turn > n.Status.Turn || n.failed != "" || n.killed {
		n.excusedAt = s.step
	}
	n.lastHad[cmp.Or(n.applied, emptyRevision)] = s.step
	// A turn that has been given up for lost stops counting, for good.
	if n.working != nil && (!n.Ready && (n.Hold != nil || s.now.Sub(n.Since) >= lostWhileDown) || s.now.Sub(n.working.GivenAt.Time) >= lostAfter) {
		n.chargedTo = ""
	}
}

// checkBudget looks at the truth, after every step.
func (s *simulation) checkBudget() error {
	var size, busy [3]int
	for _, n := range s.nodes {
		s.note(n)
		inTurn := n.working != nil || n.Spec.Turn > n.Status.Turn && !n.Spec.Withdrawn
		for i, g := range s.groups {
			if n.Group == g.Name {
				size[i]++
			}
			draining := false
			for _, r := range g.Status.Reserved {
				draining = draining || r.Nodes[n.Name] != 0 && r.DrainingSince != nil && r.Purpose != v1alpha1.Join
			}
			if inTurn && n.chargedTo == g.Name && n.Spec.Purpose != v1alpha1.Join || draining {
				busy[i]++
			}
		}
	}
	for i, g := range s.groups {
		g.mostNodes = max(g.mostNodes, size[i])
		budget := int(g.Spec.MaxUnavailable.IntVal)
		if g.Spec.MaxUnavailable.Type == intstr.String {
			budget = max(g.mostNodes/2, 1)
		}
		if busy[i] > budget {
			return fmt.Errorf("budget: %s has %d nodes in flight, and allows %d", g.Name, busy[i], budget)
		}
	}
	return nil
}

func (s *simulation) checkReasons() error {
	for _, n := range s.plan.Nodes {
		if (n.HoldsGate || n.State == Waiting) && (!slices.Contains(urgency, n.Wait.Reason) || n.Wait.Message == "") {
			return fmt.Errorf("reason: %s is %s and does not say why: %+v", n.Name, n.State, n.Wait)
		}
	}
	return nil
}

func (s *simulation) run() error {
	s.push(false)
	for i := range s.controllers {
		s.controllers[i].refresh(s.world, 1)
	}
	for range 60 {
		s.step++
		s.now = s.now.Add(time.Second)
		switch roll := s.rng.IntN(20); {
		case roll < 3:
			s.fault()
		case roll < 4:
			s.leader = 1 - s.leader
			clear(s.controllers[s.leader].drains)
		case roll < 12:
			s.agent(pick(s.world, s.nodes...))
			s.agent(pick(s.world, s.nodes...))
		}
		if err := s.checkBudget(); err != nil {
			return err
		}
		if s.rng.IntN(3) > 0 {
			continue
		}
		s.controllers[s.leader].refresh(s.world, 0.6)
		_, err := s.reconcile(0.03)
		if err = cmp.Or(err, s.checkBudget()); err != nil {
			return err
		}
	}
	return s.converge()
}

// converge ends the faults. Time then moves only when the plan asks for it, so a missed wake-up shows.
func (s *simulation) converge() error {
	s.heal()
	for range 300 {
		s.step++
		if err := s.checkBudget(); err != nil {
			return err
		}
		s.controllers[s.leader].refresh(s.world, 1)
		moved, err := s.reconcile(0)
		if err = cmp.Or(err, s.checkBudget()); err != nil {
			return err
		}
		for _, n := range s.nodes {
			for s.agent(n) {
				moved = true
			}
		}
		switch {
		case moved:
		case !slices.ContainsFunc(s.plan.Groups, func(g GroupPlan) bool { return !g.Done || g.Failed > 0 }) && s.checkEnd() == nil:
			return nil
		case s.operator():
		case s.plan.Wake.IsZero():
			return fmt.Errorf("stuck: %w in %+v", s.checkEnd(), s.plan.Groups)
		default:
			s.now = s.plan.Wake
		}
	}
	return errors.New("no end after 300 steps")
}

// operator does what the conditions ask of a person, if they ask for anything.
func (s *simulation) operator() bool {
	for i, np := range s.plan.Nodes {
		n := s.nodes[i]
		switch {
		case np.Wait.Reason == ReasonRebootPending:
			s.apply(n, n.staged)
		case np.State == Failed || np.Wait.Reason == ReasonHalted:
			for _, g := range s.groups {
				s.annotate(g, v1alpha1.RetryAnnotation, true)
			}
		default:
			continue
		}
		return true
	}
	return false
}

func (s *simulation) checkEnd() error {
	for _, n := range s.nodes {
		if want := s.head()[n.Group]; cmp.Or(n.applied, emptyRevision) != want || n.Cordoned || n.Unconfigured {
			return fmt.Errorf("%s wants %s and ended as %+v", n.Name, want, n.Node)
		}
	}
	for _, g := range s.groups {
		if len(g.Status.Reserved) > 0 {
			return fmt.Errorf("%s still has %+v", g.Name, g.Status.Reserved)
		}
	}
	return nil
}

// simulate runs the rollouts of seeds from..to, and returns the first broken promise.
func simulate(from, to uint64, how sabotage) error {
	for seed := from; seed < to; seed++ {
		s := &simulation{world: newWorld(seed), sabotage: how}
		if err := s.run(); err != nil {
			return fmt.Errorf("seed %d, step %d: %w", seed, s.step, err)
		}
	}
	return nil
}

func TestRandomRolloutsKeepOrderAndBudgetAndConverge(t *testing.T) {
	const rollouts, shards = 10_000, 4
	for from := uint64(0); from < rollouts; from += rollouts / shards {
		t.Run(fmt.Sprint("from seed ", from), func(t *testing.T) {
			t.Parallel()
			if err := simulate(from, from+rollouts/shards, sabotage{}); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTheSimulationCatchesBrokenRules(t *testing.T) {
	groups := func(change func(*v1alpha1.ApplyGroup)) sabotage {
		return sabotage{input: func(c *Cluster) {
			for _, g := range c.Groups {
				change(g)
			}
		}}
	}
	for name, c := range map[string]struct {
		how  sabotage
		want string
	}{
		"no lock":        {sabotage{noLock: true}, "budget:"},
		"no ledger":      {groups(func(g *v1alpha1.ApplyGroup) { g.Status.Reserved = nil }), "budget:"},
		"a wider budget": {groups(func(g *v1alpha1.ApplyGroup) { g.Spec.MaxUnavailable = ptr.To(intstr.FromInt32(3)) }), "budget:"},
		"one order":      {groups(func(g *v1alpha1.ApplyGroup) { g.Spec.Order = ptr.To[int32](0) }), "order:"},
		"no canary":      {groups(func(g *v1alpha1.ApplyGroup) { g.Spec.Canary = ptr.To[int32](0) }), "canary:"},
		"no halt":        {groups(func(g *v1alpha1.ApplyGroup) { g.Spec.MaxFailures = 100 }), "halt:"},
		"never resumed":  {groups(func(g *v1alpha1.ApplyGroup) { g.Annotations = map[string]string{v1alpha1.PausedAnnotation: ""} }), "stuck:"},
	} {
		caught := false
		for seed := uint64(0); seed < 5000 && !caught; seed++ {
			err := simulate(seed, seed+1, c.how)
			caught = err != nil && strings.Contains(err.Error(), c.want)
		}
		if !caught {
			t.Errorf("%s: no rollout failed with %q", name, c.want)
		}
	}
}

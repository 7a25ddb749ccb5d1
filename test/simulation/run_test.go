package simulation

import (
	"fmt"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/schedule"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// This file is the course of one seed: faults, then a revert, then the end of all faults.

// sabotage breaks a rule on purpose.
type sabotage struct {
	// lie changes what the scheduler is given, and misuse what it has answered.
	lie    func(*schedule.Cluster)
	misuse func(*controllers)
	// misjudge changes the settings that a rollback has left.
	misjudge func([]uint64) []uint64
	// setsByName has every set differ from every other, as their digests do.
	noLock, setsByName bool
	// overlook is a rule that would end the seed before the one that is to be shown.
	overlook string
}

// A runner runs seeds one after another. What it keeps between them only saves work.
type runner struct {
	sabotage
	trace  io.Writer
	counts map[string]int
	waits  map[schedule.Reason]int

	empty      string
	revisions  map[state]*revision
	outlines   map[string]*changes.Outline
	labels     map[traits]labels.Set
	nodeViews  [names]schedule.Node
	groupViews [groups + 1]*v1alpha1.ApplyGroup
	nodeConfig v1alpha1.NodeConfig
}

func newRunner(how sabotage) *runner {
	return &runner{
		sabotage: how, counts: map[string]int{}, waits: map[schedule.Reason]int{},
		revisions: map[state]*revision{}, outlines: map[string]*changes.Outline{}, labels: map[traits]labels.Set{},
	}
}

func (r *runner) count(what string) { r.counts[what]++ }

func (r *runner) countWait(reason schedule.Reason) { r.waits[reason]++ }

// run returns the first promise that a seed breaks.
func (r *runner) run(seed uint64) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			panic(fmt.Sprintf("seed %d: %v", seed, cause))
		}
	}()
	if len(r.revisions) > 2000 {
		clear(r.revisions)
		clear(r.outlines)
	}
	r.empty = r.revision(state{}).name
	w := newWorld(r, seed)
	for _, phase := range []func(){w.suffer, w.calmDown, w.revertPastTheDead, w.converge, pick(w, w.streamJoiners, w.revertAnyCommit)} {
		if phase(); w.oracle.breach != nil {
			return w.oracle.breach
		}
	}
	return nil
}

// suffer is the time of faults. It begins with a commit.
func (w *world) suffer() {
	if w.oneIn(3) && slices.ContainsFunc(w.faults, func(f *fault) bool { return f.name == "backups and restores" }) {
		w.backUpOrRestore(nil)
	}
	w.inflict(w.faults[0])
	for range 10 + w.rng.IntN(16) {
		w.now = w.now.Add(w.seconds(1, 2))
		if w.oneIn(4) {
			w.inflict(pick(w, w.faults[1:]...))
		} else if w.oneIn(12) {
			w.inflict(w.faults[0])
		}
		if w.source.restored && w.oneIn(6) {
			w.poll()
		}
		for name := range w.nodes {
			if n := w.nodes[name]; n != nil {
				w.autoscale(n)
			}
		}
		moved := w.moveHosts(func() int { return w.rng.IntN(6) })
		if moved = w.moveLeader() || moved; w.oracle.breach != nil {
			return
		}
		if wake := w.controllers.plan.Wake; !moved && wake.After(w.now) {
			w.now = wake
		}
	}
}

// moveHosts gives each host up to so many moves, and reports whether any was made.
func (w *world) moveHosts(moves func() int) (moved bool) {
	for _, n := range w.nodes {
		if n == nil {
			continue
		}
		w.age(n.host)
		for left := moves(); left > 0 && w.move(n.host); left-- {
			moved = true
			if n.host.rebooting != nil && w.oneIn(2) {
				break
			}
		}
	}
	w.oracle.checkBudget()
	return moved
}

// moveLeader runs a pass if the real controller would, and reports whether it did.
func (w *world) moveLeader() bool {
	c := &w.controllers
	c.runDrains(w)
	c.refresh(w)
	if !c.isDue(w) {
		return false
	}
	c.pass(w)
	w.oracle.checkBudget()
	return true
}

// settle runs until done, or until nothing more will happen. Time moves only when the plan asks for
// it, so a missed wake-up shows. The operator, if any, acts only when nothing else does.
func (w *world) settle(done, operator func() bool) {
	for range 400 {
		w.now = w.now.Add(time.Millisecond)
		moved := w.moveHosts(func() int { return 8 })
		switch moved = w.moveLeader() || moved; {
		case w.oracle.breach != nil:
			return
		case moved:
		case done():
			return
		case operator():
		case w.controllers.plan.Wake.IsZero():
			return
		default:
			w.now = w.controllers.plan.Wake
		}
	}
	w.oracle.fail("endless: the fleet does not come to rest")
}

// calmDown ends the faults that the manual says may hold up a revert. Dead and failed nodes stay.
func (w *world) calmDown() {
	w.log("CALM")
	w.staleCaches, w.crashes, w.gitDown = false, false, false
	if s := w.source; s.damaged || s.conflict || s.rollback != nil {
		w.editSource(func(s *source) {
			s.damaged, s.conflict = false, false
			s.endRollback()
		})
	}
	if w.source.restored || w.source.objects != w.head() {
		w.poll()
	}
	for g, group := range w.groups {
		if group != nil {
			w.resume(g)
			w.annotate(g, v1alpha1.PausedInGitAnnotation, nil)
		}
	}
	for _, n := range w.nodes {
		if n != nil {
			n.host.blocksDrain = false
		}
	}
}

// rebootStaged is a person who does what a condition asks.
func (w *world) rebootStaged() bool {
	for _, plan := range w.controllers.plan.Nodes {
		if h := w.nodes[nameOf(plan.Name)].host; plan.Wait.Reason == schedule.ReasonRebootPending && h.staged && !h.off {
			w.log("a person reboots a node")
			w.finish(h, h.waiting)
			return true
		}
	}
	return false
}

// revertPastTheDead pushes the last set that rolled out, where something has gone wrong.
func (w *world) revertPastTheDead() {
	if !w.oracle.troubled || w.oneIn(2) {
		return
	}
	w.now = w.now.Add(time.Second)
	w.moveLeader()
	good := len(w.oracle.timeline) - 1
	for !w.oracle.timeline[good].rolledOut {
		good--
	}
	if good == len(w.oracle.timeline)-1 {
		return
	}
	w.log("REVERT")
	if slices.ContainsFunc(w.nodes[:], func(n *node) bool { return n != nil && n.host.off }) {
		w.count("reverts past a dead node")
	}
	w.now = w.now.Add(time.Second)
	w.push(w.oracle.timeline[good].objects)
	w.settle(func() bool { return false }, w.rebootStaged)
	w.oracle.checkReverted()
}

// converge ends every fault, and mends Git.
func (w *world) converge() {
	w.log("HEAL")
	w.now = w.now.Add(time.Second)
	w.push(w.mended())
	w.flaws = [mostValues]flaw{}
	for g, group := range w.groups[:groups] {
		if group.Spec.Mode != "" {
			w.editGroup(g, func(g *v1alpha1.ApplyGroup) { g.Spec.Mode = "" })
		}
	}
	for _, n := range w.nodes {
		if n != nil {
			w.heal(n)
		}
	}
	w.finishRollout()
}

func (w *world) finishRollout() {
	retries := 0
	w.settle(func() bool { return w.oracle.unconverged() == "" }, func() bool {
		if w.rebootStaged() {
			return true
		}
		retries++
		return w.retryIfAsked() && retries < 20
	})
	if left := w.oracle.unconverged(); left != "" {
		w.oracle.fail("stuck: %s, and the source says %q", left, w.controllers.progress.Wait.Message)
	}
}

func (w *world) heal(n *node) {
	h := n.host
	if n.leaving {
		w.deleteNode(n.name)
		return
	}
	h.off, h.kubeletDown, h.agentDown, h.diesAt, h.checkFailsAt = false, false, false, time.Time{}, time.Time{}
	h.setSick(false)
	w.editNode(n.name, func(n *node) { n.hold, n.unschedulable = nil, n.cordoned })
	w.heartbeat(h)
}

// retryIfAsked is a person who retries when the status shows a halt or a failure.
func (w *world) retryIfAsked() bool {
	plan := &w.controllers.plan
	halted := slices.ContainsFunc(plan.Groups, func(g schedule.GroupPlan) bool { return g.Wait.Reason == schedule.ReasonHalted || g.Failed > 0 })
	failed := slices.ContainsFunc(plan.Nodes, func(n schedule.NodePlan) bool { return n.Wait.Reason == schedule.ReasonFailed || n.Turn == turn.Failed })
	if !halted && !failed {
		return false
	}
	w.log("a person retries")
	for g := range groups {
		w.annotate(g, v1alpha1.RetryAnnotation, new(""))
	}
	return true
}

// revertAnyCommit has a node of a fleet at rest die, and then reverts a commit of any age.
func (w *world) revertAnyCommit() {
	first := slices.IndexFunc(w.nodes[:], func(n *node) bool { return n != nil })
	if first < 0 || len(w.commits) < 2 || !w.oneIn(4) {
		return
	}
	w.log("REVERT")
	w.count("reverts past a dead node")
	w.toggleMachine(w.nodes[first])
	w.now = w.now.Add(pick(w, time.Second, 8*day))
	w.revert(nil)
	w.settle(func() bool { return false }, w.rebootStaged)
	w.oracle.checkReverted()
}

// streamJoiners pushes a commit while untainted nodes join the gpu group more often than its soak.
func (w *world) streamJoiners() {
	gpu, workers := w.rules[gpuGroup], w.rules[workersGroup]
	worker := slices.IndexFunc(w.nodes[:], func(n *node) bool { return n != nil && n.homeGroup() == workersGroup })
	suits := gpu.soak > 0 && gpu.soak >= w.rules[controlPlaneGroup].soak && gpu.order < workers.order
	for _, g := range w.groups[:groups] { // the stream's commit would not lift a halt by vanished nodes
		suits = suits && !slices.ContainsFunc(g.Status.Marks, func(m v1alpha1.Mark) bool { return m.Halts })
	}
	// A joiner with an object of its own takes a change that has not soaked, and so may hold the gate.
	if !suits || w.perHost || worker < 0 || w.values > mostValues-3 || !w.oneIn(6) {
		return
	}
	w.log("STREAM")
	w.count("rollouts under a stream of joiners")
	w.needs = [settings]v1alpha1.Disruption{}
	next := *w.head()
	for scope := range next {
		next[scope][0] = 0
	}
	next[everyNode][0] = w.newValue(harmless)
	w.now = w.now.Add(time.Second)
	w.push(&next)
	opened := func() bool {
		return slices.ContainsFunc(w.nodes[:], func(n *node) bool {
			return n != nil && n.homeGroup() == workersGroup && n.host.has[0] == next[everyNode][0]
		})
	}
	var joined []int
	for range 16 {
		if len(joined) > 3 {
			w.scaleDown(w.nodes[joined[0]])
			w.moveLeader()
			w.deleteNode(joined[0])
			joined = joined[1:]
		}
		if name := w.join(traits{gpu: true}, false); name >= 0 {
			joined = append(joined, name)
		}
		until := w.now.Add(gpu.soak * 2 / 3)
		w.settle(func() bool { return opened() || w.controllers.plan.Wake.After(until) }, func() bool { return false })
		if opened() {
			return
		}
		w.now = until
	}
	w.oracle.fail("stream: the workers never get their turn while nodes join")
}

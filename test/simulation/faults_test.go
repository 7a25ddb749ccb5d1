package simulation

import (
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
)

// A fault is something that the world does to rollouts. It is handed a node, most often one that is in a turn or soaks.
type fault struct {
	name string
	do   func(w *world, n *node)
}

var (
	goodCommits  = fault{"good commits", func(w *world, _ *node) { w.push(w.edited(harmless)) }}
	badCommits   = fault{"commits that fail", func(w *world, _ *node) { w.push(w.edited(pick(w, rollsBack, failsItsRollback, failsACheck))) }}
	fatalCommits = fault{"commits that kill", func(w *world, _ *node) { w.push(w.edited(pick(w, killsInTurn, killsInSoak, killsKubelet))) }}

	reverts        = fault{"reverts", (*world).revert}
	relabellings   = fault{"labels that come or go", (*world).relabel}
	pauses         = fault{"pauses", (*world).togglePause}
	openings       = fault{"windows that a person opens", (*world).openWindow}
	rollbacks      = fault{"rollbacks", (*world).rollBack}
	renamedObjects = fault{"renamed objects", (*world).renameObjects}
	regroupings    = fault{"groups that are renamed, merged or split", func(w *world, n *node) {
		pick(w, w.renameGroup, w.renameGroup, w.mergeGroups, w.splitGroup)(n)
	}}

	otherFaults = []fault{
		reverts,
		reverts,
		rollbacks,
		renamedObjects,
		{"joiners", (*world).scaleUp},
		{"joiners", (*world).scaleUp},
		{"nodes that give notice", (*world).scaleDown},
		{"nodes reclaimed with no notice", (*world).reclaim},
		{"outages of a node", (*world).toggleMachine},
		{"outages of a node", (*world).toggleMachine},
		{"outages of an agent", func(_ *world, n *node) { n.host.agentDown, n.host.due = !n.host.agentDown, true }},
		{"outages of every node", (*world).blackOut},
		{"cordons by others", (*world).toggleCordon},
		relabellings,
		{"nodes that register again", (*world).registerAgain},
		{"rebuilt NodeConfigs", func(w *world, n *node) { w.configs[n.name] = nil; w.oracle.configIsLost(n.host) }},
		{"holds", (*world).toggleHold},
		{"no-reboot nodes", (*world).toggleNoReboot},
		pauses,
		openings,
		regroupings,
		{"retries", func(w *world, n *node) {
			w.annotate(n.homeGroup(), v1alpha1.RetryAnnotation, new(pick(w, "", nodeNames[n.name])))
		}},
		{"blocked drains", func(_ *world, n *node) { n.host.blocksDrain = !n.host.blocksDrain }},
		{"changes of mode", (*world).toggleObserve},
		{"frozen sets", (*world).toggleFrozen},
		{"drift", (*world).driftAway},
		{"changes of leader", func(w *world, _ *node) { w.controllers.changeLeader(w) }},
		{"leaps in time", func(w *world, _ *node) {
			w.now = w.now.Add(pick(w, 30*time.Second, 2*time.Minute, 15*time.Minute, 2*time.Hour, 8*day))
		}},
		{"backups and restores", (*world).backUpOrRestore},
		{"backups and restores", (*world).backUpOrRestore},
	}
)

// undoings are a lever or a failure, each with what could undo it.
var undoings = [][]*fault{
	{&pauses, &regroupings},
	{&openings, &regroupings},
	{&pauses, &openings, &relabellings, &relabellings},
	{&regroupings},
	{&rollbacks, &rollbacks, &renamedObjects, &goodCommits, &reverts},
}

// chooseFaults gives a seed a few kinds of its own, so that each comes often enough to meet the others.
func (w *world) chooseFaults() {
	w.faults = append(make([]*fault, 0, 8), pick(w, &goodCommits, &goodCommits, &badCommits, &fatalCommits))
	for range 1 + w.rng.IntN(4) {
		w.faults = append(w.faults, &otherFaults[w.rng.IntN(len(otherFaults))])
	}
	if w.oneIn(4) {
		w.faults = append(w.faults[:2], pick(w, undoings...)...)
	}
}

func (w *world) inflict(f *fault) {
	var all, busy []*node
	for name, n := range w.nodes {
		if n == nil {
			continue
		}
		all = append(all, n)
		if c := w.configs[name]; c != nil && c.open() || n.host.endedAt > w.moment()-w.rules[n.homeGroup()].soak {
			busy = append(busy, n)
		}
	}
	if len(busy) > 0 && w.oneIn(2) {
		all = busy
	}
	if len(all) == 0 {
		w.scaleUp(nil)
		return
	}
	n := pick(w, all...)
	w.count(f.name)
	if w.tracing() {
		w.log("FAULT %s (%s)", f.name, nodeNames[n.name])
	}
	f.do(w, n)
}

func (w *world) revert(*node) {
	if newest := len(w.commits) - 1; newest > 0 {
		commit := pick(w, newest, 1+w.rng.IntN(newest))
		if commit != newest {
			w.count("reverts of a commit that is not the newest")
		}
		w.push(w.reverted(commit))
	}
}

func (w *world) scaleUp(*node) {
	w.join(traits{gpu: w.oneIn(2), ssd: w.oneIn(2)}, w.oneIn(2))
}

// join adds a node under the first name that is free, and returns that; or -1.
func (w *world) join(t traits, tainted bool) int {
	if t.name = slices.Index(w.nodes[:], nil); t.name < 0 {
		return -1
	}
	if !slices.ContainsFunc(w.nodes[:], func(n *node) bool { return n != nil && n.homeGroup() == t.homeGroup() }) {
		w.count("joiners of an empty group")
	}
	if w.oracle.knowsName(t.name) {
		w.count("joiners under a name used before")
	}
	if tainted {
		w.count("tainted joiners")
	}
	w.register(w.newHost(), t, tainted)
	return t.name
}

// scaleDown gives notice for a node. The autoscaler deletes it in a later step.
func (w *world) scaleDown(n *node) {
	if !n.controlPlane {
		n.host.gaveNotice = n.host.gaveNotice || n.ready
		w.editNode(n.name, func(n *node) { n.leaving = true })
	}
}

func (w *world) reclaim(n *node) {
	if !n.controlPlane {
		w.deleteNode(n.name)
	}
	if w.oneIn(2) && !n.controlPlane {
		w.join(n.traits, w.oneIn(2))
	}
}

// autoscale ends the nodes that are leaving and, where a seed has a reaper, replaces dead ones.
func (w *world) autoscale(n *node) {
	h := n.host
	switch {
	case n.leaving && !h.off && w.oneIn(4):
		h.off = true
		w.heartbeat(h)
	case n.leaving && w.oneIn(3):
		w.deleteNode(n.name)
	case w.reaper && (h.off || h.kubeletDown) && !n.leaving && w.oneIn(3):
		w.count("dead nodes deleted and replaced")
		w.deleteNode(n.name)
		w.join(n.traits, w.oneIn(3))
	}
}

func (w *world) toggleMachine(n *node) {
	n.host.off = !n.host.off
	w.heartbeat(n.host)
}

func (w *world) blackOut(one *node) {
	off := !one.host.off
	for _, n := range w.nodes {
		if n != nil {
			n.host.off = off
			w.heartbeat(n.host)
		}
	}
}

// toggleCordon lifts a cordon of ours as readily as any other.
func (w *world) toggleCordon(n *node) {
	w.editNode(n.name, func(n *node) { n.unschedulable = !n.unschedulable })
}

func (w *world) relabel(n *node) {
	w.editNode(n.name, func(n *node) {
		if n.controlPlane || w.oneIn(2) {
			n.ssd = !n.ssd
		} else {
			n.gpu = !n.gpu
			w.count("nodes that move between groups")
		}
	})
	w.oracle.labelsChange(n.host, n.traits, w.nodes[n.name].traits)
}

// registerAgain deletes a Node whose kubelet lives, and which may come back without a label.
func (w *world) registerAgain(n *node) {
	if !n.ready || n.leaving {
		return
	}
	t := n.traits
	t.ssd = t.ssd && w.oneIn(2)
	w.deleteNode(n.name)
	w.register(n.host, t, false)
	w.oracle.configIsLost(n.host)
	w.oracle.labelsChange(n.host, n.traits, t)
}

func (w *world) toggleHold(n *node) {
	w.editNode(n.name, func(n *node) {
		switch n.holdEnds = (time.Time{}); {
		case n.hold != nil:
			n.hold = nil
		case w.oneIn(2):
			n.hold = new("")
		default:
			n.holdEnds = w.now.Add(time.Minute).Truncate(time.Second)
			n.hold = new(n.holdEnds.Format(time.RFC3339))
		}
	})
}

func (w *world) toggleNoReboot(n *node) {
	if n.host.staged && !n.host.off && w.oneIn(2) {
		w.finish(n.host, n.host.waiting)
		return
	}
	w.editNode(n.name, func(n *node) { n.noReboot = pick(w, nil, new(""), new("")) })
}

func (w *world) toggleObserve(n *node) {
	w.editGroup(n.homeGroup(), func(g *v1alpha1.ApplyGroup) {
		if g.Spec.Mode == "" {
			g.Spec.Mode = pick(w, v1alpha1.Observe, v1alpha1.Observe, v1alpha1.ApplyOnce)
		} else {
			g.Spec.Mode = ""
		}
	})
}

func (w *world) toggleFrozen(*node) {
	w.editSource(func(s *source) {
		if s.damaged || s.conflict {
			s.damaged, s.conflict = false, false
		} else {
			s.damaged = w.oneIn(2)
			s.conflict = !s.damaged
		}
	})
}

func (w *world) driftAway(n *node) {
	h, setting := n.host, w.rng.IntN(settings)
	if h.sick {
		h.setSick(false)
	} else if h.has[setting] != 0 && h.rebooting == nil {
		h.drift, h.due = &decide.Drift{What: "a setting", Needs: w.needs[setting]}, true
	}
}

// A backup is all that etcd held.
type backup struct {
	objects
	history *changes.History
	memory  memory
}

func (w *world) backUpOrRestore(*node) {
	switch {
	case w.gitDown:
		w.gitDown = false
	case w.backup == nil:
		w.backup = &backup{w.objects, w.controllers.history, w.oracle.backUp()}
		w.push(w.edited(harmless))
	default:
		w.restore(w.backup)
		w.backup = nil
	}
}

// restore puts the objects back and restarts the controllers. Kubelets report at once, and register if they must.
func (w *world) restore(b *backup) {
	live := w.nodes
	w.objects, w.controllers.history = b.objects, b.history
	w.editSource(func(s *source) { s.restored, s.overruled = true, false })
	for name, n := range live {
		switch old := w.nodes[name]; {
		case n != nil && old != nil && old.host == n.host:
			w.heartbeat(n.host)
		case n != nil:
			w.deleteNode(name)
			w.register(n.host, n.traits, false)
		case old != nil:
			old.host.off = true
			w.heartbeat(old.host)
		}
	}
	if w.gitDown = w.oneIn(2); w.gitDown {
		w.count("restores with Git down")
	} else {
		w.count("restores with Git up")
	}
	w.log("RESTORE, Git down: %t", w.gitDown)
	w.controllers.restart(w)
	w.oracle.clusterIsRestored(b.memory)
}

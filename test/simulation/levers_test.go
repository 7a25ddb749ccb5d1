package simulation

import (
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// This file is the oracle's rules for levers: none is lost. It remembers them by host and by
// setting, so no name plays a part in what it expects.

// levers are what people have asked for a host.
type levers struct {
	// paused is set once a pass has seen the host in a group that a person paused, until a resume.
	paused bool
	// openUntil is when the window closes that a person last opened for it.
	openUntil time.Time
}

func annotated(g *v1alpha1.ApplyGroup, key string) bool {
	if g == nil {
		return false
	}
	_, has := g.Annotations[key]
	return has
}

// noteLevers hands to hosts the levers of the groups that they were told of.
func (o *oracle) noteLevers() {
	w := o.world
	for name, n := range o.seen.nodes {
		if n == nil {
			continue
		}
		c, now := o.config(n), o.seen.groupOf(name)
		told := o.seen.placeOf(c.spec.ApplyGroup)
		if told >= 0 {
			n.host.permitDrains(o.seen.groups[told]) // a stale NodeConfig obliges the controller to nothing, but may show it an opening
		}
		if told >= 0 && c == w.configOf(name) {
			group := o.seen.groups[told]
			if stored := w.placeOf(group.Name); stored >= 0 && annotated(w.groups[stored], v1alpha1.PausedAnnotation) {
				n.host.paused = n.host.paused || annotated(group, v1alpha1.PausedAnnotation)
			}
			n.host.noteOpening(group)
			o.countMove(n.host, told != now)
		}
		n.host.noteOpeningUntold(o.seen.groups[now])
		if t := n.host.trial; t != nil && t.group == gpuGroup && now != gpuGroup && o.seen.groups[retiredGroup] != nil {
			t.givenUp = true // the group whose budget it used is gone
		}
	}
}

func (h *host) noteOpening(g *v1alpha1.ApplyGroup) {
	if annotated(g, v1alpha1.OpenUntilAnnotation) {
		h.openUntil = openUntil(g)
	}
	h.permitDrains(g)
}

// noteOpeningUntold takes the opening of a group that the host may not have been told of. That can
// shorten the one it brought along, but stays with the group: had the commit that moved the host come
// in one poll with the next, the host would never have been there.
func (h *host) noteOpeningUntold(g *v1alpha1.ApplyGroup) {
	if annotated(g, v1alpha1.OpenUntilAnnotation) && openUntil(g).Before(h.openUntil) {
		h.openUntil = openUntil(g)
	}
	h.permitDrains(g)
}

func (h *host) permitDrains(g *v1alpha1.ApplyGroup) {
	if annotated(g, v1alpha1.OpenUntilAnnotation) && openUntil(g).After(h.mayDrainUntil) {
		h.mayDrainUntil = openUntil(g)
	}
}

func openUntil(g *v1alpha1.ApplyGroup) time.Time {
	until, _ := time.Parse(time.RFC3339, g.Annotations[v1alpha1.OpenUntilAnnotation]) // it is zero without one
	return until
}

func (o *oracle) countMove(h *host, moves bool) {
	if moves && h.paused {
		o.world.count("paused nodes that change their group")
	}
	if moves && o.world.now.Before(h.openUntil) {
		o.world.count("nodes that leave an opened group")
	}
}

// groupIsResumed frees the hosts that are in a group by any account.
func (o *oracle) groupIsResumed(g int) {
	w := o.world
	for _, view := range [...]*objects{&w.objects, &o.seen} {
		for name, n := range view.nodes {
			if n == nil {
				continue
			}
			c := view.configOf(name)
			if view.groupOf(name) == g || c != nil && c.spec.ApplyGroup == w.groups[g].Name {
				n.host.paused = false
			}
		}
	}
}

func (o *oracle) groupIsRemoved(g *v1alpha1.ApplyGroup) {
	if slices.ContainsFunc(g.Status.Marks, func(m v1alpha1.Mark) bool { return m.Trial != nil }) {
		o.world.count("groups removed with a failure")
	}
	if len(g.Status.Reserved)+len(g.Status.Soaking) > 0 {
		o.world.count("groups removed with turns under way")
	}
}

// checkPauses: no turn in a group that is paused or has taken a paused node, nor in a later one.
func (o *oracle) checkPauses(r reservation) {
	for g, group := range o.seen.groups[:groups] {
		if g != r.group && o.world.rules[g].order >= o.world.rules[r.group].order {
			continue
		}
		if annotated(group, v1alpha1.PausedAnnotation) || annotated(group, v1alpha1.PausedInGitAnnotation) {
			o.fail("paused: %s got a turn while %s is", r, group.Name)
		}
		for name, n := range o.seen.nodes {
			if n != nil && n.host.paused && o.seen.groupOf(name) == g {
				o.fail("pause lost: %s got a turn, though %s was paused and is now in %s", r, nodeNames[name], group.Name)
			}
		}
	}
}

// checkOpenings: no node waits for a window that a person has opened for it.
func (o *oracle) checkOpenings(plan *schedule.Plan) {
	for i := range plan.Nodes {
		n := o.seen.nodes[nameOf(plan.Nodes[i].Name)]
		if !o.fresh || plan.Nodes[i].Wait.Reason != schedule.ReasonWindow {
			continue
		}
		ownGroup := o.seen.groups[o.seen.groupOf(n.name)]
		if o.world.now.Before(n.host.openUntil) || o.world.now.Before(openUntil(ownGroup)) {
			o.fail("opening lost: %s waits for its window", nodeNames[n.name])
		}
	}
}

// goodSets are the last set that was kept as rolled out, and the last before it that differed for a node of fleet.
type goodSets struct {
	last, before *set
	fleet        [names]traits
}

func (o *oracle) fleet() (all [names]traits) {
	for name, n := range o.world.nodes {
		if all[name].name = -1; n != nil {
			all[name] = n.traits
		}
	}
	return all
}

// changesANode reports whether two sets give a node of the cluster different settings. The first may be nil.
func (o *oracle) changesANode(from, to *set) bool {
	return from != nil && slices.ContainsFunc(o.world.nodes[:], func(n *node) bool { return n != nil && from.stateFor(n.traits) != to.stateFor(n.traits) })
}

func (o *oracle) setIsKept(objects *set) {
	before := o.good.before
	if o.changesANode(o.good.last, objects) {
		before = o.good.last
	} else if o.good.fleet != o.fleet() {
		before = nil
	}
	o.good = goodSets{objects, before, o.fleet()}
}

// rollbackIsAsked: it changes a node, however many commits have only renamed things since the last that did.
func (o *oracle) rollbackIsAsked(s *source) {
	possible := o.changesANode(o.good.last, s.objects) || o.good.fleet == o.fleet() && o.changesANode(o.good.before, s.objects)
	if possible && !o.changesANode(s.rollback, s.objects) {
		o.fail("way back: a rollback changes no node, though a set that rolled out would")
	}
	if s.rollback != nil {
		o.good = goodSets{}
	}
}

// commitMeetsRollback: it lasts while Git has not touched a setting that it took back, and no longer
// than some node could get a value that it took back.
func (o *oracle) commitMeetsRollback(s *source, ends bool) {
	untouched, returns := false, false
	for setting := range settings {
		same := true
		for scope := range scopes {
			same = same && s.objects[scope][setting] == s.rolledBack[scope][setting]
		}
		for t := range everyKindOfNode {
			bad := s.rolledBack.stateFor(t)[setting]
			if bad != s.rollback.stateFor(t)[setting] && bad == s.objects.stateFor(t)[setting] {
				returns, untouched = true, untouched || same
			}
		}
	}
	switch {
	case ends && untouched:
		o.fail("rollback lost: a commit ends it, and leaves a setting that it took back as it was")
	case !ends && !returns:
		o.fail("rollback overstays: Git has changed all that it took back")
	case ends:
		o.world.count("commits that end a rollback")
	default:
		o.world.count("commits that a rollback outlasts")
	}
}

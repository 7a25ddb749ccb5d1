package simulation

import (
	"slices"

	"github.com/nodeseal/nodeseal/internal/rollback"
)

// This file is the shell around package rollback. A set's address stands for its digest.

// renameObjects commits the same settings under other names.
func (w *world) renameObjects(*node) {
	w.commits = append(w.commits, new(*w.head()))
	w.log("commit %d only renames objects", len(w.commits)-1)
	if !w.source.restored {
		w.poll()
	}
}

// rollBack begins a rollback, or now and then cancels one.
func (w *world) rollBack(*node) {
	w.editSource(func(s *source) {
		if s.rollback != nil {
			if w.oneIn(2) {
				s.endRollback()
				s.overruled = true
			}
			return
		}
		older, differences := w.compareKept(s)
		if back := rollback.WayBack(differences); back >= 0 {
			s.rollback, s.rolledBack, s.urgent = older[back], s.objects, w.oneIn(2)
		}
		w.oracle.rollbackIsAsked(s)
	})
}

func (s *source) endRollback() { s.rollback, s.rolledBack, s.urgent = nil, nil, false }

// compareKept returns the kept sets other than the live one, and how each differs from that.
func (w *world) compareKept(s *source) (older []*set, differences []rollback.Difference) {
	for _, kept := range s.rolledOut {
		if kept == nil || kept == s.objects {
			continue
		}
		difference := rollback.None
		if *kept != *s.objects || w.setsByName {
			difference = rollback.ForJoiners
		}
		differs := func(n *node) bool { return n != nil && kept.stateFor(n.traits) != s.objects.stateFor(n.traits) }
		if slices.ContainsFunc(w.nodes[:], differs) || w.setsByName {
			difference = rollback.ForNodes
		}
		older, differences = append(older, kept), append(differences, difference)
	}
	return older, differences
}

// keepLive puts the live set first among those that have rolled out.
func (w *world) keepLive(s *source) {
	if s.rolledOut[0] == s.objects {
		return
	}
	older, differences := w.compareKept(s)
	s.rolledOut = [3]*set{s.objects}
	for i, place := range rollback.WorthKeeping(differences) {
		s.rolledOut[1+i] = older[place]
	}
}

// dropRolledBack forgets the kept sets that are newer than the one that a rollback goes to.
func (s *source) dropRolledBack() {
	var kept [3]*set
	copy(kept[:], s.rolledOut[max(0, slices.Index(s.rolledOut[:], s.rollback)):])
	s.rolledOut = kept
}

// reviewRollback ends a rollback if the commit that was just applied leaves it no setting.
func (w *world) reviewRollback(s *source) {
	var nodes []rollback.Node
	add := func(t traits, madeUp bool) {
		nodes = append(nodes, rollback.Node{To: w.given(s.rollback, t), From: w.given(s.rolledBack, t), Git: w.given(s.objects, t), MadeUp: madeUp})
	}
	for _, n := range w.nodes {
		if n != nil {
			add(n.traits, false)
		}
	}
	for t := range everyKindOfNode {
		add(t, true)
	}
	left := rollback.Left(nodes)
	if w.misjudge != nil {
		left = w.misjudge(left)
	}
	w.oracle.commitMeetsRollback(s, len(left) == 0)
	if len(left) == 0 {
		s.endRollback()
	}
}

func (w *world) given(s *set, t traits) rollback.Given {
	g := rollback.Given{Outline: w.revision(s.stateFor(t)).outline, Selectors: map[uint64][]string{}}
	for scope := range s {
		for setting, v := range s[scope] {
			if v != 0 && t.in(scope) {
				g.Selectors[changeOf(setting, v).Setting] = selectors[scope : scope+1]
			}
		}
	}
	return g
}

// everyKindOfNode yields the traits of all nodes that could join.
func everyKindOfNode(yield func(traits) bool) {
	for kind := range 6 * names {
		if !yield(traits{name: kind / 6, controlPlane: kind%3 == 1, gpu: kind%3 == 2, ssd: kind%2 == 0}) {
			return
		}
	}
}

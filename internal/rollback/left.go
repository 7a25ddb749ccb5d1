// Package rollback decides which set of objects a rollback goes to, and how long it lasts.
// It goes by what the sets give each node, so the objects' names play no part. It is pure.
package rollback

import (
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/internal/changes"
)

// Given is what one set of objects gives a node.
type Given struct {
	*changes.Outline
	// Selectors holds, for each setting, those of the objects whose value won. With none, no
	// setting counts as changed by its selector.
	Selectors map[uint64][]string
}

// A Node stands for the nodes to which three sets give the same.
type Node struct {
	// To is from the set that the rollback goes to, From from the one that it left, and Git from the newest.
	To, From, Git Given
	// MadeUp is set if the cluster has no such node, though one may join.
	MadeUp bool
}

// Left returns the settings that a rollback took back and that Git has not changed since, sorted.
// The rollback lasts for as long as there are any.
//
// A setting is left while Git gives any node the value that was taken back from it. The exception is
// a value with a new selector, which some node of the cluster has lost or gained by that: someone has
// chosen anew which nodes are to have it. A selector that is only spelt otherwise changes nothing.
func Left(nodes []Node) []uint64 {
	moved := movesOf(nodes)
	left := map[uint64]bool{}
	for _, n := range nodes {
		for _, taken := range changes.Diff(n.To.Outline, n.From.Outline) {
			if n.Git.Value(taken.Setting) == taken.Value && !moved.reselected(n, taken.Change) {
				left[taken.Setting] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(left))
}

// A grant is a value under one selector.
type grant struct {
	changes.Change
	selector string
}

type grants map[grant]bool

func (g grants) add(c changes.Change, selectors []string) {
	for _, selector := range selectors {
		g[grant{c, selector}] = true
	}
}

func (g grants) hasAny(c changes.Change, selectors []string) bool {
	return slices.ContainsFunc(selectors, func(selector string) bool { return g[grant{c, selector}] })
}

// moves are the values that some node has lost, and gained, in Git since the rollback began.
type moves struct{ lost, gained grants }

func movesOf(nodes []Node) moves {
	m := moves{grants{}, grants{}}
	for _, n := range nodes {
		if n.MadeUp {
			continue
		}
		for _, now := range changes.Diff(n.From.Outline, n.Git.Outline) {
			before := changes.Change{Setting: now.Setting, Value: n.From.Value(now.Setting)}
			m.lost.add(before, n.selectorsBehind(before))
			m.gained.add(now.Change, n.Git.Selectors[now.Setting])
		}
	}
	return m
}

// selectorsBehind returns the selectors of a value in n.From. A removal has those of what it removed.
func (n Node) selectorsBehind(c changes.Change) []string {
	if c.Value == changes.Absent {
		return n.To.Selectors[c.Setting]
	}
	return n.From.Selectors[c.Setting]
}

// reselected reports whether Git still gives n a value that was taken back, but by a new choice of nodes.
func (m moves) reselected(n Node, c changes.Change) bool {
	before, now := n.selectorsBehind(c), n.Git.Selectors[c.Setting]
	if slices.ContainsFunc(now, func(selector string) bool { return slices.Contains(before, selector) }) {
		return false
	}
	return m.lost.hasAny(c, before) || m.gained.hasAny(c, now)
}

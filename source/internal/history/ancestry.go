package history

import (
	"container/heap"
	"slices"
)

// Walk lists the heads and their ancestors, parents first, going no further where known holds.
func Walk(heads []*Commit, known func(*Commit) bool) []*Commit {
	type frame struct {
		commit *Commit
		todo   []*Commit
	}
	var order []*Commit
	seen := map[*Commit]bool{}
	for stack := []frame{{todo: heads}}; len(stack) > 0; {
		top := &stack[len(stack)-1]
		if len(top.todo) == 0 {
			if top.commit != nil {
				order = append(order, top.commit)
			}
			stack = stack[:len(stack)-1]
			continue
		}
		c := top.todo[0]
		top.todo = top.todo[1:]
		if !seen[c] && !known(c) {
			seen[c] = true
			stack = append(stack, frame{c, c.Parents})
		}
	}
	return order
}

// Ancestors is a commit and its ancestors, explored only as deep as the questions go.
type Ancestors struct {
	found   map[*Commit]bool
	byDepth map[int][]*Commit
	pending deepestFirst
}

// AncestorsOf returns the set for c, which is empty if c is nil. Until c is complete it holds c alone.
func AncestorsOf(c *Commit) *Ancestors {
	a := &Ancestors{found: map[*Commit]bool{}, byDepth: map[int][]*Commit{}}
	if c != nil {
		a.found[c] = true
		a.pending = deepestFirst{c}
	}
	return a
}

// Has reports whether c is in the set.
func (a *Ancestors) Has(c *Commit) bool {
	for c.depth > 0 && len(a.pending) > 0 && a.pending[0].depth >= c.depth {
		next := heap.Pop(&a.pending).(*Commit)
		a.byDepth[next.depth] = append(a.byDepth[next.depth], next)
		for _, p := range next.Parents {
			if !a.found[p] {
				a.found[p] = true
				heap.Push(&a.pending, p)
			}
		}
	}
	return a.found[c]
}

// Peers returns the members that lie as deep as c, among them all that have the same parents.
func (a *Ancestors) Peers(c *Commit) []*Commit {
	a.Has(c)
	return a.byDepth[c.depth]
}

// Fork is how the histories of two sides relate.
type Fork struct {
	// Brought is what the right side has and the left lacks, parents first.
	Brought []*Commit
	// Bases are the common ancestors that no other one descends from.
	Bases []*Commit
}

// Compare relates two sets of complete commits. It looks no deeper than their merge bases.
func Compare(left, right []*Commit) Fork {
	const inLeft, inRight, belowBase = 1, 2, 4
	var (
		fork    Fork
		pending deepestFirst
		marks   = map[*Commit]int{}
		open    int // the pending commits that are not below a base
	)
	mark := func(commits []*Commit, with int) {
		for _, c := range commits {
			before := marks[c]
			marks[c] |= with
			if before == 0 {
				heap.Push(&pending, c)
				open++
			}
			if before&belowBase == 0 && with&belowBase != 0 {
				open--
			}
		}
	}
	mark(left, inLeft)
	mark(right, inRight)
	// Children come out before their parents, so a commit's marks are final by then.
	for open > 0 {
		c := heap.Pop(&pending).(*Commit)
		with := marks[c]
		if with&belowBase == 0 {
			open--
		}
		switch with {
		case inRight:
			fork.Brought = append(fork.Brought, c)
		case inLeft | inRight:
			fork.Bases = append(fork.Bases, c)
			with |= belowBase
		}
		mark(c.Parents, with)
	}
	slices.Reverse(fork.Brought)
	slices.Reverse(fork.Bases)
	return fork
}

type deepestFirst []*Commit

func (h deepestFirst) Len() int           { return len(h) }
func (h deepestFirst) Less(i, j int) bool { return h[i].depth > h[j].depth }
func (h deepestFirst) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *deepestFirst) Push(c any)        { *h = append(*h, c.(*Commit)) }

func (h *deepestFirst) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

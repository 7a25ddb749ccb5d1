package trust_test

import (
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/source/trust"
)

// oracle is the rules of docs/trust.md written out naively, over sets, sharing no code with the product.
// It leaves out time and keys in the repository.
type oracle struct {
	*world
	second   map[*node]*node // of each exact merge and squash
	merged   map[*node]bool  // what the tip has, itself or through squashes
	visible  []*node         // that, and what pull requests have
	passes   map[*node]bool
	approved map[*node]bool
	signers  map[*node]map[string]bool
	// generous is set if a signed squash, or a merge in one, speaks for an unsigned ancestor of the tip.
	// The product allows that only for commits that joined the branch no later, so it may deploy less.
	generous bool
}

// everyone stands for the signers of an approved tree, whoever they were.
const everyone = "*"

func bases(left, right map[*node]bool) (found []*node) {
	for n := range left {
		best := right[n]
		for other := range left {
			best = best && (other == n || !right[other] || !other.ancestors[n])
		}
		if best {
			found = append(found, n)
		}
	}
	slices.SortFunc(found, func(a, b *node) int { return slices.Compare(a.id[:], b.id[:]) })
	return found
}

func mergeOf(a, b *node) (content, bool) {
	common := bases(a.ancestors, b.ancestors)
	if len(common) == 0 {
		return content{}, false
	}
	base := common[0]
	for _, next := range common[1:] {
		virtual := &node{ancestors: maps.Clone(base.ancestors)}
		maps.Copy(virtual.ancestors, next.ancestors)
		var ok bool
		if virtual.content, ok = mergeOf(base, next); !ok {
			return content{}, false
		}
		base = virtual
	}
	merged := a.content
	for i, before := range base.content {
		if merged[i] == before {
			merged[i] = b.content[i]
		} else if b.content[i] != before && b.content[i] != merged[i] {
			return content{}, false
		}
	}
	return merged, true
}

func brought(first *node, others ...*node) (found []*node) {
	for _, other := range others {
		for n := range other.ancestors {
			if !first.ancestors[n] {
				found = append(found, n)
			}
		}
	}
	return found
}

func newOracle(w *world) *oracle {
	o := &oracle{world: w, second: map[*node]*node{}, merged: maps.Clone(w.tip.ancestors), passes: maps.Clone(w.anchor.ancestors), approved: maps.Clone(w.anchor.ancestors), signers: map[*node]map[string]bool{}}
	for _, n := range w.nodes {
		o.signers[n] = map[string]bool{}
		if !w.anchor.ancestors[n] {
			o.findSecond(n)
		}
	}
	for range 4 {
		for n, head := range o.second {
			if o.merged[n] {
				maps.Copy(o.merged, head.ancestors)
			}
		}
	}
	for _, n := range w.nodes {
		if !w.anchor.ancestors[n] && (o.merged[n] || slices.ContainsFunc(slices.Collect(maps.Values(w.heads)), func(h *node) bool { return h.ancestors[n] })) {
			o.visible = append(o.visible, n)
		}
	}
	for before := -1; before != o.facts(); {
		before = o.facts()
		for _, n := range o.visible {
			o.pass(n)
			o.approve(n)
		}
	}
	return o
}

func (o *oracle) findSecond(n *node) {
	second := n.parents[len(n.parents)-1]
	if len(n.parents) == 1 {
		second = o.heads[n.pull]
		if second == nil || second.ancestors[n] || slices.ContainsFunc(brought(n.parents[0], second), func(b *node) bool { return o.anchor.ancestors[b] }) {
			return
		}
	}
	if merged, ok := mergeOf(n.parents[0], second); ok && merged == n.content && len(n.parents) <= 2 {
		o.second[n] = second
	}
}

func (o *oracle) facts() int {
	count := len(o.passes) + len(o.approved)
	for _, signers := range o.signers {
		count += len(signers)
	}
	return count
}

func (o *oracle) allParents(n *node) []*node {
	if len(n.parents) == 1 && o.second[n] != nil {
		return []*node{n.parents[0], o.second[n]}
	}
	return n.parents
}

func (o *oracle) pass(n *node) {
	if n.person != "" {
		o.passes[n] = true
		for _, b := range brought(n.parents[0], o.allParents(n)[1:]...) {
			if o.merged[n] {
				o.passes[b] = true
				o.generous = o.generous || b.person == "" && o.tip.ancestors[b] && !o.anchor.ancestors[b] && (len(n.parents) == 1 || !o.tip.ancestors[n])
			}
		}
	}
	if second := o.second[n]; second != nil && !slices.ContainsFunc(brought(n.parents[0], second), func(b *node) bool { return !o.passes[b] }) {
		o.passes[n] = true
	}
	accepting := map[string]bool{}
	for _, d := range o.visible {
		if d.person != "" && d.ancestors[n] && slices.Contains(d.accepts, n) {
			accepting[d.person] = true
		}
	}
	if len(accepting) >= o.threshold {
		o.passes[n] = true
	}
}

func (o *oracle) approve(n *node) {
	signers := o.signers[n]
	inherit := func(from *node) {
		maps.Copy(signers, o.signers[from])
		if o.approved[from] {
			signers[everyone] = true
		}
	}
	if n.person != "" {
		signers[n.person] = true
	}
	for _, parents := range [][]*node{n.parents, o.allParents(n)} {
		for _, p := range parents {
			if p.content == n.content && len(brought(p, parents...)) == 0 {
				inherit(p)
			}
		}
	}
	if second := o.second[n]; second != nil && o.merged[n] {
		if o.approved[second] {
			inherit(n.parents[0])
		}
		if o.approved[n.parents[0]] {
			inherit(second)
		}
	}
	if len(signers) < o.threshold && !signers[everyone] {
		return
	}
	// Enough people signed this tree: it is approved here, and beneath any run of empty commits.
	for ; ; n = n.parents[0] {
		if o.passes[n] {
			o.approved[n] = true
		}
		if len(n.parents) != 1 || n.parents[0].content != n.content {
			return
		}
	}
}

func (o *oracle) deploy(mode trust.Mode) *node {
	for n := o.tip; n.ancestors[o.anchor] && n != o.anchor; n = n.parents[0] {
		refusedBelow := false
		for a := range n.ancestors {
			refusedBelow = refusedBelow || !o.passes[a]
		}
		if o.approved[n] && (mode == trust.ModeHead || !refusedBelow) {
			return n
		}
		if mode == trust.ModeHead {
			break
		}
	}
	return o.anchor
}

package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/internal/desired"
)

// maxMixed bounds the nodes that mix selectors, whose number can grow with 2 to the power of theirs.
const maxMixed = 256

// impliedNodes makes up nodes, each named by its labels: a plain worker, a control-plane node and one
// for each selector. Mixed ones follow, the simplest first, which fail a selector or meet several.
func impliedNodes(selectors []labels.Selector) (plain, mixed []Node, complete bool) {
	seen := map[string]bool{}
	add := func(nodes []Node, set labels.Set) []Node {
		name := set.String()
		if seen[name] {
			return nodes
		}
		seen[name] = true
		return append(nodes, Node{name, set})
	}
	plain = add(add(nil, labels.Set{}), labels.Set{desired.ControlPlaneLabel: ""})
	for _, selector := range selectors {
		if set, ok := desired.Witness(selector); ok {
			plain = add(plain, set)
		}
	}
	for _, selector := range selectors {
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			for _, value := range desired.Candidates(r) {
				mixed = add(mixed, labels.Set{r.Key(): value})
			}
		}
	}
	seeds, limit := slices.Concat(plain, mixed), len(mixed)+maxMixed
	for queue := slices.Clone(seeds); len(queue) > 0; queue = queue[1:] {
		before := len(mixed)
		for _, seed := range seeds {
			if !labels.Conflicts(queue[0].Labels, seed.Labels) {
				mixed = add(mixed, labels.Merge(queue[0].Labels, seed.Labels))
			}
		}
		if len(mixed) > limit {
			return plain, mixed[:limit], false
		}
		queue = append(queue, mixed[before:]...)
	}
	return plain, mixed, true
}

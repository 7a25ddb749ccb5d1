package plan

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// anyOther stands for a value that no selector names. No label can have it.
	anyOther = "*"
	// maxMixed bounds the nodes that mix selectors, whose number can grow with 2 to the power of theirs.
	maxMixed = 256
)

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
	plain = add(add(nil, labels.Set{}), labels.Set{controlPlaneLabel: ""})
	for _, selector := range selectors {
		if set, ok := witness(selector); ok {
			plain = add(plain, set)
		}
	}
	for _, selector := range selectors {
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			for _, value := range candidates(r) {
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

// candidates returns values for a requirement's key: enough to meet it and to fail it.
func candidates(r labels.Requirement) []string {
	values := slices.Sorted(maps.Keys(r.Values()))
	if op := r.Operator(); op == selection.GreaterThan || op == selection.LessThan {
		n, _ := strconv.Atoi(values[0]) // the parser has checked it
		return []string{strconv.Itoa(n + 1), strconv.Itoa(n - 1)}
	}
	if len(values) > 0 {
		return values
	}
	if r.Key() == controlPlaneLabel {
		return []string{""}
	}
	return []string{anyOther}
}

// witness returns the fewest labels that a selector matches, if any do.
func witness(selector labels.Selector) (labels.Set, bool) {
	requirements, _ := selector.Requirements()
	set := labels.Set{}
	for _, r := range requirements {
		if r.Matches(set) {
			continue
		}
		for _, value := range candidates(r) {
			set[r.Key()] = value
			fails := func(other labels.Requirement) bool { return other.Key() == r.Key() && !other.Matches(set) }
			if !slices.ContainsFunc(requirements, fails) {
				break
			}
		}
	}
	return set, selector.Matches(set)
}

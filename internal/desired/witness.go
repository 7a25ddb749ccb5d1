package desired

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

const (
	// ControlPlaneLabel is the label that kubeadm gives a control-plane node.
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// anyValue stands for a value that no selector names. No label can have it.
	anyValue = "*"
)

// Candidates returns values for a requirement's key: enough to meet it and to fail it.
func Candidates(r labels.Requirement) []string {
	values := slices.Sorted(maps.Keys(r.Values()))
	if op := r.Operator(); op == selection.GreaterThan || op == selection.LessThan {
		n, _ := strconv.Atoi(values[0]) // the parser has checked it
		return []string{strconv.Itoa(n + 1), strconv.Itoa(n - 1)}
	}
	if len(values) > 0 {
		return values
	}
	if r.Key() == ControlPlaneLabel {
		return []string{""}
	}
	return []string{anyValue}
}

// Witness returns the fewest labels that a selector matches, if any do.
func Witness(selector labels.Selector) (labels.Set, bool) {
	requirements, _ := selector.Requirements()
	set := labels.Set{}
	for _, r := range requirements {
		if r.Matches(set) {
			continue
		}
		for _, value := range Candidates(r) {
			set[r.Key()] = value
			fails := func(other labels.Requirement) bool { return other.Key() == r.Key() && !other.Matches(set) }
			if !slices.ContainsFunc(requirements, fails) {
				break
			}
		}
	}
	return set, selector.Matches(set)
}

// ObjectSelectors returns the selector of each object, groups included.
func (f *Fleet) ObjectSelectors() map[Ref]labels.Selector {
	all := map[Ref]labels.Selector{}
	for _, g := range f.groups {
		all[g.Ref] = g.selector
	}
	for _, s := range f.scopes {
		for _, o := range s.objects {
			all[o.Ref] = s.selector
		}
	}
	return all
}

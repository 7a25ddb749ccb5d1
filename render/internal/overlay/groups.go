package overlay

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render/internal/document"
)

// The built-in groups are known by their names, so a prefix or a suffix must not stay on them. They take it
// like any object during the build, where a patch may use it, and lose it at the end.

// noteAffixes remembers the names that a kustomization's prefix and suffix make of the built-in groups' names.
func (b *builder) noteAffixes(k *kustomization) {
	if k.NamePrefix+k.NameSuffix == "" {
		return
	}
	if b.builtIn == nil {
		b.builtIn = map[string]string{v1alpha1.ControlPlaneGroup: v1alpha1.ControlPlaneGroup, v1alpha1.WorkersGroup: v1alpha1.WorkersGroup}
	}
	for name, plain := range maps.Clone(b.builtIn) {
		if affixed := k.NamePrefix + name + k.NameSuffix; len(affixed) <= maxGroupName && len(b.builtIn) < b.MaxObjects {
			b.builtIn[affixed] = plain
		}
	}
}

const maxGroupName = 63

func (o *Object) isGroup() bool { return o.Kind == v1alpha1.ApplyGroupKind }

// plainName returns the name that a group has in the end.
func (b *builder) plainName(group *Object) string {
	if plain := b.builtIn[group.Name]; slices.Contains(group.names, plain) {
		return plain
	}
	return group.Name
}

// settleGroups gives the built-in groups their names back, and refuses what would put nodes in the wrong group.
//
// If the overlay or another source depends on a prefixed name, the names stay. A cluster that runs it then keeps the very
// objects that it has, where otherwise the settings for that name would leave the nodes.
func (b *builder) settleGroups() {
	groups := map[string]*Object{}
	keepNames := false
	for _, o := range b.Objects {
		if !o.isGroup() {
			continue
		}
		name := b.plainName(o)
		if other := groups[name]; other != nil {
			keepNames = true
			b.refuse(o.Pos().Problemf("%s and %s are both the built-in group %s, which takes no prefix or suffix; give one a name and a selector of its own", other, o, name))
		}
		groups[name] = o
		if obstacle := cmp.Or(b.GroupObstacles[name], b.GroupObstacles[o.Name]); name != o.Name && obstacle != "" {
			keepNames = true
			b.refuse(o.Pos().Problemf("%s is the built-in group %s, which takes no prefix or suffix, but %s", o, name, obstacle))
		}
		if name == v1alpha1.ControlPlaneGroup && name != o.Name && hasLaterOrder(o) {
			keepNames = true // under its plain name it would be invalid, and no revert could be rendered
			b.refuseField(o, "spec.order", "this is the built-in group control-plane, which takes no prefix or suffix and goes first; delete its order")
		}
		if !desired.IsBuiltIn(name) && len(selectorsOf(o)) == 0 {
			b.refuseField(o, "spec.selector", `a group with no selector takes every worker; write "selector: `+v1alpha1.ApplyGroupLabel+"="+name+
				`" for the nodes that have its label, or "selector: kubernetes.io/os" for all the rest`)
		}
	}
	if b.judgeGroupSelectors(groups) || keepNames {
		return
	}
	for name, o := range groups {
		if name != o.Name {
			o.Name = name
			_ = unstructured.SetNestedField(o.Value, name, "metadata", "name") // it has a name, and so metadata
		}
	}
}

func hasLaterOrder(group *Object) bool {
	order, _, _ := unstructured.NestedFieldNoCopy(group.Value, "spec", "order")
	return order != nil && fmt.Sprint(order) != "0"
}

// judgeGroupSelectors refuses each selector for a group's name that a prefix or a suffix has made wrong.
// It reports whether one is for a built-in group's.
func (b *builder) judgeGroupSelectors(groups map[string]*Object) (forBuiltIn bool) {
	renamed := map[string]string{}
	for name, group := range groups {
		for _, former := range group.names {
			renamed[former] = name
		}
	}
	for _, o := range b.Objects {
		for field, requirements := range selectorsOf(o) {
			names := groupNames(requirements)
			for _, name := range names {
				switch plain := b.builtIn[name]; {
				case groups[name] != nil || desired.IsBuiltIn(name):
				case slices.Contains(names, plain): // it selects the same nodes under either name
				case plain != "":
					forBuiltIn = true
					b.refuseField(o, field, "there is no group "+name+", since the built-in groups take no prefix or suffix; write "+plain)
				case renamed[name] != "" && !o.isGroup(): // a group's selector sees the nodes' own labels
					b.refuseField(o, field, "there is no group "+name+", since the overlay renames it; write "+renamed[name])
				}
			}
		}
	}
	return forBuiltIn
}

// selectorsOf returns an object's selectors that are not empty, by field. Validation reports a broken one.
func selectorsOf(o *Object) map[string]labels.Requirements {
	all := map[string]labels.Requirements{}
	text, _, _ := unstructured.NestedString(o.Value, "spec", "selector")
	if requirements, _ := labels.ParseToRequirements(text); len(requirements) > 0 {
		all["spec.selector"] = requirements
	}
	if pairs, _, _ := unstructured.NestedStringMap(o.Value, "spec", "nodeconfigselector"); len(pairs) > 0 {
		all["spec.nodeconfigselector"], _ = labels.SelectorFromValidatedSet(pairs).Requirements()
	}
	return all
}

func groupNames(requirements labels.Requirements) (names []string) {
	for _, r := range requirements {
		if r.Key() == v1alpha1.ApplyGroupLabel {
			names = append(names, r.ValuesUnsorted()...)
		}
	}
	return names
}

// judgeOnlyGroups refuses an overlay whose objects are all groups, as that takes every setting off the nodes.
func (b *builder) judgeOnlyGroups(at document.Pos) {
	if len(b.Objects) > 0 && !slices.ContainsFunc(b.Objects, func(o *Object) bool { return !o.isGroup() }) {
		b.refuse(at.Problemf(`renders no objects but ApplyGroups, which would take every setting off the nodes; ` +
			`bring back what it lost or, if that is meant, add a NodeConfigItem with "spec: {}"`))
	}
}

func (b *builder) refuseField(o *Object, field, text string) {
	b.Refusals = append(b.Refusals, o.Problem(field, text))
}

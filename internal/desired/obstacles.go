package desired

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// GroupObstacles says what, in the objects of other sources, keeps a source's groups from taking the names of the
// built-in ones. The keys are the source's own groups, and the built-in groups that another source has. Each value
// ends with the edit to make. The objects are those in the cluster.
func GroupObstacles(own, others []v1alpha1.Object) map[string]string {
	var groups []string
	for _, obj := range own {
		if RefOf(obj).Kind == v1alpha1.ApplyGroupKind && !IsBuiltIn(obj.GetName()) {
			groups = append(groups, obj.GetName())
		}
	}
	obstacles := map[string]string{}
	// The cache lists in no order, and the same objects must give the same words.
	note := func(group, text string) {
		if known, has := obstacles[group]; !has || text < known {
			obstacles[group] = text
		}
	}
	for _, obj := range others {
		o := readHead(obj)
		isGroup := o.Kind == v1alpha1.ApplyGroupKind
		if isGroup && IsBuiltIn(o.Name) {
			note(o.Name, fmt.Sprintf("GitSource %s has it too; keep the group in one source", o.source))
			continue
		}
		for _, group := range groups {
			if isGroup && o.selector.Empty() {
				note(group, fmt.Sprintf("GitSource %s has %s, which takes every worker; give that a selector, or keep the group in one source", o.source, o.Name))
			} else if !isGroup && o.dependsOnName(group) {
				note(group, fmt.Sprintf("%s of GitSource %s selects it by this name; first have that select both names", o.Ref, o.source))
			}
		}
	}
	return obstacles
}

// dependsOnName reports whether the object's selector names a group, and not the name that it has without a prefix or suffix.
func (o *object) dependsOnName(group string) bool {
	isPlainName := func(name string) bool { return IsBuiltIn(name) && strings.Contains(group, name) }
	requirements, _ := o.selector.Requirements()
	for _, r := range requirements {
		names := r.ValuesUnsorted()
		if r.Key() == v1alpha1.ApplyGroupLabel && slices.Contains(names, group) && !slices.ContainsFunc(names, isPlainName) {
			return true
		}
	}
	return false
}

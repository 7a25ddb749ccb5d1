package overlay

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render/internal/document"
)

// This file finds the patches and replacements that miss. kustomize lets them pass, and the nodes then
// get the base's value.

type answersTo func(o *Object, named func(string) bool) bool

// plainName matches what has no sign of a pattern, although kustomize takes its dots for one.
var plainName = regexp.MustCompile(`^[^*+?|^$()\[\]{}\\]+$`)

var ourKinds = &document.Shape{Fields: map[string]*document.Shape{
	v1alpha1.NodeConfigItemKind: nil, v1alpha1.KubeletConfigKind: nil, v1alpha1.ContainerdConfigKind: nil, v1alpha1.ApplyGroupKind: nil,
}}

// judgeMiss is told of a target that selects nothing. what begins a sentence about it.
func (b *builder) judgeMiss(objects []*Object, target *types.Selector, answers answersTo, at *document.Node, what string) {
	if slip := slipIn(objects, target, answers); slip != "" {
		b.refuse(at.Problemf("%s matches no object: %s", what, slip))
	} else {
		b.warn(at.Problemf("%s matches no object", what))
	}
}

// slipIn says what is wrong with a selector that names what is not there, or returns "".
func slipIn(objects []*Object, target *types.Selector, answers answersTo) string {
	if found, err := matching(objects, &types.Selector{ResId: target.ResId}, answers); err != nil || len(found) > 0 {
		return ""
	}
	if plainName.MatchString(target.Name) {
		return fmt.Sprintf("there is no %s; correct the name or delete the entry. In a shared component, select by kind, "+
			`by label or by a name pattern such as "(%s)?", which may match nothing`, strings.TrimPrefix(target.Kind+"/"+target.Name, "/"), target.Name)
	}
	if meant := ourKinds.Closest(target.Kind); plainName.MatchString(target.Kind) && meant != "" && meant != target.Kind {
		return "there is no kind " + target.Kind + "; write " + meant
	}
	return ""
}

// judgeRejects refuses a replacement's target if its rejects leave none of the objects that it selects,
// or one of them names an object that is not there, so that the one which was meant gets the value.
func (b *builder) judgeRejects(objects, selected []*Object, target *types.TargetSelector, at *document.Node) {
	left := slices.Clone(selected)
	for _, reject := range target.Reject {
		if reject == nil {
			continue
		}
		if slip := slipIn(objects, reject, anyName); slip != "" {
			b.refuse(at.Problemf("the replacement's reject matches no object: %s", slip))
		}
		// kustomize rejects an object that either half matches.
		halves := []types.Selector{{ResId: reject.ResId}, {LabelSelector: reject.LabelSelector, AnnotationSelector: reject.AnnotationSelector}}
		for _, half := range halves {
			if half.ResId == (resid.ResId{}) && half.LabelSelector+half.AnnotationSelector == "" {
				continue
			}
			rejected, _ := matching(left, &half, anyName) // the filter reports a broken selector
			left = slices.DeleteFunc(left, func(o *Object) bool { return slices.Contains(rejected, o) })
		}
	}
	if len(left) == 0 {
		b.refuse(at.Problemf("the replacement rejects every object that its target selects; narrow reject, or delete the target"))
	}
}

// A deletion is a place where a patch takes something away, and the name of that.
type deletion struct {
	node *document.Node
	name string
}

// judgeDeletions refuses each deletion of a merge patch that takes nothing from any target.
func (b *builder) judgeDeletions(patch *document.Node, targets []*Object) {
	spec := patch.Get("spec")
	if spec == nil {
		return
	}
	misses := map[deletion]int{}
	for _, o := range targets {
		if shape, _ := o.shape.Child("spec"); shape != nil {
			for _, d := range idleDeletions(spec, o.Value["spec"], shape) {
				misses[d]++
			}
		}
	}
	for d, count := range misses {
		if count == len(targets) {
			b.refuse(d.node.Problemf("the patch deletes an entry that the object does not have: %s; correct it, or take it out of the patch", d.name))
		}
	}
}

// idleDeletions returns what patch deletes and value lacks.
func idleDeletions(patch *document.Node, value any, shape *document.Shape) (idle []deletion) {
	if patch.Kind == yaml.SequenceNode {
		return idleEntries(patch, value, shape)
	}
	if patch.TextAt(document.Directive) == "replace" {
		return nil
	}
	fields, _ := value.(map[string]any)
	// The schema refuses a misspelt field, so a null for one is no slip. It cannot know the keys of a map.
	freeKeys := shape == nil || shape.Type != document.Struct
	for i, key := range patch.Keys {
		item := patch.Items[i]
		_, has := fields[key]
		deletes := item.TextAt(document.Directive) == "delete"
		if freeKeys && item.IsNull() {
			deletes = true
		}
		if deletes && !has {
			idle = append(idle, deletion{item, key})
			continue
		}
		child, _ := shape.Child(key)
		idle = append(idle, idleDeletions(item, fields[key], child)...)
	}
	return idle
}

// idleEntries is idleDeletions for a list.
func idleEntries(patch *document.Node, value any, shape *document.Shape) (idle []deletion) {
	if shape == nil || len(shape.Keys) == 0 {
		return nil
	}
	entries, _ := value.([]any)
	for _, item := range patch.Items {
		var id []string
		for _, key := range shape.Keys {
			id = append(id, item.TextAt(key))
		}
		var found any
		for _, entry := range entries {
			fields, _ := entry.(map[string]any)
			if slices.EqualFunc(shape.Keys, id, func(key, text string) bool { return fields[key] == text }) {
				found = entry
			}
		}
		if item.TextAt(document.Directive) != "delete" {
			idle = append(idle, idleDeletions(item, found, shape.Elem)...)
		} else if found == nil {
			idle = append(idle, deletion{item, strings.Join(id, " ")})
		}
	}
	return idle
}

package overlay

import (
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/filters/replacement"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/nodeseal/nodeseal/render/internal/document"
)

var replacementShape = document.ShapeOf(reflect.TypeFor[types.Replacement]())

// replacements carries out one entry of the field: a replacement, or a file of them.
func (b *builder) replacements(objects []*Object, dir string, field types.ReplacementField, entry *document.Node) {
	file := entry.Get("path")
	if file == nil {
		b.replace(objects, field.Replacement, entry)
		return
	}
	if len(entry.Keys) > 1 {
		b.report(entry.Problemf("give either path or the replacement itself"))
		return
	}
	for _, doc := range b.documentsOf(dir, file) {
		list := doc.Items
		if len(doc.Keys) > 0 || len(list) == 0 {
			list = []*document.Node{doc}
		}
		for _, node := range list {
			var r types.Replacement
			if b.decode(node, replacementShape, &r) {
				b.replace(objects, r, node)
			}
		}
	}
}

func (b *builder) replace(objects []*Object, r types.Replacement, entry *document.Node) {
	if len(b.Problems) > 0 {
		return // its source may be what did not load
	}
	var concerned []*Object
	for i, target := range r.Targets {
		if target.Select == nil {
			continue // the filter says so
		}
		selected, err := matching(objects, target.Select, anyName)
		if at := entry.List("targets")[i]; err != nil {
			b.report(at.Problemf("select: %v", err))
			return
		} else if len(selected) == 0 {
			b.judgeMiss(objects, target.Select, anyName, at, "the replacement's target")
		} else {
			b.judgeRejects(objects, selected, target, at)
		}
		concerned = append(concerned, selected...)
	}
	if r.Source != nil {
		r.Source.Namespace = "" // objects have lost theirs
		for _, o := range objects {
			if r.Source.Name == "" || slices.Contains(o.names, r.Source.Name) {
				concerned = append(concerned, o)
			}
		}
	}
	byObject := map[*Object]*kyaml.RNode{}
	var nodes []*kyaml.RNode
	for _, o := range concerned {
		if byObject[o] == nil {
			byObject[o] = withFormerNames(o)
			nodes = append(nodes, byObject[o])
		}
	}
	if _, err := run(replacement.Filter{Replacements: []types.Replacement{r}}, nodes...); err != nil {
		b.report(entry.Problemf("replacement: %v", err))
		return
	}
	for o, node := range byObject {
		changed := resource.Resource{RNode: *node}
		changed.RemoveBuildAnnotations()
		b.update(o, &changed.RNode, origin{node: entry})
	}
}

// withFormerNames returns o with the annotations in which kustomize keeps an object's past.
func withFormerNames(o *Object) *kyaml.RNode {
	node := toRNode(o.Value)
	former := o.names[:len(o.names)-1]
	if len(former) == 0 {
		return node
	}
	repeated := func(text string) string { return strings.Join(slices.Repeat([]string{text}, len(former)), ",") }
	for key, value := range map[string]string{
		"previousNames": strings.Join(former, ","), "previousKinds": repeated(o.Kind), "previousNamespaces": repeated(resid.DefaultNamespace),
	} {
		// This fails only where annotations are not a map, and then no former name can match.
		_ = node.PipeE(kyaml.SetAnnotation("internal.config.kubernetes.io/"+key, value))
	}
	return node
}

package overlay

import (
	"fmt"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/nodeseal/nodeseal/render/internal/document"
)

// kustomize keeps its schemas in a global, and would spend a long time loading Kubernetes' own.
var (
	schemaOnce sync.Once
	errSchema  error
)

func (b *builder) loadMergeSchema() error {
	schemaOnce.Do(func() {
		openapi.SuppressBuiltInSchemaUse()
		var schema []byte
		if schema, errSchema = b.Kinds.MergeSchema(); errSchema == nil {
			errSchema = openapi.AddSchema(schema)
		}
	})
	return errSchema
}

// mergePatch applies a strategic merge patch.
func (b *builder) mergePatch(o *Object, doc *document.Node, rename bool) {
	if err := b.loadMergeSchema(); err != nil {
		b.fault(o, *doc.Problemf("load the merge schema: %v", err))
		return
	}
	value, problems := doc.Patch(o.shape)
	patch, ok := value.(map[string]any)
	if b.fault(o, problems...); !ok || len(problems) > 0 {
		return
	}
	before := o.Value
	b.filter(o, patchstrategicmerge.Filter{Patch: toRNode(withIdentity(patch, o, rename))}, origin{node: doc})
	if o.Value == nil {
		return
	}
	if field, text := reordered(before, patch, o.Value, o.shape); text != "" {
		b.fault(o, o.Problem(field[1:], text))
	}
}

// reordered finds a list whose order a patch has changed in passing. kustomize moves what a patch
// names to the front, and in a list with two keys the entries that share the first are tried in order.
func reordered(before, patch, after any, shape *document.Shape) (field, text string) {
	if shape == nil {
		return "", ""
	}
	if len(shape.Keys) == 2 {
		was, named, is := entryKeys(before, shape.Keys), entryKeys(patch, shape.Keys), entryKeys(after, shape.Keys)
		for i, first := range was {
			for _, second := range was[i+1:] {
				at := slices.Index(is, second)
				if first[0] == second[0] && at >= 0 && at < slices.Index(is, first) && !slices.Contains(named, first) {
					return fmt.Sprintf("[%d]", at), fmt.Sprintf(
						"the patch would move this entry of %s ahead of %s; list both, in the order that you want", first[0], first[1])
				}
			}
		}
	}
	was, _ := before.(map[string]any)
	named, _ := patch.(map[string]any)
	is, _ := after.(map[string]any)
	for key := range named {
		child, _ := shape.Child(key)
		if field, text := reordered(was[key], named[key], is[key], child); text != "" {
			return "." + key + field, text
		}
	}
	return "", ""
}

func entryKeys(list any, keys []string) [][2]any {
	items, _ := list.([]any)
	ids := make([][2]any, len(items))
	for i, item := range items {
		fields, _ := item.(map[string]any)
		ids[i] = [2]any{fields[keys[0]], fields[keys[1]]}
	}
	return ids
}

package overlay

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"sigs.k8s.io/kustomize/api/filters/patchstrategicmerge"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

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
	b.filter(o, mergeFilter(withIdentity(patch, o, rename)), origin{node: doc})
	if field, text := lostOrder(patch, o.Value, o.shape); text != "" {
		field = field[1:]
		b.fault(o, document.Problem{Pos: doc.Find(document.PathOf(field, patch, o.shape)), Field: field, Text: text})
	}
}

// mergeFilter merges a patch. kustomize loses every entry of a list with "$patch: replace" if the
// object lacks that list, so such lists are deleted in one pass and added in a second.
func mergeFilter(patch map[string]any) kio.Filter {
	return kio.FilterFunc(func(nodes []*kyaml.RNode) (_ []*kyaml.RNode, err error) {
		deleting, adding := withoutListDirectives(patch, true), withoutListDirectives(patch, false)
		if !reflect.DeepEqual(deleting, adding) {
			if nodes, err = (patchstrategicmerge.Filter{Patch: toRNode(deleting)}).Filter(nodes); err != nil {
				return nil, err
			}
		}
		return patchstrategicmerge.Filter{Patch: toRNode(adding)}.Filter(nodes)
	})
}

// withoutListDirectives returns a patch less the entries that are only "$patch: replace" or
// "$patch: merge". With nullify, a list that is to be replaced becomes null.
func withoutListDirectives(patch any, nullify bool) any {
	switch v := patch.(type) {
	case map[string]any:
		fields := make(map[string]any, len(v))
		for key, value := range v {
			fields[key] = withoutListDirectives(value, nullify)
		}
		return fields
	case []any:
		entries := make([]any, 0, len(v))
		for _, entry := range v {
			fields, _ := entry.(map[string]any)
			switch directive := fields[document.Directive]; {
			case len(fields) != 1 || directive != "replace" && directive != "merge":
				entries = append(entries, withoutListDirectives(entry, nullify))
			case directive == "replace" && nullify:
				return nil
			}
		}
		return entries
	}
	return patch
}

// withIdentity returns a patch that leaves o's kind alone, and its name unless rename is set.
func withIdentity(patch map[string]any, o *Object, rename bool) map[string]any {
	patch = maps.Clone(patch)
	patch["apiVersion"], patch["kind"] = o.APIVersion, o.Kind
	metadata := map[string]any{}
	if given, ok := patch["metadata"].(map[string]any); ok {
		maps.Copy(metadata, given)
	}
	if !rename || metadata["name"] == nil {
		metadata["name"] = o.Name
	}
	patch["metadata"] = metadata
	return patch
}

// lostOrder finds an entry of a patch that did not end up where the patch has it. In a list with
// two keys, the entries that share the first are tried in order; but a merge puts the new ones first
// and leaves the old ones as they were.
func lostOrder(patch, result any, shape *document.Shape) (field, text string) {
	if shape == nil {
		return "", ""
	}
	if len(shape.Keys) == 2 {
		merged := entryKeys(result, shape.Keys)
		last := map[any]int{}
		for i, id := range entryKeys(patch, shape.Keys) {
			at := slices.Index(merged, id)
			if at >= 0 && at < last[id[0]] {
				return fmt.Sprintf("[%d]", i), fmt.Sprintf("a merge would not keep this order for %s, as new entries go first and old ones stay "+
					`as they are; start the list with "- $patch: replace" and give all of it`, id[0])
			}
			last[id[0]] = max(at, last[id[0]])
		}
	}
	given, _ := patch.(map[string]any)
	got, _ := result.(map[string]any)
	for key := range given {
		child, _ := shape.Child(key)
		if field, text := lostOrder(given[key], got[key], child); text != "" {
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

package overlay

import (
	"encoding/json"
	"path"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/nodeseal/nodeseal/render/internal/document"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

// kustomization is a kustomization file, both decoded and as written. Their lists have the same indexes.
type kustomization struct {
	types.Kustomization
	doc *document.Node
	dir string
}

var (
	kustomizationShape = document.ShapeOf(reflect.TypeFor[types.Kustomization]())

	// usable are the fields that a build obeys, or that cannot change its result.
	usable = []string{
		"apiVersion", "kind", "metadata", "namespace", "sortOptions", "resources", "bases", "components",
		"patches", "patchesStrategicMerge", "patchesJson6902", "replacements",
		"namePrefix", "nameSuffix", "labels", "commonLabels", "commonAnnotations", "openapi",
	}
	// advice says what to do instead of a field that is refused.
	advice = map[string]string{
		"configMapGenerator": "a ConfigMap cannot reach a node; use files with from.file",
		"secretGenerator":    "a Secret cannot reach a node from Git",
		"vars":               "use replacements",
		"transformers":       "use patches, labels or replacements",
		"images":             "it would change nothing in these kinds; use a patch",
	}
)

// kustomization reads the kustomization of dir. It is nil if it was found and has a problem.
func (b *builder) kustomization(dir string) (k *kustomization, found bool) {
	var files []tree.Entry
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		name = path.Join(dir, name)
		entry := b.Ask(tree.Request{Path: name})
		if entry.Refusal != "" {
			b.report(document.Pos{File: name}.Problemf("%s", entry.Refusal))
			return nil, true
		}
		if !entry.Missing && !entry.Dir {
			files = append(files, entry)
		}
	}
	if len(files) == 0 {
		return nil, false
	}
	at := document.Pos{File: files[0].Path}
	docs, problem := b.Parsed.Parse(at.File, files[0].Data)
	switch {
	case len(files) > 1:
		b.report(at.Problemf("%s is a kustomization too; keep one", files[1].Path))
	case problem != nil:
		b.report(problem)
	case len(docs) != 1:
		b.report(at.Problemf("a kustomization is one YAML document, and this file has %d", len(docs)))
	default:
		k = &kustomization{doc: docs[0], dir: dir}
		if b.vet(k) {
			return k, true
		}
	}
	return nil, true
}

// vet decodes k and reports whether it can be built.
func (b *builder) vet(k *kustomization) bool {
	before := len(b.Problems)
	for i, key := range k.doc.Keys {
		value := k.doc.Items[i]
		isEmpty := len(value.Items) == 0 && k.doc.TextAt(key) == ""
		if _, known := kustomizationShape.Child(key); known && !isEmpty && !slices.Contains(usable, key) {
			p := document.Problem{Pos: value.Pos, Field: key, Text: "not supported"}
			if advice[key] != "" {
				p.Text += ": " + advice[key]
			}
			b.report(&p)
		}
	}
	if len(b.Problems) > before || !b.decode(k.doc, kustomizationShape, &k.Kustomization) {
		return false
	}
	for _, fault := range k.EnforceFields() {
		b.report(k.doc.Problemf("%s", fault))
	}
	if len(k.OpenAPI) > 0 {
		b.vetOpenAPI(k.dir, k.doc.Get("openapi"))
	}
	return len(b.Problems) == before
}

// vetOpenAPI lets only our own file pass. A build never reads its rules, so with any other file
// plain kustomize would show people something else than the nodes get.
func (b *builder) vetOpenAPI(dir string, field *document.Node) {
	const rule = `openapi: only the path of the file that "nodeseal schema" writes may stand here`
	ref := field.Get("path")
	if ref == nil || len(field.Keys) > 1 {
		b.report(field.Problemf(rule))
		return
	}
	file, ok := b.follow(dir, ref)
	if !ok {
		return
	}
	if outdated, err := b.Kinds.CheckOpenAPI(file.Data); err != nil {
		b.report(ref.Problemf("%s, and %s is not that: %v", rule, file.Path, err))
	} else if outdated {
		b.warn(ref.Problemf(`%s lacks some keyed lists, which plain kustomize would replace whole; "nodeseal schema" renews it`, file.Path))
	}
}

// decode fills one of kustomize's types from doc, strictly.
func (b *builder) decode(doc *document.Node, shape *document.Shape, into any) bool {
	value, problems := doc.Value(shape, "")
	if len(problems) > 0 {
		b.Problems = append(b.Problems, problems...)
		return false
	}
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		b.report(doc.Problemf("%v", err))
	}
	return err == nil
}

// declaresEmpty reports whether k says "resources: []", which a slip of the hand does not.
func (k *kustomization) declaresEmpty() bool {
	resources := k.doc.Get("resources")
	return resources != nil && resources.Kind == yaml.SequenceNode && len(resources.Items) == 0
}

// build adds k's resources to objects, which only a component is given, and transforms them all.
func (b *builder) build(k *kustomization, objects []*Object, asComponent bool, at document.Pos) []*Object {
	if k == nil || !b.enter(k.dir, at) {
		return objects
	}
	defer b.leave()
	if asComponent && k.Kind != types.ComponentKind {
		b.report(at.Problemf("%s is not of kind Component; list it under resources", k.dir))
		return objects
	}
	if !asComponent && k.Kind == types.ComponentKind {
		b.report(at.Problemf("%s is a Component; list it under components", k.dir))
		return objects
	}
	for _, ref := range slices.Concat(k.doc.List("resources"), k.doc.List("bases")) {
		if b.full() {
			return nil
		}
		if entry, ok := b.follow(k.dir, ref); ok && entry.Dir {
			objects = append(objects, b.include(entry, nil, false, ref.Pos)...)
		} else if ok {
			objects = append(objects, b.load(entry)...)
		}
	}
	objects = b.unique(objects)
	for _, ref := range k.doc.List("components") {
		if entry, ok := b.follow(k.dir, ref); ok {
			objects = b.include(entry, objects, true, ref.Pos)
		}
	}
	if b.full() {
		return nil
	}
	return b.transform(k, objects)
}

// include builds a folder that a kustomization names.
func (b *builder) include(dir tree.Entry, objects []*Object, asComponent bool, at document.Pos) []*Object {
	k, found := b.kustomization(dir.Path)
	if !found {
		b.report(at.Problemf("%s has no kustomization.yaml", dir.Path))
	}
	return b.build(k, objects, asComponent, at)
}

package overlay

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/kustomize/api/filters/annotations"
	labelfilter "sigs.k8s.io/kustomize/api/filters/labels"
	"sigs.k8s.io/kustomize/api/filters/prefix"
	"sigs.k8s.io/kustomize/api/filters/suffix"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/resid"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/nodeseal/nodeseal/render/internal/document"
	"github.com/nodeseal/nodeseal/render/internal/kinds"
)

// transform carries out the fields of k in kustomize's order.
func (b *builder) transform(k *kustomization, objects []*Object) []*Object {
	for _, ref := range k.doc.List("patchesStrategicMerge") {
		objects = b.patch(objects, types.Patch{}, ref, b.fileOrInline(k.dir, ref))
	}
	for i, entry := range k.doc.List("patches") {
		objects = b.patch(objects, k.Patches[i], entry, b.patchText(k.dir, entry))
	}
	each := func(f kio.Filter, node *document.Node) {
		for _, o := range objects {
			b.filter(o, f, origin{node, 2})
		}
	}
	b.noteAffixes(k)
	name := types.FieldSpec{Path: types.MetadataNamePath}
	if k.NamePrefix != "" {
		each(prefix.Filter{Prefix: k.NamePrefix, FieldSpec: name}, k.doc.Get("namePrefix"))
	}
	if k.NameSuffix != "" {
		each(suffix.Filter{Suffix: k.NameSuffix, FieldSpec: name}, k.doc.Get("nameSuffix"))
	}
	// includeSelectors and includeTemplates reach only into Kubernetes' own kinds.
	ownLabels := types.FsSlice{{Path: "metadata/labels", CreateIfNotPresent: true}}
	for i, entry := range k.doc.List("labels") {
		if l := k.Labels[i]; len(l.Pairs) > 0 {
			each(labelfilter.Filter{Labels: l.Pairs, FsSlice: slices.Concat(l.FieldSpecs, ownLabels)}, entry.Get("pairs"))
		}
	}
	commonLabels, jsonPatches := k.CommonLabels, k.PatchesJson6902 //nolint:staticcheck // deprecated, but repositories have them
	if len(commonLabels) > 0 {
		each(labelfilter.Filter{Labels: commonLabels, FsSlice: ownLabels}, k.doc.Get("commonLabels"))
	}
	if len(k.CommonAnnotations) > 0 {
		own := types.FsSlice{{Path: "metadata/annotations", CreateIfNotPresent: true}}
		each(annotations.Filter{Annotations: k.CommonAnnotations, FsSlice: own}, k.doc.Get("commonAnnotations"))
	}
	for i, entry := range k.doc.List("patchesJson6902") {
		objects = b.patch(objects, jsonPatches[i], entry, b.patchText(k.dir, entry))
	}
	for i, entry := range k.doc.List("replacements") {
		b.replacements(objects, k.dir, k.Replacements[i], entry)
	}
	return objects
}

func toRNode(value any) *kyaml.RNode { return kyaml.NewRNode(document.ToYAML(value)) }

// quotedValue matches the end of an error in which kustomize prints a value, which may be a password.
var quotedValue = regexp.MustCompile(`(?s)(: node contents:| for value ).*`)

// run calls a filter, some of which panic on input that they do not expect.
func run(f kio.Filter, nodes ...*kyaml.RNode) (out []*kyaml.RNode, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("kustomize cannot do this: %v", fault)
		}
		if err != nil {
			err = errors.New(quotedValue.ReplaceAllString(err.Error(), ""))
		}
	}()
	return f.Filter(nodes)
}

// filter passes o through f. An object that f deletes is left with no Value.
func (b *builder) filter(o *Object, f kio.Filter, from origin) {
	switch out, err := run(f, toRNode(o.Value)); {
	case err != nil:
		b.fault(o, *from.node.Problemf("%v", err))
	case len(out) == 0 || out[0].IsNilOrEmpty():
		o.Value = nil
	default:
		b.update(o, out[0], from)
	}
}

// update gives o the value that a change left in node, and remembers the change.
func (b *builder) update(o *Object, node *kyaml.RNode, from origin) {
	doc, problem := document.FromYAML(node.YNode(), from.node.Pos)
	if problem != nil {
		b.fault(o, *problem)
	} else if b.identified(doc) {
		o.changes = append(o.changes, change{from, o.Value})
		b.set(o, doc)
	}
}

// In kustomize an object answers to its first and its present name in a patch's target, and to
// any that it has had in a replacement's.
func firstOrLastName(o *Object, named func(string) bool) bool {
	return named(o.Name) || len(o.names) > 1 && named(o.names[0])
}

func anyName(o *Object, named func(string) bool) bool { return slices.ContainsFunc(o.names, named) }

// matching returns the objects that a target selects. Its name and kind are regular expressions.
func matching(objects []*Object, target *types.Selector, answers func(*Object, func(string) bool) bool) ([]*Object, error) {
	if target.Namespace != "" && !slices.ContainsFunc(objects, func(o *Object) bool { return o.APIVersion == kinds.BKE }) {
		return nil, errNamespace
	}
	pattern, err := types.NewSelectorRegex(target)
	if err != nil {
		return nil, err
	}
	byLabel, err := labels.Parse(target.LabelSelector)
	if err != nil {
		return nil, err
	}
	byAnnotation, err := labels.Parse(target.AnnotationSelector)
	if err != nil {
		return nil, err
	}
	named := pattern.MatchName
	if target.Name != "" && regexp.QuoteMeta(target.Name) == target.Name {
		named = func(name string) bool { return name == target.Name } // there may be a patch per object
	}
	var selected []*Object
	for _, o := range objects {
		if !answers(o, named) {
			continue
		}
		under := func(apiVersion string) bool {
			group, version := resid.ParseGroupVersion(apiVersion)
			return pattern.MatchGvk(resid.Gvk{Group: group, Version: version, Kind: o.Kind})
		}
		// BKE's kinds are namespaced, so a target may name the namespace that an object was written with.
		if (under(o.APIVersion) || under(kinds.Native(o.APIVersion, o.Kind))) && pattern.MatchNamespace(o.source.TextAt("metadata", "namespace")) &&
			byLabel.Matches(labels.Set(o.metadata("labels"))) && byAnnotation.Matches(labels.Set(o.metadata("annotations"))) {
			selected = append(selected, o)
		}
	}
	return selected, nil
}

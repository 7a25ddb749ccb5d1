package overlay

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/nodeseal/nodeseal/render/internal/document"
	"github.com/nodeseal/nodeseal/render/internal/kinds"
)

var errNamespace = errors.New("these kinds have no namespace; remove it")

// patchText returns the documents that an entry of patches names or holds.
func (b *builder) patchText(dir string, entry *document.Node) []*document.Node {
	switch file, inline := entry.Get("path"), entry.Get("patch"); {
	case (file == nil) == (inline == nil):
		b.report(entry.Problemf("give either path or patch"))
		return nil
	case file != nil:
		return b.documentsOf(dir, file)
	default:
		return b.inline(inline)
	}
}

// fileOrInline returns the documents of an entry of patchesStrategicMerge, which may be either.
func (b *builder) fileOrInline(dir string, ref *document.Node) []*document.Node {
	if strings.Contains(ref.Text, "\n") || strings.HasPrefix(ref.Text, "{") {
		return b.inline(ref)
	}
	return b.documentsOf(dir, ref)
}

func (b *builder) inline(text *document.Node) []*document.Node {
	docs, problem := text.ParseText()
	if problem != nil {
		b.report(problem)
	} else if len(docs) == 0 {
		b.report(text.Problemf("the patch is empty"))
	}
	return docs
}

func (b *builder) documentsOf(dir string, ref *document.Node) []*document.Node {
	file, ok := b.follow(dir, ref)
	if !ok {
		return nil
	}
	if file.Dir {
		b.report(ref.Problemf("%s is a folder, not a file", file.Path))
		return nil
	}
	return b.parse(file, b.refuse)
}

// patch applies one entry of a patch field, and returns the objects that are left.
func (b *builder) patch(objects []*Object, p types.Patch, entry *document.Node, docs []*document.Node) []*Object {
	switch {
	case p.Options != nil && p.Options.AllowKindChange:
		b.report(entry.Problemf("options.allowKindChange is not supported"))
		return objects
	case p.Target != nil && len(docs) > 1:
		b.report(entry.Problemf("a patch with a target is one YAML document, and this one has %d", len(docs)))
		return objects
	}
	for _, doc := range docs {
		if doc.Kind == yaml.ScalarNode {
			b.report(doc.Problemf("a patch is part of an object, or a list of JSON patch operations"))
			continue
		}
		targets := b.targets(objects, p.Target, entry, doc)
		b.judgeDeletions(doc, targets)
		for _, o := range targets {
			if doc.Kind == yaml.SequenceNode {
				b.jsonPatch(o, doc)
			} else {
				b.mergePatch(o, doc, p.Options != nil && p.Options.AllowNameChange)
			}
		}
		objects = slices.DeleteFunc(objects, func(o *Object) bool { return o.Value == nil })
	}
	return objects
}

// targets returns the objects that the patch doc is for.
func (b *builder) targets(objects []*Object, target *types.Selector, entry, doc *document.Node) []*Object {
	if target != nil {
		selected, err := matching(objects, target, firstOrLastName)
		if err != nil {
			b.report(entry.Get("target").Problemf("target: %v", err))
		} else if len(selected) == 0 {
			b.judgeMiss(objects, target, firstOrLastName, entry.Get("target"), "the patch's target")
		}
		return selected
	}
	if doc.Kind == yaml.SequenceNode {
		b.report(entry.Problemf("a JSON patch needs a target"))
		return nil
	}
	if !b.identified(doc) {
		return nil
	}
	apiVersion, kind, name := doc.TextAt("apiVersion"), doc.TextAt("kind"), doc.TextAt("metadata", "name")
	var named []*Object
	for _, o := range objects {
		if slices.Contains(o.names, name) && o.Kind == kind && kinds.Native(o.APIVersion, kind) == kinds.Native(apiVersion, kind) {
			named = append(named, o)
		}
	}
	switch {
	case len(named) > 1:
		b.report(doc.Problemf("the patch fits both %s and %s; give it a target", named[0], named[1]))
		return nil
	case len(named) == 0 && len(b.Problems) == 0: // else its object may be in a file that did not load
		b.report(doc.Problemf("the patch is for %s/%s of %s, which is not among the resources", kind, name, apiVersion))
	}
	return named
}

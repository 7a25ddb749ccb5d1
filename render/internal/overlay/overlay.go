// Package overlay builds a kustomization.
//
// kustomize's own types read it and kustomize's own filters change the objects. Its loader and its
// resource list are not used: the first fetches URLs and runs git, the second costs time quadratic
// in the number of objects, and both forget where a value was written.
package overlay

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/nodeseal/nodeseal/render/internal/document"
	"github.com/nodeseal/nodeseal/render/internal/kinds"
	"github.com/nodeseal/nodeseal/render/internal/tree"
)

const localConfig = konfig.IgnoredByKustomizeAnnotation

// Input is all that a build can reach.
type Input struct {
	Ask        func(tree.Request) tree.Entry
	Kinds      kinds.Set
	MaxObjects int
	// GroupObstacles are those of render.Options.
	GroupObstacles map[string]string
	// Parsed may be nil.
	Parsed *document.Cache
}

// Output is a finished build. With Problems, Objects is only good for finding more.
type Output struct {
	Objects  []*Object
	Problems []document.Problem
	// Refusals leave Objects whole, and stop only a commit that goes forward.
	Refusals []document.Problem
	Warnings []document.Problem
	// Outside says that a kustomization names something above the repository's root.
	Outside bool
}

type builder struct {
	Input
	Output
	loaded int      // objects read so far
	open   []string // folders being built, outermost first
	// builtIn maps what prefixes and suffixes have made of a built-in group's name to that name.
	builtIn map[string]string
}

// Build builds the overlay in dir, a clean path from the repository's root.
func Build(in Input, dir string) Output {
	b := &builder{Input: in}
	at := document.Pos{File: dir}
	root, ok := b.find(tree.Request{Path: dir}, at)
	if !ok {
		return b.Output
	}
	if !root.Dir {
		b.report(at.Problemf("is a file; name the overlay's folder"))
		return b.Output
	}
	var objects []*Object
	k, found := b.kustomization(root.Path)
	if found {
		objects = b.build(k, nil, false, at)
	} else {
		objects = b.plainFolder(root.Path, at)
	}
	b.Objects = b.dropLocal(b.unique(objects))
	b.settleGroups()
	b.judgeOnlyGroups(at)
	if k != nil && k.declaresEmpty() {
		return b.Output
	}
	if len(b.Objects) == 0 && len(b.Problems) == 0 {
		b.report(at.Problemf(`renders no objects; to take every setting off the nodes, write "resources: []" in its kustomization`))
	}
	return b.Output
}

func (b *builder) report(p *document.Problem) { b.Problems = append(b.Problems, *p) }

func (b *builder) refuse(p *document.Problem) { b.Refusals = append(b.Refusals, *p) }

func (b *builder) warn(p *document.Problem) { b.Warnings = append(b.Warnings, *p) }

func (b *builder) full() bool { return b.loaded > b.MaxObjects }

// find returns what a path holds, or reports at pos why it cannot be had.
func (b *builder) find(req tree.Request, at document.Pos) (tree.Entry, bool) {
	entry := b.Ask(req)
	switch {
	case entry.Refusal != "":
		b.report(at.Problemf("%s", entry.Refusal))
	case entry.Missing && at.File == req.Path:
		b.report(at.Problemf("does not exist"))
	case entry.Missing:
		b.report(at.Problemf("%s does not exist", req.Path))
	default:
		return entry, true
	}
	return entry, false
}

// remote matches what plain kustomize would fetch.
var remote = regexp.MustCompile(`(?i)://|^git::|^github\.com[/:]|^[^/@]+@[^/]+:|^git@|\?ref=`)

// follow returns what a kustomization in dir names.
func (b *builder) follow(dir string, ref *document.Node) (tree.Entry, bool) {
	name := path.Join(dir, ref.Text)
	switch {
	case remote.MatchString(ref.Text): // not quoted: a URL may hold a token
		b.report(ref.Problemf("a remote address is refused, since only the signed commit may reach a node; copy the files into the repository"))
	case ref.Text == "" || path.IsAbs(ref.Text):
		b.report(ref.Problemf("%q must be a path from the kustomization's folder", ref.Text))
	case name == ".." || strings.HasPrefix(name, "../"):
		b.Outside = true
		b.report(ref.Problemf("%s leaves the repository", ref.Text))
	default:
		return b.find(tree.Request{Path: name}, ref.Pos)
	}
	return tree.Entry{}, false
}

// parse returns the documents of a file, with each List replaced by its items. It tells ifEmpty of a file with none.
func (b *builder) parse(file tree.Entry, ifEmpty func(*document.Problem)) []*document.Node {
	docs, problem := b.Parsed.Parse(file.Path, file.Data)
	if problem != nil {
		b.report(problem)
	} else if len(docs) == 0 {
		ifEmpty(document.Pos{File: file.Path}.Problemf("the file is empty; bring back what it lost, or take it out of the overlay"))
	}
	var flat []*document.Node
	for _, doc := range docs {
		if items := doc.Get("items"); items != nil && items.Kind == yaml.SequenceNode && strings.HasSuffix(doc.TextAt("kind"), "List") {
			flat = append(flat, items.Items...)
		} else {
			flat = append(flat, doc)
		}
	}
	return flat
}

// load returns the objects of a resource file. One with nothing in it was cut short, while one
// with only comments is somebody's work.
func (b *builder) load(file tree.Entry) []*Object {
	ifEmpty := b.warn
	if len(bytes.Trim(file.Data, "\ufeff \t\r\n")) == 0 {
		ifEmpty = b.refuse
	}
	var objects []*Object
	for _, doc := range b.parse(file, ifEmpty) {
		if !b.identified(doc) {
			continue
		}
		if b.loaded++; b.full() {
			b.report(doc.Problemf("the overlay is over the limit of %d objects; --max-objects raises it", b.MaxObjects))
			break
		}
		o := &Object{source: doc}
		b.set(o, doc)
		objects = append(objects, o)
	}
	return objects
}

// identified reports whether doc says which object it is.
func (b *builder) identified(doc *document.Node) bool {
	for _, keys := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}} {
		if doc.TextAt(keys...) != "" {
			continue
		}
		if doc.Get("resources") != nil {
			b.report(doc.Problemf("a kustomization must be named kustomization.yaml, and is listed by its folder"))
		} else {
			b.report(doc.Problemf("%s is missing; an object needs apiVersion, kind and metadata.name", strings.Join(keys, ".")))
		}
		return false
	}
	return true
}

// enter marks a folder as being built, until leave. It refuses one that includes itself.
func (b *builder) enter(dir string, at document.Pos) bool {
	if slices.Contains(b.open, dir) {
		b.report(at.Problemf("folders include each other in a loop: %s -> %s", strings.Join(b.open, " -> "), dir))
		return false
	}
	b.open = append(b.open, dir)
	return true
}

func (b *builder) leave() { b.open = b.open[:len(b.open)-1] }

// plainFolder loads the YAML files in and below dir. A folder with a kustomization is built instead.
func (b *builder) plainFolder(dir string, at document.Pos) []*Object {
	if !b.enter(dir, at) {
		return nil
	}
	defer b.leave()
	var objects []*Object
	for _, name := range b.Ask(tree.Request{Path: dir, List: true}).Names {
		if b.full() {
			break
		}
		// Listing a file reads nothing, which suits a link to a README.
		req := tree.Request{Path: path.Join(dir, name), List: !tree.IsManifest(name)}
		at := document.Pos{File: req.Path}
		if req.List && b.Ask(req).Missing {
			continue
		}
		switch entry, ok := b.find(req, at); {
		case ok && entry.Dir:
			if k, found := b.kustomization(entry.Path); found {
				objects = append(objects, b.build(k, nil, false, at)...)
			} else {
				objects = append(objects, b.plainFolder(entry.Path, at)...)
			}
		case ok && !req.List:
			objects = append(objects, b.load(entry)...)
		}
	}
	return objects
}

// unique reports and drops each object whose kind and name an earlier one has.
func (b *builder) unique(objects []*Object) []*Object {
	seen := make(map[[3]string]*Object, len(objects))
	return slices.DeleteFunc(objects, func(o *Object) bool {
		id := [3]string{kinds.Native(o.APIVersion, o.Kind), o.Kind, o.Name}
		first := seen[id]
		switch {
		case first == nil:
			seen[id] = o
		case first.Pos() == o.Pos():
			b.report(o.Pos().Problemf("%s is included twice", o))
		default:
			b.report(o.Pos().Problemf("%s is also defined at %s; to change it, list this file under patches", o, first.Pos()))
		}
		return first != nil
	})
}

// dropLocal drops the objects that only feed replacements.
func (b *builder) dropLocal(objects []*Object) []*Object {
	return slices.DeleteFunc(objects, func(o *Object) bool {
		if o.isLocal() && o.shape != nil {
			b.warn(o.Pos().Problemf("%s is left out, as it has the annotation %s", o, localConfig))
		}
		return o.isLocal()
	})
}

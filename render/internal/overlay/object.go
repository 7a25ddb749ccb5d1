package overlay

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeseal/nodeseal/render/internal/document"
)

// Object is one resource, with enough of its past to say where each value was written.
type Object struct {
	// Value is the object as JSON.
	Value                  map[string]any
	APIVersion, Kind, Name string
	// Faulty says that a problem was reported and Value lacks something, so more checks would mislead.
	Faulty bool

	shape   *document.Shape
	source  *document.Node
	names   []string // all that it has had, in order; a patch may use an old one
	changes []change
}

// origin is the text that asks for a change. Its node stands for the place that is depth steps into the object.
type origin struct {
	node  *document.Node
	depth int
}

type change struct {
	origin
	before map[string]any
}

func (o *Object) String() string { return o.Kind + "/" + o.Name }

// Pos is where the object is defined.
func (o *Object) Pos() document.Pos { return o.source.Pos }

// Problem places a fault of a field at the text that last changed it.
func (o *Object) Problem(field, text string) document.Problem {
	return document.Problem{Pos: o.blame(document.PathOf(field, o.Value, o.shape)), Object: o.String(), Field: field, Text: text}
}

func (o *Object) blame(path document.Path) document.Pos {
	now := path.In(o.Value)
	for i := len(o.changes) - 1; i >= 0 && len(path) > 0; i-- {
		if c := o.changes[i]; !reflect.DeepEqual(path.In(c.before), now) {
			return c.node.Find(path[min(c.depth, len(path)):])
		}
	}
	return o.source.Find(path)
}

// metadata returns the labels or the annotations.
func (o *Object) metadata(field string) map[string]string {
	pairs, _, _ := unstructured.NestedStringMap(o.Value, "metadata", field) // only a foreign kind can hold anything else
	return pairs
}

// set gives o the value that doc holds.
func (b *builder) set(o *Object, doc *document.Node) {
	name := doc.TextAt("metadata", "name")
	if o.Name != name {
		o.names = append(o.names, name)
	}
	o.APIVersion, o.Kind, o.Name = doc.TextAt("apiVersion"), doc.TextAt("kind"), name
	o.shape = b.Kinds.Shape(o.APIVersion, o.Kind)
	value, problems := doc.Value(o.shape, "")
	o.Value, _ = value.(map[string]any)
	// A foreign object that is not local will be refused for its kind, whatever its fields.
	if o.shape != nil || o.isLocal() {
		b.fault(o, problems...)
	}
}

// isLocal reports whether o only feeds replacements.
func (o *Object) isLocal() bool {
	value, found, _ := unstructured.NestedFieldNoCopy(o.Value, "metadata", "annotations", localConfig)
	return found && value != "false" && value != false
}

// fault reports problems inside o.
func (b *builder) fault(o *Object, problems ...document.Problem) {
	for _, p := range problems {
		p.Object, o.Faulty = o.String(), true
		b.report(&p)
	}
}

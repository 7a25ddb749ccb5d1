package desired

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

var errTooLarge = errors.New("one node's desired state is limited to 1 MiB, which is what the API server can store")

// Fleet is a set of objects, ready to be asked about nodes. It is not safe for concurrent use.
type Fleet struct {
	groups []*object // by order, then name
	scopes []*scope
	// classes holds one answer for all the nodes that have the same group and objects.
	classes map[string]*Desired
	copier  Copier
}

// scope holds the objects that share a selector.
type scope struct {
	selector labels.Selector
	objects  []*object
}

// Desired is what a class of like nodes must have. It is shared, so do not change it.
type Desired struct {
	Group string
	// Objects select the node, sorted by kind and name.
	Objects []Ref
	// Sources applied those objects or the group, sorted.
	Sources []string

	// Err says why there is no state; the fields below it are then empty.
	Err      error
	State    v1alpha1.NodeState
	Revision string
	// Owners holds, for each setting, the objects whose value won.
	Owners map[Setting][]Ref
}

// Compile reads objects. The Fleet can be used even beside an error: an invalid object then gives
// an error to the nodes that it selects.
func Compile(objects []v1alpha1.Object) (*Fleet, error) {
	f := &Fleet{classes: map[string]*Desired{}}
	scopes := map[string]*scope{}
	var errs []error
	for _, obj := range objects {
		o := read(obj)
		errs = append(errs, o.err())
		if o.Kind == v1alpha1.ApplyGroupKind {
			f.groups = append(f.groups, o)
			continue
		}
		key := o.selector.String()
		if scopes[key] == nil {
			scopes[key] = &scope{selector: o.selector}
			f.scopes = append(f.scopes, scopes[key])
		}
		scopes[key].objects = append(scopes[key].objects, o)
	}
	slices.SortFunc(f.groups, func(a, b *object) int { return cmp.Or(cmp.Compare(a.order, b.order), byRef(a, b)) })
	return f, errors.Join(errs...)
}

func byRef(a, b *object) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }

func (o *object) err() error {
	if len(o.errs) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %w", o.Ref, o.errs.ToAggregate())
}

// For returns a node's group and desired state.
func (f *Fleet) For(n Node) *Desired {
	group := f.groupOf(n)
	var set labels.Labels = grouped{n.Labels, group}

	class := append([]byte(group), 0)
	var matched []*scope
	for i, s := range f.scopes {
		if s.selector.Matches(set) {
			class = binary.AppendUvarint(class, uint64(i))
			matched = append(matched, s)
		}
	}
	d := f.classes[string(class)]
	if d == nil {
		d = f.desire(group, objectsOf(matched))
		f.classes[string(class)] = d
	}
	return d
}

// grouped is a node's labels with its group among them.
type grouped struct {
	labels labels.Set
	group  string
}

func (g grouped) Lookup(key string) (string, bool) {
	if key == v1alpha1.ApplyGroupLabel {
		return g.group, true
	}
	return g.labels.Lookup(key)
}

func (g grouped) Has(key string) bool {
	_, has := g.Lookup(key)
	return has
}

func (g grouped) Get(key string) string {
	value, _ := g.Lookup(key)
	return value
}

func objectsOf(scopes []*scope) []*object {
	var objects []*object
	for _, s := range scopes {
		objects = append(objects, s.objects...)
	}
	slices.SortFunc(objects, byRef)
	return objects
}

func (f *Fleet) desire(group string, objects []*object) *Desired {
	d := &Desired{Group: group}
	for _, o := range objects {
		d.Objects = append(d.Objects, o.Ref)
	}
	concerned := slices.Clone(objects)
	if g := f.group(group); g != nil {
		concerned = append(concerned, g)
	}
	for _, o := range concerned {
		d.Err = cmp.Or(d.Err, o.err())
		if o.source != "" && !slices.Contains(d.Sources, o.source) {
			d.Sources = append(d.Sources, o.source)
		}
	}
	slices.Sort(d.Sources)
	if d.Err != nil {
		return d
	}

	winners, err := contest(objects)
	if err != nil {
		d.Err = err
		return d
	}
	state, owners := Empty(), make(map[Setting][]Ref, len(winners))
	for setting, w := range winners {
		var a assignment
		a, owners[setting] = w.settled()
		a.addTo(&state)
	}
	canonicalize(&state)
	if f.copier != nil {
		if d.Err = nameCopies(&state, f.copier); d.Err != nil {
			return d
		}
	}
	if n := size(state); n > MaxSize {
		d.Err = fmt.Errorf("%d bytes: %w", n, errTooLarge)
		return d
	}
	d.State, d.Revision, d.Owners = state, Digest(state), owners
	return d
}

// CertainConflict finds, with no nodes to look at, a conflict that every node of some selector
// would have: among the objects with that selector and those whose selectors it implies.
func (f *Fleet) CertainConflict() error {
	for _, implied := range f.implications {
		if _, err := contest(objectsOf(implied)); err != nil {
			return err
		}
	}
	return nil
}

// implications yields each scope with those whose selectors its own implies, itself among them.
func (f *Fleet) implications(yield func(*scope, []*scope) bool) {
	// A selector can only imply those whose rarest requirement it has, which spares comparing all pairs.
	requirements := make(map[*scope][]string, len(f.scopes))
	uses := map[string]int{}
	for _, s := range f.scopes {
		all, _ := s.selector.Requirements()
		for _, r := range all {
			requirements[s] = append(requirements[s], r.String())
		}
		slices.Sort(requirements[s])
		requirements[s] = slices.Compact(requirements[s])
		for _, r := range requirements[s] {
			uses[r]++
		}
	}
	byRarest := map[string][]*scope{}
	for _, s := range f.scopes {
		rarest := ""
		if len(requirements[s]) > 0 {
			rarest = slices.MinFunc(requirements[s], func(a, b string) int { return uses[a] - uses[b] })
		}
		byRarest[rarest] = append(byRarest[rarest], s)
	}
	for _, s := range f.scopes {
		implied := slices.Clone(byRarest[""])
		for _, r := range requirements[s] {
			for _, other := range byRarest[r] {
				lacking := func(r string) bool { return !slices.Contains(requirements[s], r) }
				if !slices.ContainsFunc(requirements[other], lacking) {
					implied = append(implied, other)
				}
			}
		}
		if !yield(s, implied) {
			return
		}
	}
}

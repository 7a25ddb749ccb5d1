package desired

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// SizeError reports objects that together are more than one node's state may hold.
type SizeError struct {
	// Objects are the largest of them, the very largest first.
	Objects []Ref
	// Selector matches the nodes concerned. It is empty if that is every node.
	Selector string
	// Bytes is the least that such a node would get.
	Bytes int
}

func (e *SizeError) Error() string {
	names := make([]string, len(e.Objects))
	for i, ref := range e.Objects {
		names[i] = ref.String()
	}
	nodes := "every node"
	if e.Selector != "" {
		nodes = "a node with " + e.Selector
	}
	return fmt.Sprintf("%s would get %d bytes, most of them from %s: %v", nodes, e.Bytes, strings.Join(names, ", "), errTooLarge)
}

// CertainExcess finds, with no nodes to look at, objects that are too large for every node. A setting
// that an object with a selector may override is not counted. Conflicts are CertainConflict's business.
func (f *Fleet) CertainExcess() *SizeError {
	var everywhere []*scope
	overriding := map[Setting]int32{}
	for _, s := range f.scopes {
		if s.selector.Empty() {
			everywhere = append(everywhere, s)
			continue
		}
		for _, o := range s.objects {
			for _, a := range o.settings {
				if priority, known := overriding[a.Setting]; !known || o.priority > priority {
					overriding[a.Setting] = o.priority
				}
			}
		}
	}
	winners, _ := contest(objectsOf(everywhere))
	maps.DeleteFunc(winners, func(s Setting, w *winner) bool {
		priority, contested := overriding[s]
		return contested && priority > w.priority
	})
	state := Empty()
	for _, w := range winners {
		a, _ := w.settled()
		a.addTo(&state)
	}
	canonicalize(&state)
	if n := size(state); n > MaxSize {
		return &SizeError{Objects: largest(winners), Bytes: n}
	}
	return nil
}

// PossibleExcess finds a selector whose nodes, if there are any, would get too much file content.
// It adds up lengths and builds no state, so that thousands of selectors cost little.
func (f *Fleet) PossibleExcess() *SizeError {
	content := make(map[*scope]int, len(f.scopes))
	for _, s := range f.scopes {
		for _, o := range s.objects {
			for _, a := range o.settings {
				content[s] += a.contentSize()
			}
		}
	}
	for s, implied := range f.implications {
		most := 0
		for _, other := range implied {
			most += content[other]
		}
		if most <= MaxSize || s.selector.Empty() {
			continue
		}
		winners, _ := contest(objectsOf(implied))
		n := 0
		for _, w := range winners {
			a, _ := w.settled()
			n += a.contentSize()
		}
		if n > MaxSize {
			return &SizeError{Objects: largest(winners), Selector: s.selector.String(), Bytes: n}
		}
	}
	return nil
}

func (a assignment) contentSize() int {
	if a.file == nil {
		return 0
	}
	return len(a.file.Content)
}

// largest returns the few objects that give the most to a state.
func largest(winners map[Setting]*winner) []Ref {
	const few = 3
	sizes := map[Ref]int{}
	for _, w := range winners {
		a, owners := w.settled()
		alone := Empty()
		a.addTo(&alone)
		sizes[owners[0]] += size(alone)
	}
	refs := slices.SortedFunc(maps.Keys(sizes), func(a, b Ref) int {
		return cmp.Or(sizes[b]-sizes[a], strings.Compare(a.String(), b.String()))
	})
	return refs[:min(len(refs), few)]
}

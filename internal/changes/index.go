package changes

import (
	"encoding/binary"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// index is what is worked out from a History when it is first needed. Its numbers are places in Spans.
type index struct {
	byChange map[Change][]int
	// standing holds the settings that some object assigns at present.
	standing map[uint64]bool
	// amendedAt holds, for each edit, the latest edit to any setting that it touched.
	amendedAt map[int64]int64

	// byLabel holds the scopes that need one label to have one value, and unkeyed the rest. With an
	// object for each host, trying every selector on every node would cost the square of the fleet.
	byLabel map[string]map[string][]*scope
	unkeyed []*scope
	pasts   map[string]*Past
}

// scope holds the spans that share a selector, by setting.
type scope struct {
	id       int
	selector labels.Selector
	spans    map[uint64][]*Span
}

func (h *History) index() *index {
	if h.memo != nil {
		return h.memo
	}
	x := &index{byChange: map[Change][]int{}, standing: map[uint64]bool{}, amendedAt: map[int64]int64{}, pasts: map[string]*Past{}}
	scopes, touchedAt := map[string]*scope{}, map[uint64]int64{}
	for i := range h.Spans {
		s := &h.Spans[i]
		x.byChange[s.Change] = append(x.byChange[s.Change], i)
		if s.Until == 0 {
			x.standing[s.Setting] = true
		}
		if scopes[s.Selector] == nil {
			scopes[s.Selector] = x.addScope(len(scopes), s.Selector)
		}
		scopes[s.Selector].spans[s.Setting] = append(scopes[s.Selector].spans[s.Setting], s)
		touchedAt[s.Setting] = max(touchedAt[s.Setting], s.Since, s.Until)
	}
	for _, s := range h.Spans {
		x.amendedAt[s.Since] = max(x.amendedAt[s.Since], touchedAt[s.Setting])
		if s.Until != 0 {
			x.amendedAt[s.Until] = max(x.amendedAt[s.Until], touchedAt[s.Setting])
		}
	}
	h.memo = x
	return x
}

func (x *index) addScope(id int, text string) *scope {
	s := &scope{id: id, selector: labels.Everything(), spans: map[uint64][]*Span{}}
	if text != "" {
		var err error
		if s.selector, err = labels.Parse(text); err != nil {
			return s // no node is asked about it
		}
	}
	requirements, _ := s.selector.Requirements()
	for _, r := range requirements {
		if op := r.Operator(); op != selection.Equals && op != selection.DoubleEquals && op != selection.In {
			continue
		}
		if x.byLabel == nil {
			x.byLabel = map[string]map[string][]*scope{}
		}
		if x.byLabel[r.Key()] == nil {
			x.byLabel[r.Key()] = map[string][]*scope{}
		}
		for value := range r.Values() {
			x.byLabel[r.Key()][value] = append(x.byLabel[r.Key()][value], s)
		}
		return s
	}
	x.unkeyed = append(x.unkeyed, s)
	return s
}

// Of returns the past of a node with these labels, which like nodes share.
func (h *History) Of(node labels.Labels) *Past {
	x := h.index()
	scopes := slices.Clone(x.unkeyed)
	for key, byValue := range x.byLabel {
		if value, has := node.Lookup(key); has {
			scopes = append(scopes, byValue[value]...)
		}
	}
	scopes = slices.DeleteFunc(scopes, func(s *scope) bool { return !s.selector.Matches(node) })
	slices.SortFunc(scopes, func(a, b *scope) int { return a.id - b.id })

	var class []byte
	for _, s := range scopes {
		class = binary.AppendUvarint(class, uint64(s.id))
	}
	if x.pasts[string(class)] == nil {
		x.pasts[string(class)] = &Past{history: h, scopes: scopes}
	}
	return x.pasts[string(class)]
}

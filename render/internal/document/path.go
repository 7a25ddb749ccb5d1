package document

import (
	"slices"
	"strconv"
	"strings"
)

// Path leads to a place in an object. It finds an entry of a keyed list by its keys, so it leads
// to the same place in a patch, and in the object as it was before the patch.
type Path []step

type step struct {
	key     string
	isIndex bool
	index   int
	entry   map[string]string
}

// PathOf follows a field as Kubernetes names it (spec.files[2].mode, spec.param[a.b] or
// spec.param.a.b) through value, as far as it exists.
func PathOf(field string, value any, s *Shape) Path {
	var path Path
	for field != "" {
		var next step
		var found bool
		if next, field, found = firstStep(strings.TrimPrefix(field, "."), value, s); !found {
			break
		}
		path = append(path, next)
		value = Path{next}.In(value)
		s, _ = s.Child(next.key)
	}
	return path
}

func firstStep(field string, value any, s *Shape) (first step, rest string, found bool) {
	switch v := value.(type) {
	case map[string]any:
		for key := range v { // keys may hold dots, so the longest wins
			for _, spelling := range []string{key, "[" + key + "]"} {
				after, ok := strings.CutPrefix(field, spelling)
				if ok && (after == "" || after[0] == '.' || after[0] == '[') && (!found || len(key) > len(first.key)) {
					first, rest, found = step{key: key}, after, true
				}
			}
		}
	case []any:
		digits, after, _ := strings.Cut(strings.TrimPrefix(field, "["), "]")
		i, err := strconv.Atoi(digits)
		if err != nil || i < 0 || i >= len(v) {
			break
		}
		first, rest, found = step{isIndex: true, index: i}, after, true
		if s != nil && len(s.Keys) > 0 {
			first.entry = map[string]string{}
			for _, key := range s.Keys {
				first.entry[key] = textAt(v[i], key)
			}
		}
	}
	return first, rest, found
}

func textAt(value any, key string) string {
	fields, _ := value.(map[string]any)
	text, _ := fields[key].(string)
	return text
}

// pick returns the entry of a list that s leads to.
func pick[T any](s step, items []T, text func(T, string) string) (none T) {
	i := s.index
	if s.entry != nil {
		i = slices.IndexFunc(items, func(item T) bool {
			for key, want := range s.entry {
				if text(item, key) != want {
					return false
				}
			}
			return true
		})
	}
	if i < 0 || i >= len(items) {
		return none
	}
	return items[i]
}

// In returns what value holds at p, or nil.
func (p Path) In(value any) any {
	for _, s := range p {
		if s.isIndex {
			items, _ := value.([]any)
			value = pick(s, items, textAt)
		} else {
			fields, _ := value.(map[string]any)
			value = fields[s.key]
		}
	}
	return value
}

// Find returns the position of the deepest node on the way along p.
func (n *Node) Find(p Path) Pos {
	for _, s := range p {
		next := n.Get(s.key)
		if s.isIndex {
			next = pick(s, n.Items, func(item *Node, key string) string { return item.TextAt(key) })
		}
		if next == nil {
			break
		}
		n = next
	}
	return n.Pos
}

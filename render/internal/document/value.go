package document

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Directive is the key by which a merge patch deletes or replaces instead of merging.
const Directive = "$patch"

// Value returns n as a JSON value of shape s, less whatever has a Problem. Where s takes a string,
// a number or a boolean is its text as typed. Fields are named from field down.
func (n *Node) Value(s *Shape, field string) (any, []Problem) {
	var c converter
	value, _ := c.value(n, s, field)
	return value, c.problems
}

// Patch is Value for a merge patch, where null and directives have a meaning.
func (n *Node) Patch(s *Shape) (any, []Problem) {
	c := converter{patch: true}
	value, _ := c.value(n, s, "")
	return value, c.problems
}

type converter struct {
	patch    bool
	problems []Problem
}

func (c *converter) refuse(n *Node, field, format string, args ...any) (any, bool) {
	c.problems = append(c.problems, Problem{Pos: n.Pos, Field: field, Text: fmt.Sprintf(format, args...)})
	return nil, false
}

var wanted = map[Type]string{
	String: "text", Integer: "a whole number", Number: "a number", Boolean: "true or false",
	IntOrString: "a whole number or text", Struct: "a map", Map: "a map", List: "a list",
}

// value reports false for what is left out.
func (c *converter) value(n *Node, s *Shape, field string) (any, bool) {
	switch t := s.typ(); {
	case t == Ignored:
		return nil, false
	case n.IsNull():
		return c.null(n, t, field)
	case n.Kind == yaml.MappingNode && (t == Any || t == Struct || t == Map):
		return c.fields(n, s, field), true
	case n.Kind == yaml.SequenceNode && (t == Any || t == List):
		return c.list(n, s, field), true
	case n.Kind == yaml.ScalarNode && t != Any && t < Struct && s.References && strings.Contains(n.Text, "${"):
		return n.Text, true
	case n.Kind == yaml.ScalarNode && t < Struct:
		value, fault := n.scalar(t)
		if i, ok := value.(int64); ok && s != nil && s.Int32 && i != int64(int32(i)) {
			fault = "does not fit in 32 bits"
		}
		if fault != "" {
			return c.refuse(n, field, "%s", fault)
		}
		return value, true
	case t == String:
		return c.refuse(n, field, "must be text; put it in quotes")
	default:
		return c.refuse(n, field, "must be %s", wanted[t])
	}
}

// null is strict, since a forgotten value must not widen a selector or delete a base's list.
func (c *converter) null(n *Node, t Type, field string) (any, bool) {
	switch {
	case c.patch && n.Text == "":
		return c.refuse(n, field, "has no value; write null to delete it, or remove the line")
	case c.patch:
		return nil, true
	case t == String:
		return c.refuse(n, field, "has no value; give one (%q in quotes, if that is the text), or remove the line", n.Text)
	case t != Any && t < Struct:
		return c.refuse(n, field, "has no value; give one, or remove the line")
	}
	return nil, false
}

func (c *converter) fields(n *Node, s *Shape, parent string) map[string]any {
	if parent != "" {
		parent += "."
	}
	fields := make(map[string]any, len(n.Keys))
	for i, key := range n.Keys {
		item, field := n.Items[i], parent+key
		child, known := s.Child(key)
		switch {
		case n.style&yaml.FlowStyle != 0 && item.IsNull() && item.Text == "" && (!known || s.typ() != Struct):
			// The key is not named: it may be a password that lost its space, or its part after a comma.
			c.refuse(item, strings.TrimSuffix(parent, "."), "an entry in { } has no value; put a space after each colon, and text with a comma in quotes")
		case key == Directive && !c.patch:
			c.refuse(item, field, "has a meaning only in a merge patch")
		case key == Directive && !slices.Contains([]string{"delete", "replace", "merge"}, item.Text):
			c.refuse(item, field, "must be delete, replace or merge")
		case key == Directive:
			fields[key] = item.Text
		case !known:
			c.refuse(item, field, "%s", s.Unknown(key))
		default:
			if value, ok := c.value(item, child, field); ok {
				fields[key] = value
			}
		}
	}
	return fields
}

func (c *converter) list(n *Node, s *Shape, parent string) []any {
	elem, _ := s.Child("")
	items := make([]any, 0, len(n.Items))
	for i, item := range n.Items {
		field := parent + "[" + strconv.Itoa(i) + "]"
		switch {
		case item.IsNull():
			c.refuse(item, field, "the entry is empty")
		case c.patch && item.isDirective():
			items = append(items, c.fields(item, nil, field))
		default:
			if value, ok := c.value(item, elem, field); ok {
				items = append(items, value)
			}
		}
	}
	if s != nil && len(s.Keys) > 0 {
		c.checkKeys(n, s.Keys, parent)
	}
	return items
}

// isDirective reports whether a list entry is about the whole list.
func (n *Node) isDirective() bool { return len(n.Keys) == 1 && n.Keys[0] == Directive }

// checkKeys refuses what a merge by key would lose without a word.
func (c *converter) checkKeys(list *Node, keys []string, parent string) {
	if c.patch && len(list.Items) == 0 {
		c.refuse(list, parent, "[] changes nothing, as this list merges by key; write null to clear it")
	}
	lines := make(map[string]int, len(list.Items))
	for i, item := range list.Items {
		if item.Kind != yaml.MappingNode || c.patch && item.isDirective() && item.Items[0].Text != "delete" {
			continue
		}
		field, id := parent+"["+strconv.Itoa(i)+"]", make([]string, len(keys))
		for k, key := range keys {
			id[k] = item.TextAt(key)
		}
		if c.patch && item.TextAt(Directive) == "replace" {
			c.refuse(item, field, "kustomize ignores $patch: replace in an entry; set the fields that should go to null")
		}
		first, repeated := lines[strings.Join(id, "\n")]
		if k := slices.Index(id, ""); k >= 0 {
			c.refuse(item, field, "the entry has no %s; each entry of this list is known by its %s", keys[k], strings.Join(keys, " and "))
		} else if repeated {
			c.refuse(item, field, "the entry on line %d has the same %s", first, strings.Join(keys, " and "))
		}
		lines[strings.Join(id, "\n")] = item.Line
	}
}

var (
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)
	// YAML 1.1, which kubectl reads, has more booleans than true and false.
	booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
)

// scalar returns n as type t, or else what is wrong with it.
func (n *Node) scalar(t Type) (value any, fault string) {
	if t == String {
		return n.Text, ""
	}
	truth, isBoolean := booleans[strings.ToLower(n.Text)]
	isBoolean = isBoolean && (n.tag == "!!bool" || n.style == 0)
	number, isNumber := n.number()
	_, isWhole := number.(int64)
	switch {
	case t == Boolean && isBoolean, t == Any && isBoolean && n.tag == "!!bool":
		return truth, ""
	case t == Any && isBoolean:
		return nil, fmt.Sprintf("%s can be a boolean or text; write %t, or put it in quotes", n.Text, truth)
	case t == Any && isNumber && fmt.Sprint(number) != n.Text:
		return nil, fmt.Sprintf("%s would become %v; write that, or put it in quotes", n.Text, number)
	case t != Boolean && isNumber && leadingZero.MatchString(n.Text):
		return nil, fmt.Sprintf("%s can be octal or decimal; remove the leading zero", n.Text)
	case isNumber && (t == Any || t == Number), isWhole && (t == Integer || t == IntOrString):
		return number, ""
	case t == Any || t == IntOrString:
		return n.Text, ""
	case n.style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return nil, "must be " + wanted[t] + ", with no quotes"
	}
	return nil, "must be " + wanted[t]
}

// number returns an int64, or a float64 that JSON can hold.
func (n *Node) number() (any, bool) {
	if n.tag != "!!int" && n.tag != "!!float" {
		return nil, false
	}
	text := strings.ReplaceAll(n.Text, "_", "")
	if i, err := strconv.ParseInt(text, 0, 64); err == nil {
		return i, true
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(f, 0) || math.IsNaN(f) {
		return nil, false
	}
	if f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return int64(f), true
	}
	return f, true
}

// ToYAML turns a JSON value into the tree that kustomize's filters work on. Every scalar has
// its tag, so its type outlives a filter that copies quoting from one value to another.
func ToYAML(value any) *yaml.Node {
	switch v := value.(type) {
	case map[string]any:
		y := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			y.Content = append(y.Content, ToYAML(key), ToYAML(v[key]))
		}
		return y
	case []any:
		y := &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq"}
		for _, item := range v {
			y.Content = append(y.Content, ToYAML(item))
		}
		return y
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: v, Style: yaml.DoubleQuotedStyle}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: fmt.Sprint(v)}
	case int64:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: fmt.Sprint(v)}
	case float64:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!float", Value: fmt.Sprint(v)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
}

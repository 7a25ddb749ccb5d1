// Package document reads YAML as people write it: each value keeps its file, its line and its
// text as typed until a Shape says what type it has.
package document

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 100
	// A document's weight is its text plus nodeWeight for each value, with aliases expanded. The
	// documents of a file may weigh spareWeight more than the densest file of that size without aliases.
	nodeWeight  = 16
	spareWeight = 4 << 20

	noBreakSpace  = "\u00a0" // comes with text copied from a web page
	noBreakAdvice = "the line has a no-break space (U+00A0); type a plain one"
)

// Node is a YAML value with its aliases and merge keys resolved. Nodes are never changed.
type Node struct {
	// Pos of a map's value is that of its key.
	Pos
	Kind yaml.Kind
	// Text is a scalar as typed, less its quoting.
	Text string
	// Keys are a map's, in the order of Items.
	Keys  []string
	Items []*Node

	tag           string
	style         yaml.Style
	weight, depth int
}

// Parse returns the documents of a file, less the empty ones. It refuses duplicate keys and
// aliases that loop or multiply, in time linear in the size of the file.
func Parse(file string, data []byte) ([]*Node, *Problem) {
	return parse(data, func(line int) Pos { return Pos{file, line} })
}

// ParseText parses a scalar that holds YAML, such as an inline patch.
func (n *Node) ParseText() ([]*Node, *Problem) {
	return parse([]byte(n.Text), func(line int) Pos {
		if n.style&yaml.LiteralStyle == 0 {
			return n.Pos // folding has lost the lines
		}
		return Pos{n.File, n.Line + line}
	})
}

// FromYAML converts a tree that a program made. All its nodes are at pos.
func FromYAML(y *yaml.Node, pos Pos) (*Node, *Problem) {
	w := walker{pos: func(int) Pos { return pos }, budget: 1 << 40}
	return w.walk(y)
}

var (
	coreTags      = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge", "!!map", "!!seq"}
	syntaxError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// bareTags returns the line and column of each "! ". Where a value starts there, the parser drops
// the "!" without a trace, which would turn the selector "! spot" into its opposite.
func bareTags(data []byte) map[[2]int]bool {
	if !bytes.Contains(data, []byte("! ")) {
		return nil
	}
	found := map[[2]int]bool{}
	text := strings.TrimPrefix(string(data), "\ufeff")
	line, column := 1, 1
	for i, r := range text {
		if strings.HasPrefix(text[i:], "! ") {
			found[[2]int{line, column}] = true
		}
		if column++; r == '\n' {
			line, column = line+1, 1
		}
	}
	return found
}

func parse(data []byte, pos func(line int) Pos) ([]*Node, *Problem) {
	w := walker{pos: pos, budget: 2*nodeWeight*len(data) + spareWeight, anchors: map[*yaml.Node]*Node{}, bareTags: bareTags(data)}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var docs []*Node
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, syntaxProblem(err, data, pos)
		}
		n, problem := w.walk(doc.Content[0])
		if problem != nil {
			return nil, problem
		}
		if !n.IsNull() {
			docs = append(docs, n)
		}
	}
}

func syntaxProblem(err error, data []byte, pos func(line int) Pos) *Problem {
	match := syntaxError.FindStringSubmatch(err.Error())
	if alias := unknownAnchor.FindStringSubmatch(match[2]); alias != nil {
		before, _, _ := bytes.Cut(data, []byte("*"+alias[1]))
		return pos(bytes.Count(before, []byte("\n")) + 1).Problemf("YAML reads a leading * as an alias, and it has no anchor; put the value in quotes")
	}
	line, _ := strconv.Atoi(match[1]) // some errors have no line
	text := "not valid YAML: " + match[2]
	// The parser stops at the cause or a line from it, and gives no line for the first or for bad bytes.
	for i, l := range strings.Split(string(data), "\n") {
		near := i >= line-2 && i <= line
		switch {
		case strings.Contains(text, "UTF-8") && !utf8.ValidString(l):
			return pos(i+1).Problemf("%s; save the file as UTF-8", text)
		case near && strings.HasPrefix(strings.TrimLeft(l, " "), "\t"):
			return pos(i+1).Problemf("%s; indent with spaces, not tabs", text)
		case near && strings.HasPrefix(l, "```"):
			return pos(i+1).Problemf("%s; remove the Markdown fence", text)
		case near && strings.Contains(l, noBreakSpace):
			return pos(i+1).Problemf("%s; %s", text, noBreakAdvice)
		}
	}
	return pos(line).Problemf("%s", text)
}

// walker turns the parser's graph into a tree that is safe to recurse over.
type walker struct {
	pos      func(line int) Pos
	budget   int
	depth    int
	anchors  map[*yaml.Node]*Node // those whose value is complete
	bareTags map[[2]int]bool
}

func (w *walker) walk(y *yaml.Node) (*Node, *Problem) {
	if y.Kind == yaml.AliasNode {
		return w.alias(y)
	}
	n := &Node{Pos: w.pos(y.Line), Kind: y.Kind, Text: y.Value, tag: y.ShortTag(), style: y.Style}
	if !slices.Contains(coreTags, n.tag) || y.Kind == yaml.ScalarNode && w.bareTags[[2]int{y.Line, y.Column}] {
		return nil, n.Problemf("YAML reads a leading ! as a tag; put the value in quotes")
	}
	if w.depth++; w.depth > maxDepth {
		return nil, n.Problemf("values are nested more than %d deep", maxDepth)
	}
	before := w.budget
	w.budget -= nodeWeight + len(y.Value)
	children := make([]*Node, len(y.Content))
	for i, content := range y.Content {
		var problem *Problem
		if children[i], problem = w.walk(content); problem != nil {
			return nil, problem
		}
		n.depth = max(n.depth, children[i].depth+1)
	}
	w.depth--
	n.weight = before - w.budget
	if y.Kind != yaml.MappingNode {
		n.Items = children
	} else if problem := n.setFields(children); problem != nil {
		return nil, problem
	}
	if y.Anchor != "" && w.anchors != nil {
		w.anchors[y] = n
	}
	return n, nil
}

func (w *walker) alias(y *yaml.Node) (*Node, *Problem) {
	pos := w.pos(y.Line)
	target := w.anchors[y.Alias]
	if target == nil {
		return nil, pos.Problemf("the alias *%s is inside its own anchor", y.Value)
	}
	if w.budget -= target.weight; w.budget < 0 {
		return nil, pos.Problemf("aliases multiply this file to many times its size, at *%s", y.Value)
	}
	if w.depth+target.depth >= maxDepth {
		return nil, pos.Problemf("values are nested more than %d deep", maxDepth)
	}
	n := *target
	n.Pos = pos
	return &n, nil
}

// setFields fills a map from alternating keys and values. Its own keys win over merged ones.
func (n *Node) setFields(pairs []*Node) *Problem {
	lines := make(map[string]int, len(pairs)/2)
	var merged []*Node
	for i := 0; i+1 < len(pairs); i += 2 {
		key, value := pairs[i], pairs[i+1]
		if key.Kind != yaml.ScalarNode {
			return key.Problemf("a key must be plain text; put text that starts with { or [ in quotes")
		}
		if strings.Contains(key.Text, noBreakSpace) {
			return key.Problemf(noBreakAdvice)
		}
		if first, ok := lines[key.Text]; ok {
			return key.Problemf("duplicate key %q, first on line %d", key.Text, first)
		}
		lines[key.Text] = key.Line
		value.Pos = key.Pos
		switch {
		case key.tag != "!!merge":
			n.Keys, n.Items = append(n.Keys, key.Text), append(n.Items, value)
		case value.Kind == yaml.SequenceNode:
			merged = value.Items
		default:
			merged = []*Node{value}
		}
	}
	for _, from := range merged {
		if from.Kind != yaml.MappingNode {
			return from.Problemf("<< takes a map or a list of maps")
		}
		for i, key := range from.Keys {
			if _, ok := lines[key]; !ok {
				lines[key] = from.Line
				n.Keys, n.Items = append(n.Keys, key), append(n.Items, from.Items[i])
			}
		}
	}
	return nil
}

// IsNull reports whether n is YAML's null, however it is written.
func (n *Node) IsNull() bool { return n.Kind == yaml.ScalarNode && n.tag == "!!null" }

// Get returns the value under a chain of keys, or nil.
func (n *Node) Get(keys ...string) *Node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for i, key := range n.Keys {
		if key == keys[0] {
			return n.Items[i].Get(keys[1:]...)
		}
	}
	return nil
}

// TextAt returns the scalar under a chain of keys, or "".
func (n *Node) TextAt(keys ...string) string {
	if n = n.Get(keys...); n == nil || n.IsNull() {
		return ""
	}
	return n.Text
}

// List returns the entries of the list under key, if there is one.
func (n *Node) List(key string) []*Node {
	if n = n.Get(key); n == nil || n.Kind != yaml.SequenceNode {
		return nil
	}
	return n.Items
}

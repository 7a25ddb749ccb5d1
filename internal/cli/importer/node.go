package importer

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// parseYAML returns the documents that are not empty, with no alias or merge key left in them.
func parseYAML(data []byte) (docs []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, err
		}
		// Decoding refuses duplicate keys, and aliases that loop or multiply.
		var value any
		if err := doc.Decode(&value); err != nil {
			return nil, err
		} else if value != nil {
			docs = append(docs, expanded(doc.Content[0]))
		}
	}
}

func expanded(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return expanded(n.Alias)
	}
	out := *n
	out.Anchor, out.Content = "", nil
	for _, child := range n.Content {
		out.Content = append(out.Content, expanded(child))
	}
	if merged := take(&out, "<<"); merged != nil {
		for _, from := range append([]*yaml.Node{merged}, items(merged)...) {
			for key, value := range fields(from) {
				if get(&out, key) == nil {
					put(&out, key, value)
				}
			}
		}
	}
	return &out
}

// fields yields the keys and values of a map, and nothing for anything else.
func fields(n *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(slices.Clone(n.Content), 2) {
			if !yield(pair[0].Value, pair[1]) {
				return
			}
		}
	}
}

func items(n *yaml.Node) []*yaml.Node {
	if n == nil || n.Kind != yaml.SequenceNode {
		return nil
	}
	return n.Content
}

func index(n *yaml.Node, key string) int {
	for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// get returns the value under a chain of keys, or nil.
func get(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := index(n, key)
		if i < 0 {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

func isEmpty(n *yaml.Node) bool {
	return n == nil || n.ShortTag() == "!!null" || n.Value == "" && len(n.Content) == 0
}

// text returns the scalar under a chain of keys as it was typed, or "".
func text(n *yaml.Node, keys ...string) string {
	if n = get(n, keys...); isEmpty(n) {
		return ""
	}
	return n.Value
}

// take removes a key from a map, and returns its value or nil.
func take(n *yaml.Node, key string) *yaml.Node {
	value := get(n, key)
	if i := index(n, key); i >= 0 {
		n.Content = slices.Delete(n.Content, i, i+2)
	}
	return value
}

func put(n *yaml.Node, key string, value *yaml.Node) {
	if i := index(n, key); i >= 0 {
		n.Content[i+1] = value
	} else {
		n.Content = append(n.Content, scalar(key), value)
	}
}

// child returns the map under a key, which it makes if need be.
func child(n *yaml.Node, key string) *yaml.Node {
	if isEmpty(get(n, key)) {
		put(n, key, newMap())
	}
	return get(n, key)
}

func newMap() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"} }

func scalar(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// visit calls f for n and all that is below it.
func visit(n *yaml.Node, f func(*yaml.Node)) {
	f(n)
	for _, below := range n.Content {
		visit(below, f)
	}
}

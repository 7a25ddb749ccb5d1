package keyfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"
	kyaml "sigs.k8s.io/yaml"
)

var (
	lineNumber = regexp.MustCompile(`line \d+`)
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// asYAML respells the strings of a JSON file, since YAML's parsers lack escapes such as \/ and surrogate pairs.
func asYAML(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		var text string
		_ = json.Unmarshal(quoted, &text) // the whole is valid
		return []byte(strconv.QuoteToASCII(text))
	})
}

// parseYAML reads a file as Kubernetes does, which is YAML 1.1.
func parseYAML(data []byte) (Doc, error) {
	asJSON, err := kyaml.YAMLToJSON(asYAML(data))
	if err != nil {
		if line := lineNumber.FindString(err.Error()); line != "" {
			return nil, fmt.Errorf("%s is not valid YAML", line)
		}
		return nil, errors.New("not valid YAML")
	}
	var doc map[string]any
	if kjson.Unmarshal(asJSON, &doc) != nil {
		return nil, errors.New("not a YAML map")
	}
	if doc == nil {
		doc = map[string]any{}
	}
	return doc, nil
}

func marshalYAML(doc Doc) ([]byte, error) { return kyaml.Marshal(doc) }

// editYAML keeps order, comments, quotes and indentation. Blank lines are lost.
func editYAML(data []byte, path []string, value any) ([]byte, error) {
	var file yaml.Node
	if err := yaml.Unmarshal(asYAML(data), &file); err != nil {
		return nil, err
	}
	if len(file.Content) == 0 {
		return nil, errors.New("empty document")
	}
	top := file.Content[0]
	indent, compact := layout(top)
	if err := putNode(top, path, value); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	if json.Valid(data) {
		err := json.Indent(&out, []byte(nodeJSON(top)+"\n"), "", strings.Repeat(" ", indent))
		return out.Bytes(), err
	}
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(indent)
	if compact {
		enc.CompactSeqIndent()
	}
	err := errors.Join(enc.Encode(&file), enc.Close())
	return out.Bytes(), err
}

// layout returns a file's indentation, and whether its lists start in the column of their key.
func layout(top *yaml.Node) (indent int, compact bool) {
	indent, compact = 2, true
	for i := 0; i+1 < len(top.Content); i += 2 {
		key, value := top.Content[i], top.Content[i+1]
		if len(value.Content) == 0 || value.Content[0].Line == key.Line {
			continue
		}
		if value.Kind == yaml.MappingNode {
			indent = max(2, value.Content[0].Column-key.Column)
		} else {
			compact = value.Column == key.Column
		}
	}
	return indent, compact
}

func putNode(table *yaml.Node, path []string, value any) error {
	if i, err := strconv.Atoi(path[0]); err == nil && table.Kind == yaml.SequenceNode && i >= 0 && i < len(table.Content) && len(path) > 1 {
		return putNode(table.Content[i], path[1:], value)
	}
	if table.Kind != yaml.MappingNode || len(table.Content) == 0 {
		*table = yaml.Node{Kind: yaml.MappingNode}
	}
	at := 0
	for at < len(table.Content) && table.Content[at].Value != path[0] {
		at += 2
	}
	if at == len(table.Content) {
		table.Content = append(table.Content, new(yaml.Node), new(yaml.Node))
		table.Content[at].SetString(path[0])
	}
	node := table.Content[at+1]
	switch {
	case len(path) > 1:
		return putNode(node, path[1:], value)
	case value == nil:
		if next := at + 2; next < len(table.Content) { // the comment above may be the whole file's
			table.Content[next].HeadComment = joinComments(table.Content[at].HeadComment, table.Content[next].HeadComment)
		}
		table.Content = slices.Delete(table.Content, at, at+2)
		return nil
	default:
		return setNode(node, value)
	}
}

// setNode gives a node another value, and keeps its comments.
func setNode(node *yaml.Node, value any) error {
	var fresh yaml.Node
	if err := fresh.Encode(value); err != nil {
		return err
	}
	if node.Kind == yaml.SequenceNode && fresh.Kind == yaml.SequenceNode && len(node.Content) > 0 {
		node.Content = keepItems(node.Content, fresh.Content)
		return nil
	}
	fresh.LineComment = node.LineComment
	*node = fresh
	return nil
}

// keepItems returns the new items of a list, with the old node for each that stays. The comments of
// one that goes pass to what then stands in its place.
func keepItems(old, items []*yaml.Node) []*yaml.Node {
	next := 0 // the place after the last item that stayed
	for _, was := range old {
		same := slices.IndexFunc(items[next:], func(item *yaml.Node) bool { return sameValue(item, was) })
		if same >= 0 {
			was.HeadComment = joinComments(items[next+same].HeadComment, was.HeadComment)
			items[next+same] = was
			next += same + 1
			continue
		}
		comments := joinComments(was.HeadComment, was.LineComment, was.FootComment)
		if next < len(items) {
			items[next].HeadComment = joinComments(items[next].HeadComment, comments)
		} else if next > 0 {
			items[next-1].FootComment = joinComments(items[next-1].FootComment, comments)
		}
	}
	return items
}

func sameValue(a, b *yaml.Node) bool {
	var valueA, valueB any
	return a.Decode(&valueA) == nil && b.Decode(&valueB) == nil && canonical(valueA) == canonical(valueB)
}

func joinComments(comments ...string) string {
	return strings.Join(slices.DeleteFunc(comments, func(comment string) bool { return comment == "" }), "\n")
}

// nodeJSON writes a node as JSON, with keys in their order.
func nodeJSON(node *yaml.Node) string {
	if node.Kind != yaml.MappingNode {
		var value any
		if err := node.Decode(&value); err != nil {
			return "" // fails the check that follows every edit
		}
		return canonical(value)
	}
	var members []string
	for pair := range slices.Chunk(node.Content, 2) {
		members = append(members, canonical(pair[0].Value)+":"+nodeJSON(pair[1]))
	}
	return "{" + strings.Join(members, ",") + "}"
}

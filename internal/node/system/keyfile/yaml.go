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

var lineNumber = regexp.MustCompile(`line \d+`)

// parseYAML reads a file as Kubernetes does, which is YAML 1.1.
func parseYAML(data []byte) (Doc, error) {
	asJSON, err := kyaml.YAMLToJSON(data)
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
	if err := yaml.Unmarshal(data, &file); err != nil {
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
			table.Content[next].HeadComment = strings.TrimSpace(table.Content[at].HeadComment + "\n" + table.Content[next].HeadComment)
		}
		table.Content = slices.Delete(table.Content, at, at+2)
		return nil
	default:
		comment := node.LineComment
		err := node.Encode(value)
		node.LineComment = comment
		return err
	}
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

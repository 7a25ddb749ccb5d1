package keyfile

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/nodeseal/nodeseal/internal/desired"
)

var byteOrderMark = []byte("\ufeff")

func parseTOML(data []byte) (Doc, error) { return desired.ParseTOML(data) }

func marshalTOML(doc Doc) ([]byte, error) { return toml.Marshal(doc) }

// A statement is a table's header or one key with its value, as offsets into the file.
type statement struct {
	path   []string
	header bool
	// table is the path of the header that the statement stands under, or is.
	table                []string
	start, end           int
	valueStart, valueEnd int
}

func statements(data []byte) ([]statement, error) {
	var (
		parser unstable.Parser
		all    []statement
		table  []string
	)
	parser.Reset(data)
	for parser.NextExpression() {
		node := parser.Expression()
		s := statement{header: node.Kind != unstable.KeyValue, start: -1}
		for keys := node.Key(); keys.Next(); {
			key := keys.Node()
			if s.start < 0 {
				s.start = bytes.LastIndexByte(data[:key.Raw.Offset], '\n') + 1
			}
			s.path = append(s.path, string(key.Data))
			s.valueEnd = int(key.Raw.Offset + key.Raw.Length)
		}
		if s.header {
			table = s.path
		} else {
			s.path = slices.Concat(table, s.path)
			s.valueStart = len(data) - len(bytes.TrimLeft(data[s.valueEnd:], " \t="))
			s.valueEnd = max(s.valueStart, int(node.Raw.Offset+node.Raw.Length))
		}
		s.table, s.end = table, s.valueEnd+bytes.IndexByte(data[s.valueEnd:], '\n')+1
		all = append(all, s)
	}
	return all, parser.Error()
}

// editTOML changes only the lines of one key.
func editTOML(data []byte, path []string, value any) ([]byte, error) {
	newline := "\n"
	if bytes.Contains(data, []byte("\r\n")) {
		newline = "\r\n"
	}
	data = bytes.Clone(bytes.TrimPrefix(data, byteOrderMark))
	if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
		data = append(data, newline...)
	}
	all, err := statements(data)
	if err != nil {
		return nil, err
	}
	parent, name := path[:len(path)-1], path[len(path)-1]
	var last *statement
	for _, s := range slices.Backward(all) {
		switch within := len(s.path) >= len(path) && slices.Equal(s.path[:len(path)], path); {
		case within && value == nil:
			data = slices.Delete(data, s.start, s.end)
		case within && !s.header && len(s.path) == len(path):
			return slices.Replace(data, s.valueStart, s.valueEnd, []byte(tomlValue(value))...), nil
		case last == nil && slices.Equal(s.table, parent):
			last = &s
		}
	}
	if value == nil {
		return data, nil
	}
	line := tomlKey(name) + " = " + tomlValue(value) + newline
	switch {
	case last != nil:
		text := string(data[last.start:last.end])
		indent := text[:len(text)-len(strings.TrimLeft(text, " \t"))]
		if last.header {
			indent += "  "
		}
		return slices.Insert(data, last.end, []byte(indent+line)...), nil
	case len(parent) == 0:
		return append([]byte(line), data...), nil
	default:
		return append(data, newline+"["+tomlKey(parent...)+"]"+newline+"  "+line...), nil
	}
}

var bareKey = regexp.MustCompile(`^[-A-Za-z0-9_]+$`)

func tomlKey(path ...string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if !bareKey.MatchString(part) {
			parts[i] = canonical(part)
		}
	}
	return strings.Join(parts, ".")
}

// tomlValue writes a value on one line. JSON's scalars are TOML's too.
func tomlValue(value any) string {
	var parts []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			parts = append(parts, tomlValue(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, tomlKey(name)+" = "+tomlValue(value[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return canonical(desired.WithTOMLFloats(value))
	}
}

// keepFloat returns a whole number as a float where the file has one, which shows that its reader wants one.
func keepFloat(have, want any) any {
	_, isFloat := have.(float64)
	if whole, ok := want.(int64); ok && isFloat {
		return float64(whole)
	}
	return want
}

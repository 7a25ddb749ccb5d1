package desired

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pelletier/go-toml/v2"
)

// ParseTOML returns a file's tables. A syntax error gives only its line, since the parser's own words may quote a password.
func ParseTOML(data []byte) (map[string]any, error) {
	tree := map[string]any{}
	err := toml.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &tree)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return nil, fmt.Errorf("line %d is not valid TOML", line)
	}
	return tree, err
}

// WithTOMLFloats returns a copy of a value whose JSON keeps 1.0 apart from 1. TOML does, and
// containerd 1.x does not start with one in place of the other.
func WithTOMLFloats(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return tableWithFloats(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = WithTOMLFloats(item)
		}
		return list
	case float64:
		if text, err := json.Marshal(value); err == nil && !bytes.ContainsAny(text, ".e") {
			return json.Number(string(text) + ".0")
		}
	}
	return value
}

func tableWithFloats(table map[string]any) map[string]any {
	marked := make(map[string]any, len(table))
	for name, value := range table {
		marked[name] = WithTOMLFloats(value)
	}
	return marked
}

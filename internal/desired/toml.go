package desired

import (
	"bytes"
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

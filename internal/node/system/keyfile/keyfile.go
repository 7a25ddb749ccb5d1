// Package keyfile sets and takes back single keys in TOML, YAML and JSON files that others write too.
package keyfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// Format is a file's syntax.
type Format string

// The values of Format.
const (
	TOML Format = "toml"
	// YAML includes JSON, and a file that is JSON stays JSON.
	YAML Format = "yaml"
	// Pod is a static pod's manifest, whose keys are the flags and volumes of its main container.
	Pod Format = "pod"
)

// A Doc is a parsed file.
type Doc map[string]any

// Parse reads a file. Its errors hold none of the file's content.
func (f Format) Parse(data []byte) (Doc, error) {
	switch f {
	case TOML:
		return parseTOML(data)
	case Pod:
		return parsePod(data)
	default:
		return parseYAML(data)
	}
}

// Key returns the key at path with a value that JSON can hold.
func Key(value any, path ...string) v1alpha1.KeyState {
	return v1alpha1.KeyState{Path: path, Value: canonical(value)}
}

// Value returns what a key holds, with each number as a float64.
func Value(key v1alpha1.KeyState) (value any) {
	_ = json.Unmarshal([]byte(key.Value), &value) // writing the file reports a value that is not JSON
	return value
}

// Name returns a key's path as messages show it.
func Name(path []string) string { return strings.Join(path, ".") }

// Get returns the value at path, or nil.
func (d Doc) Get(path ...string) any {
	var value any = map[string]any(d)
	for _, name := range path {
		table, _ := value.(map[string]any)
		value = table[name]
	}
	return value
}

// Text returns the string at path, or "".
func (d Doc) Text(path ...string) string {
	text, _ := d.Get(path...).(string)
	return text
}

// Table returns the map at path, or nil.
func (d Doc) Table(path ...string) Doc {
	table, _ := d.Get(path...).(map[string]any)
	return table
}

// Has reports whether the key is there with that value.
func (d Doc) Has(key v1alpha1.KeyState) bool {
	value, err := decode(key)
	return err == nil && canonical(d.Get(key.Path...)) == canonical(value)
}

// Equal reports whether two files say the same.
func (d Doc) Equal(other Doc) bool { return canonical(d) == canonical(other) }

// Keys returns every scalar and list, sorted by path.
func (d Doc) Keys() []v1alpha1.KeyState {
	var keys []v1alpha1.KeyState
	for _, name := range slices.Sorted(maps.Keys(d)) {
		table, ok := d[name].(map[string]any)
		if !ok {
			keys = append(keys, Key(desired.WithTOMLFloats(d[name]), name))
		}
		for _, key := range Doc(table).Keys() {
			keys = append(keys, v1alpha1.KeyState{Path: slices.Insert(key.Path, 0, name), Value: key.Value})
		}
	}
	return keys
}

// Merge lays other over d as a JSON merge patch does.
func (d Doc) Merge(other Doc) {
	for name, value := range other {
		table, ok := value.(map[string]any)
		if ok && d.Table(name) != nil {
			d.Table(name).Merge(table)
		} else {
			d.put([]string{name}, value)
		}
	}
}

// put sets a value, or deletes the key if it is nil.
func (d Doc) put(path []string, value any) {
	switch name := path[0]; {
	case len(path) > 1:
		if d.Table(name) == nil {
			d[name] = map[string]any{}
		}
		d.Table(name).put(path[1:], value)
	case value == nil:
		delete(d, name)
	default:
		d[name] = value
	}
}

// Set returns data with the keys set. What else it holds stays, with its comments.
func (f Format) Set(data []byte, keys []v1alpha1.KeyState) ([]byte, error) {
	doc, err := f.Parse(data)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		value, err := decode(key)
		if err != nil {
			return nil, err
		}
		settled := doc.Has(key)
		if have := doc.Get(key.Path...); f == TOML {
			value = keepFloat(have, value)
			settled = tomlValue(have) == tomlValue(value)
		}
		if settled {
			continue
		}
		if data, err = f.edit(data, doc, key.Path, value); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// Unset takes keys that were once set on original back out of data. A key that someone has given
// another value since is theirs, and stays. So does a TOML file's version, by which their keys are read.
func (f Format) Unset(data, original []byte, keys []v1alpha1.KeyState) ([]byte, error) {
	doc, err := f.Parse(data)
	if err != nil {
		return nil, err
	}
	was, err := f.Parse(original)
	if err != nil {
		return nil, err
	}
	if f == TOML {
		was, keys = followMigration(doc, was, keys)
	}
	for _, key := range keys {
		if theirs := doc.beforeAppended(key); f == Pod && theirs != nil {
			if data, err = f.edit(data, doc, key.Path, theirs); err != nil {
				return nil, err
			}
			continue
		}
		if !doc.Has(key) || was.Has(key) || f == TOML && Name(key.Path) == "version" {
			continue
		}
		// The maps that were made for the key go with it.
		path := key.Path
		for len(path) > 1 && was.Get(path[:len(path)-1]...) == nil && len(doc.Table(path[:len(path)-1]...)) == 1 {
			path = path[:len(path)-1]
		}
		if data, err = f.edit(data, doc, path, was.Get(path...)); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// edit makes one change to both doc and its text. Where an edit in place does not parse to the
// same as doc, as with inline tables or anchors, the file is written afresh.
func (f Format) edit(data []byte, doc Doc, path []string, value any) ([]byte, error) {
	doc.put(path, value)
	inPlace, afresh := editYAML, marshalYAML
	switch f {
	case TOML:
		inPlace, afresh = editTOML, marshalTOML
	case Pod:
		text, pod, err := editPod(data, path, value)
		inPlace = func([]byte, []string, any) ([]byte, error) { return text, err }
		afresh = func(Doc) ([]byte, error) { return marshalYAML(pod) }
	}
	for _, edited := range []func() ([]byte, error){
		func() ([]byte, error) { return inPlace(data, path, value) },
		func() ([]byte, error) { return afresh(doc) },
	} {
		if out, err := edited(); err == nil {
			if got, err := f.Parse(out); err == nil && got.Equal(doc) {
				return out, nil
			}
		}
	}
	return nil, fmt.Errorf("the value of %s cannot be written as %s", Name(path), strings.ToUpper(string(f)))
}

func decode(key v1alpha1.KeyState) (any, error) {
	var value any
	if len(key.Path) == 0 || kjson.Unmarshal([]byte(key.Value), &value) != nil {
		return nil, fmt.Errorf("key %q has no path, or a value that is not JSON", Name(key.Path))
	}
	return value, nil
}

func canonical(value any) string {
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	if enc.Encode(value) != nil {
		return fmt.Sprint(value) // TOML has nan and inf
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// HasPath reports whether one of the keys has a path.
func HasPath(keys []v1alpha1.KeyState, path []string) bool {
	return slices.ContainsFunc(keys, func(k v1alpha1.KeyState) bool { return slices.Equal(k.Path, path) })
}

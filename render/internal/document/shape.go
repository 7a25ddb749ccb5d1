package document

import (
	"encoding/json"
	"reflect"
	"strings"
)

// Type is the kind of value that a Shape takes.
type Type int

// The values of Type.
const (
	// Any is free-form: each value is what YAML makes of it.
	Any Type = iota
	String
	Integer
	Number
	Boolean
	IntOrString
	// Struct has Fields.
	Struct
	// Map and List have an Elem.
	Map
	List
	// Ignored is accepted and left out.
	Ignored
)

// Shape is what a place in a document takes. A nil Shape is Any.
type Shape struct {
	Type   Type
	Fields map[string]*Shape
	Elem   *Shape
	// Keys are the fields that identify an entry of a keyed list.
	Keys []string
	// Int32 narrows an Integer.
	Int32 bool
	// References lets a number or a boolean be text that holds "${", which is replaced later.
	References bool
}

// AllowReferences sets References in s and all that is below it.
func (s *Shape) AllowReferences() {
	if s == nil {
		return
	}
	s.References = true
	s.Elem.AllowReferences()
	for _, field := range s.Fields {
		field.AllowReferences()
	}
}

func (s *Shape) typ() Type {
	if s == nil {
		return Any
	}
	return s.Type
}

// Child returns the shape under a key or index, and whether s has such a place.
func (s *Shape) Child(key string) (*Shape, bool) {
	switch s.typ() {
	case Any, Ignored:
		return s, true
	case Map, List:
		return s.Elem, true
	default:
		child, ok := s.Fields[key]
		return child, ok
	}
}

// ShapeOf returns the shape of a Go type's JSON form. A type that decodes itself, such as a
// duration or a quantity, is taken for a string.
func ShapeOf(t reflect.Type) *Shape {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return &Shape{Type: String}
	}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return ShapeOf(t.Elem())
	case kind == reflect.String:
		return &Shape{Type: String}
	case kind == reflect.Bool:
		return &Shape{Type: Boolean}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &Shape{Type: Integer}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return &Shape{Type: Number}
	case kind == reflect.Map:
		return &Shape{Type: Map, Elem: ShapeOf(t.Elem())}
	case kind == reflect.Slice:
		return &Shape{Type: List, Elem: ShapeOf(t.Elem())}
	case kind == reflect.Struct:
		s := &Shape{Type: Struct, Fields: map[string]*Shape{}}
		s.addFields(t)
		return s
	}
	return nil
}

func (s *Shape) addFields(t reflect.Type) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			s.addFields(f.Type)
		case name != "" && name != "-":
			s.Fields[name] = ShapeOf(f.Type)
		}
	}
}

// Unknown says that s has no field key, and names the one that was probably meant.
func (s *Shape) Unknown(key string) string {
	if meant := s.Closest(key); meant != "" {
		return "unknown field; did you mean " + meant + "?"
	}
	return "unknown field"
}

// Closest returns the field that key is probably meant for, or "" if none is near.
func (s *Shape) Closest(key string) string {
	best, least := "", min(3, len(key)/3+1)
	for name := range s.Fields {
		if len(key) > len(name)+least {
			continue
		}
		d := distance(strings.ToLower(key), strings.ToLower(name))
		if d < least || d == least && name < best {
			best, least = name, d
		}
	}
	return best
}

// distance counts the bytes to insert, delete or replace to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

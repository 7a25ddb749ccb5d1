package transaction

import (
	"reflect"
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// fill gives every list, map, pointer and string beneath a value one entry.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("x").Convert(v.Type().Key()), reflect.Zero(v.Type().Elem()))
	case reflect.String:
		v.SetString("x")
	default:
	}
}

func TestEveryFieldOfAStateHasAReaderOrSaysWhyNot(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[v1alpha1.NodeState]()) {
		if field.Anonymous || field.Name == "Format" {
			continue
		}
		var state v1alpha1.NodeState
		fill(reflect.ValueOf(&state).Elem().FieldByIndex(field.Index))
		settings := desired.Values(state)
		if len(settings) == 0 {
			t.Errorf("%s makes no setting", field.Name)
		}
		for s := range settings {
			hasReader := slices.ContainsFunc(readers, func(r reader) bool { return slices.Contains(r.areas, s.Area) })
			if !hasReader && desired.NotReadBack(s) == "" {
				t.Errorf("%s, of the field %s, is neither in readers nor in desired.NotReadBack", s, field.Name)
			}
		}
	}
}

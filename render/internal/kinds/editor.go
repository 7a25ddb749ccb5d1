package kinds

import (
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/render/internal/document"
)

// EditorSchema is the part of JSON Schema (draft 7) that editors need.
type EditorSchema struct {
	Dialect     string                   `json:"$schema,omitempty"`
	Ref         string                   `json:"$ref,omitempty"`
	Description string                   `json:"description,omitempty"`
	Type        []string                 `json:"type,omitempty"`
	Enum        []any                    `json:"enum,omitempty"`
	Pattern     string                   `json:"pattern,omitempty"`
	Minimum     *float64                 `json:"minimum,omitempty"`
	Maximum     *float64                 `json:"maximum,omitempty"`
	Required    []string                 `json:"required,omitempty"`
	Properties  map[string]*EditorSchema `json:"properties,omitempty"`
	// Additional is false or an *EditorSchema.
	Additional any             `json:"additionalProperties,omitempty"`
	Items      *EditorSchema   `json:"items,omitempty"`
	AllOf      []*EditorSchema `json:"allOf,omitempty"`
	If         *EditorSchema   `json:"if,omitempty"`
	Then       *EditorSchema   `json:"then,omitempty"`
}

const dialect = "http://json-schema.org/draft-07/schema#"

// EditorSchemas returns a schema for each kind. An editor cannot tell a patch from a resource, so
// nothing in a spec is required, and null and $patch may stand wherever a patch takes them.
func (s Set) EditorSchemas() (map[string]*EditorSchema, error) {
	crds, err := config.CRDs()
	if err != nil {
		return nil, err
	}
	schemas := map[string]*EditorSchema{}
	for _, crd := range crds {
		name := crd.Spec.Names.Kind
		if kind := s.Find(v1alpha1.GroupVersion.String(), name); kind != nil {
			schema := editorSchemaOf(kind.Shape, *crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
			maps.Copy(schema.Properties, identity(name).Properties)
			schema.Dialect, schema.Type = dialect, []string{"object"}
			schemas[name] = schema
		}
	}
	return schemas, nil
}

// Dispatch returns a schema that refers each of our kinds to its file, and lets any other YAML be.
func Dispatch(files map[string]string) *EditorSchema {
	all := &EditorSchema{Dialect: dialect, Description: "Any YAML file of a Nodeseal repository."}
	for _, kind := range slices.Sorted(maps.Keys(files)) {
		all.AllOf = append(all.AllOf, &EditorSchema{If: identity(kind), Then: &EditorSchema{Ref: files[kind]}})
	}
	return all
}

func identity(kind string) *EditorSchema {
	return &EditorSchema{Type: []string{"object"}, Required: []string{"apiVersion", "kind"}, Properties: map[string]*EditorSchema{
		"apiVersion": {Enum: []any{v1alpha1.GroupVersion.String()}}, "kind": {Enum: []any{kind}},
	}}
}

// editorTypes follow the render, which takes text as typed, with or without quotes.
var editorTypes = map[document.Type][]string{
	document.String: {"string", "number", "boolean", "null"}, document.IntOrString: {"integer", "string", "null"},
	document.Integer: {"integer", "null"}, document.Number: {"number", "null"}, document.Boolean: {"boolean", "null"},
	document.Struct: {"object", "null"}, document.Map: {"object", "null"}, document.List: {"array", "null"},
}

// editorSchemaOf takes the structure from shape and the rest from crd, which is empty where the CRD is free-form.
func editorSchemaOf(shape *document.Shape, crd apiextensionsv1.JSONSchemaProps) *EditorSchema {
	out := &EditorSchema{Description: crd.Description}
	if shape == nil {
		return out
	}
	out.Type, out.Pattern, out.Minimum, out.Maximum = editorTypes[shape.Type], crd.Pattern, crd.Minimum, crd.Maximum
	for _, value := range crd.Enum {
		out.Enum = append(out.Enum, value)
	}
	if out.Enum != nil {
		out.Enum = append(out.Enum, nil)
	}
	directive := &EditorSchema{Description: "In a patch: what to do in place of a merge.", Enum: []any{"delete", "replace", "merge"}}
	var elem apiextensionsv1.JSONSchemaProps
	switch shape.Type {
	case document.Struct:
		out.Properties, out.Additional = map[string]*EditorSchema{document.Directive: directive}, false
		for name, field := range shape.Fields {
			out.Properties[name] = editorSchemaOf(field, crd.Properties[name])
		}
	case document.Map:
		if crd.AdditionalProperties != nil && crd.AdditionalProperties.Schema != nil {
			elem = *crd.AdditionalProperties.Schema
		}
		out.Properties, out.Additional = map[string]*EditorSchema{document.Directive: directive}, editorSchemaOf(shape.Elem, elem)
	case document.List:
		if crd.Items != nil {
			elem = *crd.Items.Schema
		}
		out.Items = editorSchemaOf(shape.Elem, elem)
	case document.Integer, document.Number, document.Boolean:
		if crd.Type == "" { // a kubelet's value, which the node may substitute
			out.Type, out.Pattern = append(slices.Clone(out.Type), "string"), `\$\{`
		}
	}
	return out
}

// Package kinds knows the kinds that come from Git, from their CRDs: their shapes, how their lists
// merge, and the checks that the API server would make.
package kinds

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/render/internal/document"
)

// New returns an empty object of a kind that comes from Git, or nil for any other.
func New(kind string) v1alpha1.Object {
	switch kind {
	case v1alpha1.NodeConfigItemKind:
		return new(v1alpha1.NodeConfigItem)
	case v1alpha1.KubeletConfigKind:
		return new(v1alpha1.KubeletConfig)
	case v1alpha1.ContainerdConfigKind:
		return new(v1alpha1.ContainerdConfig)
	case v1alpha1.ApplyGroupKind:
		return new(v1alpha1.ApplyGroup)
	}
	return nil
}

// Kind is one kind that comes from Git.
type Kind struct {
	Shape      *document.Shape
	validators func() (*validators, error)
	needed     sync.Once
}

// Set holds the kinds by name.
type Set map[string]*Kind

// Load reads the CRDs.
func Load() (Set, error) {
	// Every render waits for this, so only these four are read, and side by side.
	names := []string{v1alpha1.NodeConfigItemKind, v1alpha1.ContainerdConfigKind, v1alpha1.KubeletConfigKind, v1alpha1.ApplyGroupKind}
	crds := make([]*apiextensionsv1.CustomResourceDefinition, len(names))
	var reading errgroup.Group
	for i, name := range names {
		reading.Go(func() (err error) {
			crds[i], err = config.CRD(name)
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	set := Set{}
	for _, crd := range crds {
		schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		delete(schema.Properties, "status")
		shape := shapeOf(schema)
		shape.Fields["metadata"], shape.Fields["status"] = metadataShape, ignored
		set[crd.Spec.Names.Kind] = &Kind{Shape: shape, validators: sync.OnceValues(func() (*validators, error) { return compile(schema) })}
	}
	set[v1alpha1.KubeletConfigKind].Shape.Fields["spec"].Fields["kubeletConfig"] = kubeletShape()
	return set, nil
}

func kubeletShape() *document.Shape {
	s := document.ShapeOf(reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]())
	s.AllowReferences()
	s.Fields["apiVersion"], s.Fields["kind"] = ignored, ignored
	s.Fields["logging"].Fields["flushFrequency"].Type = document.IntOrString // a duration, or nanoseconds
	s.Fields[desired.RawKubeletKey] = &document.Shape{Type: document.Struct, Fields: map[string]*document.Shape{"raw": text}}
	return s
}

// Find returns the kind of a document, or nil if it is not one of ours.
func (s Set) Find(apiVersion, kind string) *Kind {
	if Native(apiVersion, kind) != v1alpha1.GroupVersion.String() {
		return nil
	}
	return s[kind]
}

// Shape returns the shape of a document. A foreign one is free-form. The first call for a kind
// starts to compile its rules, so that they are ready when the overlay has been built.
func (s Set) Shape(apiVersion, kind string) *document.Shape {
	if k := s.Find(apiVersion, kind); k != nil {
		k.needed.Do(func() {
			go func() { _, _ = k.validators() }() // Validate gets the error
		})
		if Adopted(apiVersion, kind) {
			return exported(k.Shape)
		}
		return k.Shape
	}
	return nil
}

var (
	ignored   = &document.Shape{Type: document.Ignored}
	text      = &document.Shape{Type: document.String}
	textByKey = &document.Shape{Type: document.Map, Elem: text}
	// What the API server adds is ignored, so that an exported object renders.
	metadataShape = &document.Shape{Type: document.Struct, Fields: map[string]*document.Shape{
		"name": text, "labels": textByKey, "annotations": textByKey,
		"namespace": ignored, "uid": ignored, "resourceVersion": ignored, "generation": ignored,
		"creationTimestamp": ignored, "managedFields": ignored, "selfLink": ignored,
	}}
	scalarTypes = map[string]document.Type{
		"string": document.String, "integer": document.Integer, "number": document.Number, "boolean": document.Boolean,
	}
)

func shapeOf(schema *apiextensionsv1.JSONSchemaProps) *document.Shape {
	switch {
	case schema.XIntOrString:
		return &document.Shape{Type: document.IntOrString}
	case schema.Type == "array":
		return &document.Shape{Type: document.List, Elem: shapeOf(schema.Items.Schema), Keys: schema.XListMapKeys}
	case schema.Type != "object":
		return &document.Shape{Type: scalarTypes[schema.Type], Int32: schema.Format == "int32"}
	case schema.XPreserveUnknownFields != nil:
		return &document.Shape{Type: document.Map}
	case schema.AdditionalProperties != nil:
		return &document.Shape{Type: document.Map, Elem: shapeOf(schema.AdditionalProperties.Schema)}
	}
	shape := &document.Shape{Type: document.Struct, Fields: map[string]*document.Shape{}}
	for name, property := range schema.Properties {
		shape.Fields[name] = shapeOf(&property)
	}
	return shape
}

// MergeSchema returns the Swagger document from which kustomize learns to merge the keyed lists.
// It ignores the CRDs' own list markers.
func (s Set) MergeSchema() ([]byte, error) {
	definitions := map[string]any{}
	for name, kind := range s {
		definition := mergeSchemaOf(kind.Shape)
		known := []map[string]string{{"group": v1alpha1.GroupVersion.Group, "version": v1alpha1.GroupVersion.Version, "kind": name}}
		if group, version, ok := strings.Cut(adopted[name], "/"); ok {
			known = append(known, map[string]string{"group": group, "version": version, "kind": name})
		}
		definition["x-kubernetes-group-version-kind"] = known
		definitions[fmt.Sprintf("io.nodeseal.%s.%s", v1alpha1.GroupVersion.Version, name)] = definition
	}
	return json.Marshal(map[string]any{"definitions": definitions})
}

func mergeSchemaOf(s *document.Shape) map[string]any {
	switch {
	case s == nil:
	case s.Type == document.Struct:
		properties := map[string]any{}
		for name, field := range s.Fields {
			if schema := mergeSchemaOf(field); len(schema) > 0 {
				properties[name] = schema
			}
		}
		return map[string]any{"type": "object", "properties": properties}
	case s.Type == document.Map:
		return map[string]any{"type": "object", "additionalProperties": mergeSchemaOf(s.Elem)}
	case len(s.Keys) > 0:
		return map[string]any{
			"type": "array", "items": mergeSchemaOf(s.Elem),
			"x-kubernetes-patch-strategy":  "merge",
			"x-kubernetes-patch-merge-key": s.Keys[0],
			"x-kubernetes-list-map-keys":   s.Keys,
		}
	}
	return map[string]any{}
}

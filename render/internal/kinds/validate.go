package kinds

import (
	"context"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// validators are the API server's own, for one kind.
type validators struct {
	schema validation.SchemaValidator
	rules  *cel.Validator
}

func compile(schema *apiextensionsv1.JSONSchemaProps) (*validators, error) {
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(schema, &internal, nil); err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil, err
	}
	validator, _, err := validation.NewSchemaValidator(&internal)
	return &validators{validator, cel.NewValidator(structural, true, celconfig.PerCallLimit)}, err
}

// Validate returns what is wrong with an object that already has the kind's Shape.
func (k *Kind) Validate(object map[string]any) (field.ErrorList, error) {
	v, err := k.validators()
	if err != nil {
		return nil, err
	}
	errs := validation.ValidateCustomResource(nil, object, v.schema)
	if len(errs) == 0 { // rules assume what the schema guarantees
		errs, _ = v.rules.Validate(context.Background(), nil, nil, object, nil, celconfig.RuntimeCELCostBudget)
	}
	for _, e := range errs {
		e.Detail = inWords(strings.TrimPrefix(e.Detail, e.Field+" in body "))
	}
	return append(validateMetadata(&unstructured.Unstructured{Object: object}), errs...), nil
}

func validateMetadata(object *unstructured.Unstructured) field.ErrorList {
	var errs field.ErrorList
	path := field.NewPath("metadata")
	for _, fault := range apivalidation.NameIsDNSSubdomain(object.GetName(), false) {
		errs = append(errs, field.Invalid(path.Child("name"), nil, fault))
	}
	const reserved = "keys under nodeseal.io/ are set by the controller or an operator, not in Git"
	prefix := v1alpha1.GroupVersion.Group + "/"
	for key, value := range object.GetLabels() {
		at := path.Child("labels").Key(key)
		errs = append(errs, metavalidation.ValidateLabels(map[string]string{key: value}, at)...)
		if strings.HasPrefix(key, prefix) {
			errs = append(errs, field.Forbidden(at, reserved))
		}
	}
	annotations := object.GetAnnotations()
	for key := range annotations {
		at := path.Child("annotations").Key(key)
		errs = append(errs, apivalidation.ValidateAnnotations(map[string]string{key: ""}, at)...)
		if strings.HasPrefix(key, prefix) && (key != v1alpha1.PausedAnnotation || object.GetKind() != v1alpha1.ApplyGroupKind) {
			errs = append(errs, field.Forbidden(at, reserved))
		}
	}
	if err := apivalidation.ValidateAnnotationsSize(annotations); err != nil {
		errs = append(errs, field.Forbidden(path.Child("annotations"), err.Error()))
	}
	return errs
}

package kinds

import (
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/nodeseal/nodeseal/config"
)

func collectPatterns(at string, schema *apiextensionsv1.JSONSchemaProps, places map[string]string) {
	if schema.Pattern != "" {
		places[schema.Pattern] = at
	}
	for name, property := range schema.Properties {
		collectPatterns(at+"."+name, &property, places)
	}
	if schema.Items != nil {
		collectPatterns(at+"[]", schema.Items.Schema, places)
	}
	if more := schema.AdditionalProperties; more != nil && more.Schema != nil {
		collectPatterns(at+".*", more.Schema, places)
	}
}

func TestEveryPatternHasASentence(t *testing.T) {
	set, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	places := map[string]string{}
	for kind := range set {
		crd, err := config.CRD(kind)
		if err != nil {
			t.Fatal(err)
		}
		spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"]
		collectPatterns(kind, &spec, places)
	}
	for pattern, at := range places {
		if got := inWords("should match '" + pattern + "'"); !strings.HasPrefix(got, "must ") {
			t.Errorf("%s needs a sentence in patterns.go: %s", at, got)
		}
	}
	for _, r := range rules {
		if places[r.pattern] == "" {
			t.Errorf("no field has the pattern %s", r.pattern)
		}
	}
}

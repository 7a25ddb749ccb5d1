package config

import (
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// CRD returns the definition of one kind.
func CRD(kind string) (*apiextensionsv1.CustomResourceDefinition, error) {
	return readCRD("crd/nodeseal.io_" + strings.ToLower(kind) + "s.yaml")
}

func readCRD(name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	data, err := FS.ReadFile(name)
	if err != nil {
		return nil, err
	}
	crd := new(apiextensionsv1.CustomResourceDefinition)
	if err := yaml.UnmarshalStrict(data, crd); err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return crd, nil
}

// Package config holds the manifests that install Nodeseal in a cluster.
package config

import (
	"embed"
	"io/fs"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// FS is this folder's kustomization, with everything that it names.
//
//go:embed kustomization.yaml */*.yaml
var FS embed.FS

// CRDs returns the definitions of all kinds.
func CRDs() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	names, err := fs.Glob(FS, "crd/nodeseal.io_*.yaml")
	if err != nil {
		return nil, err
	}
	var crds []*apiextensionsv1.CustomResourceDefinition
	for _, name := range names {
		crd, err := readCRD(name)
		if err != nil {
			return nil, err
		}
		crds = append(crds, crd)
	}
	return crds, nil
}

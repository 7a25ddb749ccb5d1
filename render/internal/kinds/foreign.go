package kinds

import (
	"maps"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/render/internal/document"
)

// The API versions of other systems.
const (
	Shturval  = "node.shturval.tech/v1beta2"
	BKE       = "bke.bocloud.com/v1beta1"
	OpenShift = "machineconfiguration.openshift.io/v1"
)

// adopted holds, for each of our kinds, the other apiVersion under which it renders as it is.
var adopted = map[string]string{
	v1alpha1.NodeConfigItemKind: Shturval, v1alpha1.KubeletConfigKind: BKE, v1alpha1.ContainerdConfigKind: BKE,
}

// Adopted reports whether a document is another system's, and renders as one of ours.
func Adopted(apiVersion, kind string) bool { return apiVersion != "" && adopted[kind] == apiVersion }

// Native returns the apiVersion that a document renders as.
func Native(apiVersion, kind string) string {
	if Adopted(apiVersion, kind) {
		return v1alpha1.GroupVersion.String()
	}
	return apiVersion
}

// exported returns a kind's shape that also takes, and leaves out, what another system's controllers add.
func exported(s *document.Shape) *document.Shape {
	object, metadata := *s, *metadataShape
	object.Fields, metadata.Fields = maps.Clone(s.Fields), maps.Clone(metadata.Fields)
	object.Fields["metadata"] = &metadata
	metadata.Fields["finalizers"], metadata.Fields["ownerReferences"] = ignored, ignored
	return &object
}

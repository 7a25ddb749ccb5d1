// Package v1alpha1 holds the kinds of the nodeseal.io API group. All are cluster-scoped.
//
// The kinds that come from Git have no schema defaults: an object is stored exactly as it was
// rendered, so its digest in the cluster is its digest in the commit.
//
// +kubebuilder:object:generate=true
// +groupName=nodeseal.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "nodeseal.io", Version: "v1alpha1"}

// The kinds that come from Git.
const (
	NodeConfigItemKind   = "NodeConfigItem"
	KubeletConfigKind    = "KubeletConfig"
	ContainerdConfigKind = "ContainerdConfig"
	ApplyGroupKind       = "ApplyGroup"
)

// AddToScheme registers the kinds.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&GitSource{}, &GitSourceList{},
		&NodeConfigItem{}, &NodeConfigItemList{},
		&KubeletConfig{}, &KubeletConfigList{},
		&ContainerdConfig{}, &ContainerdConfigList{},
		&ApplyGroup{}, &ApplyGroupList{},
		&NodeConfig{}, &NodeConfigList{},
		&NodeConfigRevision{}, &NodeConfigRevisionList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// Object is a pointer to one of the kinds that come from Git.
// +kubebuilder:object:generate=false
type Object interface {
	metav1.Object
	runtime.Object
}

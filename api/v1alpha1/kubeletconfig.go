package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KubeletConfig configures the kubelet of the nodes that it selects.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=kct,categories=nodeseal
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=".spec.priority"
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=".status.ready"
// +kubebuilder:printcolumn:name="Selected",type=integer,JSONPath=".status.selected"
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=".status.updated"
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=".metadata.annotations.nodeseal\\.io/commit"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message"
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=".metadata.labels.nodeseal\\.io/source",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp",priority=1
type KubeletConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec KubeletConfigSpec `json:"spec"`
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// KubeletConfigList is a list of KubeletConfig.
// +kubebuilder:object:root=true
type KubeletConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []KubeletConfig `json:"items"`
}

// KubeletConfigSpec holds the settings. A change to any of them restarts the kubelet.
type KubeletConfigSpec struct {
	Scope `json:",inline"`

	// Part of a KubeletConfiguration, such as "maxPods: 200". Only the keys named are set: maps
	// merge by key with the node's own, and a list replaces the node's.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	KubeletConfig *runtime.RawExtension `json:"kubeletConfig,omitempty"`

	// Files that the kubelet reads when it starts.
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Files []KubeletFile `json:"files,omitempty"`
}

// KubeletFile is a text file on the node.
type KubeletFile struct {
	// Where it is on the node.
	Path HostPath `json:"path"`
	// The file's text.
	Content string `json:"content"`
	// An existing file keeps its mode; a new one gets "0644".
	// +optional
	Permissions FileMode `json:"permissions,omitempty"`
	// "user" or "user:group". An existing file keeps its owner; a new one belongs to root.
	// +kubebuilder:validation:MaxLength=65
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.]*(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?$`
	// +optional
	Owner string `json:"owner,omitempty"`
}

package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeSelection picks nodes by label. Both fields must hold; with neither, every node is selected.
type NodeSelection struct {
	// Labels that a node must have, with exactly these values.
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="each key must be a label name"
	// +optional
	NodeConfigSelector map[string]LabelValue `json:"nodeconfigselector,omitempty"`

	// A label selector as for "kubectl -l", such as "pool in (gpu,tpu),!spot".
	// +kubebuilder:validation:MaxLength=4096
	// +kubebuilder:validation:Pattern=`^[-A-Za-z0-9_./=!<>(),\s]*$`
	// +optional
	Selector string `json:"selector,omitempty"`
}

// LabelValue is the value of a node label. It may be empty.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// Scope says which nodes an object configures, and how it ranks there.
type Scope struct {
	NodeSelection `json:",inline"`

	// Where two objects set one setting, the higher priority wins. Two different values at one
	// priority are an error. The default is 0.
	// +optional
	Priority int32 `json:"priority,omitempty"`
}

// ConfigStatus says how far an object's settings have got.
type ConfigStatus struct {
	// The generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Whether every selected node has this object's settings.
	// +optional
	Ready bool `json:"ready"`
	// How many nodes the object selects.
	// +optional
	Selected int32 `json:"selected"`
	// How many of the selected nodes have its settings.
	// +optional
	Updated int32 `json:"updated"`
	// The first 100 selected nodes.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	SelectedNodeConfigs []string `json:"selectednodeconfigs,omitempty"`
	// The first 100 updated nodes.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	UpdatedNodeConfigs []string `json:"updatednodeconfigs,omitempty"`
	// Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// HostPath is an absolute path on a node, with no ".." and no control characters.
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:Pattern=`^/[^\x00-\x1f\x7f]+$`
// +kubebuilder:validation:XValidation:rule="!self.contains('/../') && !self.endsWith('/..')",message="a path may not contain .."
type HostPath string

// FileMode is a quoted octal mode, such as "0644".
// +kubebuilder:validation:Pattern=`^0?[0-7]{3,4}$`
// +kubebuilder:validation:MaxLength=5
type FileMode string

// Duration is a length of time, such as "90s" or "1h30m".
// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$`
// +kubebuilder:validation:MaxLength=20
type Duration string

// Or returns the duration, or fallback if it is empty or does not parse.
func (d Duration) Or(fallback time.Duration) time.Duration {
	parsed, err := time.ParseDuration(string(d))
	if err != nil {
		return fallback
	}
	return parsed
}

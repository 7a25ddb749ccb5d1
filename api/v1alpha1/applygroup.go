package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ApplyGroup says when, and how fast, a group of nodes takes changes.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=ag,categories=nodeseal
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is used as a label, so it may have at most 63 characters"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.order) || (self.spec.order == 0) == (self.metadata.name == 'control-plane')",message="control-plane has order 0, and no other group may",fieldPath=".spec.order"
// +kubebuilder:printcolumn:name="Order",type=integer,JSONPath=".status.order"
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=".status.nodes"
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=".status.updated"
// +kubebuilder:printcolumn:name="Updating",type=integer,JSONPath=".status.updating"
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=".status.failed"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].reason"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp",priority=1
type ApplyGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ApplyGroupSpec `json:"spec"`
	// +optional
	Status ApplyGroupStatus `json:"status,omitzero"`
}

// ApplyGroupList is a list of ApplyGroup.
// +kubebuilder:object:root=true
type ApplyGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ApplyGroup `json:"items"`
}

// ApplyMode says what agents do about a difference between a host and its desired state.
// +kubebuilder:validation:Enum=Enforce;ApplyOnce;Observe
type ApplyMode string

// The values of ApplyMode.
const (
	// Enforce applies changes and repairs drift.
	Enforce ApplyMode = "Enforce"
	// ApplyOnce applies changes and only reports drift.
	ApplyOnce ApplyMode = "ApplyOnce"
	// Observe reports what would change and writes nothing.
	Observe ApplyMode = "Observe"
)

// ApplyGroupSpec holds a group's members and pace.
type ApplyGroupSpec struct {
	NodeSelection `json:",inline"`

	// Lower goes first, and equal orders go together. The default is 100; 0 is control-plane's alone.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Order *int32 `json:"order,omitempty"`
	// How many nodes may be in a turn at once: a count, or a percentage that rounds down to at least 1.
	// The default is 10%, and 1 for control-plane.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a count of at least 1, or a percentage from 1% to 100%"
	// +optional
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// How many nodes may fail before every group halts. The default is 0.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxFailures int32 `json:"maxFailures,omitempty"`
	// How many nodes try a change before the rest of the group; 0 for none. The default is 1.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Canary *int32 `json:"canary,omitempty"`
	// How long canaries must stay healthy, and the whole group before the next opens. The default is 1m.
	// +optional
	Soak Duration `json:"soak,omitempty"`
	// When drains and reboots may start. With none, at any time. Other changes never wait for a window.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	// +optional
	Windows []Window `json:"windows,omitempty"`
	// How long a drain may take. Then the node is uncordoned and tried later; nothing is forced. The default is 30m.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="must be at least 1s"
	// +optional
	DrainTimeout Duration `json:"drainTimeout,omitempty"`
	// Lets a drain evict running pods that no controller would make again. By default such a pod holds the drain.
	// A pod annotated karpenter.sh/do-not-disrupt: "true" holds it either way.
	// +optional
	EvictUnmanagedPods bool `json:"evictUnmanagedPods,omitempty"`
	// Enforce (the default) repairs drift, ApplyOnce only reports it, and Observe writes nothing at all.
	// +optional
	Mode ApplyMode `json:"mode,omitempty"`
}

// Window is a recurring span of time.
type Window struct {
	// When it opens: minute, hour, day of month, month, day of week. Give one of the two days; SAT#1 is a month's first Saturday.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^\s*([-0-9A-Za-z*?,/#]+\s+){4}[-0-9A-Za-z*?,/#]+\s*$`
	Cron string `json:"cron"`
	// How long it stays open.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m')",message="must be at least 1m"
	Duration Duration `json:"duration"`
	// An IANA zone such as Europe/Berlin. The default is UTC.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z][-A-Za-z0-9_+/]*$`
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
}

// ApplyGroupStatus counts the group's nodes and holds its reservations.
type ApplyGroupStatus struct {
	// The generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The order in force.
	// +optional
	Order int32 `json:"order"`
	// How many nodes the group has.
	// +optional
	Nodes int32 `json:"nodes"`
	// How many have their desired state.
	// +optional
	Updated int32 `json:"updated"`
	// How many are in a turn or being drained.
	// +optional
	Updating int32 `json:"updating"`
	// How many have failed on their desired state.
	// +optional
	Failed int32 `json:"failed"`
	// Turns that have been reserved and have not ended. No node is told of a turn before it stands here.
	// The keys only tell the entries apart.
	// +mapType=atomic
	// +optional
	Reserved map[string]Reservations `json:"reserved,omitempty"`
	// Turns that have ended on the host and use no budget: they soak, or wait for a person's reboot.
	// +mapType=atomic
	// +optional
	Soaking map[string]Reservations `json:"soaking,omitempty"`
	// When the turns were last written here. Those given before, and not listed, are over.
	// +optional
	AsOf *metav1.MicroTime `json:"asOf,omitempty"`
	// What the controller remembers about nodes between their turns.
	// +listType=atomic
	// +optional
	Marks []Mark `json:"marks,omitempty"`
	// Ready; Stalled while the group halts the rollout.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Order returns spec.order, or its default.
func (g *ApplyGroup) Order() int32 {
	switch {
	case g.Name == ControlPlaneGroup:
		return 0
	case g.Spec.Order != nil:
		return *g.Spec.Order
	default:
		return 100
	}
}

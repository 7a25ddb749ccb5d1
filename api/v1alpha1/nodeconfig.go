package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeConfig joins the controller, which writes its spec, to one node's agent, which writes its
// status. It has the Node's name.
//
// A turn is open while spec.turn is above status.turn. The agent takes it up by setting
// status.startedturn, and the controller withdraws it by setting spec.withdrawn. Both write under
// the resourceVersion that they read, so only one of the two happens.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=nc,categories=nodeseal
// +kubebuilder:printcolumn:name="Group",type=string,JSONPath=".spec.applygroup"
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=".status.ready"
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=".status.commit"
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=".status.conditions[?(@.type=='ConfigApplied')].reason"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type=='ConfigApplied')].message"
// +kubebuilder:printcolumn:name="Turn",type=integer,JSONPath=".spec.turn",priority=1
// +kubebuilder:printcolumn:name="Given",type=string,JSONPath=".spec.revision",priority=1
// +kubebuilder:printcolumn:name="Applied",type=string,JSONPath=".status.revision",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp",priority=1
type NodeConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeConfigSpec `json:"spec"`
	// +optional
	Status NodeConfigStatus `json:"status,omitzero"`
}

// NodeConfigList is a list of NodeConfig.
// +kubebuilder:object:root=true
type NodeConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeConfig `json:"items"`
}

// Disruption is how much a change disturbs a node. The empty value is none at all.
// +kubebuilder:validation:Enum=Restart;Drain;Reboot
type Disruption string

// The values of Disruption. Each includes those before it.
const (
	// NoDisruption: files and kernel parameters change, and nothing is restarted or run.
	NoDisruption Disruption = ""
	// Restart: services restart or commands run; pods keep running.
	Restart Disruption = "Restart"
	// Drain: the node's pods must leave first.
	Drain Disruption = "Drain"
	// Reboot: the node is drained and then reboots.
	Reboot Disruption = "Reboot"
)

// Exceeds reports whether d disturbs a node more than other does.
func (d Disruption) Exceeds(other Disruption) bool { return d.rank() > other.rank() }

func (d Disruption) rank() int {
	switch d {
	case NoDisruption:
		return 0
	case Restart:
		return 1
	case Drain:
		return 2
	default:
		return 3
	}
}

// Purpose says why a turn is given.
// +kubebuilder:validation:Enum=Update;GoBack;Join
type Purpose string

// The values of Purpose.
const (
	// Update moves a node to a new revision, or repairs its drift. A soak follows.
	Update Purpose = "Update"
	// GoBack returns a node to a revision that was good on it.
	GoBack Purpose = "GoBack"
	// Join configures a node that registered with UnconfiguredTaint.
	Join Purpose = "Join"
)

// NodeConfigSpec is what the controller tells a node.
type NodeConfigSpec struct {
	// The node's group.
	// +optional
	ApplyGroup string `json:"applygroup,omitempty"`
	// The first 100 of the objects behind revision: NodeConfigItems by name, the others as Kind/name.
	// +listType=atomic
	// +optional
	NodeConfigItems []string `json:"nodeconfigitems,omitempty"`
	// The GitSources whose objects configure or group the node.
	// +listType=atomic
	// +optional
	Sources []string `json:"sources,omitempty"`
	// The NodeConfigRevision of the latest turn; in Observe mode, the one to compare the host with.
	// +optional
	Revision string `json:"revision,omitempty"`
	// The commit that called for revision.
	// +optional
	Commit string `json:"commit,omitempty"`
	// The last revision before this one that was good on the node.
	// +optional
	PreviousRevision string `json:"previousrevision,omitempty"`
	// Goes up with each turn.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Turn int64 `json:"turn,omitempty"`
	// The most that the turn may do.
	// +optional
	Allow Disruption `json:"allow,omitempty"`
	// Why the turn was given.
	// +optional
	Purpose Purpose `json:"purpose,omitempty"`
	// When the turn was given.
	// +optional
	GivenAt *metav1.MicroTime `json:"givenat,omitempty"`
	// The turn was not taken up in time. The agent ends it without touching the host.
	// +optional
	Withdrawn bool `json:"withdrawn,omitempty"`
	// The group's mode. The default is Enforce.
	// +optional
	Mode ApplyMode `json:"mode,omitempty"`
	// Start nothing on the host, not even a repair.
	// +optional
	Hold bool `json:"hold,omitempty"`
	// Stage a revision that needs a reboot, whatever the turn allows, and leave the reboot to a person.
	// +optional
	NoReboot bool `json:"noreboot,omitempty"`
	// Take Nodeseal off the host, once no turn is open.
	// +optional
	Leave Leave `json:"leave,omitempty"`
}

// NodeConfigStatus is what a node's agent reports. It follows from the host's journal, so an agent
// can write all of it again into a NodeConfig that was deleted and rebuilt.
type NodeConfigStatus struct {
	// Whether the host is on spec.revision, with no turn open, no failure and no drift.
	// +optional
	Ready bool `json:"ready"`
	// The revision that the host is on. Empty until one has been applied.
	// +optional
	Revision string `json:"revision,omitempty"`
	// The commit that called for revision.
	// +optional
	Commit string `json:"commit,omitempty"`
	// When the last turn that succeeded ended. Soak counts from here.
	// +optional
	AppliedAt *metav1.MicroTime `json:"appliedat,omitempty"`
	// The last turn that the agent took up.
	// +optional
	StartedTurn int64 `json:"startedturn,omitempty"`
	// The last turn that ended.
	// +optional
	Turn int64 `json:"turn,omitempty"`
	// What the host must be allowed in order to match spec.revision: after a turn that allowed too
	// little, while a reboot is pending, or to repair drift.
	// +optional
	Needs Disruption `json:"needs,omitempty"`
	// The revision that the last turn taken up failed on.
	// +optional
	FailedRevision string `json:"failedrevision,omitempty"`
	// The host has a static pod manifest for the API server or etcd.
	// +optional
	ControlPlane bool `json:"controlplane,omitempty"`
	// The host has the file /var/lib/nodeseal/hold.
	// +optional
	Held bool `json:"held,omitempty"`
	// The state of each of spec.nodeconfigitems.
	// +listType=atomic
	// +optional
	NCIState []ItemState `json:"ncistate,omitempty"`
	// ConfigApplied; Reconciling and Stalled, for tools that wait on kstatus.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ItemState is how one object stands on a node.
type ItemState struct {
	// An entry of spec.nodeconfigitems.
	Name string `json:"name"`
	// A revision is applied whole or not at all, so its objects share one state.
	// +kubebuilder:validation:Enum=applied;pending;error
	State string `json:"state"`
}

// Leave is what becomes of a node's settings when Nodeseal is uninstalled.
// +kubebuilder:validation:Enum=Keep;Restore
type Leave string

// The values of Leave.
const (
	// LeaveKeep leaves the settings, and the originals for a later install to restore.
	LeaveKeep Leave = "Keep"
	// LeaveRestore follows the turn that put back every original, and leaves nothing.
	LeaveRestore Leave = "Restore"
)

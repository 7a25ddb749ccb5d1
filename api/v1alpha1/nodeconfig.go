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
// +kubebuilder:validation:Enum=Update;CatchUp;GoBack;Revert;Join
type Purpose string

// The values of Purpose.
const (
	// Update moves a node to a new revision, or repairs its drift. A soak follows.
	Update Purpose = "Update"
	// CatchUp gives a node that has just registered what has soaked in its group. No soak follows.
	CatchUp Purpose = "CatchUp"
	// GoBack returns settings to values that they had within the last 7 days. No soak follows.
	GoBack Purpose = "GoBack"
	// Revert returns settings to values that they had before that. A soak follows.
	Revert Purpose = "Revert"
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
	// The values of Secrets that revision uses, which only this node's agent can open.
	// +optional
	Values *SealedValues `json:"values,omitempty"`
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
	// The node was not Ready when the turn was given.
	// +optional
	Rescue bool `json:"rescue,omitempty"`
	// The soak that follows the turn, through which the agent runs the revision's checks. Empty for none.
	// +optional
	Soak Duration `json:"soak,omitempty"`
	// The value of status.found.turn that the controller has dealt with. Until it has, the agent takes up no turn.
	// +optional
	Acknowledged string `json:"acknowledged,omitempty"`
	// Encryption keys that other API servers have used, and that this control-plane node must have too.
	// +listType=atomic
	// +optional
	EncryptionKeys []KeyOrigin `json:"encryptionkeys,omitempty"`
	// The settings that the node has and that Git gave "onremove: keep" since, by their hashes. The turn leaves them in place.
	// +listType=atomic
	// +optional
	Keep []string `json:"keep,omitempty"`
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
	// When the last turn that succeeded ended, by the node's clock.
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
	// A rollback left the host unwell, and it has not been proven healthy since.
	// +optional
	Unhealthy bool `json:"unhealthy,omitempty"`
	// A check that passed after the last turn, and has begun to fail in the soak.
	// +optional
	FailingCheck *FailingCheck `json:"failingcheck,omitempty"`
	// What the node's programs say of the settings of revision. It is absent during a turn, and where the host is a folder.
	// +optional
	ReadBack *ReadBack `json:"readback,omitempty"`
	// What the host has, while no turn that this object knows of has put it there.
	// +optional
	Found *Found `json:"found,omitempty"`
	// Where the keys came from that the node's API server has encrypted with.
	// +optional
	Encryption *EncryptionStatus `json:"encryption,omitempty"`
	// The host has a static pod manifest for the API server or etcd.
	// +optional
	ControlPlane bool `json:"controlplane,omitempty"`
	// Why the host's boot loader cannot try a change for one boot, so that a kernel that does not boot would stay down.
	// +optional
	NoTrialBoot string `json:"notrialboot,omitempty"`
	// The agent's X25519 key, for which the controller seals spec.values. It changes with each boot.
	// +optional
	PublicKey []byte `json:"publickey,omitempty"`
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

// FailingCheck is a check that fails in the soak. The soak does not end meanwhile.
type FailingCheck struct {
	// The check's name.
	Name string `json:"name"`
	// It has failed for its whole timeout, which fails the node.
	// +optional
	TimedOut bool `json:"timedout,omitempty"`
}

// ReadBack lists only exceptions. Any other setting of a kind that can be read back is in force, just as it is written.
type ReadBack struct {
	// The first 100, with those that differ first.
	// +listType=atomic
	// +optional
	Settings []Reading `json:"settings,omitempty"`
	// How many exceptions did not fit.
	// +optional
	More int32 `json:"more,omitempty"`
}

// Reading is what a program says of one setting.
type Reading struct {
	// The setting, as "nodeseal explain" names it.
	Setting string `json:"setting"`
	// How it stands.
	State ReadingState `json:"state"`
	// The value that the program runs with.
	// +optional
	Found string `json:"found,omitempty"`
	// The file or flag that this value comes from, if it is known and not Nodeseal's.
	// +optional
	Winner string `json:"winner,omitempty"`
}

// ReadingState is how a setting stands in its program.
// +kubebuilder:validation:Enum=Differs;NoAnswer;Untold;InForce
type ReadingState string

// The values of ReadingState.
const (
	// Differs: the program runs with another value.
	Differs ReadingState = "Differs"
	// NoAnswer: the program cannot be asked just now.
	NoAnswer ReadingState = "NoAnswer"
	// Untold: no program on this node tells of the setting.
	Untold ReadingState = "Untold"
	// InForce: the program runs with the value, in its own spelling.
	InForce ReadingState = "InForce"
)

// Found tells the controller what the cluster has forgotten about a host, or never knew: after a
// restore from a backup, a new install, or a Node that registered again.
type Found struct {
	// The host's own name for its last turn. Empty if its settings came from "nodeseal apply".
	// +optional
	Turn string `json:"turn,omitempty"`
	// This very object gave that turn, so the cluster is older than the host.
	// +optional
	Rewound bool `json:"rewound,omitempty"`
	// The GitSources that the host's settings came from.
	// +listType=atomic
	// +optional
	Sources []string `json:"sources,omitempty"`
	// A hash of the name and one of the value of each setting of status.revision.
	// +optional
	Outline []byte `json:"outline,omitempty"`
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

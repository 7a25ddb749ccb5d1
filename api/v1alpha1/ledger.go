package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Reservations are turns that differ only in their nodes. All times are by the controller's clock.
type Reservations struct {
	// The revision to apply. Empty once the nodes have it.
	// +optional
	Revision string `json:"revision,omitempty"`
	// What the turns allow.
	Allow Disruption `json:"allow"`
	// Why they are given.
	Purpose Purpose `json:"purpose"`
	// When the drain of these nodes began. A node is not told of its turn until it is drained.
	// +optional
	DrainingSince *metav1.Time `json:"drainingSince,omitempty"`
	// The state of the turns, where a NodeConfig cannot tell it.
	// +kubebuilder:validation:Enum=Away;Staged;Returning;Soaking
	// +optional
	State string `json:"state,omitempty"`
	// When they came into that state.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// What the turns try out.
	// +optional
	Trial *Trial `json:"trial,omitempty"`
	// What the nodes had before had not soaked on them, so it is nothing to go back to.
	// +optional
	FromUnproven bool `json:"fromUnproven,omitempty"`
	// The nodes have just rebooted, so they may once more be not Ready for a moment.
	// +optional
	Rebooted bool `json:"rebooted,omitempty"`
	// The nodes are leaving or held, or were down already, so their going down is no failure.
	// +optional
	Excused bool `json:"excused,omitempty"`
	// Each node's name, with the value that its spec.turn takes.
	Nodes map[string]int64 `json:"nodes"`
}

// Trial says what a turn tries out, so that a node which vanishes can be counted against it.
type Trial struct {
	// When it began. A Node of the same name that registered later is another one.
	Began metav1.Time `json:"began"`
	// The edits of the objects that made its changes, each by its time in Unix milliseconds.
	// +listType=atomic
	// +optional
	Edits []int64 `json:"edits,omitempty"`
	// The identities of changes that other nodes share.
	// +listType=atomic
	// +optional
	Changes []string `json:"changes,omitempty"`
	// Other nodes wait for its outcome.
	// +optional
	Canary bool `json:"canary,omitempty"`
}

// MarkKind is what a Mark records.
// +kubebuilder:validation:Enum=DownInSoak;NeverEnded;NotApplied;CheckFailed;Vanished;Retry;DrainBlocked;Relabelled;Opened;Halting
type MarkKind string

// The values of MarkKind.
const (
	// DownInSoak: the node went down while it soaked, which is a failure even if it comes back.
	DownInSoak MarkKind = "DownInSoak"
	// NeverEnded: the turn was given up for lost.
	NeverEnded MarkKind = "NeverEnded"
	// NotApplied: the agent refused the revision, or rolled it back.
	NotApplied MarkKind = "NotApplied"
	// CheckFailed: a check failed in the soak, so the node goes back and stays off that revision.
	CheckFailed MarkKind = "CheckFailed"
	// Vanished: the Node was deleted, with no notice, in its turn or soak or after it had failed.
	Vanished MarkKind = "Vanished"
	// Retry: an operator forgave the node's failure.
	Retry MarkKind = "Retry"
	// DrainBlocked: the node's drain timed out, and is tried again at Until.
	DrainBlocked MarkKind = "DrainBlocked"
	// Relabelled: a change of labels would take settings away, and waits until Until.
	Relabelled MarkKind = "Relabelled"
	// Opened: the node has left a group whose window a person opened, and may be drained until Until.
	Opened MarkKind = "Opened"
	// Halting: the node has left a group that its failure halted, and halts its new one while that counts.
	Halting MarkKind = "Halting"
)

// Mark is a fact about a node. Most hold until its next turn.
type Mark struct {
	// The node's name.
	Node string `json:"node"`
	// The node's spec.turn when the mark was made.
	Turn int64 `json:"turn"`
	// What happened.
	Kind MarkKind `json:"kind"`
	// The revision that the node failed on.
	// +optional
	Revision string `json:"revision,omitempty"`
	// What the turn that failed was trying out.
	// +optional
	Trial *Trial `json:"trial,omitempty"`
	// The node is one of so many that vanished that the rollout is halted.
	// +optional
	Halts bool `json:"halts,omitempty"`
	// When the wait ends, or the window closes.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
	// What blocked the drain, or the name of the check that failed.
	// +optional
	Message string `json:"message,omitempty"`
}

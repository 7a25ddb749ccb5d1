package schedule

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// Cluster is everything that a decision rests on. No time in it comes from a node's clock, but for
// the agents' status.appliedat, which is only ever used within bounds.
type Cluster struct {
	Now time.Time
	// Empty is the revision of a node that has never been given one.
	Empty string
	// Groups must include the group of every node, and the retired ones, which no node may be in.
	Groups []*v1alpha1.ApplyGroup
	Nodes  []Node

	History *changes.History
	// Outlines are by revision. They must include Empty and each node's Target and LastGood, and
	// should include the revisions that its NodeConfig names.
	Outlines map[string]*changes.Outline
	// GaveNotice holds nodes, deleted ones too, that were seen Ready and leaving between two decisions.
	// Each has the time at which it registered, which tells it from an earlier Node of its name.
	GaveNotice map[string]time.Time
	// Polls is set while some source follows Git: it is not suspended, leaving or rolled back.
	Polls bool
	// SetAside names the sources whose objects a rollback or a restore has replaced.
	SetAside []string
}

// Node is a node, its NodeConfig and what it ought to have.
type Node struct {
	Name      string
	Addresses []corev1.NodeAddress
	Group     string
	// Registered is when the Node was created.
	Registered time.Time

	Ready bool
	// Hold and NoReboot are the values of the Node's annotations; nil when it has none.
	Hold, NoReboot *string
	// Unconfigured is set while the Node has the startup taint.
	Unconfigured bool
	// Unschedulable is set while the Node has anyone's cordon, and Cordoned while it has ours.
	Unschedulable, Cordoned bool
	// Leaving is set while the Node gives notice that it will be deleted.
	Leaving bool

	// Past is the History of the node's labels.
	Past *changes.Past
	// Target is the node's desired revision, unless Frozen says why that cannot be known.
	Target, Frozen string
	// LastGood is the revision that the last rolled-out sets give a joining node, if there are any.
	LastGood string
	// PreviousIsStored is set if an agent could fetch spec.previousrevision.
	PreviousIsStored bool
	// MissingSource names a source that the host may have settings from, and that Target knows nothing of.
	MissingSource string
	// Rollback is set while an operator's rollback decides Target; Urgent if it ignores windows.
	Rollback, Urgent bool
	// Restoring is set while an uninstall decides Target.
	Restoring bool
	// GitAsked is set once Git has answered a question that was asked after the node reported status.found.
	GitAsked bool

	// Created is when the NodeConfig was.
	Created time.Time
	Spec    v1alpha1.NodeConfigSpec
	Status  v1alpha1.NodeConfigStatus
	Drain   Drain
}

// Plan is what to do now.
type Plan struct {
	// Groups are in the order of rollout. Retired ones come last, so that their heirs are written first.
	Groups []GroupPlan
	// Nodes are in the order of Cluster.Nodes.
	Nodes []NodePlan
	// AskGit is set while nodes wait for Node.GitAsked.
	AskGit bool
	// Wake is when time alone may change the plan; zero for never.
	Wake time.Time

	// haltedSources holds why vanished nodes halt the rollout, by the source to blame, or "" for any.
	haltedSources map[string]Wait
}

// GroupPlan is a group's new ledger, and how it stands.
type GroupPlan struct {
	Name string
	turn.Ledger
	Marks []v1alpha1.Mark
	// AsOf is to be stored with the ledger whenever that is written. Alone it is worth no write.
	AsOf time.Time
	// Confirm is set when the status must be written even if it is the same, to prove it current.
	Confirm bool
	// TookRetry is set when Marks hold the retry annotation's effect, so that it can be removed.
	TookRetry bool
	// TakesPauseOf names a paused group whose nodes this one takes. It must be annotated as paused too.
	TakesPauseOf string
	// Closes is set once the time in the open-until annotation has passed, so that it can be removed.
	Closes bool
	// Delete is set for a retired group that is no longer needed. Nothing else is to be written to it.
	Delete bool
	Summary
}

// NodePlan is how a node stands, and what to do to it.
type NodePlan struct {
	Name  string
	State State
	// Turn is the state of its turn once the plan is carried out.
	Turn turn.State
	// Wait says what the node waits for; it is zero for a node that is done.
	Wait Wait
	// Failure says how the node failed, for as long as that counts: in State Failed, and on its way out of it.
	Failure string
	// AtTarget is set when the host has its desired revision and needs no repair.
	AtTarget bool
	// Soaked is set when the host has stayed healthy on the revision that it has.
	Soaked bool
	// HoldsGate is set when the rollout is not done until something happens to this node.
	HoldsGate bool
	// MayGoBack is set while the node may yet be given spec.previousrevision, which must then be kept.
	MayGoBack bool

	// Spec is the NodeConfig's new spec, but for the fields that only describe it.
	Spec v1alpha1.NodeConfigSpec
	// DrainFor is the turn to drain the node for; 0 for no drain.
	DrainFor     int64
	DrainSince   time.Time
	DrainTimeout time.Duration
	// GuardFor is a turn that the node is drained for and has not begun, so Drain.Refilled is wanted; else 0.
	GuardFor int64
	// Cordon puts a cordon back in the middle of a turn. Uncordon ends our mark, and the cordon if it is ours.
	Cordon, Uncordon bool
	Untaint          bool
}

// State is where a node is in a rollout.
type State string

// The values of State.
const (
	Updated  State = "updated"
	Soaking  State = "soaking"
	Updating State = "updating"
	Draining State = "draining"
	Waiting  State = "waiting"
	Frozen   State = "frozen"
	Joining  State = "joining"
	Leaving  State = "leaving"
	Failed   State = "failed"
	Down     State = "down"
	Held     State = "held"
	Observed State = "observed"
)

// States lists every State.
var States = []State{Updated, Soaking, Updating, Draining, Waiting, Frozen, Joining, Leaving, Failed, Down, Held, Observed}

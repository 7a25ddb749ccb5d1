package v1alpha1

// Labels, annotations and taints that people set.
const (
	// ApplyGroupLabel on a Node names its group. Selectors see it on every node.
	ApplyGroupLabel = "nodeseal.io/applygroup"
	// UnconfiguredTaint keeps workloads off a joining node until it is configured.
	UnconfiguredTaint = "nodeseal.io/unconfigured"
	// HoldAnnotation on a Node leaves it alone, drift included. The value may be an RFC 3339 expiry.
	HoldAnnotation = "nodeseal.io/hold"
	// NoRebootAnnotation on a Node stages what needs a reboot and waits for a person.
	NoRebootAnnotation = "nodeseal.io/no-reboot"
	// ForgetSourceAnnotation on a Node names GitSources, with commas, that are gone for good, so that their settings may leave it.
	ForgetSourceAnnotation = "nodeseal.io/forget-source"
	// PausedAnnotation on an ApplyGroup stops new turns in it and in later groups.
	PausedAnnotation = "nodeseal.io/paused"
	// RetryAnnotation on an ApplyGroup tries failed nodes again: names or addresses with commas,
	// or empty for all. The controller removes it.
	RetryAnnotation = "nodeseal.io/retry"
	// RollbackAnnotation on a GitSource holds the status.appliedDigest to leave for the last good set.
	// The controller removes it once Git has changed every setting that this took back.
	RollbackAnnotation = "nodeseal.io/rollback"
	// RollbackNowAnnotation beside RollbackAnnotation lets the rollback ignore maintenance windows.
	RollbackNowAnnotation = "nodeseal.io/rollback-now"
)

// Labels and annotations that the controller sets.
const (
	// SourceLabel names the GitSource that applied an object.
	SourceLabel = "nodeseal.io/source"
	// CommitAnnotation holds the source revision that last changed an object.
	CommitAnnotation = "nodeseal.io/commit"
	// CordonedAnnotation marks a Node that the controller cordoned, and so may uncordon.
	CordonedAnnotation = "nodeseal.io/cordoned"
)

// The two groups that always exist.
const (
	ControlPlaneGroup = "control-plane"
	WorkersGroup      = "workers"
)

// Condition types.
const (
	// ReadyCondition on a GitSource: the newest commit's objects are in the cluster. On the kinds
	// that come from Git: the nodes that they concern are done.
	ReadyCondition = "Ready"
	// VerifiedCondition on a GitSource: the tip of the ref is approved.
	VerifiedCondition = "Verified"
	// RolledOutCondition on a GitSource: the applied objects are on every node not passed over.
	RolledOutCondition = "RolledOut"
	// KeysExpiringCondition on a GitSource: a signing key lapses within 30 days. It is absent otherwise.
	KeysExpiringCondition = "KeysExpiring"
	// RollbackUnavailableCondition on a GitSource: the set that a rollback would go to, which its message names, is lost. It is absent otherwise.
	RollbackUnavailableCondition = "RollbackUnavailable"
	// ConfigAppliedCondition on a NodeConfig: how the host stands to spec.revision.
	ConfigAppliedCondition = "ConfigApplied"
)

// Reasons of ConfigAppliedCondition.
const (
	// AppliedReason: the host matches status.revision and is healthy.
	AppliedReason = "Applied"
	// ApplyingReason: a turn is under way.
	ApplyingReason = "Applying"
	// RolledBackReason: the revision failed or was refused, and the host is as it was before.
	RolledBackReason = "RolledBack"
	// RollbackFailedReason: the revision failed, and the host is not healthy on the old state either.
	RollbackFailedReason = "RollbackFailed"
	// DriftedReason: something else changed the host, and it has not been repaired.
	DriftedReason = "Drifted"
	// DisruptionNeededReason: the revision needs more than the turn allowed; nothing was touched.
	DisruptionNeededReason = "DisruptionNeeded"
	// RebootPendingReason: the revision is staged and waits for a person to reboot the node.
	RebootPendingReason = "RebootPending"
	// DigestMismatchReason: the revision does not match its digest, and was not applied.
	DigestMismatchReason = "DigestMismatch"
	// ObservedReason: the group only observes; the message says what would change.
	ObservedReason = "Observed"
	// HeldReason: the node is on hold, by annotation or by the hold file on the host.
	HeldReason = "Held"
	// LeftReason: the agent has taken Nodeseal off the host, as spec.leave asks.
	LeftReason = "Left"
)

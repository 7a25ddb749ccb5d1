package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GitSource polls a signed repository and applies one overlay of it.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=gits,categories=nodeseal
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name is used as a label, so it may have at most 63 characters"
// +kubebuilder:printcolumn:name="Verified",type=string,JSONPath=".status.conditions[?(@.type=='Verified')].status"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].status"
// +kubebuilder:printcolumn:name="RolledOut",type=string,JSONPath=".status.conditions[?(@.type=='RolledOut')].status"
// +kubebuilder:printcolumn:name="Sync",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message"
// +kubebuilder:printcolumn:name="Rollout",type=string,JSONPath=".status.conditions[?(@.type=='RolledOut')].message"
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=".spec.url",priority=1
// +kubebuilder:printcolumn:name="Path",type=string,JSONPath=".spec.path",priority=1
// +kubebuilder:printcolumn:name="Applied",type=string,JSONPath=".status.lastAppliedRevision",priority=1
// +kubebuilder:printcolumn:name="On-Nodes",type=string,JSONPath=".status.lastRolledOutRevision",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp",priority=1
type GitSource struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GitSourceSpec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status GitSourceStatus `json:"status,omitzero"`
}

// GitSourceList is a list of GitSource.
// +kubebuilder:object:root=true
type GitSourceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GitSource `json:"items"`
}

// GitSourceSpec says where the configuration is, and whose signatures count.
// +kubebuilder:validation:XValidation:rule="!has(self.verify.mode) || self.verify.mode != 'Tag' || (has(self.ref) && has(self.ref.tag))",message="verify.mode Tag needs ref.tag"
type GitSourceSpec struct {
	// The repository: https://, http://, ssh:// or user@host:path. Credentials go in secretRef.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^(https?://[^\s/@]+(/\S*)?|ssh://([^\s/@:]+@)?[^\s/@]+/\S+|[^\s/@:]+@[^\s/@:]+:\S+)$`
	URL string `json:"url"`
	// What to follow. The default is the remote's default branch.
	// +optional
	Ref *GitRef `json:"ref,omitempty"`
	// The overlay's folder in the repository. The default is the root.
	// +optional
	Path RepositoryPath `json:"path,omitempty"`
	// How often to poll.
	// +kubebuilder:default="30s"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('100ms')",message="must be at least 100ms"
	// +optional
	Interval Duration `json:"interval,omitempty"`
	// Credentials, under the keys username, password, bearerToken, identity, known_hosts and ca.crt.
	// +optional
	SecretRef *SecretRef `json:"secretRef,omitempty"`
	// Lets credentials go to an http:// URL, for Git or for commit statuses, where anyone on the way can read them. Loopback needs no such leave.
	// +optional
	InsecureHTTP bool `json:"insecureHTTP,omitempty"`
	// Which commits count.
	Verify Verification `json:"verify"`
	// Stop polling and applying. What is already applied goes on rolling out.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// Set by "nodeseal uninstall". Restore takes the source's settings off the nodes, and Keep leaves them there. Nothing is polled meanwhile.
	// +optional
	Leave Leave `json:"leave,omitempty"`
	// Show on the forge how far each commit has got in this cluster.
	// +optional
	CommitStatus *CommitStatus `json:"commitStatus,omitempty"`
	// Poll at once when the forge calls /hooks/<name>.
	// +optional
	Webhook *Webhook `json:"webhook,omitempty"`
}

// SecretNames lists every Secret that the spec names, sorted and once each.
func (s *GitSourceSpec) SecretNames() []string {
	var names []string
	for _, ref := range []*SecretRef{s.SecretRef, s.Verify.SecretRef} {
		if ref != nil {
			names = append(names, ref.Name)
		}
	}
	if s.CommitStatus != nil {
		names = append(names, s.CommitStatus.SecretRef.Name)
	}
	if s.Webhook != nil {
		names = append(names, s.Webhook.SecretRef.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// RepositoryPath is a path from the root of the repository.
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:XValidation:rule="!('/' + self + '/').contains('/../')",message="a path may not contain .."
type RepositoryPath string

// GitRef names a branch, a tag or a commit.
// +kubebuilder:validation:XValidation:rule="[has(self.branch), has(self.tag), has(self.commit)].filter(x, x).size() <= 1",message="give only one of branch, tag and commit"
type GitRef struct {
	// A branch to follow.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[^\x00-\x20\x7f~^:?*\[\\]+$`
	// +optional
	Branch string `json:"branch,omitempty"`
	// A tag to follow.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[^\x00-\x20\x7f~^:?*\[\\]+$`
	// +optional
	Tag string `json:"tag,omitempty"`
	// A commit to stay at, by its full hash.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{40}$`
	// +optional
	Commit string `json:"commit,omitempty"`
}

// SecretRef names a Secret in the controller's namespace.
type SecretRef struct {
	// The Secret's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// VerifyMode says how much of the history must be signed.
// +kubebuilder:validation:Enum=History;Head;Tag;None
type VerifyMode string

// The values of VerifyMode.
const (
	VerifyHistory VerifyMode = "History"
	VerifyHead    VerifyMode = "Head"
	VerifyTag     VerifyMode = "Tag"
	VerifyNone    VerifyMode = "None"
)

// Verification says whose signatures count.
// +kubebuilder:validation:XValidation:rule="has(self.secretRef) || (has(self.mode) && self.mode == 'None')",message="secretRef is required unless mode is None"
// +kubebuilder:validation:XValidation:rule="!has(self.mode) || self.mode != 'Tag' || !has(self.threshold) || self.threshold == 1",message="a tag has one signature, so mode Tag needs threshold 1"
type Verification struct {
	// The public keys of those who may sign.
	// +optional
	SecretRef *SecretRef `json:"secretRef,omitempty"`
	// History checks every new commit, Head only the tip, Tag the tag, and None nothing.
	// +kubebuilder:default=History
	// +optional
	Mode VerifyMode `json:"mode,omitempty"`
	// A commit to trust, with its ancestors, when this field or ref has just been set or changed.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{40}$`
	// +optional
	Since string `json:"since,omitempty"`
	// How many different people must sign what is deployed. The default is 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	// +optional
	Threshold int32 `json:"threshold,omitempty"`
	// A folder of the repository whose keys replace the Secret's, so that keys rotate by pull request.
	// +optional
	KeysPath RepositoryPath `json:"keysPath,omitempty"`
}

// GitSourceStatus says how far commits have got. A revision reads "main@sha1:<commit>".
type GitSourceStatus struct {
	// The generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The anchor: every later commit must descend from it.
	// +optional
	LastVerifiedRevision string `json:"lastVerifiedRevision,omitempty"`
	// The ref and verify.since under which the anchor was found. When the spec differs, since is the anchor.
	// +optional
	AnchoredBy string `json:"anchoredBy,omitempty"`
	// The commit whose objects are in the cluster.
	// +optional
	LastAppliedRevision string `json:"lastAppliedRevision,omitempty"`
	// The digest of those objects. Nodes get nothing new while the cluster's objects differ from it.
	// +optional
	AppliedDigest string `json:"appliedDigest,omitempty"`
	// Where judging by today's rules began. What that commit or its ancestors held may come back in a revert, even if it is refused now.
	// +optional
	Baseline *Baseline `json:"baseline,omitempty"`
	// The commit that is on every node not passed over.
	// +optional
	LastRolledOutRevision string `json:"lastRolledOutRevision,omitempty"`
	// The last set of objects that finished rolling out, and then those that a rollback may go to.
	// +kubebuilder:validation:MaxItems=3
	// +listType=atomic
	// +optional
	RolledOutSets []KeptSet `json:"rolledOutSets,omitempty"`
	// The rollback that is in force.
	// +optional
	Rollback *Rollback `json:"rollback,omitempty"`
	// The value of reconcile.fluxcd.io/requestedAt that was last acted on.
	// +optional
	LastHandledReconcileAt string `json:"lastHandledReconcileAt,omitempty"`
	// The commits that the last verdict or render turned away.
	// +kubebuilder:validation:MaxItems=3
	// +listType=atomic
	// +optional
	Refused []RefusedCommit `json:"refused,omitempty"`
	// What the forge has been told, and has yet to be told.
	// +optional
	CommitStatus *CommitReports `json:"commitStatus,omitempty"`
	// Verified, Ready and RolledOut; Stalled while only a person can help; KeysExpiring; Reported; RollbackUnavailable.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Baseline is the first commit that was applied from an overlay, or the one that an upgrade found applied.
type Baseline struct {
	// The commit.
	Revision string `json:"revision"`
	// The overlay, as in spec.path.
	// +optional
	Path string `json:"path,omitempty"`
}

// RefusedCommit is a commit that was not applied.
type RefusedCommit struct {
	// Its full hash.
	Commit string `json:"commit"`
	// The kind of refusal, as in the condition Ready.
	Reason string `json:"reason"`
	// The cause.
	Message string `json:"message"`
}

// KeptSet is a set of objects kept in the cluster, for joining nodes and for rollback.
type KeptSet struct {
	// The commit that first rendered it.
	Revision string `json:"revision"`
	// The digest that the kept copy must have.
	Digest string `json:"digest"`
}

// GetConditions returns the status conditions.
func (s *GitSource) GetConditions() []metav1.Condition { return s.Status.Conditions }

// SetConditions replaces the status conditions.
func (s *GitSource) SetConditions(c []metav1.Condition) { s.Status.Conditions = c }

// WayBack returns the kept set that a rollback has gone to, or else the first that one would
// consider. It is nil if there is none.
func (s *GitSourceStatus) WayBack() *KeptSet {
	if s.Rollback != nil {
		return &s.Rollback.To
	}
	for i, kept := range s.RolledOutSets {
		if kept.Digest != s.AppliedDigest {
			return &s.RolledOutSets[i]
		}
	}
	return nil
}

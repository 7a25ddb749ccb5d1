package v1alpha1

// Keys of the Secrets that a GitSource names for its forge.
const (
	// TokenKey holds the access token of spec.commitStatus.
	TokenKey = "token"
	// WebhookSecretKey holds the shared secret of spec.webhook.
	WebhookSecretKey = "webhookSecret"
)

// ReportedCondition on a GitSource: the forge takes its commit statuses. It is absent without spec.commitStatus.
const ReportedCondition = "Reported"

// ForgeProvider is the kind of server that hosts a repository.
// +kubebuilder:validation:Enum=GitHub;GitLab;Gitea
type ForgeProvider string

// The values of ForgeProvider.
const (
	GitHub ForgeProvider = "GitHub"
	GitLab ForgeProvider = "GitLab"
	Gitea  ForgeProvider = "Gitea"
)

// CommitStatus says where and how to report on commits.
type CommitStatus struct {
	// An access token, under the key token, and a private CA, if any, under ca.crt.
	SecretRef SecretRef `json:"secretRef"`
	// The kind of forge. It may be left out where the host's name tells, as in github.com or gitlab.example.com.
	// +optional
	Provider ForgeProvider `json:"provider,omitempty"`
	// The root of the forge's API, such as https://example.com/gitlab/api/v4. The default follows from the repository's URL.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://[^\s/@?#]+(/[^\s?#]*)?$`
	// +optional
	APIURL string `json:"apiURL,omitempty"`
	// The name of the status, which no other cluster may use. The default is nodeseal/PATH@ID, with the start of the UID of kube-system.
	// +kubebuilder:validation:MaxLength=255
	// +kubebuilder:validation:Pattern=`^[^\x00-\x1f\x7f]+$`
	// +optional
	Context string `json:"context,omitempty"`
}

// Webhook lets a forge announce a push.
type Webhook struct {
	// The secret that the forge was given, under the key webhookSecret.
	SecretRef SecretRef `json:"secretRef"`
}

// CommitReports outlives the controller, so that no status is repeated or left pending.
type CommitReports struct {
	// The repository's address in the forge's API.
	Repository string `json:"repository"`
	// The name of the status.
	Context string `json:"context"`
	// The commits whose status may still change or has yet to be sent, oldest first.
	// +kubebuilder:validation:MaxItems=50
	// +listType=atomic
	// +optional
	Commits []CommitReport `json:"commits,omitempty"`
}

// CommitState is how a commit stands in one cluster.
// +kubebuilder:validation:Enum=Pending;Success;Failure;Superseded
type CommitState string

// The values of CommitState.
const (
	CommitPending    CommitState = "Pending"
	CommitSuccess    CommitState = "Success"
	CommitFailure    CommitState = "Failure"
	CommitSuperseded CommitState = "Superseded"
)

// CommitReport is the status of one commit.
type CommitReport struct {
	// Its full hash.
	Commit string `json:"commit"`
	// The digest of its objects, if they were applied.
	// +optional
	Digest string `json:"digest,omitempty"`
	// How it stands.
	State CommitState `json:"state"`
	// The node counts, or the cause.
	Description string `json:"description"`
	// The state that was last sent.
	// +optional
	Sent CommitState `json:"sent,omitempty"`
	// The description that was last sent.
	// +optional
	SentDescription string `json:"sentDescription,omitempty"`
	// How many statuses have been sent for it.
	// +optional
	Count int32 `json:"count,omitempty"`
	// On GitLab, the pipeline that holds its running status.
	// +optional
	Pipeline int64 `json:"pipeline,omitempty"`
}

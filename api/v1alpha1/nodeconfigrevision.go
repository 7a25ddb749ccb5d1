package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeConfigRevision is one desired state, named by its digest and shared by like nodes.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ncr,categories=nodeseal
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=".metadata.annotations.nodeseal\\.io/commit"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type NodeConfigRevision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a revision is immutable"
	Spec NodeState `json:"spec"`
}

// NodeConfigRevisionList is a list of NodeConfigRevision.
// +kubebuilder:object:root=true
type NodeConfigRevisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeConfigRevision `json:"items"`
}

// NodeState is all that a node must have, and nothing about where it came from. Every list is
// sorted by its key. Its JSON is what a digest covers, so a new field must be omitted when empty,
// and no field may move or be renamed: else an upgrade would give every node a turn.
type NodeState struct {
	// The version of this format.
	// +kubebuilder:validation:Minimum=1
	Format int32 `json:"format"`
	// Whole paths, those of unit files and drop-ins included.
	// +listType=atomic
	// +optional
	Files []FileState `json:"files,omitempty"`
	// Kernel parameters by dotted name.
	// +optional
	Sysctl map[string]string `json:"sysctl,omitempty"`
	// Keys of the KubeletConfiguration. They go on top of the file, even if files gives its content.
	// +listType=atomic
	// +optional
	Kubelet []KeyState `json:"kubelet,omitempty"`
	// Keys of containerd's config.toml, at their paths in version 3. They go on top likewise.
	// +listType=atomic
	// +optional
	Containerd []KeyState `json:"containerd,omitempty"`
	// hosts.toml files.
	// +listType=atomic
	// +optional
	Registries []RegistryState `json:"registries,omitempty"`
	// The state of systemd units.
	// +listType=atomic
	// +optional
	Units []UnitState `json:"units,omitempty"`
	// Health checks.
	// +listType=atomic
	// +optional
	Checks []CheckState `json:"checks,omitempty"`

	SoftwareState `json:",inline"`
	SystemState   `json:",inline"`
	KubeadmState  `json:",inline"`
	ServicesState `json:",inline"`
}

// FileKind is what must be at a path.
// +kubebuilder:validation:Enum=content;attributes;directory;symlink;absent
type FileKind string

// The values of FileKind.
const (
	// FileContent is a file with exactly Content, which may be empty.
	FileContent FileKind = "content"
	// FileAttributes is whatever is there already, with Mode, Owner and Group.
	FileAttributes FileKind = "attributes"
	// FileDirectory is a directory.
	FileDirectory FileKind = "directory"
	// FileSymlink is a link to Target.
	FileSymlink FileKind = "symlink"
	// FileAbsent is nothing.
	FileAbsent FileKind = "absent"
)

// FileState is one path. An empty Mode, Owner or Group is the original's, or the default for a new path.
type FileState struct {
	// An absolute, clean path.
	Path string `json:"path"`
	// What must be there.
	Kind FileKind `json:"kind"`
	// The file's bytes.
	// +optional
	Content []byte `json:"content,omitempty"`
	// Where to download the bytes from, in place of content.
	// +optional
	URL string `json:"url,omitempty"`
	// The SHA-256 of what url gives.
	// +optional
	SHA256 string `json:"sha256,omitempty"`
	// The Secret whose value is the bytes, in place of content.
	// +optional
	Secret *SecretState `json:"secret,omitempty"`
	// The link's target.
	// +optional
	Target string `json:"target,omitempty"`
	// Four octal digits.
	// +optional
	Mode string `json:"mode,omitempty"`
	// A user's name or number.
	// +optional
	Owner string `json:"owner,omitempty"`
	// A group's name or number.
	// +optional
	Group string `json:"group,omitempty"`
	// What a change needs. Unit names have their suffix, and are sorted.
	// +optional
	OnChange *OnChange `json:"onchange,omitempty"`
	// The content holds ${...}, which the node replaces.
	// +optional
	Substitute bool `json:"substitute,omitempty"`
	// The path stays as it is when a later state no longer has it.
	// +optional
	Keep bool `json:"keep,omitempty"`
	// The mode lets others read, and was chosen for other content. A download that proves to hold a credential gets 0600.
	// +optional
	InheritedMode bool `json:"inheritedmode,omitempty"`
}

// KeyState is one key in a file that others write too.
type KeyState struct {
	// The names of the maps that hold the key, then its own.
	// +listType=atomic
	Path []string `json:"path"`
	// A scalar or a list, as canonical JSON.
	Value string `json:"value"`
}

// RegistryState is the hosts.toml of one registry. Its folder depends on the host's config_path.
type RegistryState struct {
	// The registry as image names write it.
	Name string `json:"name"`
	// The file's text.
	HostsTOML string `json:"hoststoml"`
	// The text holds headers, which may be credentials: only root may read it, and it is never shown.
	// +optional
	Private bool `json:"private,omitempty"`
	// The Secrets whose credentials the node puts into the text.
	// +listType=atomic
	// +optional
	Secrets []SecretState `json:"secrets,omitempty"`
}

// SecretState stands for a value that no revision may hold.
type SecretState struct {
	// The Secret's name.
	Name string `json:"name"`
	// The key in its data. With none, the value is the Authorization header that the Secret's credentials make.
	// +optional
	Key string `json:"key,omitempty"`
	// The SHA-256 that the value must have, if Git gives one.
	// +optional
	SHA256 string `json:"sha256,omitempty"`
	// The copy of the value that agents may read, as namespace/name. It changes with the value, and tells nothing of it.
	// +optional
	Copy string `json:"copy,omitempty"`
}

// UnitState is the state of one systemd unit. A field that is not set is left as the host has it.
type UnitState struct {
	// The unit's name, with its suffix.
	Name string `json:"name"`
	// Whether it runs.
	// +optional
	Active *bool `json:"active,omitempty"`
	// Whether it starts at boot.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// Whether it is masked.
	// +optional
	Masked *bool `json:"masked,omitempty"`
}

// CheckState is one health check: HTTP or Command.
type CheckState struct {
	// The name that a failure reports.
	Name string `json:"name"`
	// A URL that must answer GET with a 2xx status.
	// +optional
	HTTP string `json:"http,omitempty"`
	// A command for "sh -c" that must exit 0.
	// +optional
	Command string `json:"command,omitempty"`
	// How long the check may take to pass, unless that is the default of 30s.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
}

package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NodeConfigItem sets files, packages, kernel settings, services and control-plane flags on the nodes that it selects.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=nci,categories=nodeseal
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=".spec.priority"
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=".status.ready"
// +kubebuilder:printcolumn:name="Selected",type=integer,JSONPath=".status.selected"
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=".status.updated"
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=".metadata.annotations.nodeseal\\.io/commit"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message"
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=".metadata.labels.nodeseal\\.io/source",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp",priority=1
type NodeConfigItem struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeConfigItemSpec `json:"spec"`
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// NodeConfigItemList is a list of NodeConfigItem.
// +kubebuilder:object:root=true
type NodeConfigItemList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeConfigItem `json:"items"`
}

// NodeConfigItemSpec holds the settings. An omitted block changes nothing.
type NodeConfigItemSpec struct {
	Scope `json:",inline"`

	// Files, directories and symbolic links.
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Files []File `json:"files,omitempty"`

	// Kernel parameters, set live and again at each boot.
	// +optional
	Sysctl *Sysctl `json:"sysctl,omitempty"`

	// Container runtime settings, merged with those of ContainerdConfigs by priority.
	// +optional
	RuntimeCfg *RuntimeCfg `json:"runtimecfg,omitempty"`

	// systemd units.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	// +optional
	SystemdUnits []SystemdUnit `json:"systemdunits,omitempty"`

	// More health checks for every transaction on the node.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Checks []Check `json:"checks,omitempty"`

	Software `json:",inline"`
	System   `json:",inline"`
	Kubeadm  `json:",inline"`
}

// FileType is what a path holds.
// +kubebuilder:validation:Enum=file;directory;symlink
type FileType string

// The values of FileType.
const (
	RegularFile FileType = "file"
	Directory   FileType = "directory"
	Symlink     FileType = "symlink"
)

// Encoding is how a file's content is written in the manifest.
// +kubebuilder:validation:Enum=base64;gzip+base64
type Encoding string

// The values of Encoding.
const (
	Base64     Encoding = "base64"
	GzipBase64 Encoding = "gzip+base64"
)

// File is one path on the node. With no content at all, only its mode and owner are set. It keeps the mode,
// owner, group, onchange and onremove that it leaves out from an entry of its type with a lower priority.
// +kubebuilder:validation:XValidation:rule="!(has(self.content) && has(self.from))",message="give content or from, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.encoding) || has(self.content)",message="encoding needs content"
// +kubebuilder:validation:XValidation:rule="!has(self.type) || self.type == 'file' || !(has(self.content) || has(self.from))",message="only a file has content"
// +kubebuilder:validation:XValidation:rule="(has(self.exist) && !self.exist) || has(self.target) == (has(self.type) && self.type == 'symlink')",message="type: symlink and target go together"
// +kubebuilder:validation:XValidation:rule="!(has(self.target) && has(self.mode))",message="a symlink has no mode"
type File struct {
	// Where it is on the node.
	Path HostPath `json:"path"`
	// The default is file.
	// +optional
	Type FileType `json:"type,omitempty"`
	// The file's bytes, taken literally.
	// +optional
	Content *string `json:"content,omitempty"`
	// How content is encoded, if it is not plain text.
	// +optional
	Encoding Encoding `json:"encoding,omitempty"`
	// Where the content comes from, instead of content.
	// +optional
	From *FileSource `json:"from,omitempty"`
	// What a symlink points to.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^[^\x00-\x1f\x7f]+$`
	// +optional
	Target string `json:"target,omitempty"`
	// An existing path keeps its mode; a new one gets "0644", or "0755" for a directory. A file that gains
	// a private key or a registry's password gets "0600".
	// +optional
	Mode FileMode `json:"mode,omitempty"`
	// A user's name or number. An existing path keeps its owner; a new one belongs to root.
	// +optional
	Owner Account `json:"owner,omitempty"`
	// A group's name or number, with the same defaults as owner.
	// +optional
	Group Account `json:"group,omitempty"`
	// With false the path is removed, and the other fields but onchange and onremove are ignored.
	// +optional
	Exist *bool `json:"exist,omitempty"`
	// What else must happen when this path changes, or is put back.
	// +optional
	OnChange *OnChange `json:"onchange,omitempty"`
	// With keep, the path stays as it is when this entry is deleted. The default is restore.
	// +optional
	OnRemove OnRemove `json:"onremove,omitempty"`
}

// OnRemove is what becomes of a setting when its line is deleted.
// +kubebuilder:validation:Enum=restore;keep
type OnRemove string

// The values of OnRemove.
const (
	// RestoreOnRemove puts back what the node had before.
	RestoreOnRemove OnRemove = "restore"
	// KeepOnRemove leaves the setting in place, and forgets what the node had before.
	KeepOnRemove OnRemove = "keep"
)

// Account is the name or number of a user or group on the node.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`
type Account string

// FileSource names content that is kept outside the manifest.
// +kubebuilder:validation:XValidation:rule="(has(self.file) ? 1 : 0) + (has(self.url) ? 1 : 0) + (has(self.secret) ? 1 : 0) == 1",message="give one of file, url and secret"
// +kubebuilder:validation:XValidation:rule="!has(self.url) || has(self.sha256)",message="url needs sha256"
type FileSource struct {
	// A path from the root of the repository. Rendering puts its bytes in content.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	File string `json:"file,omitempty"`
	// An http:// or https:// address, with no user or password, that each node downloads: at most 2 GiB.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://[^\x00-\x20\x7f/@]+(/[^\x00-\x20\x7f]*)?$`
	// +optional
	URL string `json:"url,omitempty"`
	// A value of a Secret in the controller's namespace. Unless mode says otherwise, the file gets "0600".
	// +optional
	Secret *SecretKey `json:"secret,omitempty"`
	// The SHA-256 that the content must have.
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	// +optional
	SHA256 string `json:"sha256,omitempty"`
}

// SecretKey names one value of a Secret.
type SecretKey struct {
	// The Secret's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
	// The key in its data.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key"`
}

// UnitName is a systemd unit. With no suffix it is a service.
// +kubebuilder:validation:MaxLength=200
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$`
type UnitName string

// OnChange is what a changed setting needs before it takes effect.
type OnChange struct {
	// Units to restart, or control-plane components: kube-apiserver, kube-controller-manager, kube-scheduler, etcd.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Restart []UnitName `json:"restart,omitempty"`
	// Units to reload.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Reload []UnitName `json:"reload,omitempty"`
	// A command for "sh -c" on the node. It also runs when its own text changes. Its effects cannot be undone.
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	Command string `json:"command,omitempty"`
	// Drain the node first.
	// +optional
	Drain bool `json:"drain,omitempty"`
	// Drain the node first, and reboot it afterwards.
	// +optional
	Reboot bool `json:"reboot,omitempty"`
}

// Sysctl holds kernel parameters.
type Sysctl struct {
	// Values by name, as for sysctl(8). In a dotted name, "/" stands for a dot inside a part:
	// net.ipv4.conf.eth0/103.rp_filter.
	// +kubebuilder:validation:MaxProperties=500
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^[a-z][a-z0-9_]*([./][-A-Za-z0-9_:@+]+)+$'))",message="each key must be a sysctl name such as vm.max_map_count, with no empty part and no .."
	// +optional
	Param map[string]SysctlValue `json:"param,omitempty"`
}

// SysctlValue is one line of text.
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:Pattern=`^[^\x00-\x08\x0a-\x1f\x7f]*$`
type SysctlValue string

// RuntimeCfg is the short form of ContainerdConfig.
type RuntimeCfg struct {
	// The cgroup driver of runc. It must agree with kubelet's cgroupDriver.
	// +kubebuilder:validation:Enum=systemd;cgroupfs
	// +optional
	CgroupDriver string `json:"cgroupdriver,omitempty"`
	// The image of pod sandboxes.
	// +optional
	PauseImage ImageName `json:"pauseimage,omitempty"`
	// Where to pull from. Entries with one name are tried in order, before the registry itself.
	// +listType=map
	// +listMapKey=name
	// +listMapKey=host
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Registries []RuntimeRegistry `json:"registries,omitempty"`
}

// RuntimeRegistry is one endpoint of a registry.
type RuntimeRegistry struct {
	// The registry as image names write it, such as docker.io or 10.10.8.7:80; _default for all others.
	// +kubebuilder:validation:MaxLength=260
	// +kubebuilder:validation:Pattern=`^(_default|([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?)$`
	Name string `json:"name"`
	// The endpoint's URL, with http:// or https://.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^https?://([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$`
	Host string `json:"host"`
	// What the endpoint may be used for. The default is everything.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=3
	// +optional
	Capabilities []Capability `json:"capabilities,omitempty"`
	// The value of the Authorization header, such as "Basic dXNlcjp0b2tlbg==".
	// +optional
	License HeaderValue `json:"license,omitempty"`
}

// SystemdUnit is the text and state of a unit. An omitted field changes nothing.
// +kubebuilder:validation:XValidation:rule="!(has(self.masked) && self.masked && (has(self.content) || (has(self.active) && self.active) || (has(self.enabled) && self.enabled)))",message="a masked unit cannot have content, be active or be enabled"
type SystemdUnit struct {
	// The unit's name.
	Name UnitName `json:"name"`
	// Whether it runs.
	// +optional
	Active *bool `json:"active,omitempty"`
	// Whether it starts at boot.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// Whether it is kept from starting at all.
	// +optional
	Masked *bool `json:"masked,omitempty"`
	// The unit file, written to /etc/systemd/system. A running unit restarts when its text changes.
	// +kubebuilder:validation:MinLength=1
	// +optional
	Content string `json:"content,omitempty"`
	// Files for the unit's drop-in folder.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=50
	// +optional
	DropIns []DropIn `json:"dropins,omitempty"`
}

// DropIn is one file of a unit's drop-in folder.
type DropIn struct {
	// The file's name. ".conf" is added if it lacks it.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.]*$`
	Name string `json:"name"`
	// The file's text.
	Content string `json:"content"`
}

// Check is a health check that runs on the node.
// +kubebuilder:validation:XValidation:rule="has(self.http) != has(self.command)",message="give http or command"
type Check struct {
	// The name that a failure reports.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]*$`
	Name string `json:"name"`
	// A URL that must answer GET with a 2xx status.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://\S+$`
	// +optional
	HTTP string `json:"http,omitempty"`
	// A command for "sh -c" that must exit 0.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	Command string `json:"command,omitempty"`
	// How long after a change the check may take to pass. The default is 30s, the most 10m.
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s') && duration(self) <= duration('10m')",message="must be above 0s and at most 10m"
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
}

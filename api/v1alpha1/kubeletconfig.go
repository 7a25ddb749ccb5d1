package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// KubeletConfig configures the kubelet of the nodes that it selects.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=kct,categories=nodeseal
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=".spec.priority"
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=".status.ready"
// +kubebuilder:printcolumn:name="Selected",type=integer,JSONPath=".status.selected"
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=".status.updated"
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=".metadata.annotations.nodeseal\\.io/commit"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message"
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=".metadata.labels.nodeseal\\.io/source",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp",priority=1
type KubeletConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec KubeletConfigSpec `json:"spec"`
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// KubeletConfigList is a list of KubeletConfig.
// +kubebuilder:object:root=true
type KubeletConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []KubeletConfig `json:"items"`
}

// KubeletConfigSpec holds the settings. A change to any but commands restarts the kubelet.
// A value may hold ${EXPR|command|END} and ${name}, which are replaced on the node.
type KubeletConfigSpec struct {
	Scope `json:",inline"`

	// Part of a KubeletConfiguration, such as "maxPods: 200". Only the keys named are set: maps
	// merge by key with the node's own, and a list replaces the node's. The keys may also be
	// given as YAML text, in "kubelet.conf": {raw: ...}.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	KubeletConfig *runtime.RawExtension `json:"kubeletConfig,omitempty"`

	// Files that the kubelet reads when it starts.
	// +listType=map
	// +listMapKey=path
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Files []KubeletFile `json:"files,omitempty"`

	// Flags by name, with no dashes in front, for settings that exist only as flags. They follow the node's own.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^[a-z][-a-z0-9_]{0,99}$'))",message="each key must be a flag's name with no dashes in front, such as node-ip"
	// +optional
	ExtraArgs map[string]UnitValue `json:"extraArgs,omitempty"`

	// Lines of kubelet.service, written as a drop-in.
	// +optional
	KubeletService *KubeletService `json:"kubeletService,omitempty"`

	// Programs to run, in order, whenever one of this object's settings changes: after its files are
	// written and before the kubelet restarts. One that fails fails the change. Their effects cannot be undone.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Commands []KubeletCommand `json:"commands,omitempty"`
}

// KubeletCommand is a program and its arguments. No shell reads them.
type KubeletCommand struct {
	// The program's path, or its name in the usual folders.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^[^-\x00][^\x00]*$`
	Command string `json:"command"`
	// Its arguments.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Args []Argument `json:"args,omitempty"`
	// The folder that it runs in. The default is /.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^[/$][^\x00]*$`
	// +optional
	WorkingDir string `json:"workingDir,omitempty"`
}

// KubeletService is how systemd runs the kubelet. An omitted field changes nothing.
type KubeletService struct {
	// With true, the kubelet also starts at boot. With false, unit, service and install are left out.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// The unit's name. No other is supported.
	// +kubebuilder:validation:Enum=kubelet;kubelet.service
	// +optional
	ServiceName string `json:"serviceName,omitempty"`
	// What ${name} stands for anywhere in this object.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^[A-Za-z_][A-Za-z0-9_]*$'))",message="each key must be a name of letters, digits and _"
	// +optional
	Variables map[string]UnitValue `json:"variables,omitempty"`
	// The [Unit] section.
	// +optional
	Unit *KubeletUnitSection `json:"unit,omitempty"`
	// The [Service] section.
	// +optional
	Service *KubeletServiceSection `json:"service,omitempty"`
	// The [Install] section.
	// +optional
	Install *KubeletInstallSection `json:"install,omitempty"`
}

// UnitNames are systemd units.
// +listType=atomic
// +kubebuilder:validation:MaxItems=32
type UnitNames []UnitName

// UnitValues are lines that add to those of the node's own unit.
// +listType=atomic
// +kubebuilder:validation:MaxItems=64
type UnitValues []UnitValue

// KubeletUnitSection holds lines of [Unit]. Lists add to the node's own.
type KubeletUnitSection struct {
	// The unit's description.
	// +optional
	Description UnitValue `json:"description,omitempty"`
	// A URL of its documentation.
	// +optional
	Documentation UnitValue `json:"documentation,omitempty"`
	// Units that start before the kubelet.
	// +optional
	After UnitNames `json:"after,omitempty"`
	// Units that start with the kubelet.
	// +optional
	Wants UnitNames `json:"wants,omitempty"`
	// Units without which the kubelet does not run.
	// +optional
	Requires UnitNames `json:"requires,omitempty"`
}

// KubeletServiceSection holds lines of [Service].
type KubeletServiceSection struct {
	ServiceBasics `json:",inline"`

	// Command lines that run before the kubelet, after the node's own.
	// +optional
	ExecStartPre UnitValues `json:"execStartPre,omitempty"`
	// Variables, each as NAME=value.
	// +optional
	Environment UnitValues `json:"environment,omitempty"`
	// Files of variables. With a leading -, one may be missing.
	// +optional
	EnvironmentFile UnitValues `json:"environmentFile,omitempty"`
	// Seconds to wait before a restart.
	// +kubebuilder:validation:Minimum=0
	// +optional
	RestartSec *int32 `json:"restartSec,omitempty"`
	// The seconds in which starts are counted; 0 turns the limit off.
	// +kubebuilder:validation:Minimum=0
	// +optional
	StartLimitInterval *int32 `json:"startLimitInterval,omitempty"`
	// Where standard output goes, such as journal.
	// +optional
	StandardOutput UnitValue `json:"standardOutput,omitempty"`
	// Where standard error goes.
	// +optional
	StandardError UnitValue `json:"standardError,omitempty"`
	// The name in front of each log line.
	// +optional
	SyslogIdentifier UnitValue `json:"syslogIdentifier,omitempty"`
	// The folder that the kubelet runs in.
	// +optional
	WorkingDirectory UnitValue `json:"workingDirectory,omitempty"`
	// The user that it runs as.
	// +optional
	User Account `json:"user,omitempty"`
	// The group that it runs as.
	// +optional
	Group Account `json:"group,omitempty"`
}

// KubeletInstallSection names units that start the kubelet. Each gets the link that "systemctl enable" would make.
type KubeletInstallSection struct {
	// Units that want the kubelet.
	// +optional
	WantedBy UnitNames `json:"wantedBy,omitempty"`
	// Units that require it.
	// +optional
	RequiredBy UnitNames `json:"requiredBy,omitempty"`
}

// KubeletFile is a text file on the node.
type KubeletFile struct {
	// Where it is on the node.
	Path HostPath `json:"path"`
	// The file's text.
	Content string `json:"content"`
	// An existing file keeps its mode; a new one gets "0644".
	// +optional
	Permissions FileMode `json:"permissions,omitempty"`
	// "user" or "user:group". An existing file keeps its owner; a new one belongs to root.
	// +kubebuilder:validation:MaxLength=65
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][-A-Za-z0-9_.]*(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?$`
	// +optional
	Owner string `json:"owner,omitempty"`
}

package v1alpha1

// UnitValue is one line of text for a unit file. A % in it is a percent sign, and no specifier of systemd's.
// +kubebuilder:validation:MaxLength=4096
type UnitValue string

// Argument is one argument of a program.
// +kubebuilder:validation:MaxLength=65536
// +kubebuilder:validation:Pattern=`^[^\x00]*$`
type Argument string

// ServiceBasics holds the lines that the kubelet's and containerd's services have in common.
type ServiceBasics struct {
	// The whole command line, as systemd reads it. It replaces the node's own.
	// +optional
	ExecStart UnitValue `json:"execStart,omitempty"`
	// When systemd starts the service again.
	// +kubebuilder:validation:Enum=always;no;on-success;on-failure;on-abnormal;on-watchdog;on-abort
	// +optional
	Restart string `json:"restart,omitempty"`
	// Which processes end with the service. For containerd, control-group and mixed end every
	// container, so each of its restarts then drains the node.
	// +kubebuilder:validation:Enum=process;control-group;mixed;none
	// +optional
	KillMode string `json:"killMode,omitempty"`
	// How many starts are allowed in startLimitInterval.
	// +kubebuilder:validation:Minimum=0
	// +optional
	StartLimitBurst *int32 `json:"startLimitBurst,omitempty"`
	// More lines of [Service], such as LimitNOFILE: "1048576".
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^[A-Z][A-Za-z0-9]{0,63}$'))",message="each key must be the name of a directive, such as LimitNOFILE"
	// +optional
	CustomExtra map[string]UnitValue `json:"customExtra,omitempty"`
}

// ServicesState is the part of a NodeState that says how the kubelet and containerd are started.
// What is the kubelet's may hold references, as may the values of NodeState.Kubelet.
type ServicesState struct {
	// Flags that follow the kubelet's own.
	// +listType=atomic
	// +optional
	KubeletArgs []KubeletArgState `json:"kubeletargs,omitempty"`
	// Lines of the two services' units.
	// +listType=atomic
	// +optional
	Directives []DirectiveState `json:"directives,omitempty"`
	// What each KubeletConfig runs on the node.
	// +listType=atomic
	// +optional
	KubeletRuns []KubeletRunState `json:"kubeletruns,omitempty"`
	// The scripts of ContainerdConfigs.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	ContainerdScripts []ContainerdScript `json:"containerdscripts,omitempty"`
}

// KubeletArgState is one flag of the kubelet.
type KubeletArgState struct {
	// The flag, with no dashes in front.
	Name string `json:"name"`
	// Its value.
	Value string `json:"value"`
}

// DirectiveState is all the lines of a unit that have one name.
type DirectiveState struct {
	// The unit's name, with its suffix.
	Unit string `json:"unit"`
	// Unit, Service or Install.
	Section string `json:"section"`
	// The directive, such as Restart.
	Name string `json:"name"`
	// A value for each line.
	// +listType=atomic
	Values []string `json:"values"`
}

// KubeletRunState is what one KubeletConfig runs on the node.
type KubeletRunState struct {
	// A digest of the object's settings. All runs again when it changes.
	Digest string `json:"digest"`
	// The commands of its ${EXPR|command|END}, sorted.
	// +listType=atomic
	// +optional
	Expressions []string `json:"expressions,omitempty"`
	// Its commands.
	// +listType=atomic
	// +optional
	Commands []KubeletCommand `json:"commands,omitempty"`
}

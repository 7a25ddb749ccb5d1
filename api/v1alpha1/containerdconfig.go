package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ContainerdConfig configures containerd on the nodes that it selects.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=cct,categories=nodeseal
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=".spec.priority"
// +kubebuilder:printcolumn:name="Ready",type=boolean,JSONPath=".status.ready"
// +kubebuilder:printcolumn:name="Selected",type=integer,JSONPath=".status.selected"
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=".status.updated"
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=".metadata.annotations.nodeseal\\.io/commit"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type=='Ready')].message"
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=".metadata.labels.nodeseal\\.io/source",priority=1
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=".spec.configType",priority=1
// +kubebuilder:printcolumn:name="Description",type=string,JSONPath=".spec.description",priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp",priority=1
type ContainerdConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ContainerdConfigSpec `json:"spec"`
	// +optional
	Status ConfigStatus `json:"status,omitzero"`
}

// ContainerdConfigList is a list of ContainerdConfig.
// +kubebuilder:object:root=true
type ContainerdConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ContainerdConfig `json:"items"`
}

// ContainerdConfigSpec holds the settings. An omitted field changes nothing.
type ContainerdConfigSpec struct {
	Scope `json:",inline"`

	// Which blocks the object is about, for "kubectl get -o wide". Every block that is given applies.
	// +kubebuilder:validation:Enum=combined;service;main;registry
	// +optional
	ConfigType string `json:"configType,omitempty"`

	// What the object is for, for "kubectl get -o wide".
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Description string `json:"description,omitempty"`

	// A script that runs before the other blocks are applied, when it is new or changes; containerd
	// then restarts. If it fails, the change fails. Its effects cannot be undone.
	// +optional
	Script *ContainerdScript `json:"script,omitempty"`

	// Lines of containerd.service, written as a drop-in. A change restarts containerd.
	// +optional
	Service *ContainerdService `json:"service,omitempty"`

	// Keys of config.toml, each set in the table that the file's own version uses. A change restarts containerd.
	// +optional
	Main *ContainerdMain `json:"main,omitempty"`

	// A hosts.toml for each registry. The next pull uses it, with no restart.
	// +optional
	Registry *ContainerdRegistry `json:"registry,omitempty"`
}

// ContainerdScript is a script for the node.
// +kubebuilder:validation:XValidation:rule="has(self.content) || has(self.path)",message="give content or path"
type ContainerdScript struct {
	// The script's text, taken literally.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	Content string `json:"content,omitempty"`
	// A script on the node, used if there is no content.
	// +optional
	Path HostPath `json:"path,omitempty"`
	// The script's arguments.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Args []Argument `json:"args,omitempty"`
	// The program that reads the script. The default is /bin/bash.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_/][-A-Za-z0-9_./+]*$`
	// +optional
	Interpreter string `json:"interpreter,omitempty"`
}

// TimeSpan is a length of time as systemd writes it, such as "90s", "1min 30s" or "infinity".
// +kubebuilder:validation:MaxLength=40
// +kubebuilder:validation:Pattern=`^(infinity|([0-9]+(\.[0-9]+)? ?(us|ms|s|sec|seconds?|m|min|minutes?|h|hr|hours?|d|days?)? ?)+)$`
type TimeSpan string

// ContainerdService is how systemd runs containerd. An omitted field changes nothing.
type ContainerdService struct {
	ServiceBasics `json:",inline"`

	// The slice that containerd runs in.
	// +kubebuilder:validation:MaxLength=200
	// +kubebuilder:validation:Pattern=`^[-A-Za-z0-9_.:]+\.slice$`
	// +optional
	Slice string `json:"slice,omitempty"`
	// How long to wait before a restart.
	// +optional
	RestartSec TimeSpan `json:"restartSec,omitempty"`
	// The time in which starts are counted; 0 turns the limit off.
	// +optional
	StartLimitInterval TimeSpan `json:"startLimitInterval,omitempty"`
	// How long containerd may take to stop.
	// +optional
	TimeoutStopSec TimeSpan `json:"timeoutStopSec,omitempty"`
	// Where its output goes.
	// +optional
	Logging *ContainerdLogging `json:"logging,omitempty"`
}

// LogTarget is where systemd sends a service's output.
// +kubebuilder:validation:Enum=journal;inherit;"null";tty;syslog;kmsg;"journal+console";"syslog+console";"kmsg+console"
type LogTarget string

// ContainerdLogging says where containerd's output goes.
type ContainerdLogging struct {
	// Where standard output goes.
	// +optional
	StandardOutput LogTarget `json:"standardOutput,omitempty"`
	// Where standard error goes.
	// +optional
	StandardError LogTarget `json:"standardError,omitempty"`
	// The name in front of each log line.
	// +optional
	SyslogIdentifier UnitValue `json:"syslogIdentifier,omitempty"`
	// The least severe level that is kept.
	// +kubebuilder:validation:Enum=emerg;alert;crit;err;warning;notice;info;debug
	// +optional
	LogLevelMax string `json:"logLevelMax,omitempty"`
}

// ImageName is a container image reference.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9\[][-A-Za-z0-9_.:/@\[\]]*$`
type ImageName string

// PluginName names a snapshotter, a runtime or a runtime's type.
// +kubebuilder:validation:MaxLength=128
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]*$`
type PluginName string

// ContainerdMain holds keys of config.toml.
type ContainerdMain struct {
	// The folder for images and other lasting data. A change drains and reboots the node.
	// +optional
	Root HostPath `json:"root,omitempty"`
	// The folder for sockets and other passing data. A change drains and reboots the node.
	// +optional
	State HostPath `json:"state,omitempty"`
	// The image of pod sandboxes.
	// +optional
	SandboxImage ImageName `json:"sandboxImage,omitempty"`
	// Where containerd serves metrics, as host:port.
	// +kubebuilder:validation:MaxLength=260
	// +kubebuilder:validation:Pattern=`^([-A-Za-z0-9.]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$`
	// +optional
	MetricsAddress string `json:"metricsAddress,omitempty"`
	// The folder of hosts.toml files; the same setting as registry.configPath.
	// +optional
	ConfigPath HostPath `json:"configPath,omitempty"`
	// The snapshotter for containers. A change drains the node.
	// +optional
	Snapshotter PluginName `json:"snapshotter,omitempty"`
	// The runtime for pods that name none.
	// +optional
	DefaultRuntime PluginName `json:"defaultRuntime,omitempty"`
	// Runtimes by the handler name that a RuntimeClass gives.
	// +kubebuilder:validation:MaxProperties=50
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))",message="each key must be a DNS label"
	// +optional
	Runtimes map[string]ContainerdRuntime `json:"runtimes,omitempty"`
	// More keys, as TOML in the tables of any version. Only the keys named are set, and a list replaces the node's.
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	RawTOML string `json:"rawTOML,omitempty"`
}

// ContainerdRuntime is one runtime handler.
type ContainerdRuntime struct {
	// The shim, such as io.containerd.runc.v2.
	// +optional
	Type PluginName `json:"type,omitempty"`
	// The shim's own options, such as BinaryName.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +optional
	Options *runtime.RawExtension `json:"options,omitempty"`
}

// ContainerdRegistry says where images are pulled from.
type ContainerdRegistry struct {
	// The folder of hosts.toml files. The default is the node's own, else /etc/containerd/certs.d.
	// +optional
	ConfigPath HostPath `json:"configPath,omitempty"`
	// Registries as image names write them, such as docker.io or 10.10.8.7:80; _default for all others.
	// +kubebuilder:validation:MaxProperties=100
	// +kubebuilder:validation:XValidation:rule="self.all(k, k.matches('^(_default|([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|.[0-9a-fA-F:]+])(:[0-9]{1,5})?)$'))",message="each key must be a registry's host or host:port, with no scheme"
	// +optional
	Configs map[string]RegistryConfig `json:"configs,omitempty"`
}

// RegistryConfig is the hosts.toml of one registry.
type RegistryConfig struct {
	RegistryEndpoint `json:",inline"`

	// Endpoints to try, in order, before host.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Mirrors []RegistryEndpoint `json:"mirrors,omitempty"`
}

// Capability is something that an endpoint may be used for.
// +kubebuilder:validation:Enum=pull;resolve;push
type Capability string

// HeaderValue is one line of text for an HTTP header.
// +kubebuilder:validation:MaxLength=8192
// +kubebuilder:validation:Pattern=`^[^\x00-\x1f\x7f]*$`
type HeaderValue string

// RegistryEndpoint is one server to pull from.
type RegistryEndpoint struct {
	// The server as host[:port][/path], with no scheme. The default is the registry itself.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$`
	// +optional
	Host string `json:"host,omitempty"`
	// What the server may be used for. The default is everything.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=3
	// +optional
	Capabilities []Capability `json:"capabilities,omitempty"`
	// Accept any certificate.
	// +optional
	SkipVerify bool `json:"skipVerify,omitempty"`
	// Use http:// and no TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// The same as skipVerify.
	// +optional
	Insecure bool `json:"insecure,omitempty"`
	// Do not add /v2 to the path in host.
	// +optional
	OverridePath bool `json:"overridePath,omitempty"`
	// Certificates, as paths on the node.
	// +optional
	TLS *RegistryTLS `json:"tls,omitempty"`
	// Credentials, sent as an Authorization header. Whoever can read this object can read those written in it.
	// +optional
	Auth *RegistryAuth `json:"auth,omitempty"`
	// More HTTP headers. An Authorization header here replaces the one made from auth.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	Header map[string][]HeaderValue `json:"header,omitempty"`
}

// RegistryTLS names certificate files on the node.
// +kubebuilder:validation:XValidation:rule="!has(self.keyFile) || has(self.certFile)",message="keyFile needs certFile"
type RegistryTLS struct {
	// The server's certificate authority.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^\x00-\x1f\x7f]+$`
	// +optional
	CAFile string `json:"caFile,omitempty"`
	// A client certificate; with no keyFile it holds the key too.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^\x00-\x1f\x7f]+$`
	// +optional
	CertFile string `json:"certFile,omitempty"`
	// The client certificate's key.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/[^\x00-\x1f\x7f]+$`
	// +optional
	KeyFile string `json:"keyFile,omitempty"`
	// The same as skipVerify.
	// +optional
	InsecureSkipVerify bool `json:"insecureSkipVerify,omitempty"`
}

// RegistryAuth holds credentials. The first that is set counts, in the order of the fields.
// +kubebuilder:validation:XValidation:rule="has(self.username) == has(self.password)",message="username and password go together"
type RegistryAuth struct {
	// A Secret in the controller's namespace with the keys of this object, in place of its other fields.
	// +optional
	SecretRef *SecretRef `json:"secretRef,omitempty"`
	// base64 of "user:password", or a whole value with its scheme, such as "Basic ...".
	// +optional
	Auth HeaderValue `json:"auth,omitempty"`
	// A user for basic authentication.
	// +optional
	Username HeaderValue `json:"username,omitempty"`
	// That user's password.
	// +optional
	Password HeaderValue `json:"password,omitempty"`
	// A bearer token.
	// +optional
	IdentityToken HeaderValue `json:"identityToken,omitempty"`
	// A bearer token.
	// +optional
	RegistryToken HeaderValue `json:"registryToken,omitempty"`
}

package v1alpha1

// Kubeadm holds the settings of what kubeadm put on a node.
type Kubeadm struct {
	// Flags and volumes of the control plane's static pods. They are set in the manifests, and in
	// patch files for kubeadm in /etc/kubernetes/patches.
	// +optional
	ControlPlane *ControlPlane `json:"controlplane,omitempty"`

	// Renewal of the certificates that kubeadm made.
	// +optional
	KubeCerts *KubeCerts `json:"kubecerts,omitempty"`
}

// ControlPlane holds the settings of each component. A change restarts that component.
type ControlPlane struct {
	// kube-apiserver.
	// +optional
	APIServer *Component `json:"apiserver,omitempty"`
	// kube-controller-manager.
	// +optional
	ControllerManager *Component `json:"controllermanager,omitempty"`
	// kube-scheduler.
	// +optional
	Scheduler *Component `json:"scheduler,omitempty"`
	// etcd, where it is a static pod.
	// +optional
	Etcd *Component `json:"etcd,omitempty"`
}

// Component is what is set in one static pod. The rest of its manifest stays as kubeadm wrote it.
type Component struct {
	// Flags. Each replaces the manifest's flag of that name.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	// +optional
	Args []ComponentArg `json:"args,omitempty"`
	// Paths of the node that the component sees. Each replaces the manifest's volume of that name.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=50
	// +optional
	Volumes []ComponentVolume `json:"volumes,omitempty"`
	// What becomes of these flags and volumes when their lines are deleted. The default is restore.
	// +optional
	OnRemove OnRemove `json:"onremove,omitempty"`
}

// ComponentArg is one flag.
// +kubebuilder:validation:XValidation:rule="(has(self.exist) && !self.exist) || has(self.value) != has(self.values)",message="give either value or values"
type ComponentArg struct {
	// The flag without its leading dashes, such as audit-log-path.
	// +kubebuilder:validation:MaxLength=100
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-a-z0-9]*$`
	Name string `json:"name"`
	// Its value, which may be empty.
	// +optional
	Value *ArgValue `json:"value,omitempty"`
	// In place of value: the flag is repeated with each of these, in order.
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Values []ArgValue `json:"values,omitempty"`
	// With false the flag is taken out of the manifest, and its values are ignored.
	// +optional
	Exist *bool `json:"exist,omitempty"`
}

// ArgValue is one line of text, which reaches the component as it is written.
// +kubebuilder:validation:MaxLength=4096
// +kubebuilder:validation:Pattern=`^[^\x00-\x1f\x7f]*$`
type ArgValue string

// ComponentVolume mounts a path of the node in a component.
type ComponentVolume struct {
	// The volume's name in the pod.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// A file or folder on the node. If there is none, the container runtime makes a folder.
	HostPath HostPath `json:"hostpath"`
	// Where the component sees it. The default is hostpath.
	// +optional
	MountPath HostPath `json:"mountpath,omitempty"`
	// Whether the component may only read it.
	// +optional
	ReadOnly bool `json:"readonly,omitempty"`
}

// KubeCerts says when kubeadm's certificates are renewed.
type KubeCerts struct {
	// How long before the first of them expires they are all renewed, such as "720h". A renewal
	// restarts the control plane's components, and is not repeated until half the new lifetime has passed.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1h')",message="must be at least 1h"
	RenewBefore Duration `json:"renewbefore"`
}

// KubeadmState is the part of a NodeState that Kubeadm gives.
type KubeadmState struct {
	// Flags of the control plane's static pods.
	// +listType=atomic
	// +optional
	ComponentArgs []ComponentArgState `json:"componentargs,omitempty"`
	// Volumes of the control plane's static pods.
	// +listType=atomic
	// +optional
	ComponentVolumes []ComponentVolumeState `json:"componentvolumes,omitempty"`
	// When kubeadm's certificates are renewed.
	// +optional
	KubeCerts *KubeCerts `json:"kubecerts,omitempty"`
}

// ComponentArgState is one flag of one static pod.
type ComponentArgState struct {
	// The pod's name, such as kube-apiserver.
	Component string `json:"component"`
	// The flag without its leading dashes.
	Name string `json:"name"`
	// The flag is given once for each. With none, it is taken out.
	// +listType=atomic
	// +optional
	Values []string `json:"values,omitempty"`
	// It stays when it is no longer wanted.
	// +optional
	Keep bool `json:"keep,omitempty"`
}

// ComponentVolumeState is one volume of one static pod.
type ComponentVolumeState struct {
	// The pod's name, such as kube-apiserver.
	Component string `json:"component"`
	// The volume's name.
	Name string `json:"name"`
	// A clean path on the node.
	HostPath string `json:"hostpath"`
	// A clean path in the container.
	MountPath string `json:"mountpath"`
	// Whether the mount is read-only.
	// +optional
	ReadOnly bool `json:"readonly,omitempty"`
	// It stays when it is no longer wanted.
	// +optional
	Keep bool `json:"keep,omitempty"`
}

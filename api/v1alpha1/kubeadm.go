package v1alpha1

// Kubeadm holds the settings of what kubeadm put on a node.
type Kubeadm struct{}

// KubeadmState is the part of a NodeState that Kubeadm gives.
type KubeadmState struct{}

package v1alpha1

// ServicesState is the part of a NodeState that says how the kubelet and containerd are started.
type ServicesState struct{}

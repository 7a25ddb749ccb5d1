package v1alpha1

// Software holds what is installed on a node, and who may use it.
type Software struct{}

// SoftwareState is the part of a NodeState that Software gives.
type SoftwareState struct{}

package v1alpha1

// System holds the settings of a node's kernel and clock.
type System struct{}

// SystemState is the part of a NodeState that System gives.
type SystemState struct{}

package v1alpha1

// EncryptionStatus tells where the keys came from that a node's API server has encrypted with.
// It holds no key.
type EncryptionStatus struct {
	// The node keeps a key that its revision no longer gives it.
	// +optional
	Kept bool `json:"kept,omitempty"`
	// For each key, the last revision that had it first.
	// +listType=atomic
	// +optional
	Origins []KeyOrigin `json:"origins,omitempty"`
}

// KeyOrigin names an EncryptionConfiguration, and so the keys that are first in it.
type KeyOrigin struct {
	// A NodeConfigRevision.
	Revision string `json:"revision"`
	// The path of one of its files.
	Path string `json:"path"`
}

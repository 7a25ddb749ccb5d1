package draft

import "github.com/nodeseal/nodeseal/api/v1alpha1"

// An EncryptionSetup is all that gives an API server an EncryptionConfiguration.
type EncryptionSetup struct {
	// Flag is where the API server sees the file, and Path where the host has it.
	Flag    string `json:"flag"`
	Path    string `json:"path"`
	Content []byte `json:"content"`
	// Volumes include those that lead to the file, and to the sockets of KMS plugins.
	Volumes []v1alpha1.ComponentVolumeState `json:"volumes,omitempty"`
	// Plugins are the manifests of the static pods that serve those sockets.
	Plugins []v1alpha1.FileState `json:"plugins,omitempty"`
	// Origin is set on a setup that is handed to the host from outside its revision.
	Origin v1alpha1.KeyOrigin `json:"origin,omitzero"`
}

// Encryption is what a host remembers of encryption at rest. It knows a key by a hash.
type Encryption struct {
	// Setup is the one in force, if any.
	Setup *EncryptionSetup `json:"setup,omitempty"`
	// Manifest is that of the API server.
	Manifest string `json:"manifest,omitempty"`
	// Amended says that Setup holds more than the revision asks for.
	Amended bool `json:"amended,omitempty"`
	// Listed holds the keys in the revision's own file.
	Listed []string `json:"listed,omitempty"`
	// Seen holds a hash of every content that the file has had. A return to one is no forward edit.
	Seen []string `json:"seen,omitempty"`
	// Unused holds the keys of Setup that were seen to come, and have never been first.
	Unused []string `json:"unused,omitempty"`
	// Retired holds the keys that a forward edit took out. No other node can bring them back.
	Retired []string `json:"retired,omitempty"`
	// Origins are by key.
	Origins map[string]v1alpha1.KeyOrigin `json:"origins,omitempty"`
}

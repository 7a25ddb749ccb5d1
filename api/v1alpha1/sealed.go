package v1alpha1

// SealedValues gives one node the values of Secrets. Each value lies encrypted in a Secret that
// every agent may read, and its key is here, encrypted for this node's agent alone.
type SealedValues struct {
	// The value of status.publickey that the keys are sealed for.
	// +optional
	PublicKey []byte `json:"publickey,omitempty"`
	// The values that the node has been given: those of its revision and of its previous one.
	// +listType=atomic
	// +optional
	Items []SealedValue `json:"items,omitempty"`
}

// SealedValue is one value. Only those that the node is to read now have secret and key.
type SealedValue struct {
	// The value's name in revisions.
	Copy string `json:"copy"`
	// The Secret that holds the encrypted value, as namespace/name.
	// +optional
	Secret string `json:"secret,omitempty"`
	// The key to that Secret, in a sealed box.
	// +optional
	Key []byte `json:"key,omitempty"`
}

// A Secret with an encrypted value holds a sealed box in two parts. The head is apart since a
// value may be as long as a Secret's data can be, and its box is longer.
const (
	// SealedHeadAnnotation holds the start of the box in base64.
	SealedHeadAnnotation = "nodeseal.io/sealed-head"
	// SealedDataKey holds the rest.
	SealedDataKey = "sealed"
)

// Find returns the entry for a value. It may be called on nil.
func (v *SealedValues) Find(copyName string) (SealedValue, bool) {
	if v == nil {
		return SealedValue{}, false
	}
	for _, item := range v.Items {
		if item.Copy == copyName {
			return item, true
		}
	}
	return SealedValue{}, false
}

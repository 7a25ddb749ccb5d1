package v1alpha1

// Rollback is a rollback that is in force.
type Rollback struct {
	// The value of the annotation nodeseal.io/rollback that asked for it.
	Request string `json:"request"`
	// The set that the nodes have in place of the applied one.
	To KeptSet `json:"to"`
	// The set that they were taken off, or a later one that gives every node the same. Its revision may be unknown.
	From KeptSet `json:"from"`
	// The status.appliedDigest for which the settings left were worked out.
	// +optional
	ObservedDigest string `json:"observedDigest,omitempty"`
	// The first 100 of the settings that were taken back, and that Git has not changed since.
	// The rollback ends when there are none.
	// +kubebuilder:validation:MaxItems=100
	// +listType=atomic
	// +optional
	SettingsLeft []string `json:"settingsLeft,omitempty"`
	// How many such settings there are.
	// +optional
	SettingsLeftCount int32 `json:"settingsLeftCount,omitempty"`
}

// ActiveRollback returns the rollback that the source's annotation asks for. It is nil if none is
// asked for, or if the controller has not begun it yet.
func (s *GitSource) ActiveRollback() *Rollback {
	r := s.Status.Rollback
	if r == nil || r.Request != s.Annotations[RollbackAnnotation] {
		return nil
	}
	return r
}

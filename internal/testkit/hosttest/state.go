package hosttest

import (
	"errors"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// StateOf fills an empty object from YAML, and returns the state that it alone gives a node.
func StateOf(t *testing.T, object v1alpha1.Object, text string) v1alpha1.NodeState {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	fleet, err := desired.Compile([]v1alpha1.Object{object})
	node := fleet.For(desired.Node{})
	if err := errors.Join(err, node.Err); err != nil {
		t.Fatal(err)
	}
	return node.State
}

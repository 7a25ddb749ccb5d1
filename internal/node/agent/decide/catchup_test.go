package decide

import (
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestAJoiningCanaryDoesNotCatchUp(t *testing.T) {
	for _, c := range []struct {
		spec v1alpha1.NodeConfigSpec
		want bool
	}{
		{v1alpha1.NodeConfigSpec{Purpose: v1alpha1.CatchUp}, true},
		{v1alpha1.NodeConfigSpec{Purpose: v1alpha1.Join}, true},
		{v1alpha1.NodeConfigSpec{Purpose: v1alpha1.Join, Soak: "1m"}, false},
		{v1alpha1.NodeConfigSpec{Purpose: v1alpha1.Update}, false},
	} {
		if got := CatchesUp(&v1alpha1.NodeConfig{Spec: c.spec}); got != c.want {
			t.Errorf("%s with the soak %q: got %v", c.spec.Purpose, c.spec.Soak, got)
		}
	}
}

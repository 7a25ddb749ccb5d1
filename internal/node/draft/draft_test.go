package draft

import (
	"runtime"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func TestADraftEncodesItsStatesOnlyWhenAskedWhetherItRepairs(t *testing.T) {
	large := v1alpha1.NodeState{Files: []v1alpha1.FileState{{Content: make([]byte, desired.MaxSize)}}}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d := newDraft(new(Machine), Base{State: large}, large)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > desired.MaxSize {
		t.Errorf("a new draft took %d bytes", used)
	}
	if !d.Repairs() || newDraft(new(Machine), Base{}, large).Repairs() {
		t.Error("a repair is not told from a change")
	}
}

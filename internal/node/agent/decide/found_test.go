package decide

import (
	"fmt"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// The NodeConfig has given turn 2 to "b", and was last told that the host is on "a".
func TestOnlyWhatTheNodeConfigDoesNotKnowIsFound(t *testing.T) {
	type result = transaction.Result
	for name, c := range map[string]struct {
		applied string
		last    result
		want    string // found, state, status.turn
	}{
		"a person's reboot":       {"b", result{ID: "uid/2", Revision: "b", Outcome: transaction.Committed}, "nothing Idle 2"},
		"rebuilt long ago":        {"a", result{ID: "old/9", Revision: "a", Outcome: transaction.Committed}, "nothing Idle 2"},
		"applied by hand":         {"c", result{ID: "random", Revision: "c", Outcome: transaction.Committed}, `"",false Idle 2`},
		"restored, staged":        {"a", result{ID: "uid/5", Revision: "c", Outcome: transaction.Staged}, `"uid/5",true Staged 5`},
		"restored, on spec":       {"b", result{ID: "uid/5", Revision: "b", Outcome: transaction.Committed}, `"uid/5",true Idle 5`},
		"restored, another asked": {"a", result{ID: "uid/5", Revision: "c", Outcome: transaction.NeedsMore, Needs: v1alpha1.Drain}, `"uid/5",true Idle 5`},
	} {
		nc := &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Turn: 2, Revision: "b"}, Status: v1alpha1.NodeConfigStatus{StartedTurn: 2, Turn: 2, Revision: "a"}}
		nc.UID = "uid"
		f := Facts{Journal: &transaction.Status{Applied: transaction.Applied{Revision: c.applied}, Last: &c.last}}
		for report := range 2 {
			nc.Status = Report(nc, f)
			found := "nothing"
			if s := nc.Status.Found; s != nil {
				found = fmt.Sprintf("%q,%v", s.Turn, s.Rewound)
			}
			if got := fmt.Sprintf("%s %s %d", found, turn.Reported(&nc.Spec, &nc.Status), nc.Status.Turn); got != c.want {
				t.Errorf("%s, report %d: got %s, want %s", name, report, got, c.want)
			}
		}
	}
}

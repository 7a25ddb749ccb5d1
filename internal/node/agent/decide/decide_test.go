package decide

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// These are the states that only a live host gets into. The host is on "old", and turn 1 has ended.
func TestReportOfWhatALiveHostNeeds(t *testing.T) {
	type spec = v1alpha1.NodeConfigSpec
	last := func(outcome transaction.Outcome, needs v1alpha1.Disruption) *transaction.Result {
		return &transaction.Result{ID: "uid/1", Revision: "new", Outcome: outcome, Needs: needs}
	}
	restart := &Drift{What: "kubelet maxPods", Needs: v1alpha1.Restart}
	for name, c := range map[string]struct {
		spec    spec
		journal transaction.Status
		drift   *Drift
		want    string // reason, needs, failed revision
	}{
		"too little allowed":   {spec{Revision: "new"}, transaction.Status{Last: last(transaction.NeedsMore, v1alpha1.Drain)}, nil, "DisruptionNeeded,Drain,"},
		"then withdrawn":       {spec{Revision: "new", Turn: 2, Withdrawn: true}, transaction.Status{Last: last(transaction.NeedsMore, v1alpha1.Drain)}, nil, "Applied,,"},
		"staged":               {spec{Revision: "new"}, transaction.Status{Last: last(transaction.Staged, v1alpha1.Reboot), Staged: true}, nil, "RebootPending,Reboot,"},
		"rolled back on disk":  {spec{Revision: "new"}, transaction.Status{Last: last(transaction.RolledBack, ""), RebootOwed: true}, nil, "RebootPending,Reboot,new"},
		"rollback failed":      {spec{Revision: "new"}, transaction.Status{Last: last(transaction.RollbackFailed, "")}, restart, "RollbackFailed,,new"},
		"drift":                {spec{Revision: "old"}, transaction.Status{}, restart, "Drifted,Restart,"},
		"drift, new target":    {spec{Revision: "new"}, transaction.Status{}, restart, "Drifted,,"},
		"drift, applied once":  {spec{Revision: "old", Mode: v1alpha1.ApplyOnce}, transaction.Status{}, restart, "Drifted,,"},
		"drift on a held node": {spec{Revision: "old", Hold: true}, transaction.Status{}, restart, "Held,,"},
	} {
		nc := &v1alpha1.NodeConfig{Spec: c.spec, Status: v1alpha1.NodeConfigStatus{StartedTurn: 1, Turn: 1}}
		nc.UID, nc.Spec.Turn, c.journal.Applied.Revision = "uid", max(1, c.spec.Turn), "old"
		f := Facts{Journal: &c.journal, Drift: c.drift}
		f.Ending = NextMove(nc, f) == EndTurn
		nc.Status = Report(nc, f)
		s := nc.Status
		if got := fmt.Sprintf("%s,%s,%s", s.Conditions[0].Reason, s.Needs, s.FailedRevision); got != c.want || s.Ready || s.Revision != "old" {
			t.Errorf("%s: got %s in %+v, want %s", name, got, s, c.want)
		}
		if f.Ending = false; !equality.Semantic.DeepEqual(Report(nc, f), s) {
			t.Errorf("%s: the same facts give a second write", name)
		}
	}
}

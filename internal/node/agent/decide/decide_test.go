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

func TestAHostWithSomethingUnmetIsNeverAppliedAndHasNotFailed(t *testing.T) {
	unmet := []string{"a revoked key stays"}
	last := &transaction.Result{ID: "uid/1", Revision: "new", Outcome: transaction.Committed, Report: transaction.Report{Unmet: unmet}}
	journal := &transaction.Status{Applied: transaction.Applied{Revision: "new"}, Last: last}
	nc := &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Revision: "new", Turn: 1}, Status: v1alpha1.NodeConfigStatus{StartedTurn: 1}}
	nc.UID = "uid"
	for _, step := range []struct {
		facts Facts
		want  string
	}{
		{Facts{Journal: journal, Ending: true}, "Drifted,false"},
		{Facts{Journal: journal, Unmet: unmet}, "Drifted,false"},
		{Facts{Journal: journal}, "Applied,true"},
	} {
		nc.Status = Report(nc, step.facts)
		s := nc.Status
		if got := fmt.Sprintf("%s,%t", s.Conditions[0].Reason, s.Ready); got != step.want || s.FailedRevision != "" || s.Needs != "" {
			t.Errorf("got %s in %+v, want %s", got, s, step.want)
		}
	}
}

package decide_test

import (
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestATurnIsAsOldAsItsOwnClaim(t *testing.T) {
	facts := decide.Facts{Journal: new(transaction.Status), NoTrialBoot: "it is on LVM"}
	nc := &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Turn: 1, Revision: "a"}}
	nc.Status = decide.Report(decide.Claimed(nc), facts)
	yesterday := time.Now().Add(-24 * time.Hour)
	for i := range nc.Status.Conditions {
		nc.Status.Conditions[i].LastTransitionTime.Time = yesterday
	}
	nc.Status = decide.Report(nc, facts)
	if !decide.ClaimedAt(nc).Equal(yesterday) || nc.Status.NoTrialBoot != facts.NoTrialBoot {
		t.Errorf("after the agent's restart the status is %+v", nc.Status)
	}
	nc.Spec.Turn++
	if nc.Status = decide.Report(decide.Claimed(nc), facts); !decide.ClaimedAt(nc).After(yesterday) {
		t.Error("a new turn has the age of one that never ended")
	}
}

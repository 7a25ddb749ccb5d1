package decide

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestChecksRunThroughTheSoakAndNoLonger(t *testing.T) {
	type config = v1alpha1.NodeConfig
	ended := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		after  time.Duration
		change func(*config)
		want   bool
	}{
		"in the margin":  {12 * time.Minute, func(*config) {}, true},
		"past it":        {14 * time.Minute, func(*config) {}, false},
		"still failing":  {time.Hour, func(nc *config) { nc.Status.FailingCheck = &v1alpha1.FailingCheck{} }, true},
		"timed out":      {0, func(nc *config) { nc.Status.FailingCheck = &v1alpha1.FailingCheck{TimedOut: true} }, true},
		"no soak":        {0, func(nc *config) { nc.Spec.Soak = "" }, false},
		"held":           {0, func(nc *config) { nc.Spec.Hold = true }, false},
		"observed":       {0, func(nc *config) { nc.Spec.Mode = v1alpha1.Observe }, false},
		"a turn is open": {0, func(nc *config) { nc.Spec.Turn = 2 }, false},
	} {
		nc := &config{Spec: v1alpha1.NodeConfigSpec{Turn: 1, Soak: "10m"}, Status: v1alpha1.NodeConfigStatus{StartedTurn: 1, Turn: 1}}
		c.change(nc)
		last := &transaction.Result{ID: TurnID(nc, 1), Outcome: transaction.Committed}
		f := Facts{Journal: &transaction.Status{Last: last, Applied: transaction.Applied{At: ended}}}
		if got := Soaks(nc, f, ended.Add(c.after)); got != c.want {
			t.Errorf("%s: Soaks = %v", name, got)
		}
	}
}

func TestOnlyUnbrokenFailuresAfterAPassTimeACheckOut(t *testing.T) {
	// A run takes no time, and they are 10 s apart. + passes and - fails.
	for runs, want := range map[string]string{
		"-----": "", "+--": "failing", "+--+": "", "+--+--": "failing", "-+---": "timed out", "+---+": "timed out",
		"+---" + strings.Repeat("+", 12): "", "+---" + strings.Repeat("-", 12): "timed out",
	} {
		r, got := CheckRecord{Check: v1alpha1.CheckState{Timeout: "20s"}}, ""
		for i, run := range runs {
			at := time.Unix(int64(10*i), 0)
			r = r.After(run == '+', at, at)
		}
		if c := FailingCheck([]CheckRecord{r}); timedOut(c) {
			got = "timed out"
		} else if c != nil {
			got = "failing"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", runs, got, want)
		}
	}
}

func TestChecksRunAgainAfterAHold(t *testing.T) {
	nc := &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Turn: 1, Soak: "10m"}, Status: v1alpha1.NodeConfigStatus{StartedTurn: 1, Turn: 1}}
	last, released := &transaction.Result{ID: TurnID(nc, 1), Outcome: transaction.Committed}, time.Unix(100_000, 0)
	f := Facts{Journal: &transaction.Status{Last: last, Applied: transaction.Applied{At: time.Unix(1000, 0)}}, HandsOffAt: released}
	if !Soaks(nc, f, released.Add(10*time.Minute)) || Soaks(nc, f, released.Add(14*time.Minute)) {
		t.Error("the checks do not run for one soak from the end of the hold")
	}
}

func TestATurnThatWasGivenBeforeTheHostWasFoundIsNotTakenUp(t *testing.T) {
	nc := &v1alpha1.NodeConfig{
		Spec:   v1alpha1.NodeConfigSpec{Turn: 1, Revision: "old"},
		Status: v1alpha1.NodeConfigStatus{Revision: "new", Found: &v1alpha1.Found{Turn: "other/7"}},
	}
	f := Facts{Journal: &transaction.Status{Applied: transaction.Applied{Revision: "new"}}}
	before := NextMove(nc, f)
	nc.Spec.Acknowledged = "other/7"
	if after := NextMove(nc, f); before != Watch || after != TakeUp {
		t.Errorf("the moves are %v and, once the controller knows, %v", before, after)
	}
}

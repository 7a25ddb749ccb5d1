package decide

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

var (
	maxPods  = desired.Setting{Area: "kubelet", Name: "maxPods"}
	question = transaction.Question{Wanted: map[desired.Setting]string{maxPods: "150"}}

	right  = transaction.Answer{Question: question, Readings: []draft.Reading{{Setting: maxPods, InForce: true, Found: "150"}}}
	old    = transaction.Answer{Question: question, Readings: []draft.Reading{{Setting: maxPods, Found: "110", Stale: "kubelet.service"}}}
	silent = transaction.Answer{Question: question, Err: errors.New("connection refused")}
)

// listen asks whenever it is due for ten minutes after a sign of change. It returns the seconds at
// which the report changed, and how often it asked.
func listen(answerAt func(second int) transaction.Answer) (changes []int, asks int) {
	began := time.Unix(1000, 0)
	h, reported := FirstHearing(right, began.Add(-time.Minute)).Stirred(), "[]"
	for second := range 600 {
		if now := began.Add(time.Duration(second) * time.Second); h.Due(now) {
			h, asks = h.After(answerAt(second), now), asks+1
		}
		if report := fmt.Sprint(SumUp([]Hearing{h}).Unmet); report != reported {
			changes, reported = append(changes, second), report
		}
	}
	return changes, asks
}

func TestOnlyWhatLastsIsReported(t *testing.T) {
	until := func(end int, bad transaction.Answer) func(int) transaction.Answer {
		return func(second int) transaction.Answer {
			if second >= end {
				return right
			}
			if bad.Err != nil {
				bad.Err = fmt.Errorf("refused at %d", second)
			}
			return bad
		}
	}
	for name, c := range map[string]struct {
		answers func(int) transaction.Answer
		want    string
	}{
		"no change":            {until(0, old), "[]"},
		"a restart":            {until(45, silent), "[]"},
		"an outage":            {until(300, silent), "[62 302]"},
		"a passing difference": {until(1, old), "[]"},
		"a difference":         {until(600, old), "[2]"},
	} {
		if changes, asks := listen(c.answers); fmt.Sprint(changes) != c.want || asks > 15 {
			t.Errorf("%s: the report changes at the seconds %v, want %s; asked %d times", name, changes, c.want, asks)
		}
	}
}

func TestAValueThatKeepsMovingCostsAWriteAMinute(t *testing.T) {
	changes, asks := listen(func(second int) transaction.Answer {
		return transaction.Answer{Question: question, Readings: []draft.Reading{{Setting: maxPods, Found: fmt.Sprint(second)}}}
	})
	if len(changes) == 0 || asks > 16 {
		t.Errorf("the report changes at the seconds %v; asked %d times", changes, asks)
	}
}

func TestAProgramWhoseValuesAreFixedIsLeftAloneUntilItStarts(t *testing.T) {
	now := time.Unix(1000, 0)
	tomorrow := now.Add(24 * time.Hour)
	fixed := func(a transaction.Answer) Hearing {
		a.Fixed = true
		return FirstHearing(a, now)
	}
	if fixed(right).Due(tomorrow) {
		t.Error("it is asked again with no sign of change")
	}
	if !fixed(right).Stirred().Due(now.Add(shortestPause)) || !fixed(old).Due(tomorrow) || !fixed(silent).Due(tomorrow) {
		t.Error("it is not asked again after a start, a difference or silence")
	}
}

func TestSilenceAfterATransactionShowsNoRestartAndAsksForNoSecondTurn(t *testing.T) {
	now := time.Unix(1000, 0)
	after := func(before transaction.Answer) Programs {
		return SumUp([]Hearing{FirstHearing(before, now).AfterTransaction(silent, now)})
	}
	if p := after(right); len(p.Unmet) > 0 {
		t.Errorf("after a good answer: %+v", p)
	}
	if p := after(old); len(p.Unmet) == 0 || p.Needs != v1alpha1.NoDisruption {
		t.Errorf("after one that asked for a restart: %+v", p)
	}
}

func TestWhatAProgramSaysDecidesTheStatus(t *testing.T) {
	for name, c := range map[string]struct {
		answer transaction.Answer
		mode   v1alpha1.ApplyMode
		ready  bool
		needs  v1alpha1.Disruption
	}{
		"in force":          {right, v1alpha1.Enforce, true, ""},
		"silent":            {silent, v1alpha1.Enforce, false, ""},
		"old":               {old, v1alpha1.Enforce, false, v1alpha1.Restart},
		"old, applied once": {old, v1alpha1.ApplyOnce, false, ""},
		"old, observed":     {old, v1alpha1.Observe, false, ""},
	} {
		nc := &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Revision: "r", Mode: c.mode}, Status: v1alpha1.NodeConfigStatus{Revision: "r"}}
		f := Facts{Journal: &transaction.Status{Applied: transaction.Applied{Revision: "r"}}, Programs: SumUp([]Hearing{{Answer: c.answer}})}
		if s := Report(nc, f); s.Ready != c.ready || s.Needs != c.needs {
			t.Errorf("%s: %+v", name, s)
		}
	}
}

func TestAStatusListsOnlyExceptionsAndDifferencesFirst(t *testing.T) {
	if listed := SumUp([]Hearing{{Answer: right}}).Status; len(listed.Settings) > 0 {
		t.Errorf("a value that is in force is listed: %+v", listed)
	}
	untold := transaction.Answer{Question: transaction.Question{Wanted: map[desired.Setting]string{}}}
	for i := range 2 * mostReadings {
		untold.Wanted[desired.Setting{Area: "containerd", Name: fmt.Sprint(i)}] = ""
	}
	listed := SumUp([]Hearing{{Answer: untold}, {Answer: old}}).Status
	want := v1alpha1.Reading{Setting: "kubelet maxPods", State: v1alpha1.Differs, Found: "110"}
	if len(listed.Settings) != mostReadings || listed.More != mostReadings+1 || listed.Settings[0] != want {
		t.Errorf("%d are listed and %d more; the first is %+v", len(listed.Settings), listed.More, listed.Settings[0])
	}
}

package asked

import (
	"testing"
	"time"
)

func TestOnlyAFetchAfterTheCauseAnswersAQuestion(t *testing.T) {
	var git Git
	var asks, answers int
	git.OnAsk(func(string) { asks++ })
	git.OnAnswer(func() { answers++ })
	cause := time.Now()

	git.Ask("fleet", cause)
	git.Ask("fleet", cause)
	git.Answer("fleet", cause.Add(-time.Second))
	git.Answer("other", cause.Add(time.Second))
	if _, open := git.Question("fleet"); !open || asks != 1 || answers != 0 {
		t.Fatalf("before the answer: open %v, %d asks, %d answers; want true, 1, 0", open, asks, answers)
	}

	git.Answer("fleet", cause.Add(time.Second))
	git.Answer("fleet", cause.Add(time.Minute))
	git.Ask("fleet", cause.Add(2*time.Second))
	if _, open := git.Question("fleet"); open || asks != 1 || answers != 1 {
		t.Errorf("after the answer: open %v, %d asks, %d answers; want false, 1, 1", open, asks, answers)
	}
	if got, want := git.AnsweredAt("fleet"), cause.Add(time.Minute); !got.Equal(want) {
		t.Errorf("AnsweredAt = %v, want %v", got, want)
	}
}

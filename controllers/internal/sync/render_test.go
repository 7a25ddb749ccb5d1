package sync

import (
	"testing"
	"time"
)

func TestThePauseAfterAFailedRenderGrowsFromTheTimeThatItTook(t *testing.T) {
	for _, c := range []struct {
		took  time.Duration
		tries int
		want  time.Duration
	}{
		{time.Millisecond, 1, time.Second},
		{time.Millisecond, 4, 8 * time.Second},
		{time.Millisecond, 1000, 15 * time.Minute},
		{time.Minute, 1, time.Minute},
		{time.Minute, 3, 4 * time.Minute},
		{time.Hour, 1000, 15 * time.Minute},
	} {
		if got := renderPause(c.took, c.tries); got != c.want {
			t.Errorf("renderPause(%v, %d) = %v, want %v", c.took, c.tries, got, c.want)
		}
	}
}

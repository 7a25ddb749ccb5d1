package kubecerts

import (
	"testing"
	"time"
)

func TestARenewalIsDueByTheMarginButNotTwiceInHalfALifetime(t *testing.T) {
	const day = 24 * time.Hour
	expires := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		margin  time.Duration
		renewed time.Time
		ahead   time.Duration
	}{
		{30 * day, time.Time{}, 30 * day},
		{500 * day, time.Time{}, 500 * day},
		{30 * day, expires.Add(-360 * day), 30 * day},
		{500 * day, expires.Add(-360 * day), 180 * day},
		{30 * day, expires.Add(10 * day), 30 * day}, // an old certificate has been put back
	} {
		if got := expires.Sub(dueAt(expires, c.margin, c.renewed)); got != c.ahead {
			t.Errorf("%+v: due %s ahead", c, got)
		}
	}
}

package schedule

import (
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestWindowsSpanMidnightAndClockChanges(t *testing.T) {
	// Berlin's clocks go forward on 2026-03-29 at 01:00 UTC, and back on 2026-10-25 at 01:00 UTC.
	nightly := []v1alpha1.Window{{Cron: "0 22 * * *", Duration: "6h", TimeZone: "Europe/Berlin"}}
	two := []v1alpha1.Window{{Cron: "0 22 * * 1-4", Duration: "6h"}, {Cron: "0 12 * * 6", Duration: "1h"}}
	for _, c := range []struct {
		windows    []v1alpha1.Window
		now, opens string // opens is empty for an open window
	}{
		{nil, "2026-01-05T12:00:00Z", ""},
		{nightly, "2026-01-05T20:59:59Z", "2026-01-05T21:00:00Z"},
		{nightly, "2026-01-05T21:00:00Z", ""},
		{nightly, "2026-01-06T02:59:59Z", ""},
		{nightly, "2026-01-06T03:00:00Z", "2026-01-06T21:00:00Z"},
		{nightly, "2026-03-29T02:59:00Z", ""},
		{nightly, "2026-03-29T03:00:00Z", "2026-03-29T20:00:00Z"},
		{nightly, "2026-10-25T01:59:00Z", ""},
		{nightly, "2026-10-25T02:00:00Z", "2026-10-25T21:00:00Z"},
		{two, "2026-01-09T03:00:00Z", ""}, // Thursday's window runs into Friday
		{two, "2026-01-09T23:00:00Z", "2026-01-10T12:00:00Z"},
	} {
		now, err := time.Parse(time.RFC3339, c.now)
		if err != nil {
			t.Fatal(err)
		}
		got := nextWindow(c.windows, now)
		if got.open != (c.opens == "") || !got.open && stamp(got.opens) != c.opens {
			t.Errorf("%v at %s: open=%v, opens %s; want %q", c.windows, c.now, got.open, stamp(got.opens), c.opens)
		}
	}
}

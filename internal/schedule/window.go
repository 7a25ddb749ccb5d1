package schedule

import (
	"cmp"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// window says whether drains may start now and, if not, when.
type window struct {
	open  bool
	opens time.Time
}

// nextWindow looks at a group's windows. One opens by its zone's wall clock and lasts for its
// duration of real time, whatever midnight or a clock change falls inside it.
func nextWindow(windows []v1alpha1.Window, now time.Time) *window {
	next := &window{open: len(windows) == 0}
	for _, w := range windows {
		schedule, err := cron.ParseStandard("CRON_TZ=" + cmp.Or(w.TimeZone, "UTC") + " " + w.Cron)
		if err != nil {
			continue // rendering refuses these; one that is here anyway never opens
		}
		start := schedule.Next(now.Add(-w.Duration.Or(0)))
		switch {
		case start.IsZero():
		case !start.After(now):
			return &window{open: true}
		case next.opens.IsZero() || start.Before(next.opens):
			next.opens = start
		}
	}
	return next
}

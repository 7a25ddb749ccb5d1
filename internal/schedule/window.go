package schedule

import (
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/calendar"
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
		schedule, err := scheduleOf(w)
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

func scheduleOf(w v1alpha1.Window) (calendar.Schedule, error) {
	zone, err := calendar.Zone(w.TimeZone)
	if err != nil {
		return calendar.Schedule{}, err
	}
	return calendar.Parse(w.Cron, zone)
}

// windowAt is worked out once in a pass, and only if a node needs a drain.
func (g *group) windowAt(now time.Time) *window {
	if g.window == nil {
		g.window = nextWindow(g.windows, now)
	}
	return g.window
}

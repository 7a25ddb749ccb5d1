package schedule

import (
	"archive/zip"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// allZones returns the names in Go's own time zone database.
func allZones(t *testing.T) (names []string) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib/time/zoneinfo.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	for _, file := range archive.File {
		names = append(names, file.Name)
	}
	if len(names) < 400 {
		t.Fatalf("there are only %d zones", len(names))
	}
	return names
}

// rule is a cron expression, and the same as a test of what a wall clock shows.
type rule struct {
	cron    string
	matches func(wall time.Time) bool
}

// randomRule makes a rule that comes round within some hours of near.
func randomRule(r *rand.Rand, near time.Time) rule {
	at := near.Add(time.Duration(r.IntN(25)-12) * 15 * time.Minute)
	every := rule{"*", func(time.Time) bool { return true }}
	minutes := []rule{
		{fmt.Sprint(at.Minute()), func(w time.Time) bool { return w.Minute() == at.Minute() }},
		{"*/20", func(w time.Time) bool { return w.Minute()%20 == 0 }},
	}
	hours := []rule{
		every,
		{fmt.Sprint(at.Hour()), func(w time.Time) bool { return w.Hour() == at.Hour() }},
		{"0-3", func(w time.Time) bool { return w.Hour() <= 3 }},
	}
	week := (at.Day() + 6) / 7
	days := []rule{
		{"* * *", every.matches},
		{fmt.Sprintf("%d %d *", at.Day(), at.Month()), func(w time.Time) bool { return w.Day() == at.Day() && w.Month() == at.Month() }},
		{fmt.Sprintf("* * %d", at.Weekday()), func(w time.Time) bool { return w.Weekday() == at.Weekday() }},
		{fmt.Sprintf("* * %.3s#%d", at.Weekday(), week), func(w time.Time) bool { return w.Weekday() == at.Weekday() && (w.Day()+6)/7 == week }},
	}
	minute, hour, day := minutes[r.IntN(len(minutes))], hours[r.IntN(len(hours))], days[r.IntN(len(days))]
	return rule{minute.cron + " " + hour.cron + " " + day.cron, func(w time.Time) bool {
		return minute.matches(w) && hour.matches(w) && day.matches(w)
	}}
}

// wallClock returns what a clock in the zone shows at t, as a time in UTC.
func wallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// openings watches a zone's clock minute by minute, and notes when it first shows a time of the rule.
func openings(rule rule, zone *time.Location, from, to time.Time) (times []time.Time) {
	var latest time.Time
	for now := from; now.Before(to); now = now.Add(time.Minute) {
		wall := wallClock(now, zone)
		if !wall.After(latest) {
			continue
		}
		latest = wall
		if rule.matches(wall) {
			times = append(times, now)
		}
	}
	return times
}

// eventfulTimes returns each clock change of a zone in two years, and one other time.
func eventfulTimes(r *rand.Rand, zone *time.Location) []time.Time {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, zone)
	times := []time.Time{start.Add(time.Duration(r.IntN(365*24)) * time.Hour)}
	for _, change := start.ZoneBounds(); !change.IsZero() && change.Year() < 2028; _, change = change.ZoneBounds() {
		times = append(times, change)
	}
	return times
}

func TestWindowsAgreeWithAMinuteByMinuteClockInEveryZone(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, name := range allZones(t) {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, event := range eventfulTimes(r, zone) {
			for range 3 {
				checkWindowAround(t, r, zone, event)
			}
		}
	}
}

func checkWindowAround(t *testing.T, r *rand.Rand, zone *time.Location, event time.Time) {
	const day = 24 * time.Hour
	rule := randomRule(r, wallClock(event, zone))
	duration := time.Duration(1+r.IntN(120)) * time.Minute
	windows := []v1alpha1.Window{{Cron: rule.cron, Duration: v1alpha1.Duration(duration.String()), TimeZone: zone.String()}}
	end := event.Add(day + 6*time.Hour)
	starts := openings(rule, zone, event.Add(-2*day), end)

	// The first look is from the day before, and the others are close to the event.
	looks := []time.Time{event.Add(-day)}
	for range 20 {
		looks = append(looks, event.Add(time.Duration(r.IntN(8*60)-4*60)*time.Minute))
	}
	for _, now := range looks {
		got := nextWindow(windows, now)
		i := slices.IndexFunc(starts, func(start time.Time) bool { return now.Before(start.Add(duration)) })
		var agrees bool
		switch {
		case i < 0:
			agrees = !got.open && !got.opens.Before(end)
		case starts[i].After(now):
			agrees = !got.open && got.opens.Equal(starts[i])
		default:
			agrees = got.open
		}
		if !agrees {
			t.Fatalf("%+v at %v is %+v, but the clock opens it at %v", windows[0], now, *got, starts)
		}
	}
}

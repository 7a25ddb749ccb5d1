// Package calendar reads cron expressions, and says when one next comes round on a zone's wall clock.
package calendar

import (
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	cron "github.com/netresearch/go-cron"
)

// RobfigCompat skips a time that a clock change skips, and takes either day where both are given, as crontab does.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowNth | cron.DowLast | cron.RobfigCompat)

// Schedule is a cron expression in a time zone.
type Schedule struct {
	spec cron.Schedule
	zone *time.Location
}

// Zone returns the IANA time zone of a name, or UTC for none.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%q is not an IANA time zone", name)
	}
	return zone, nil
}

// Parse reads five fields: minute, hour, day of month, month and day of week.
func Parse(expression string, zone *time.Location) (Schedule, error) {
	spec, err := parser.Parse(expression)
	return Schedule{spec, zone}, err
}

// Next returns the first time of the schedule after t, or zero if there is none in five years.
// A time that a clock change skips does not happen, and one that it repeats happens the first time.
func (s Schedule) Next(t time.Time) time.Time {
	next := s.spec.Next(t.In(s.zone))
	for !next.IsZero() && isRepeat(next) {
		next = s.spec.Next(next)
	}
	return next
}

// isRepeat reports whether the wall clock has shown t before, having been set back since.
func isRepeat(t time.Time) bool {
	change, _ := t.ZoneBounds()
	if change.IsZero() {
		return false
	}
	_, offsetBefore := change.Add(-time.Second).Zone()
	_, offset := t.Zone()
	setBack := time.Duration(offsetBefore-offset) * time.Second
	return t.Before(change.Add(setBack))
}

// CheckDays fails for an expression that gives both a day of the month and a day of the week.
// People write that for "both", and cron takes it for "either".
func CheckDays(expression string) error {
	fields := strings.Fields(expression)
	if len(fields) != 5 || isEveryDay(fields[2]) || isEveryDay(fields[4]) {
		return nil
	}
	minute, hour, days, month, weekdays := fields[0], fields[1], fields[2], fields[3], fields[4]
	advice := "put * in one of the two, or write SAT#1 for a month's first Saturday"
	if spelling := nthWeekdays(days, weekdays); spelling != "" {
		advice = fmt.Sprintf("for the days that are both, write %q", strings.Join([]string{minute, hour, "*", month, spelling}, " "))
	}
	return fmt.Errorf("%q comes round on the days %s of the month and also on every %s; %s", expression, days, weekdays, advice)
}

func isEveryDay(field string) bool { return field == "*" || field == "?" || field == "*/1" }

// nthWeekdays spells the weekdays in one week of the month with #, or returns "" if that cannot be done.
func nthWeekdays(days, weekdays string) string {
	week := slices.Index([]string{"1-7", "8-14", "15-21", "22-28", "29-31"}, days) + 1
	if week == 0 || strings.ContainsAny(weekdays, "-/#") {
		return ""
	}
	suffix := fmt.Sprintf("#%d", week)
	return strings.ReplaceAll(weekdays, ",", suffix+",") + suffix
}

package calendar

import (
	"strings"
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	for _, c := range []struct{ name, cron, zone, after, want string }{
		{"the first Saturday", "0 2 * * SAT#1", "", "2026-01-03T02:00:00Z", "2026-02-07T02:00:00Z"},
		{"the last Saturday", "0 2 * * sat#L", "", "2026-01-01T00:00:00Z", "2026-01-31T02:00:00Z"},
		{"two weekdays of one week", "0 2 * * SAT#2,SUN#2", "", "2026-02-01T00:00:00Z", "2026-02-08T02:00:00Z"},
		{"either day, as a stored window has it", "0 2 1-7 * SAT", "", "2026-01-07T02:00:00Z", "2026-01-10T02:00:00Z"},
		{"a day with no midnight", "0 2 * * FRI", "Africa/Cairo", "2026-04-22T12:00:00Z", "2026-04-23T23:00:00Z"},
		{"a skipped time", "30 2 * * *", "Europe/Berlin", "2026-03-28T12:00:00Z", "2026-03-30T00:30:00Z"},
		{"a repeated time", "30 2 * * *", "Europe/Berlin", "2026-10-24T12:00:00Z", "2026-10-25T00:30:00Z"},
		{"but only once", "30 2 * * *", "Europe/Berlin", "2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"},
	} {
		zone, err := Zone(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		schedule, err := Parse(c.cron, zone)
		if err != nil {
			t.Fatal(err)
		}
		after, err := time.Parse(time.RFC3339, c.after)
		if err != nil {
			t.Fatal(err)
		}
		if got := schedule.Next(after).UTC().Format(time.RFC3339); got != c.want {
			t.Errorf("%s: %q after %s is %s, want %s", c.name, c.cron, c.after, got, c.want)
		}
	}
}

func TestBothDaysAreRefusedWithTheSpellingThatWorks(t *testing.T) {
	for expression, want := range map[string]string{
		"0 2 1-7 * SAT":     `write "0 2 * * SAT#1"`,
		" 0  2 15-21 3 6,0": `write "0 2 * 3 6#3,0#3"`,
		"0 2 1-7 * MON-FRI": "put * in one of the two",
		"0 2 13 * FRI":      "SAT#1",
		"0 2 */2 * SAT":     "also on every SAT",
		"0 2 1-7 * *":       "",
		"0 2 ? * SAT#1":     "",
	} {
		switch err := CheckDays(expression); {
		case want == "" && err != nil:
			t.Errorf("%q is refused: %v", expression, err)
		case want != "" && (err == nil || !strings.Contains(err.Error(), want)):
			t.Errorf("%q gives %v, want %q", expression, err, want)
		}
	}
}

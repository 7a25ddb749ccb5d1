package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// Programs sums up what a host's programs say. It is zero if they have not been asked.
type Programs struct {
	Status *v1alpha1.ReadBack
	// Unmet tells of each setting that is not in force, and each program that does not answer.
	Unmet []string
	// Needs is what the restarts take that would put settings in force.
	Needs v1alpha1.Disruption
}

// mostReadings bounds a status.
const mostReadings = 100

// SumUp returns what follows from the hearings of all of a state's questions.
func SumUp(hearings []Hearing) Programs {
	var p Programs
	var listed []v1alpha1.Reading
	for _, h := range hearings {
		a := h.Answer
		listed = append(listed, exceptions(a)...)
		if a.Err != nil {
			p.Unmet = append(p.Unmet, a.Err.Error())
		}
		for _, r := range a.Differences() {
			p.Unmet = append(p.Unmet, r.Difference())
			if needs := cmp.Or(r.Needs, v1alpha1.Restart); r.Stale != "" && needs.Exceeds(p.Needs) {
				p.Needs = needs
			}
		}
	}
	order := []v1alpha1.ReadingState{v1alpha1.Differs, v1alpha1.NoAnswer, v1alpha1.Untold, v1alpha1.InForce}
	slices.SortStableFunc(listed, func(a, b v1alpha1.Reading) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), strings.Compare(a.Setting, b.Setting))
	})
	fit := min(len(listed), mostReadings)
	p.Status = &v1alpha1.ReadBack{Settings: listed[:fit], More: int32(len(listed) - fit)}
	return p
}

// exceptions leaves out the settings that are in force just as they are written.
func exceptions(a transaction.Answer) (listed []v1alpha1.Reading) {
	for _, r := range a.Readings {
		entry := v1alpha1.Reading{Setting: r.Setting.String(), State: v1alpha1.Differs, Found: r.Found, Winner: r.Winner}
		if r.InForce {
			entry.State = v1alpha1.InForce
		}
		asWritten := r.Found == "" || r.Found == a.Wanted[r.Setting]
		if !r.InForce || !asWritten {
			listed = append(listed, entry)
		}
	}
	missing := v1alpha1.Untold
	if a.Err != nil {
		missing = v1alpha1.NoAnswer
	}
	for setting := range a.Wanted {
		if !slices.ContainsFunc(a.Readings, func(r draft.Reading) bool { return r.Setting == setting }) {
			listed = append(listed, v1alpha1.Reading{Setting: setting.String(), State: missing})
		}
	}
	return listed
}

// unmet goes by the transaction at the end of a turn, when the host's files have not been looked at yet.
func (f Facts) unmet() []string {
	planned := f.Unmet
	if f.Ending && f.Journal.Last != nil {
		planned = f.Journal.Last.Unmet
	}
	planned = slices.DeleteFunc(slices.Clone(planned), func(text string) bool { return slices.Contains(f.Programs.Unmet, text) })
	return append(planned, f.Programs.Unmet...)
}

const (
	// After a sign of change a program is asked at pauses that double from the shortest to the longest,
	// since it may take a while to start, and what a change does may show late.
	shortestPause = 2 * time.Second
	longestPause  = time.Minute
	// silenceGrace is how long a program's last answer stands while it gives none, so that a restart does not show.
	silenceGrace = time.Minute
)

// A Hearing is what is known of one program between turns.
type Hearing struct {
	// Answer is the one to report.
	Answer transaction.Answer

	askedAt time.Time
	pause   time.Duration
	// stirred says that there has been a sign of change since askedAt.
	stirred bool
	// doubtedSince is when the unbroken run of answers began that are worse than Answer, or zero.
	doubtedSince time.Time
}

// FirstHearing takes an answer as it is, since there is no earlier one that could stand.
func FirstHearing(a transaction.Answer, now time.Time) Hearing {
	if a.Err != nil {
		return Hearing{Answer: a, askedAt: now, pause: shortestPause}
	}
	return Hearing{Answer: a, askedAt: now, pause: longestPause}
}

// AfterTransaction is FirstHearing on a host that has kept its revision, where a repair may have met
// a restart. Only a good answer stands meanwhile: one that asked for this turn must not ask for another.
func (h Hearing) AfterTransaction(a transaction.Answer, now time.Time) Hearing {
	if a.Err != nil && h.Answer.Err == nil && len(h.Answer.Differences()) == 0 {
		return h.After(a, now)
	}
	return FirstHearing(a, now)
}

// Stirred returns the hearing after a sign that the answer may have changed.
func (h Hearing) Stirred() Hearing {
	h.stirred, h.pause = true, shortestPause
	return h
}

// Due reports whether to ask again.
func (h Hearing) Due(now time.Time) bool {
	return now.Sub(h.askedAt) >= h.pause && !h.settled()
}

// settled is true of a program that has all its values, and cannot lose them without a sign.
func (h Hearing) settled() bool {
	if !h.Answer.Fixed || h.pause < longestPause || !h.doubtedSince.IsZero() {
		return false
	}
	return len(h.Answer.Readings) >= len(h.Answer.Wanted) && len(h.Answer.Differences()) == 0
}

// After returns the hearing that follows another answer. Good news counts at once, a difference when
// it is heard twice, and silence, on all settings or on some, when it has lasted.
func (h Hearing) After(a transaction.Answer, now time.Time) Hearing {
	if !h.stirred {
		h.pause = min(2*h.pause, longestPause)
	}
	h.askedAt, h.stirred = now, false
	known := h.Answer.Differences()
	// Another value for a known difference is no news, or one that keeps moving would cost a write every few seconds.
	differs := slices.ContainsFunc(a.Differences(), func(r draft.Reading) bool {
		return !slices.ContainsFunc(known, func(k draft.Reading) bool { return k.Setting == r.Setting && k.Stale == r.Stale })
	})
	silent := a.Err != nil || len(a.Readings) < len(h.Answer.Readings)
	worse := differs || silent
	switch {
	case a.Err != nil && h.Answer.Err != nil: // the first words stay, since others would cost a write
	case worse && h.doubtedSince.IsZero():
		h.doubtedSince, h.pause = now, shortestPause
	case silent && !differs && now.Sub(h.doubtedSince) < silenceGrace:
	default:
		h.Answer, h.doubtedSince = a, time.Time{}
	}
	return h
}

package decide

import (
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// soakMargin covers the wait for the Node to be Ready, before which the controller starts no soak.
const soakMargin = 3 * time.Minute

// verdictLasts is how long a check stays timed out though it passes again, so that a controller sees it.
// It does not stay for good, since it may have begun to fail only in the margin, after the soak.
const verdictLasts = 2 * time.Minute

// Soaks reports whether the revision's checks are to run now, by the node's clock.
func Soaks(nc *v1alpha1.NodeConfig, f Facts, now time.Time) bool {
	if nc.Spec.Soak == "" || HandsOff(nc, f) {
		return false
	}
	number, ours := lastTurn(nc, f)
	if !ours || number != nc.Spec.Turn || number != nc.Status.Turn || f.Journal.Last.Outcome != transaction.Committed {
		return false
	}
	if f.FailingCheck != nil || nc.Status.FailingCheck != nil {
		return true
	}
	// The controller starts the soak again when a hold ends.
	lasts := nc.Spec.Soak.Or(0) + soakMargin
	return now.Before(f.Journal.Applied.At.Add(lasts)) || now.Before(f.HandsOffAt.Add(lasts))
}

// A CheckRecord is what is known of one check in a soak.
type CheckRecord struct {
	Check v1alpha1.CheckState
	// passed says that it has passed since the turn. Until then its failures count for nothing.
	passed bool
	// failingSince is when the first of its unbroken failures began, or zero.
	failingSince time.Time
	// timedOutAt is when it had failed for its whole timeout, or zero.
	timedOutAt time.Time
}

// BeginSoak returns a record for each check. After an agent's restart, the check that was reported
// as failing has its whole timeout again.
func BeginSoak(nc *v1alpha1.NodeConfig, f Facts, now time.Time) []CheckRecord {
	var records []CheckRecord
	for _, c := range f.Journal.State.Checks {
		r := CheckRecord{Check: c, passed: slices.Contains(f.Journal.Applied.PassedChecks, c.Name)}
		if reported := nc.Status.FailingCheck; reported != nil && reported.Name == c.Name {
			r.passed, r.failingSince = true, now
			if reported.TimedOut {
				r.timedOutAt = now
			}
		}
		records = append(records, r)
	}
	return records
}

// Timeout is how long the check may fail, and so how long one run may take.
func (r CheckRecord) Timeout() time.Duration { return r.Check.Timeout.Or(desired.DefaultCheckTimeout) }

// Failing reports whether the check has passed since the turn, and now fails.
func (r CheckRecord) Failing() bool { return !r.failingSince.IsZero() }

func (r CheckRecord) timedOut() bool { return !r.timedOutAt.IsZero() }

// After returns the record that follows one run of the check.
func (r CheckRecord) After(passed bool, began, ended time.Time) CheckRecord {
	switch {
	case r.timedOut() && (!passed || ended.Sub(r.timedOutAt) < verdictLasts):
	case passed:
		r.passed, r.failingSince, r.timedOutAt = true, time.Time{}, time.Time{}
	case r.passed:
		if !r.Failing() {
			r.failingSince = began
		}
		if ended.Sub(r.failingSince) >= r.Timeout() {
			r.timedOutAt = ended
		}
	}
	return r
}

// FailingCheck returns a check that has timed out, or else the one that has failed longest, or nil.
func FailingCheck(records []CheckRecord) *v1alpha1.FailingCheck {
	var longest *CheckRecord
	for i, r := range records {
		if r.timedOut() {
			return &v1alpha1.FailingCheck{Name: r.Check.Name, TimedOut: true}
		}
		if r.Failing() && (longest == nil || r.failingSince.Before(longest.failingSince)) {
			longest = &records[i]
		}
	}
	if longest == nil {
		return nil
	}
	return &v1alpha1.FailingCheck{Name: longest.Check.Name}
}

// Recovers reports whether the host is to be probed, to see if it has got over a failed rollback.
func Recovers(nc *v1alpha1.NodeConfig, f Facts) bool {
	return f.Journal != nil && f.Journal.Unhealthy != "" && !HandsOff(nc, f)
}

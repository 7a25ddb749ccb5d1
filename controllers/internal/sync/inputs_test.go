package sync

import (
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestTheAnchorMovesOnlyWhenAnAdministratorSays(t *testing.T) {
	for _, c := range []struct {
		name, branch, since, verified, anchoredBy string
		want                                      string
		tipOnly                                   bool
	}{
		{"a new source with no since", "main", "", "", "", "", false},
		{"a new source", "main", "aaa", "", "", "aaa", false},
		{"later polls", "main", "aaa", "main@sha1:ccc", "branch=main since=aaa", "ccc", false},
		{"a new since", "main", "bbb", "main@sha1:ccc", "branch=main since=aaa", "bbb", false},
		{"since removed", "main", "", "main@sha1:ccc", "branch=main since=aaa", "ccc", false},
		{"a new ref", "next", "aaa", "main@sha1:ccc", "branch=main since=aaa", "aaa", true},
		{"a new ref with no since", "next", "", "main@sha1:ccc", "branch=main", "ccc", false},
	} {
		src := &v1alpha1.GitSource{
			Spec:   v1alpha1.GitSourceSpec{Ref: &v1alpha1.GitRef{Branch: c.branch}, Verify: v1alpha1.Verification{Since: c.since}},
			Status: v1alpha1.GitSourceStatus{LastVerifiedRevision: c.verified, AnchoredBy: c.anchoredBy},
		}
		if got := anchor(src); got != c.want || onlyRefMoved(src) != c.tipOnly {
			t.Errorf("%s: anchor %q, tip only %v; want %q, %v", c.name, got, onlyRefMoved(src), c.want, c.tipOnly)
		}
	}
}

func TestFailuresDrawOutShortIntervalsAndCutLongOnesShort(t *testing.T) {
	for _, c := range []struct {
		interval time.Duration
		failures int
		want     time.Duration
	}{
		{time.Hour, 0, time.Hour},
		{time.Hour, 1, 30 * time.Second},
		{time.Hour, 100, 2 * time.Minute},
		{time.Second, 1, time.Second},
		{time.Second, 2, 2 * time.Second},
		{time.Second, 100, 4 * time.Second},
	} {
		if got := delay(c.interval, c.failures); got != c.want {
			t.Errorf("delay(%v, %d) = %v, want %v", c.interval, c.failures, got, c.want)
		}
	}
}

package host_test

import (
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/host"
	"github.com/nodeseal/nodeseal/internal/host/hosttest"
)

func TestARebootHappensOnceAndOnlyIfAllowed(t *testing.T) {
	h := hosttest.New(t, "/etc/a", "old")
	with := func(content string) state {
		f := file("/etc/a", content)
		f.OnChange = &v1alpha1.OnChange{Reboot: true}
		return state{Files: files{f}}
	}
	if result := h.Try(with("new"), v1alpha1.Drain); result.Outcome != host.NeedsMore || h.Read("/etc/a") != "old" {
		t.Fatalf("without leave to reboot: %+v", result)
	}
	h.Apply(with("new"))
	if calls := h.Calls(); !slices.Equal(calls, []string{"systemctl reboot --"}) {
		t.Errorf("calls = %q", calls)
	}
}

func TestAKeptFileOutlastsItsLine(t *testing.T) {
	f := newFolder(t, "/etc/a", "old")
	a, b := file("/etc/a", "new"), file("/etc/made/b", "b")
	a.Keep, b.Keep = true, true
	f.apply(state{Files: files{a, b}})
	kept := f.tree()
	f.apply(state{})
	f.is(kept)
	f.apply(state{Files: files{file("/etc/a", "newer")}})
	f.apply(state{})
	f.is(kept)
}

package transaction_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestARebootHappensOnceAndOnlyIfAllowed(t *testing.T) {
	h := hosttest.New(t, "/etc/a", "old")
	with := func(content string) state {
		f := file("/etc/a", content)
		f.OnChange = &v1alpha1.OnChange{Reboot: true}
		return state{Files: files{f}}
	}
	if result := h.Try(with("new"), v1alpha1.Drain); result.Outcome != transaction.NeedsMore || h.Read("/etc/a") != "old" {
		t.Fatalf("without leave to reboot: %+v", result)
	}
	h.Apply(with("new"))
	if calls := h.Calls(); !slices.Equal(calls, []string{"systemctl reboot --"}) {
		t.Errorf("calls = %q", calls)
	}
}

func TestStagingARebootWaivesNoDrain(t *testing.T) {
	h := hosttest.New(t)
	a, b := file("/etc/a", "a"), file("/etc/b", "b")
	a.OnChange, b.OnChange = &v1alpha1.OnChange{Reboot: true}, &v1alpha1.OnChange{Drain: true}
	try := func(id string, allow v1alpha1.Disruption) transaction.Result {
		result, err := h.Open().Apply(t.Context(), transaction.Request{ID: id, State: state{Format: 1, Files: files{a, b}}, Allow: allow, NoReboot: true})
		h.Must(err)
		return result
	}
	if r := try("1", v1alpha1.Restart); r.Needs != v1alpha1.Drain || r.Message != "/etc/b needs a drain" || h.Read("/etc/b") != "" {
		t.Fatalf("with no drain: %+v", r)
	}
	if r := try("2", v1alpha1.Drain); r.Outcome != transaction.Staged || h.Read("/etc/b") != "b" {
		t.Errorf("with a drain: %+v", r)
	}
	if r := try("3", v1alpha1.Restart); r.Outcome != transaction.Staged {
		t.Errorf("once it is staged: %+v", r)
	}
}

func TestAKeptFileOutlastsItsLineBesideAModeForIt(t *testing.T) {
	f := newFolder(t, "/etc/keys", "old")
	keys := file("/etc/keys", "new")
	keys.Keep = true
	f.apply(state{Files: files{keys}})
	f.apply(state{Files: files{{Path: "/etc/keys", Kind: v1alpha1.FileAttributes, Mode: "0600"}}})
	f.has("/etc/keys", "new")
}

func TestACommandThatNeedsItsFileBlocksNoRevert(t *testing.T) {
	h := hosttest.New(t)
	h.Install("sh", func(...string) (string, error) {
		_, err := os.Stat(h.At("/etc/profile"))
		return "", err
	})
	profile := file("/etc/profile", "rules")
	profile.OnChange = &v1alpha1.OnChange{Command: "load /etc/profile"}
	h.Apply(state{Files: files{profile}})
	if result := h.Apply(state{}); !strings.Contains(result.Message, "the command of /etc/profile failed") {
		t.Errorf("the message is %q", result.Message)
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

package users_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// linkAway moves a path to /srv/moved and leaves a link. It returns what puts the path back.
func linkAway(h *hosttest.Host, name string) (restore func()) {
	h.Must(os.Rename(h.At(name), h.At("/srv/moved")))
	h.Write(name, "-> "+strings.Repeat("../", strings.Count(name, "/")-1)+"srv/moved")
	return func() {
		h.Must(os.Remove(h.At(name)))
		h.Must(os.Rename(h.At("/srv/moved"), h.At(name)))
	}
}

func unmet(h *hosttest.Host, state v1alpha1.NodeState) string {
	p, err := h.Plan(state)
	h.Must(err)
	return strings.Join(p.Unmet, "; ")
}

func TestARevokedKeyThatCannotBeTakenOutIsUnmetUntilItCan(t *testing.T) {
	obstacles := map[string]func(h *hosttest.Host) (lift func()){
		"a linked file":   func(h *hosttest.Host) func() { return linkAway(h, keysFile) },
		"a linked folder": func(h *hosttest.Host) func() { return linkAway(h, "/home/alice/.ssh") },
		"a hard link": func(h *hosttest.Host) func() {
			h.Must(os.Link(h.At(keysFile), h.At("/srv/copy")))
			return func() { h.Must(os.Remove(h.At("/srv/copy"))) }
		},
		"a file too large to read": func(h *hosttest.Host) func() {
			was := h.Read(keysFile)
			h.Write(keysFile, strings.Repeat("#\n", 1<<20)+was)
			return func() { h.Write(keysFile, was) }
		},
	}
	for name, plant := range obstacles {
		for left, next := range map[string]v1alpha1.NodeState{"own\nb\n": keys("b"), "own\n": state()} {
			h := withAlice(t)
			h.Write(keysFile, "own\n")
			h.Apply(keys("a", "b"))
			lift := plant(h)
			before := h.Read(keysFile)
			for range 2 {
				if r := h.Apply(next); len(r.Unmet) != 1 || !strings.Contains(unmet(h, next), "may still log in as alice") {
					t.Errorf("%s: the turn leaves %q unmet, and the next look %q", name, r.Unmet, unmet(h, next))
				}
			}
			if h.Read(keysFile) != before {
				t.Errorf("%s was written through", name)
			}
			lift()
			if r := h.Apply(next); len(r.Unmet) > 0 || h.Read(keysFile) != left {
				t.Errorf("after %s, the file has %q, with %q unmet", name, h.Read(keysFile), r.Unmet)
			}
		}
	}
}

func TestARevokedKeyCountsOnlyWhileItIsBehindTheLink(t *testing.T) {
	h := withAlice(t)
	h.Apply(keys("a"))
	linkAway(h, keysFile)
	h.Apply(state())
	if err := h.Open().Leave(t.Context(), v1alpha1.LeaveRestore); err == nil || !strings.Contains(err.Error(), "revoked SSH key") {
		t.Errorf("leaving with the key in place: %v", err)
	}
	h.Write("/srv/moved", "own\n")
	if r := h.Apply(state()); len(r.Unmet) > 0 {
		t.Errorf("the key was taken out by hand, but: %q", r.Unmet)
	}
	if h.Write("/srv/moved", "a\n"); unmet(h, state()) == "" {
		t.Error("the key is back, and was forgotten")
	}
	h.Must(os.Remove(h.At("/srv/moved")))
	h.Must(h.Open().Leave(t.Context(), v1alpha1.LeaveRestore))
}

func TestALinkBlocksNoRevert(t *testing.T) {
	h := withAlice(t)
	h.Apply(keys("old"))
	h.Apply(keys("a"))
	restore := linkAway(h, keysFile)
	h.Apply(state())
	if r := h.Apply(keys("a")); len(r.Unmet) > 0 {
		t.Errorf("the key is wanted again, but: %q", r.Unmet)
	}
	r, err := h.Open().Apply(t.Context(), transaction.Request{ID: "back", State: keys("old"), GoesBack: true})
	if h.Must(err); r.Outcome != transaction.Committed || len(r.Unmet) != 1 {
		t.Errorf("going back to another key: %s: %s, with %q unmet", r.Outcome, r.Message, r.Unmet)
	}
	restore()
	if h.Apply(keys("old")); h.Read(keysFile) != "old\n" {
		t.Errorf("the file has %q", h.Read(keysFile))
	}
}

func TestARevokedKeyDoesNotComeBackWithItsHome(t *testing.T) {
	h := withAlice(t)
	h.Install("usermod", func(args ...string) (string, error) {
		fields := strings.Split(h.Read("/etc/passwd"), ":")
		fields[5] = args[1]
		h.Write("/etc/passwd", strings.Join(fields, ":"))
		return "", nil
	})
	h.Apply(keys("a"))
	restore := linkAway(h, keysFile)
	if r := h.Apply(state(v1alpha1.UserState{Name: "alice", Home: "/srv/alice"})); len(r.Unmet) > 0 {
		t.Errorf("sshd looks in another home, but: %q", r.Unmet)
	}
	restore()
	if h.Apply(state()); h.Read(keysFile) != "" {
		t.Errorf("the old home has %q", h.Read(keysFile))
	}
}

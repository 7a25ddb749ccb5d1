package agent_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent"
)

func hasFound(s v1alpha1.NodeConfigStatus) bool { return s.Found != nil }

func TestANewNodeConfigIsToldWhatTheHostHas(t *testing.T) {
	n := newNode(t)
	one := n.file("/etc/a", "one")
	if s := n.turn(one); hasFound(s) {
		t.Fatalf("after an ordinary turn: %+v", s.Found)
	}
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Sources = []string{"base", "gpu"} })
	n.await("the sources", func(v1alpha1.NodeConfigStatus) bool { return n.read("/var/lib/nodeseal/sources") == "base\ngpu\n" })
	old := n.get()
	n.stop()
	n.must(kube.Delete(n.Context(), old))
	n.start(agent.Options{})
	n.create()

	found, outline := n.get().Status.Found, desired.Outline(fileState("/etc/a", "one")).Encode()
	if found == nil || found.Turn != fmt.Sprint(old.UID, "/1") || found.Rewound ||
		!slices.Equal(found.Sources, old.Spec.Sources) || !bytes.Equal(found.Outline, outline) {
		t.Fatalf("found %+v", found)
	}
	n.write("/etc/plain", "")
	if s := n.turn(n.file("/etc/plain/a", "two")); !hasFound(s) || s.Found.Turn != found.Turn {
		t.Errorf("after a turn that failed: %+v", s)
	}
	if s := n.turn(one); hasFound(s) {
		t.Errorf("after a turn that succeeded: %+v", s.Found)
	}
}

func TestATurnOfARestoredStoreIsNotTakenAgain(t *testing.T) {
	n := newNode(t)
	n.turn(n.file("/etc/a", "one"))
	n.stop()
	n.give(n.file("/etc/a", "two"))
	backup := n.get()
	n.start(agent.Options{})
	n.awaitTurn()
	three, bad := n.file("/etc/a", "three"), n.file("/etc/plain/a", "four")
	n.turn(three)
	n.write("/etc/plain", "")
	n.turn(bad)

	n.stop()
	n.edit(func(s *v1alpha1.NodeConfigSpec) { *s = backup.Spec })
	nc := n.get()
	nc.Status = backup.Status
	n.must(kube.Status().Update(n.Context(), nc))
	n.start(agent.Options{})
	s := n.await("what was found", hasFound)
	if !s.Found.Rewound || s.Turn != 4 || s.StartedTurn != 4 || s.Revision != three || s.FailedRevision != bad || n.read("/etc/a") != "three" {
		t.Fatalf("status %+v, file %q", s, n.read("/etc/a"))
	}
	found := s.Found.Turn
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Turn, s.Revision, s.Acknowledged = 5, three, found })
	if s := n.awaitTurn(); hasFound(s) || !s.Ready {
		t.Errorf("after the next turn: %+v", s)
	}
}

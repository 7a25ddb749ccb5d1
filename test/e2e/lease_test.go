package e2e

import (
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestALeaderThatWasStoppedPastItsLeaseWritesNothing(t *testing.T) {
	flags := []string{"--leader-elect", "--lease-duration=14s"}
	f := newFleet(t, flags...)
	agents := f.addScripted("w1")
	budget := f.protect(f.addPod("db", "w1"))
	f.item("boot", needsReboot)
	f.push()
	f.await(rolledOut, "DrainBlocked", "w1")

	old := f.controller
	f.must(syscall.Kill(old.PID(), syscall.SIGSTOP))
	f.controller = f.startController(flags...)
	f.must(f.admin.Delete(t.Context(), budget))
	f.motd("newer")
	commit := f.rollOut()
	f.awaitCordon("w1", false)
	web := f.addPod("web", "w1")
	f.controller.Stop() // this frees the lease, which the old leader must not take back

	mark, err := f.cluster.AuditMark()
	f.must(err)
	f.must(syscall.Kill(old.PID(), syscall.SIGCONT))
	f.eventually("the old leader has ended", func() bool { return old.Ended() != nil })
	requests, err := f.cluster.AuditSince(mark)
	f.must(err)
	for _, r := range requests {
		// A request that the signal caught on its way out is still sent: a renewal, an event, or one more try at db.
		if r.Resource == "leases" || r.Resource == "events" || r.Name == "db" {
			continue
		}
		if r.IsWrite() && strings.HasSuffix(r.User, ":nodeseal-controller") {
			t.Errorf("the old leader wrote %s/%s/%s", r.Resource, r.Name, r.Subresource)
		}
	}
	if !f.exists(web) || get[corev1.Node](f, "w1").Spec.Unschedulable {
		t.Error("the node was drained again")
	}
	if applied := f.source().Status.LastAppliedRevision; !strings.HasSuffix(applied, commit) {
		t.Errorf("the cluster went back to %s", applied)
	}
	f.wantReboots(agents, map[string]int{"w1": 1})
}

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

func (f *fleet) marked(node string) bool {
	_, marked := get[corev1.Node](f, node).Annotations[v1alpha1.CordonedAnnotation]
	return marked
}

// offersReboot reports whether the node's agent could begin a reboot now.
func (f *fleet) offersReboot(node string) bool {
	config := get[v1alpha1.NodeConfig](f, node)
	return config.Spec.Allow == v1alpha1.Reboot && config.Spec.Turn > config.Status.Turn && !config.Spec.Withdrawn
}

func TestANodeThatIsUncordonedBeforeItBeginsIsDrainedAgain(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2")
	budget := f.protect(f.addPod("db", "w1"))
	f.item("boot", needsReboot)
	commit := f.push()
	f.await(rolledOut, "DrainBlocked", "w1")
	f.cordon("w1", false)
	f.awaitCordon("w1", true)

	agents["w1"].stop() // it is slow to begin
	f.must(f.admin.Delete(t.Context(), budget))
	drainsAgainFor := func(pod string) {
		t.Helper()
		f.await(rolledOut, "DrainBlocked", "draining w1", "nodeseal-system/"+pod)
		f.awaitCordon("w1", true)
		if f.offersReboot("w1") {
			t.Fatalf("w1 may reboot under %s", pod)
		}
	}

	// With the controller away, as in a change of leader.
	f.eventually("w1 is drained", func() bool { return f.offersReboot("w1") })
	f.controller.Kill()
	f.cordon("w1", false)
	landed := f.addPod("landed", "w1")
	budget = f.protect(landed)
	f.restartController()
	drainsAgainFor("landed")
	f.must(f.admin.Delete(t.Context(), budget))

	// With no uncordon to be seen. The agent answers the withdrawal this time.
	f.eventually("w1 is drained again", func() bool { return f.offersReboot("w1") })
	f.awaitEvicted(landed)
	late := f.addPod("late", "w1", bare)
	drainsAgainFor("late")
	agents["w1"].start()
	f.idle()
	f.wantReboots(agents, nil)
	f.wantCordoned(true, "w1")
	f.wantCordoned(false, "w2")

	f.must(f.admin.Delete(t.Context(), late))
	f.awaitRollout(commit)
	f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1})
	f.awaitCordon("w1", false)
}

func TestTheCordonHoldsThroughATurn(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1")
	agents["w1"].Change(func(h *agenttest.Host) { h.StuckRebooting = true })
	f.cordon("w1", true) // another tool's, which it lifts when it is done
	f.item("boot", needsReboot)
	commit := f.push()
	f.eventually("w1 has begun its reboot", func() bool {
		config := get[v1alpha1.NodeConfig](f, "w1")
		return config.Spec.Allow == v1alpha1.Reboot && config.Status.StartedTurn == config.Spec.Turn
	})
	for range 2 {
		f.cordon("w1", false)
		f.awaitCordon("w1", true)
	}
	agents["w1"].Change(func(h *agenttest.Host) { h.StuckRebooting = false })
	f.awaitRollout(commit)
	f.awaitCordon("w1", false)
	f.wantReboots(agents, map[string]int{"w1": 1})
}

func TestAPersonsUncordonStandsAndEndsOurMark(t *testing.T) {
	for name, seen := range map[string]bool{"seen": true, "while the controller is away": false} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			w1 := f.addScripted("w1")["w1"]
			w1.Change(func(h *agenttest.Host) { h.Fails = transaction.RollbackFailed })
			f.item("boot", kernelArg("1"))
			commit := f.push()
			f.await(rolledOut, "Halted", "w1")
			f.wantCordoned(true, "w1")

			if seen {
				f.kubectl("", "uncordon", "w1")
				f.eventually("the mark is gone", func() bool { return !f.marked("w1") })
				f.idle()
				f.wantCordoned(false, "w1")
				f.kubectl("", "cordon", "w1")
			} else {
				f.controller.Kill()
				f.kubectl("", "uncordon", "w1")
				f.kubectl("", "cordon", "w1")
				f.restartController()
			}

			w1.Change(func(h *agenttest.Host) { h.Fails = "" })
			f.lever("retry", "w1")
			f.awaitRollout(commit)
			f.eventually("w1 has no mark", func() bool { return !f.marked("w1") })
			f.idle()
			f.wantCordoned(true, "w1")
		})
	}
}

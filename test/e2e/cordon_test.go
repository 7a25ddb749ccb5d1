package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

func (f *fleet) wantCordoned(want bool, names ...string) {
	f.Helper()
	for _, name := range names {
		if got := get[corev1.Node](f, name).Spec.Unschedulable; got != want {
			f.Errorf("that %s is cordoned is %t, want %t", name, got, want)
		}
	}
}

func TestAnothersCordonUsesTheBudgetOfDrains(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2", "w3")
	f.cordon("w3", true)
	f.motd("one")
	f.rollOut()
	f.wantMOTD("one", "w1", "w2", "w3")

	blocked := func(value string, reboots int) string {
		t.Helper()
		f.item("boot", "selector: kubernetes.io/hostname!=w3, "+kernelArg(value))
		commit := f.apply()
		f.eventually("the status names the cordon", func() bool { return containsAll(f.rolledOutCondition().Message, "w3", "cordon") })
		f.idle()
		f.wantCordoned(false, "w1", "w2")
		f.wantReboots(agents, map[string]int{"w1": reboots, "w2": reboots})
		return commit
	}
	commit := blocked("1", 0)
	f.cordon("w3", false)
	f.awaitRollout(commit)

	f.cordon("w3", true)
	commit = blocked("2", 1)
	f.lever("hold", "w3")
	f.awaitRollout(commit)
	f.wantReboots(agents, map[string]int{"w1": 2, "w2": 2})

	// The cordoned node itself costs no more budget, and keeps the cordon that is not ours.
	f.lever("release", "w3")
	f.item("own", only("w3")+needsReboot)
	f.rollOut()
	f.idle()
	f.wantReboots(agents, map[string]int{"w1": 2, "w2": 2, "w3": 1})
	f.wantCordoned(true, "w3")
}

func TestANodeThatCouldNotRollBackStaysCordonedUntilItIsHealthy(t *testing.T) {
	f := newFleet(t)
	w1 := f.addScripted("w1", "w2")["w1"]
	w1.Change(func(h *agenttest.Host) { h.Fails = transaction.RollbackFailed })
	f.item("boot", kernelArg("1"))
	f.push()
	f.await(rolledOut, "Halted", "w1")
	f.wantCordoned(true, "w1")

	// It is cordoned through another turn, and after one that is refused, which proves nothing.
	w1.Change(func(h *agenttest.Host) { h.Stuck, h.Fails = true, transaction.Refused })
	f.repo.Remove("fleet/boot.yaml")
	f.motd("one")
	commit := f.push()
	f.awaitInTurn("w1")
	f.idle()
	f.wantCordoned(true, "w1")
	f.setStuck(false, "w1")
	f.awaitTurnEnd("w1")
	f.idle()
	f.await(rolledOut, "Halted", "w1")
	f.wantCordoned(true, "w1")
	if conditions := get[v1alpha1.NodeConfig](f, "w1").Status.Conditions; says(conditions, v1alpha1.ConfigAppliedCondition, v1alpha1.RolledBackReason) {
		t.Errorf("w1 is still sick, and says %v", conditions)
	}

	w1.Change(func(h *agenttest.Host) { h.Fails = "" })
	f.lever("retry", "w1")
	f.awaitRollout(commit)
	f.awaitCordon("w1", false)
}

func TestALostLabelTakesNothingAwayByARebootAtOnce(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2")
	f.label("w1", `"pool":"gpu"`)
	f.label("w2", `"pool":"gpu","banner":"yes"`)
	f.item("driver", "selector: pool=gpu, "+kernelArg("1"))
	f.item("banner", "selector: banner=yes, "+file("banner", "a"))
	f.rollOut()
	waits := func(name string) {
		t.Helper()
		f.await(rolledOut, "Relabelled", name)
		f.idle()
		f.wantCordoned(false, name)
		f.label(name, `"pool":"gpu"`)
		f.await(rolledOut, "RolledOut", "2 of 2")
		f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1})
	}

	// The same host registers again, and whoever labels it is late.
	host := agents["w1"].Host()
	f.deleteNode("w1")
	f.eventually("its NodeConfig is gone", func() bool { return get[v1alpha1.NodeConfig](f, "w1").Name == "" })
	again := f.newScripted("w1", f.addNode("w1"))
	again.Change(func(h *agenttest.Host) { *h = host })
	again.start()
	waits("w1")

	f.label("w2", `"pool":null`)
	waits("w2")

	// What needs no drain goes at once, and so does what a commit takes away.
	f.label("w2", `"banner":null`)
	f.awaitFile("banner", "", "w2")
	f.repo.Remove("fleet/driver.yaml")
	f.rollOut()
	f.wantReboots(agents, map[string]int{"w1": 2, "w2": 2})
}

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

func TestCanariesGoFirstThoughEachHostHasAnObjectOfItsOwn(t *testing.T) {
	f := newFleet(t)
	all := []string{"w1", "w2", "w3", "w4", "w5"}
	f.addScripted(all...)
	for _, name := range all {
		f.item(name, only(name)+file("own", name))
	}
	f.motd("one")
	f.rollOut()

	// All share the change.
	f.regroup("workers", "canary: 1, soak: 10m, maxUnavailable: 100%")
	mark := f.turns.mark()
	f.motd("two")
	f.exits(0, "plan fleet", "5 nodes in 2 waves (1 canary, then", "20m of soak")
	shared := f.push()
	canary := f.wantMOTDOnSome("two", 1, all...)[0]
	f.await(rolledOut, "Soaking", canary)

	// Neither a new controller nor a commit for one host lets another node have it.
	f.restartController()
	other := all[(slices.Index(all, canary)+1)%len(all)]
	f.item(other, only(other)+file("own", "edited"))
	f.apply()
	f.wantNoMoreTurns(mark, canary)
	f.revert()
	f.revertCommit(shared)
	f.awaitRollout(f.repo.Head())

	// Every node's change differs.
	f.regroup("workers", "canary: 2, soak: 10m, maxUnavailable: 100%")
	mark = f.turns.mark()
	for _, name := range all {
		f.item(name, only(name)+file("own", "new-"+name))
	}
	f.exits(0, "plan fleet", "5 nodes in 2 waves (2 canaries, then", "20m of soak")
	f.push()
	f.await(rolledOut, "Soaking")
	f.idle()
	if got := f.turns.since(mark); len(got) != 2 {
		t.Errorf("the turns are %v, want two canaries", got)
	}
	f.awaitRollout(f.revert())

	// One commit has two changes, and each soaks on a node that has it.
	f.group("workers", "canary: 1, soak: 2s, maxUnavailable: 100%")
	f.item("left", "selector: 'kubernetes.io/hostname in (w1,w2)', "+file("left", "a"))
	f.item("right", "selector: 'kubernetes.io/hostname in (w3,w4,w5)', "+file("right", "a"))
	f.rollOut()
	f.wantOneSoakedFirst(2*time.Second, "w1", "w2")
	f.wantOneSoakedFirst(2*time.Second, "w3", "w4", "w5")
}

// wantOneSoakedFirst checks that one of the nodes had ended its last turn a soak before any other got theirs.
func (f *fleet) wantOneSoakedFirst(soak time.Duration, names ...string) {
	f.Helper()
	var configs []*v1alpha1.NodeConfig
	for _, name := range names {
		configs = append(configs, get[v1alpha1.NodeConfig](f, name))
	}
	slices.SortFunc(configs, func(a, b *v1alpha1.NodeConfig) int { return a.Spec.GivenAt.Compare(b.Spec.GivenAt.Time) })
	if soaked := configs[1].Spec.GivenAt.Sub(configs[0].Status.AppliedAt.Time); soaked < soak {
		f.Errorf("%s got its turn %v after %s ended its own, want at least %v", configs[1].Name, soaked, configs[0].Name, soak)
	}
}

func TestASoakRunsByTheControllersClock(t *testing.T) {
	f := newFleet(t)
	setClocks := func(ahead time.Duration) {
		for _, agent := range f.agents {
			agent.Change(func(h *agenttest.Host) { h.Ahead = ahead })
		}
	}
	f.addScripted("w1", "w2")
	setClocks(24 * time.Hour)
	f.group("workers", "soak: 2s")
	f.motd("one")
	f.rollOut()

	setClocks(-24 * time.Hour)
	f.regroup("workers", "soak: 1h")
	f.motd("two")
	f.push()
	f.await(rolledOut, "Soaking", f.wantMOTDOnSome("two", 1, "w1", "w2")[0])
}

func TestARebootThatEndsBeforeTheNodeIsReadyIsNoFailure(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2")
	w1 := agents["w1"]
	f.group("workers", "soak: 2s")
	w1.Change(func(h *agenttest.Host) { h.StuckRebooting = true })
	f.item("boot", kernelArg("1"))
	commit := f.push()
	f.awaitRebooting("w1")
	f.setReady("w1", false)
	w1.Change(func(h *agenttest.Host) { h.StuckRebooting = false })
	f.awaitTurnEnd("w1")

	// Its soak begins when it is Ready, however long ago the turn ended.
	ended := time.Now()
	for time.Since(ended) < 3*time.Second {
		f.wantNoFailure()
	}
	f.wantReboots(agents, map[string]int{"w1": 1})
	back := time.Now()
	f.setReady("w1", true)
	f.awaitRollout(commit)
	if soaked := get[v1alpha1.NodeConfig](f, "w2").Spec.GivenAt.Sub(back); soaked < 2*time.Second {
		t.Errorf("w2 went %v after w1 was Ready, want a soak of 2s", soaked)
	}

	// After a quick reboot, the Node is still Ready from the boot before, until the new kubelet reports.
	f.regroup("workers", "soak: 1h")
	f.item("boot", kernelArg("2"))
	f.push()
	f.await(rolledOut, "Soaking", "w1")
	f.idle()
	f.setReady("w1", false)
	f.wantNoFailure()
	f.setReady("w1", true)
	f.wantNoFailure()
	f.await(rolledOut, "Soaking", "w1")
	f.wantReboots(agents, map[string]int{"w1": 2, "w2": 1})
}

func (f *fleet) awaitRebooting(name string) {
	f.Helper()
	f.eventually(name+" is rebooting", func() bool {
		nc := get[v1alpha1.NodeConfig](f, name)
		return nc.Spec.Allow == v1alpha1.Reboot && nc.Status.StartedTurn > nc.Status.Turn
	})
}

func (f *fleet) awaitTurnEnd(name string) {
	f.Helper()
	f.eventually(name+" has ended its turn", func() bool {
		nc := get[v1alpha1.NodeConfig](f, name)
		return nc.Status.Turn == nc.Spec.Turn
	})
}

func TestNodesThatKeepJoiningHoldNoGate(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1", "w2", "gpu1")
	f.group("gpu", "order: 200, "+only("gpu1")+"soak: '0'")
	f.motd("one")
	f.rollOut()
	f.group("workers", "soak: 4s, maxUnavailable: 100%")
	f.motd("two")
	commit := f.push()
	f.awaitMOTD("two", "w1")

	var joined []string
	var last time.Time
	f.eventually("the later group opens, while a node joins every second", func() bool {
		if time.Since(last) > time.Second {
			name := fmt.Sprint("new", len(joined))
			joined, last = append(joined, name), time.Now()
			f.addScripted(name)
		}
		return f.motdOf("gpu1") == "two"
	})
	f.awaitRollout(commit)
	f.awaitMOTD("two", joined...)
}

var unconfigured = corev1.Taint{Key: v1alpha1.UnconfiguredTaint, Effect: corev1.TaintEffectNoSchedule}

func (f *fleet) addJoiners(names ...string) {
	for _, name := range names {
		f.newScripted(name, f.addNode(name, unconfigured)).start()
	}
}

func (f *fleet) isUnconfigured(name string) bool {
	return slices.Contains(get[corev1.Node](f, name).Spec.Taints, unconfigured)
}

func TestASetThatNoNodeHasTriedIsNotRolledOut(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2")
	agents["w1"].die()
	agents["w2"].die()
	f.group("workers", "soak: 1h")
	f.motd("one")
	f.push()
	f.await(rolledOut, "NodesDown", "w1", "w2")
	f.addJoiners("j1", "j2")
	f.awaitReports("j1", "j2")
	f.wantNoMoreTurns(0)
	f.wantGoodSet("")

	// With the dead nodes held it is rolled out, untried. One joiner is its canary, and the other waits for that soak.
	f.lever("hold", "w1", "w2")
	canary := f.wantMOTDOnSome("one", 1, "j1", "j2")[0]
	if waiting := map[string]string{"j1": "j2", "j2": "j1"}[canary]; !f.isUnconfigured(waiting) {
		t.Errorf("%s lost its taint, and has no settings", waiting)
	}
	f.group("workers", "soak: '0'")
	f.push()
	f.eventually("both have joined", func() bool { return !f.isUnconfigured("j1") && !f.isUnconfigured("j2") })
	agents["w1"].revive()
	agents["w2"].revive()
	f.lever("release", "w1", "w2")
	f.awaitMOTD("one", "j1", "j2", "w1", "w2")
	f.deleteNode("j1")
	f.deleteNode("j2")

	// A set that changes no node, or only those that are held or observed, has nothing to be tried on.
	agents["w1"].die()
	f.item("nobody", only("w9")+file("nobody", "a"))
	f.rollOut()
	f.lever("hold", "w1")
	f.item("held", only("w1")+file("held", "a"))
	f.rollOut()
	f.group("watched", only("w2")+"mode: Observe")
	f.item("observed", only("w2")+file("observed", "a"))
	f.rollOut()
	for _, name := range []string{"held", "observed", "watched"} {
		f.repo.Remove("fleet/" + name + ".yaml")
	}
	f.rollOut()
	f.group("workers", "soak: 1h")
	good := f.rollOut()
	f.lever("release", "w1")

	// With a good set, joiners get that, and no more than the canary goes on to the untried one.
	agents["w2"].die()
	f.motd("two")
	f.push()
	f.await(rolledOut, "NodesDown", "w1", "w2")
	f.addJoiners("j3", "j4", "j5")
	f.wantMOTDOnSome("two", 1, "j3", "j4", "j5")
	f.wantMOTDOnSome("one", 2, "j3", "j4", "j5")
	f.wantGoodSet(good)
}

func TestAWaitingGroupsStatusDoesNotFollowAnothersTurns(t *testing.T) {
	f := newFleet(t)
	workers, later := []string{"w1", "w2", "w3", "w4"}, []string{"a", "b", "c", "d", "e"}
	f.addScripted(slices.Concat(workers, later)...)
	for _, name := range later {
		f.group(name, "order: 200, "+only(name)+"soak: '0'")
	}
	f.rollOut()
	f.setStuck(true, workers...)
	f.motd("one")
	f.push()
	f.await(rolledOut, "Updating", "w1")
	for _, name := range later {
		f.eventually(name+" waits", func() bool {
			return says(get[v1alpha1.ApplyGroup](f, name).Status.Conditions, ready, "WaitingForGroup", "workers")
		})
	}

	writes := f.writesDuring(func() {
		for i, next := range workers[1:] {
			f.setStuck(false, workers[i])
			f.await(rolledOut, "Updating", next)
		}
	})
	if !slices.Contains(writes, "applygroups/workers/status") {
		t.Fatalf("the turns of workers are not among the writes: %v", writes)
	}
	for _, name := range later {
		if slices.Contains(writes, "applygroups/"+name+"/status") {
			t.Errorf("the status of %s was written while it waited", name)
		}
	}
}

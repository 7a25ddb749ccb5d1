package schedule

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

var oneAtATime = v1alpha1.ApplyGroupSpec{MaxUnavailable: new(intstr.FromInt32(1)), Soak: "10m"}

func TestAChangeThatKillsNodesCostsTwoCanaries(t *testing.T) {
	for name, kill := range map[string]func(f *fleet, name string){
		"in its turn": func(f *fleet, name string) {
			f.host(name).takeUp()
			f.host(name).Ready = false
			f.pass(time.Minute)
		},
		"in its turn, and deleted late": func(f *fleet, name string) {
			f.host(name).takeUp()
			f.host(name).Ready = false
			f.pass(time.Second)
			f.pass(11 * time.Minute)
			f.wantWait(ReasonHalted, "never ended")
		},
		"in its soak": func(f *fleet, name string) {
			f.apply(name)
			f.host(name).Ready = false
			f.wantWait(ReasonHalted, "went down")
		},
		"too fast to be seen down": func(f *fleet, name string) { f.apply(name) },
		"and is then tainted for deletion": func(f *fleet, name string) {
			f.apply(name)
			f.host(name).Ready, f.host(name).Leaving = false, true
			f.wantWait(ReasonHalted, "went down")
		},
	} {
		t.Run(name, func(t *testing.T) {
			names := workers(6)
			f := newFleet(t, wide, names...)
			f.rollOut(append(perHost("1", names...), motd("1"))...)
			f.commit(append(perHost("1", names...), motd("kills"))...)
			for _, canary := range names[:2] {
				f.wantTurns("the next canary", canary)
				kill(f, canary)
				f.remove(canary)
			}
			f.wantTurns("after two")
			f.wantWait(ReasonHalted, "w01, w02 vanished")

			f.commit(append(perHost("1", names...), motd("kills"), set{setting: "other", value: "1"})...)
			f.wantTurns("after a commit that mends nothing")
			f.commit(append(perHost("1", names...), motd("mended"), set{setting: "other", value: "1"})...)
			f.wantTurns("after the fix", "w03")
		})
	}
}

func TestVanishedNodesHaltOnlyPastATenth(t *testing.T) {
	f := newFleet(t, wide, workers(20)...)
	f.commit(motd("1"))
	f.wantTurns("at first", "w01")
	f.apply("w01")
	f.pass(10 * time.Minute)
	f.apply(workers(20)[1:]...)
	f.remove("w02")
	f.remove("w03")
	f.wantWait(ReasonSoaking)
	f.remove("w04")
	f.wantWait(ReasonHalted, "w02, w03, w04")
	f.retry("w02,w03")
	f.wantWait(ReasonSoaking)
}

func TestANodeThatJoinsUnderTheNameOfADeadOneIsAnother(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2", "w3")
	f.commit(motd("kills"))
	for range 2 {
		f.wantTurns("the canary", "w1")
		f.apply("w1")
		f.now = f.now.Add(time.Minute)
		*f.host("w1") = *f.add("w1")
		f.hosts = f.hosts[:3]
	}
	f.wantTurns("after two")
	f.wantWait(ReasonHalted, "vanished")
}

func TestALeavingNodeFailsNothingAndAnotherCanaryTakesOver(t *testing.T) {
	f := newFleet(t, wide, workers(5)...)
	f.host("w01").Leaving = true
	f.commit(motd("1"))
	f.wantTurns("at first", "w02")
	for _, c := range []struct{ leaves, next string }{{"w02", "w03"}, {"w03", "w04"}} {
		f.apply(c.leaves)
		f.host(c.leaves).Leaving = true
		f.wantTurns("it gives notice", c.next)
		f.host(c.leaves).Ready = false
		f.decide()
		f.remove(c.leaves)
	}
	f.finish()
	f.wantWait(ReasonDone, "2 of 3", "1 leaving (w01)")
}

func TestAnothersCordonUsesTheBudgetOfDrains(t *testing.T) {
	f := newFleet(t, v1alpha1.ApplyGroupSpec{Canary: new(int32(0))}, "w1", "w2")
	f.host("w2").Unschedulable, f.host("w2").labels["pool"] = true, "other"
	f.commit(set{"a", "1", "host=w1"})
	f.wantTurns("a first turn drains nothing", "w1")
	f.ask("w1")
	f.wantWait(ReasonNodesDown, "w2", "cordoned")
	f.host("w2").Hold = new("")
	f.wantWait(ReasonDraining, "w1")
}

func TestARebootMayEndBeforeTheNodeIsReady(t *testing.T) {
	for _, staleReady := range []bool{false, true} {
		f := newFleet(t, oneAtATime, "w1", "w2")
		f.commit(motd("1"))
		f.decide()
		f.ask("w1")
		f.drained("w1")
		w1 := f.host("w1")
		w1.Ready = staleReady
		f.apply("w1")
		w1.Ready = false
		f.pass(time.Minute)
		f.wantWait(ReasonSoaking, "not Ready")
		w1.Ready = true
		if f.decide(); w1.Cordoned {
			t.Error("w1 is still cordoned")
		}
		f.pass(9 * time.Minute)
		f.wantTurns("the soak counts from Ready", "w1", "w1")
		f.pass(time.Minute)
		f.wantTurns("after it", "w2")

		f.host("w2").Ready = false
		f.apply("w2")
		f.pass(recovery)
		f.wantWait(ReasonHalted, "w2")
	}
}

func TestASickNodeStaysCordonedAndFailedUntilItIsHealthy(t *testing.T) {
	f := newFleet(t, oneAtATime, "w1")
	f.rollOut(motd("1"))
	f.commit(motd("2"))
	f.decide()
	f.ask("w1")
	f.drained("w1")
	w1 := f.host("w1")
	f.fail("w1", true)
	f.wantWait(ReasonHalted, "w1")

	f.commit(motd("1"))
	f.decide()
	w1.takeUp()
	if f.decide(); !w1.Cordoned || f.progress.Failed != 1 {
		t.Errorf("in its next turn: cordoned %v, %d failed", w1.Cordoned, f.progress.Failed)
	}
	w1.Status.Unhealthy = false
	if f.apply("w1"); w1.Cordoned || !f.progress.Done {
		t.Errorf("once it is healthy: cordoned %v, %v", w1.Cordoned, f.progress.Wait)
	}
}

func TestALostLabelTakesNothingAwayForTenMinutes(t *testing.T) {
	for _, byGit := range []bool{false, true} {
		f := newFleet(t, oneAtATime, "w1")
		f.host("w1").labels["pool"] = "gpu"
		f.rollOut(motd("1"), set{setting: "driver", value: "1"}) // nodes without the label once had it too
		f.rollOut(motd("1"), set{"driver", "1", "pool=gpu"})
		if byGit {
			f.commit(motd("1"), set{"driver", "1", "pool=tpu"})
		} else {
			delete(f.host("w1").labels, "pool")
		}
		f.decide()
		f.ask("w1")
		if !byGit {
			f.pass(relabelGrace - time.Second)
			f.wantWait(ReasonRelabelled, "w1", "reboot", "nodeseal retry w1")
			f.pass(time.Second)
		}
		f.wantWait(ReasonDraining, "w1")
	}
}

func TestAWaitingGroupSaysTheSameThroughAllTurnsOfAnother(t *testing.T) {
	f := newFleet(t, oneAtATime, "w1", "w2", "w3", "x1")
	f.commit(motd("1"))
	same := func(when string) {
		t.Helper()
		if got, want := f.plan.Groups[2].Wait, (Wait{ReasonGate, "waiting for workers"}); got != want {
			t.Errorf("%s the later group says %v, want %v", when, got, want)
		}
	}
	for _, name := range []string{"w1", "w2"} {
		f.wantTurns("in order", name)
		same("in a turn")
		f.apply(name)
		same("after it")
		f.pass(10 * time.Minute)
	}
}

func TestATurnThatTheClusterForgotStopsAllUntilGitIsAsked(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2")
	f.rollOut(motd("1"))
	w1 := f.host("w1")
	w1.Status.Revision, w1.Status.Turn, w1.Status.StartedTurn = f.revision(w1, []set{motd("3")}), 3, 3
	w1.Status.Found = &v1alpha1.Found{Turn: "uid/3", Rewound: true}
	f.add("w3").Unconfigured = true
	f.wantTurns("before")
	if f.wantWait(ReasonGit, "w1"); !f.plan.AskGit {
		t.Error("Git is not asked")
	}
	f.commit(motd("3"))
	w1.GitAsked = true
	if f.decide(); w1.Spec.Revision != "motd=3" || w1.Spec.Turn != 4 || w1.Spec.Acknowledged != "uid/3" {
		t.Errorf("w1 was told %+v", w1.Spec)
	}
}

// killCanaries lets each node that gets a turn die in its soak and be deleted, with a commit after each.
func (f *fleet) killCanaries(next func(left []string) []set) (dead int) {
	for range len(f.hosts) {
		if f.decide(); len(f.given) > 0 {
			name := f.given[0]
			f.given = nil
			f.apply(name)
			f.pass(time.Minute)
			f.hosts = slices.DeleteFunc(f.hosts, func(h *host) bool { return h.Name == name })
			dead++
		}
		var left []string
		for _, h := range f.hosts {
			left = append(left, h.Name)
		}
		f.commit(next(left)...)
	}
	return dead
}

func TestCommitsThatMendNothingLiftNoHalt(t *testing.T) {
	bumps := 0
	for name, next := range map[string]func(left []string) []set{
		"the objects of dead hosts are deleted": func(left []string) []set { return append(perHost("kills", left...), other("0")) },
		"another pending setting is bumped": func([]string) []set {
			bumps++
			return append(perHost("kills", workers(6)...), other(fmt.Sprint(bumps)))
		},
	} {
		f := newFleet(t, wide, workers(6)...)
		f.rollOut(append(perHost("1", workers(6)...), other("0"))...)
		f.commit(append(perHost("kills", workers(6)...), other("0"))...)
		f.commit(next(workers(6))...)
		if dead := f.killCanaries(next); dead != 2 {
			t.Errorf("%s: %d nodes died, want 2", name, dead)
		}
	}
}

func TestNodesThatUndidAChangeAndLivedDidNotDieOfIt(t *testing.T) {
	tolerant := wide
	tolerant.MaxFailures = 2
	f := newFleet(t, tolerant, workers(4)...)
	f.commit(motd("1"))
	f.decide()
	f.apply("w01")
	f.pass(10 * time.Minute)
	f.fail("w03", false)
	f.fail("w04", false)
	f.finish()
	f.remove("w03")
	f.remove("w04")
	f.wantWait(ReasonDone)
}

func TestASickNodeThatGoesDownStillGetsTheRebootThatCuresIt(t *testing.T) {
	f := newFleet(t, oneAtATime, "w1")
	f.commit(motd("1"))
	f.decide()
	f.fail("w1", true)
	f.commit(motd("cure"))
	f.decide()
	f.ask("w1")
	f.host("w1").Ready = false
	f.decideOnce()
	if f.decideOnce(); f.plan.Nodes[0].DrainFor == 0 {
		t.Fatal("its drain is given up")
	}
	if f.drained("w1"); f.host("w1").Spec.Allow != v1alpha1.Reboot {
		t.Errorf("it was told %+v", f.host("w1").Spec)
	}
}

func TestALostLabelIsSeenOnANodeThatIsACommitBehind(t *testing.T) {
	f := newFleet(t, oneAtATime, "w1", "w2")
	f.host("w1").labels["pool"], f.host("w2").labels["pool"] = "gpu", "gpu"
	f.rollOut(motd("1"), set{"driver", "1", "pool=gpu"})
	f.host("w1").Ready = false
	f.rollOut(motd("1"), set{"driver", "2", "pool=gpu"})
	f.host("w1").Ready = true
	delete(f.host("w1").labels, "pool")
	f.decide()
	f.ask("w1")
	f.wantWait(ReasonRelabelled)
}

func TestARevertLiftsAHaltThoughOtherNodesWereReclaimedBefore(t *testing.T) {
	names := workers(60)
	f := newFleet(t, wide, names...)
	f.rollOut(motd("1"), other("1"))
	f.commit(motd("2"), other("1"))
	f.decide()
	f.apply("w01")
	f.pass(10 * time.Minute)
	f.apply(names[1:]...)
	f.remove("w59")
	f.remove("w60")
	f.host("w01").Hold = new("")
	f.commit(motd("2"), other("kills"))
	for _, canary := range []string{"w02", "w03"} {
		f.decide()
		f.apply(canary)
		f.remove(canary)
	}
	f.wantWait(ReasonHalted, "w02, w03 vanished")
	f.commit(motd("2"), other("1"))
	f.finish()
	f.wantWait(ReasonDone)
}

package schedule

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// wide lets every worker go at once, so that only canaries and soak hold them.
var wide = v1alpha1.ApplyGroupSpec{MaxUnavailable: new(intstr.FromString("100%")), Soak: "10m"}

func motd(value string) set { return set{setting: "motd", value: value} }

func perHost(value string, names ...string) (sets []set) {
	for _, name := range names {
		sets = append(sets, set{"own", name + value, "host=" + name})
	}
	return sets
}

func TestCanariesGoFirstHoweverTheNodesDiffer(t *testing.T) {
	names := workers(4)
	for name, c := range map[string]struct{ before, after []set }{
		"a shared change":        {append(perHost("1", names...), motd("1")), append(perHost("1", names...), motd("2"))},
		"a shared deletion":      {append(perHost("1", names...), motd("1")), perHost("1", names...)},
		"a value for each host":  {perHost("1", names...), perHost("2", names...)},
		"a setting of its own":   {nil, []set{{"a", "1", "host=w01"}, {"b", "1", "host=w02"}, {"c", "1", "host=w03"}, {"d", "1", "host=w04"}}},
		"shared and own changes": {perHost("1", names...), append(perHost("2", names...), motd("2"))},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, wide, names...)
			f.rollOut(c.before...)
			f.pass(8 * 24 * time.Hour)
			f.commit(c.after...)
			f.wantTurns("at first", "w01")
			f.apply("w01")
			f.pass(9 * time.Minute)
			f.wantTurns("in the soak")
			f.pass(time.Minute)
			f.wantTurns("after it", "w02", "w03", "w04")
		})
	}
}

func TestEachChangeNeedsCanariesAmongTheNodesThatShareIt(t *testing.T) {
	f := newFleet(t, wide, workers(5)...)
	for _, name := range []string{"w03", "w04", "w05"} {
		f.host(name).labels["pool"] = "gpu"
	}
	f.rollOut(motd("1"))
	f.commit(motd("2"), set{"driver", "1", "pool=gpu"})
	f.wantTurns("at first", "w01")
	f.apply("w01")
	f.pass(10 * time.Minute)
	f.wantTurns("once the shared change has soaked", "w02", "w03")
	f.apply("w02", "w03")
	f.pass(10 * time.Minute)
	f.wantTurns("once the driver has", "w04", "w05")
}

func TestANodeThatNeverHadASettingIsNoCanaryOfItsRemoval(t *testing.T) {
	f := newFleet(t, wide, workers(3)...)
	f.host("w02").labels["pool"], f.host("w03").labels["pool"] = "gpu", "gpu"
	f.rollOut(motd("1"), set{"driver", "1", "pool=gpu"})
	f.pass(8 * 24 * time.Hour)
	f.commit(motd("1"))
	f.wantTurns("at first", "w02")
}

func TestSoakRunsByTheControllersClock(t *testing.T) {
	for _, skew := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		f := newFleet(t, wide, "w1", "w2")
		f.commit(motd("1"))
		f.wantTurns("at first", "w1")
		f.pass(30 * time.Second)
		f.apply("w1")
		f.host("w1").Status.AppliedAt.Time = f.now.Add(skew)
		f.pass(10*time.Minute - time.Second)
		f.wantTurns("in the soak")
		f.pass(time.Second)
		f.wantTurns("after it", "w2")
	}
}

func TestNewcomersOweNoSoakAndHoldNoGate(t *testing.T) {
	f := newFleet(t, wide, "w1", "x1")
	f.rollOut(motd("1"))
	f.commit(motd("2"))
	f.wantTurns("at first", "w1")
	f.apply("w1")
	f.pass(5 * time.Minute)
	f.add("w2")
	f.wantTurns("while the canary soaks")
	f.pass(5 * time.Minute)
	f.wantTurns("after the soak", "x1", "w2")
	f.apply("w2")
	if got := f.plan.Nodes[2]; got.State != Updated || got.Spec.Purpose != v1alpha1.CatchUp {
		t.Errorf("the newcomer is %s after a turn to %s", got.State, got.Spec.Purpose)
	}
}

func TestASetThatNoNodeCouldTakeIsNotRolledOut(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2", "x1")
	f.host("w1").labels["pool"], f.host("w2").labels["pool"] = "a", "a"
	f.rollOut(motd("1"))
	f.host("w1").Ready, f.host("w2").Ready = false, false
	f.commit(motd("1"), set{"a", "1", "pool=a"})
	f.wantWait(ReasonNodesDown, "w1, w2")

	joiner := f.add("w3")
	joiner.Unconfigured, joiner.labels["pool"] = true, "a"
	if f.wantTurns("a node joins", "w3"); joiner.Spec.Revision != "motd=1" {
		t.Errorf("the joiner got %s", joiner.Spec.Revision)
	}
	f.remove("w3")

	f.host("w1").Hold, f.host("w2").Hold = new(""), new("")
	f.wantWait(ReasonDone, "2 held")
}

func TestAJoinerThatTakesAnUntriedChangeIsItsCanary(t *testing.T) {
	f := newFleet(t, wide, "x1")
	join := func(name string) {
		h := f.add(name)
		h.Unconfigured, h.labels["pool"] = true, "gpu"
	}
	f.rollOut(motd("1"), set{"driver", "1", "pool=gpu"})
	f.pass(time.Hour)
	join("w1")
	join("w2")
	f.wantTurns("two join", "w1")
	f.apply("w1")
	f.pass(9 * time.Minute)
	f.wantTurns("in the soak")
	f.pass(time.Minute)
	f.wantTurns("after it", "w2")
	f.finish()

	f.remove("w1")
	f.remove("w2")
	join("w3")
	join("w4")
	f.wantTurns("the pool scales from zero again", "w3", "w4")
}

func TestAFailingCheckHoldsTheSoakAndThenSendsTheNodeBack(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2")
	f.rollOut(motd("1"))
	f.commit(motd("2"))
	f.wantTurns("at first", "w1")
	f.apply("w1")
	w1 := f.host("w1")
	w1.Status.FailingCheck = &v1alpha1.FailingCheck{Name: "dns"}
	f.pass(11 * time.Minute)
	f.wantTurns("while it fails")
	f.wantWait(ReasonSoaking, "dns")

	w1.Status.FailingCheck.TimedOut = true
	f.wantTurns("once it has timed out", "w1")
	f.wantWait(ReasonHalted, "w1", "dns")
	f.apply("w1")
	f.pass(time.Hour)
	f.wantTurns("once it is back")
	if f.wantWait(ReasonHalted, "w1", "dns"); w1.Status.Revision != "motd=1" {
		t.Errorf("w1 has %s", w1.Status.Revision)
	}
	f.retry("")
	f.wantTurns("after a retry", "w1")
}

func TestATurnWithNoSoakVouchesForNothing(t *testing.T) {
	names := workers(4)
	f := newFleet(t, wide, names...)
	f.rollOut(append(perHost("1", names...), set{"debug", "1", "host=w01"})...)
	f.commit(append(perHost("1", "w01"), perHost("2", names[1:]...)...)...)
	f.wantTurns("w01 goes back", "w01")
	f.apply("w01")
	f.wantTurns("the commit still needs its canary", "w02")
}

func TestAnotherCommitsRevertDoesNotEndACanarysSoak(t *testing.T) {
	f := newFleet(t, wide, workers(3)...)
	f.rollOut(motd("1"), other("1"))
	f.rollOut(motd("1"), other("2"))
	f.commit(motd("2"), other("2"))
	f.wantTurns("at first", "w01")
	f.apply("w01")
	f.commit(motd("2"), other("1"))
	f.wantTurns("the revert", "w01")
	f.apply("w01")
	f.wantTurns("after it")
}

func TestAHeldCanarySoaksAgainWhenItIsReleased(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2")
	f.commit(motd("1"))
	f.wantTurns("at first", "w1")
	f.apply("w1")
	f.host("w1").Hold, f.host("w2").Hold = new(""), new("")
	f.pass(time.Hour)
	f.host("w1").Hold, f.host("w2").Hold = nil, nil
	f.wantTurns("once both are released")
	f.pass(10 * time.Minute)
	f.wantTurns("after a whole soak", "w2")
}

func TestANewCommitDoesNotExcuseAFailingCheck(t *testing.T) {
	f := newFleet(t, wide, "w1")
	f.rollOut(motd("1"))
	f.commit(motd("2"))
	f.wantTurns("at first", "w1")
	f.apply("w1")
	w1 := f.host("w1")
	w1.Status.FailingCheck = &v1alpha1.FailingCheck{Name: "dns"}
	f.commit(motd("2"), other("1"))
	f.wantTurns("while it fails")
	w1.Status.FailingCheck.TimedOut = true
	for _, want := range []string{"motd=1", "motd=2,other=1"} {
		if f.wantTurns("once it has timed out", "w1"); w1.Spec.Revision != want {
			t.Fatalf("w1 is given %s, want %s", w1.Spec.Revision, want)
		}
		f.apply("w1")
	}
}

func TestAJoinerWhoseCheckFailsKeepsItsSettings(t *testing.T) {
	f := newFleet(t, wide)
	f.rollOut(motd("1"))
	f.add("w1").Unconfigured = true
	f.wantTurns("it joins", "w1")
	f.apply("w1")
	f.host("w1").Status.FailingCheck = &v1alpha1.FailingCheck{Name: "dns", TimedOut: true}
	f.wantTurns("its check has failed")
	f.wantWait(ReasonHalted, "dns")
}

func TestNodesThatAPersonRebootsHaveCanariesToo(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2", "w3")
	f.host("w1").NoReboot, f.host("w2").NoReboot = new(""), new("")
	f.commit(motd("1"))
	f.wantTurns("at first", "w1")
	f.stage("w1")
	f.wantTurns("only a node that reboots by itself may be another canary", "w3")
}

func TestASickNodeWaitsForNoCanaryThatIsStaged(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2")
	f.host("w1").NoReboot = new("")
	f.commit(motd("1"), other("sickens"))
	f.wantTurns("at first", "w1")
	f.stage("w1")
	f.wantTurns("the second canary", "w2")
	f.fail("w2", true)

	f.host("w2").NoReboot = new("")
	f.retry("w2")
	f.wantTurns("after a retry", "w2")
}

func TestAJoinerThatLosesItsTaintIsDrainedOnlyWithinTheBudget(t *testing.T) {
	f := newFleet(t, oneAtATime, "w1")
	f.rollOut(motd("1"))
	w2 := f.add("w2")
	w2.Unconfigured = true
	f.wantTurns("it joins", "w2")
	f.ask("w2")

	f.host("w1").Ready, w2.Unconfigured = false, false
	f.drained("w2")
	f.wantTurns("while the other node is down")
	f.wantWait(ReasonDone, "1 waiting (w2)", "while w1 is down")
}

func TestAFailedCheckNeverSendsAWorkingNodeBackToNoSettings(t *testing.T) {
	for name, cutSoakShort := range map[string]func(*fleet){
		"a repair": func(f *fleet) { f.host("w1").Status.Needs = v1alpha1.Restart },
		"a commit": func(f *fleet) { f.commit(motd("2")) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, wide)
			f.rollOut(motd("1"))
			w1 := f.add("w1")
			w1.Unconfigured = true
			f.wantTurns("it joins", "w1")
			f.apply("w1")
			f.pass(time.Minute)
			cutSoakShort(f)
			f.wantTurns("in its soak", "w1")
			f.apply("w1")
			w1.Status.FailingCheck = &v1alpha1.FailingCheck{Name: "dns", TimedOut: true}
			if f.wantWait(ReasonHalted, "dns"); w1.Spec.Revision != w1.Target {
				t.Errorf("w1 is given %s", w1.Spec.Revision)
			}
		})
	}
}

func TestANodeWithNothingToGoBackToTakesTheFix(t *testing.T) {
	f := newFleet(t, wide, "w1")
	f.rollOut(motd("1"))
	f.commit(motd("2"))
	f.decide()
	f.apply("w1")
	w1 := f.host("w1")
	w1.Ready = false
	f.decide()
	w1.Ready = true
	f.pass(8 * 24 * time.Hour)
	f.commit(motd("1"))
	f.decide()
	f.apply("w1")
	w1.Status.FailingCheck = &v1alpha1.FailingCheck{Name: "dns", TimedOut: true}
	f.wantWait(ReasonHalted, "dns")
	f.commit(motd("3"))
	if f.decide(); w1.Spec.Revision != "motd=3" {
		t.Errorf("w1 is given %s", w1.Spec.Revision)
	}
}

func TestAWithdrawnRepairKeepsTheWayBackFromAFailedCheck(t *testing.T) {
	f := newFleet(t, wide, "w1")
	f.rollOut(motd("1"))
	f.rollOut(motd("2"))
	w1 := f.host("w1")
	w1.Status.Needs = v1alpha1.Restart
	f.wantTurns("after drift", "w1")
	w1.Hold = new("")
	f.decide()
	f.pass(time.Hour)
	w1.Hold, w1.Status.Needs = nil, ""
	w1.Status.Turn = w1.Spec.Turn
	f.commit(motd("3"))
	f.wantTurns("after the commit", "w1")
	f.apply("w1")
	w1.Status.FailingCheck = &v1alpha1.FailingCheck{Name: "dns", TimedOut: true}
	if f.decide(); w1.Spec.Revision != "motd=2" {
		t.Errorf("w1 is given %s", w1.Spec.Revision)
	}
}

func TestFoundNodesAreCanariesOfARemoval(t *testing.T) {
	f := newFleet(t, wide, workers(8)...)
	f.rollOut(motd("1"), other("1"))
	f.pass(30 * 24 * time.Hour)
	for _, h := range f.hosts {
		h.Spec, h.Status.Turn, h.Status.StartedTurn = v1alpha1.NodeConfigSpec{}, 0, 0
		h.Status.Found, h.GitAsked = &v1alpha1.Found{Turn: "uid/1"}, true
	}
	f.commit(motd("1"))
	if waves := f.finish(); waves["workers"] > 3 || !f.progress.Done {
		t.Errorf("it took %v rounds: %v", waves, f.progress.Wait)
	}
}

func TestASoakThatTheLedgerMissedIsNotCutShortByAClockThatIsBehind(t *testing.T) {
	f := newFleet(t, v1alpha1.ApplyGroupSpec{Soak: "1m"}, "w1", "w2")
	f.rollOut(motd("1"))
	workers := f.group(v1alpha1.WorkersGroup)
	before := workers.Status
	f.commit(motd("2"))
	f.decide()

	f.now = f.now.Add(2 * time.Minute)
	w1 := f.host("w1")
	w1.takeUp()
	w1.report(v1alpha1.AppliedReason)
	w1.Status.Turn, w1.Status.Revision, w1.Status.AppliedAt.Time = w1.Spec.Turn, w1.Spec.Revision, f.now.Add(-24*time.Hour)
	workers.Status = before
	if f.decide(); f.host("w2").Spec.Revision == w1.Spec.Revision {
		t.Error("w2 follows a canary that has only just ended its turn")
	}
}

func TestAClockThatIsBehindFailsNoNodeThatIsDownWhenItsLedgerIsNew(t *testing.T) {
	f := newFleet(t, v1alpha1.ApplyGroupSpec{Soak: "1m"}, "w1", "w2")
	f.rollOut(motd("1"))
	f.now = f.now.Add(30 * time.Minute)
	w1 := f.host("w1")
	w1.Ready, w1.Status.AppliedAt.Time = false, w1.Spec.GivenAt.Add(-time.Minute)
	f.group(v1alpha1.WorkersGroup).Status = v1alpha1.ApplyGroupStatus{}
	f.decide()
	if f.pass(5 * time.Minute); f.plan.Nodes[0].State != Down {
		t.Errorf("got %+v", f.plan.Nodes[0])
	}
}

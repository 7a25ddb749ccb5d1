package schedule

import (
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func other(value string) set { return set{setting: "other", value: value} }

func TestARevertPassesADeadControlPlaneNodeWhateverCameBetween(t *testing.T) {
	f := newFleet(t, wide, "c1", "w1")
	f.rollOut(motd("1"), other("1"))
	f.pass(30 * 24 * time.Hour)
	f.rollOut(motd("2"), other("1"))
	f.rollOut(motd("3"), other("2"))
	f.pass(24 * time.Hour)
	f.add("w2").Unconfigured = true
	f.finish()
	f.host("c1").Ready, f.given = false, nil

	f.commit(motd("1"), other("3"))
	f.wantTurns("with a new value beside it")
	f.commit(motd("1"), other("2"))
	f.decide()
	f.pass(takeUpWhileDown)
	f.wantTurns("the revert", "c1", "w1", "w2")
	f.apply("w1", "w2")
	if got := f.plan.Nodes[2]; got.State != Updated {
		t.Errorf("w2 is %s, and owes no soak", got.State)
	}
}

func TestWhatOnlyLooksLikeARevertGetsItsCanary(t *testing.T) {
	for name, play := range map[string]func(f *fleet){
		"a value that never finished rolling out": func(f *fleet) {
			f.commit(motd("2"))
			f.decide()
			f.apply("w1")
			f.rollOut(motd("1"))
			f.commit(motd("2"))
		},
		"a value that only other nodes had": func(f *fleet) {
			f.rollOut(set{"motd", "2", "host=x1"}, set{"motd", "1", "pool=a"})
			f.rollOut(motd("1"))
			f.commit(set{"motd", "1", "host=x1"}, set{"motd", "2", "pool=a"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, wide, "w1", "w2", "x1")
			f.host("w1").labels["pool"], f.host("w2").labels["pool"] = "a", "a"
			f.rollOut(motd("1"))
			play(f)
			f.wantTurns("at first", "w1")
		})
	}
}

func TestAnOldRevertHasCanariesAndStillPassesTheDeadAndEarlierHalts(t *testing.T) {
	f := newFleet(t, wide, "c1", "w1", "w2", "w3", "x1")
	f.rollOut(motd("1"))
	f.rollOut(motd("2"))
	f.pass(8 * 24 * time.Hour)
	f.commit(motd("2"), set{"a", "1", "host=c1"})
	f.decide()
	f.apply("c1")
	f.host("c1").Ready, f.given = false, nil
	f.wantWait(ReasonHalted, "c1")

	f.commit(set{"motd", "2", "host=c1"}, set{"a", "1", "host=c1"}, set{"motd", "1", "host=w1"}, set{"motd", "1", "host=w2"},
		set{"motd", "1", "host=w3"}, set{"motd", "1", "host=x1"})
	f.wantTurns("at first", "w1")
	f.apply("w1")
	f.pass(10 * time.Minute)
	f.wantTurns("after the soak", "w2", "w3")
	f.apply("w2", "w3")
	f.wantTurns("while the group soaks")
	f.host("w2").Ready = false
	f.pass(10 * time.Minute)
	f.wantTurns("after a failure of its own")
}

func TestARollbackIsFastAtAnyAge(t *testing.T) {
	f := newFleet(t, wide, "w1", "w2")
	f.rollOut(motd("1"))
	f.rollOut(motd("2"))
	f.pass(90 * 24 * time.Hour)
	f.sets, f.host("w1").Rollback, f.host("w2").Rollback = []set{motd("1")}, true, true
	f.wantTurns("at once", "w1", "w2")
}

func TestGoingBackKeepsEtcdsQuorum(t *testing.T) {
	for name, c := range map[string]struct {
		members []string
		setting string
		reboots bool
		waits   bool
	}{
		"a reboot, one of three down":        {[]string{"c1", "c2", "c3"}, "a", true, true},
		"etcd restarts, one of three down":   {[]string{"c1", "c2", "c3"}, "etcd", false, true},
		"another restart, one of three down": {[]string{"c1", "c2", "c3"}, "a", false, false},
		"a reboot, one of four down":         {[]string{"c1", "c2", "c3", "c4"}, "a", true, true},
		"a reboot, one of five down":         {[]string{"c1", "c2", "c3", "c4", "c5"}, "a", true, false},
		"a reboot, one of two down":          {[]string{"c1", "c2"}, "a", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, wide, append(c.members, "w1")...)
			f.rollOut(set{setting: c.setting, value: "1"})
			f.rollOut(set{setting: c.setting, value: "2"})
			f.host("c1").Ready, f.host("c1").Hold = false, new("")
			f.commit(set{setting: c.setting, value: "1"})
			for _, member := range c.members[1:] {
				if f.decide(); c.reboots && f.host(member).Spec.Turn > f.host(member).Status.Turn {
					f.ask(member)
				}
			}
			if !c.waits {
				if got := f.plan.Nodes[1].State; got != Draining && got != Updating {
					t.Errorf("c2 is %s: %v", got, f.plan.Nodes[1].Wait)
				}
				return
			}
			f.wantWait(ReasonQuorum, "etcd", "c1")
			if w1 := f.host("w1"); w1.Spec.Purpose != v1alpha1.GoBack {
				t.Errorf("the worker has not gone back: %v", f.plan.Nodes[len(c.members)].Wait)
			}
		})
	}
}

func TestAValueThatWasOvertakenBeforeItFinishedCanBeGoneBackTo(t *testing.T) {
	f := newFleet(t, wide, "c1", "w1", "w2")
	f.rollOut(motd("1"))
	f.commit(motd("2"))
	f.decide()
	f.apply("c1")
	f.rollOut(motd("3"))
	f.host("c1").Ready = false
	f.commit(motd("2"))
	f.decide()
	f.pass(takeUpWhileDown)
	f.wantTurns("past the dead node, with a canary", "c1", "w1")
}

func TestEveryMemberThatMayBeMissingCountsAgainstTheQuorum(t *testing.T) {
	etcd := func(value string) set { return set{setting: "etcd", value: value} }
	t.Run("a second that is not Ready", func(t *testing.T) {
		f := newFleet(t, wide, "c1", "c2", "c3")
		f.rollOut(etcd("1"))
		f.rollOut(etcd("2"))
		f.host("c1").Ready, f.host("c2").Ready = false, false
		f.commit(etcd("1"))
		f.wantTurns("one of the two holds the majority")
	})
	t.Run("one whose rollback failed", func(t *testing.T) {
		f := newFleet(t, wide, "c1", "c2", "c3")
		f.rollOut(etcd("1"))
		f.commit(etcd("2"))
		f.decide()
		f.apply("c1")
		f.pass(time.Minute)
		f.fail("c2", true)
		f.commit(etcd("1"))
		f.wantTurns("the sick one goes first", "c1", "c2", "c2")
		f.fail("c2", true)
		f.wantTurns("while it stays sick")
	})
	t.Run("one that joins", func(t *testing.T) {
		f := newFleet(t, wide, "c1", "c2")
		f.rollOut(motd("1"))
		f.commit(motd("2"))
		f.decide()
		f.ask("c1")
		f.add("c3").Unconfigured = true
		f.decide()
		if f.ask("c3"); f.plan.Nodes[2].Wait.Reason != ReasonQuorum {
			t.Errorf("beside the drain of c1, c3 says %v", f.plan.Nodes[2].Wait)
		}
	})
}

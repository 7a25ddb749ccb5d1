package transaction_test

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// fragile returns a host whose boot has a fate while a file holds "bad".
func fragile(t *testing.T, path string, fate hosttest.Fate) *hosttest.Host {
	h := hosttest.New(t, path, "good")
	h.Fate = func() hosttest.Fate { return map[string]hosttest.Fate{"bad": fate}[h.Read(path)] }
	return h
}

func TestAFileCommittedWithNoRebootGetsOneBootAndThenOnlyATrial(t *testing.T) {
	fates := map[string]hosttest.Fate{"/etc/fstab": hosttest.Emergency, "/etc/sysctl.d/large.conf": hosttest.Resets}
	for path, fate := range fates {
		h := fragile(t, path, fate)
		h.Apply(state{Files: files{file(path, "never booted")}})
		bad := state{Files: files{file(path, "bad"), file("/etc/motd", "hello")}}
		if h.Apply(bad); len(h.Calls()) > 0 {
			t.Error("the commit did more than write files")
		}
		for range 2 { // neither boot may put the applied state back
			if h.Reboot(); h.Read(path) != "good" || h.Read("/etc/motd") != "hello" {
				t.Fatalf("after a boot %s is %q", path, h.Read(path))
			}
		}
		plan, err := h.Plan(bad)
		h.Must(err)
		if plan.Needs != v1alpha1.Reboot || !strings.Contains(strings.Join(plan.Warnings, ""), "a boot failed with "+path) {
			t.Errorf("the repair needs %q, with the warnings %q", plan.Needs, plan.Warnings)
		}
		repair, err := h.Open().Apply(t.Context(), transaction.Request{ID: "repair", Repair: true})
		h.Must(err)
		wantOutcome(t, repair, transaction.NeedsMore, path)
		wantOutcome(t, h.Try(bad, v1alpha1.Reboot), transaction.RolledBack, "")
		wantOutcome(t, h.Try(state{}, v1alpha1.Restart), transaction.Committed, "")
		wantNoTrialLeft(h)
	}
}

func TestTheStandingGuardGoesWithAGoodBootTheFilesLineOrNodeseal(t *testing.T) {
	for _, end := range []func(*hosttest.Host){
		(*hosttest.Host).Reboot,
		func(h *hosttest.Host) { h.Apply(state{}) },
		func(h *hosttest.Host) {
			h.Apply(state{Files: files{file("/etc/fstab", "new"), needsReboot("/etc/a", "a")}})
		},
		func(h *hosttest.Host) { h.Must(h.Open().Leave(t.Context(), v1alpha1.LeaveKeep)) },
	} {
		h := fragile(t, "/etc/fstab", hosttest.Emergency)
		if h.Apply(state{Files: files{file("/etc/fstab", "new")}}); h.Read("/etc/nodeseal-guard-next/guard") == "" {
			t.Fatal("no guard stands")
		}
		end(h)
		wantNoTrialLeft(h)
	}
}

func TestATrialThatMeetsAnEarlierCommitsFileEndsOnWhatHasBooted(t *testing.T) {
	h := fragile(t, "/etc/fstab", hosttest.Emergency)
	h.Apply(state{Files: files{file("/etc/fstab", "bad")}})
	h.Fate = func() hosttest.Fate {
		return map[bool]hosttest.Fate{true: hosttest.Emergency}[h.Read("/etc/fstab") != "good"]
	}
	r := h.Try(state{Files: files{needsReboot("/etc/fstab", "worse")}}, v1alpha1.Reboot)
	if wantOutcome(t, r, transaction.RolledBack, "emergency"); h.Read("/etc/fstab") != "good" {
		t.Errorf("fstab is %q", h.Read("/etc/fstab"))
	}
	wantNoTrialLeft(h)
}

func TestAUnitThatWasBlamedUnjustlyIsClearedByItsTrial(t *testing.T) {
	h, fates := hosttest.New(t), []hosttest.Fate{hosttest.Resets, hosttest.ComesUp, hosttest.ComesUp}
	h.Units["app.service"] = new(hosttest.Unit)
	h.Fate = func() (fate hosttest.Fate) {
		fate, fates = fates[0], fates[1:]
		return fate
	}
	s := state{Units: []v1alpha1.UnitState{{Name: "app.service", Enabled: new(true)}}}
	h.Apply(s)
	if h.Reboot(); h.Units["app.service"].Enabled {
		t.Error("the unit is still enabled")
	}
	wantOutcome(t, h.Try(s, v1alpha1.Restart), transaction.NeedsMore, "app.service, with which a boot failed")
	h.Apply(s)
}

func TestAGoodBootKeepsItsFilesThoughItIsSlowOrSkipsTheBootUnit(t *testing.T) {
	for _, fate := range []hosttest.Fate{hosttest.ChecksDisk, hosttest.SkipsBootUnit} {
		h, boots := hosttest.New(t, "/etc/fstab", "old"), 0
		h.Fate = func() hosttest.Fate { return map[string]hosttest.Fate{"new": fate}[h.Read("/etc/fstab")] }
		h.OnBoot = func() { boots++ }
		h.Apply(state{Files: files{file("/etc/fstab", "new")}})
		h.Reboot()
		h.Fate = nil
		if h.Reboot(); boots != 2 || h.Read("/etc/fstab") != "new" {
			t.Errorf("%s: after %d boots fstab is %q", fate, boots, h.Read("/etc/fstab"))
		}
		wantNoTrialLeft(h)
	}
}

func TestAKubeletThatKeepsCrashingDoesNotClearAFile(t *testing.T) {
	h := fragile(t, "/etc/fstab", hosttest.KubeletCrashes)
	h.Apply(state{Files: files{file("/etc/fstab", "bad")}})
	if h.Reboot(); h.Read("/etc/fstab") != "good" {
		t.Errorf("fstab is %q", h.Read("/etc/fstab"))
	}
}

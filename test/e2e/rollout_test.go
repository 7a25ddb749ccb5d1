package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

func TestDownNodes(t *testing.T) {
	f := newFleet(t)
	f.addHosts("cp1", "cp2", "cp3", "w1", "w2", "w3", "w4", "w5")
	f.motd("one")
	f.rollOut()

	// A worker that is down is passed over, and catches up.
	f.hosts["w2"].die()
	f.item("motd", "files: [{path: /etc/motd, content: two}], sysctl: {param: {vm.max_map_count: 262144}}")
	f.rollOut()
	f.await(rolledOut, "RolledOut", "7 of 8", "1 down (w2)")
	for name, h := range f.hosts {
		if got := h.read("etc/sysctl.d/99-zz-nodeseal.conf"); strings.Contains(got, "vm.max_map_count = 262144") == (name == "w2") {
			t.Errorf("%s has the sysctls %q", name, got)
		}
	}
	f.hosts["w2"].revive()
	f.awaitMOTD("two", "w2")
	f.await(rolledOut, "RolledOut", "8 of 8")

	// A control-plane node that is down stops everything but going back.
	f.hosts["cp2"].die()
	mark := f.turns.mark()
	f.item("workers-only", "selector: nodeseal.io/applygroup=workers, sysctl: {param: {vm.swappiness: '1'}}")
	f.push()
	f.await(rolledOut, "ControlPlaneDown", "cp2")
	f.idle()
	f.wantTurns(mark)
	f.repo.Remove("fleet/workers-only.yaml")
	f.motd("one")
	f.push()
	f.awaitMOTD("one", "cp1", "cp3", "w1", "w2", "w3", "w4", "w5")
}

func TestATurnThatNoAgentTakesUpIsWithdrawn(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1", "w2")
	f.hosts["w1"].agent.Kill() // the Node stays Ready
	f.item("for-w1", only("w1")+file("w1", "a"))
	f.push()
	f.await(rolledOut, "NodesDown", "w1")
	f.wantGoodSet("")

	f.motd("one")
	f.rollOut()
	f.await(rolledOut, "RolledOut", "1 down (w1)")
	f.wantBudget(0, 1)
	f.wantMOTD(firstMOTD, "w1")
	f.hosts["w1"].startAgent()
	f.awaitMOTD("one", "w1")
}

func TestGoingDownInSoakIsAFailure(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1", "w2")
	f.group("workers", "soak: 1h")
	f.rollOut()
	f.motd("one")
	f.push()
	f.await(rolledOut, "Soaking", "w1")
	f.setReady("w1", false)
	f.await(rolledOut, "Halted", "w1", "went down")
	f.setReady("w1", true)
	f.idle()
	f.await(rolledOut, "Halted", "w1")

	// The revert waits for no soak.
	f.awaitRollout(f.revert())
	f.wantTurns(0, "w1", "w1")
	f.wantMOTD(firstMOTD, "w1", "w2")
}

func TestDeletingThingsInMidTurn(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1", "w2", "w3")
	f.setStuck(true, "w1", "w2", "w3")
	f.motd("one")
	commit := f.push()
	f.awaitInTurn("w1")

	old := get[v1alpha1.NodeConfig](f, "w1")
	revision := get[v1alpha1.NodeConfigRevision](f, old.Spec.Revision)
	f.must(f.insider.Delete(t.Context(), revision))
	f.must(f.insider.Delete(t.Context(), old))
	f.eventually("both are rebuilt", func() bool {
		nc, rebuilt := get[v1alpha1.NodeConfig](f, "w1"), get[v1alpha1.NodeConfigRevision](f, revision.Name)
		return nc.UID != old.UID && nc.Spec.Turn == old.Spec.Turn && rebuilt.Name != "" && rebuilt.UID != revision.UID
	})
	f.idle()
	f.wantTurns(0, "w1", "w1")

	// The turn of a deleted Node is released.
	f.must(f.admin.Delete(t.Context(), &corev1.Node{ObjectMeta: named("w1")}))
	f.awaitInTurn("w2")
	f.setStuck(false, "w2", "w3")
	f.awaitRollout(commit)
	f.wantBudget(0, 1)
	if get[v1alpha1.NodeConfig](f, "w1").Name != "" {
		t.Error("the deleted Node's NodeConfig is still there")
	}
}

func TestARebuiltNodeConfigCostsTheHostNothing(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()
	before, old := f.hosts["w1"].files(true), get[v1alpha1.NodeConfig](f, "w1")
	f.must(f.insider.Delete(t.Context(), old))
	f.eventually("it is rebuilt and ready", func() bool {
		nc := get[v1alpha1.NodeConfig](f, "w1")
		return nc.UID != old.UID && nc.Status.Ready && nc.Spec.Revision == old.Spec.Revision
	})
	if f.hosts["w1"].files(true) != before {
		t.Error("the host was written to")
	}
}

func TestANewLeaderFinishesTheWaveWithinTheBudget(t *testing.T) {
	flags := []string{"--leader-elect", "--lease-duration=14s"}
	f := newFleet(t, flags...)
	holder := func() string {
		var lease coordinationv1.Lease
		f.must(client.IgnoreNotFound(f.admin.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "nodeseal-controller"}, &lease)))
		return ptr.Deref(lease.Spec.HolderIdentity, "")
	}
	f.addScripted("w1", "w2", "w3", "w4", "w5", "w6")
	first, leader := holder(), f.controller
	f.controller = f.startController(flags...)
	f.setStuck(true, "w1", "w2", "w3")
	f.group("workers", "soak: '0', canary: 0, maxUnavailable: 2")
	f.motd("one")
	commit := f.push()
	f.awaitInTurn("w1")
	f.awaitInTurn("w2")

	leader.Kill()
	f.setStuck(false, "w1")
	f.awaitInTurn("w3")
	if holder() == first {
		t.Error("a turn was given before the lease changed hands")
	}
	f.idle()
	if got := len(f.turns.since(0)); got != 3 {
		t.Errorf("%d turns were given with w2 and w3 in theirs, want 3", got)
	}
	f.setStuck(false, "w2", "w3")
	f.awaitRollout(commit)
	f.wantBudget(0, 2)
	if got := len(f.turns.since(0)); got != 6 {
		t.Errorf("%d turns were given, want one for each node", got)
	}
}

func TestDriftOnEveryNodeAtOnceIsRepairedInTurns(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("cp1", "w1", "w2")
	f.motd("one")
	f.rollOut()
	mark := f.turns.mark()
	f.lever("pause")
	for name, agent := range agents {
		agent.Change(func(h *agenttest.Host) { h.Drifted = true })
		f.eventually(name+" asks for a restart", func() bool { return get[v1alpha1.NodeConfig](f, name).Status.Needs == v1alpha1.Restart })
	}
	f.lever("resume")
	f.wantTurns(mark, "cp1", "w1", "w2")
	f.wantBudget(mark, 1)
}

func TestModesAndHolds(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	w1 := f.hosts["w1"]
	reports := func(reason string, words ...string) {
		t.Helper()
		f.eventually("w1 reports "+reason, func() bool {
			return says(get[v1alpha1.NodeConfig](f, "w1").Status.Conditions, v1alpha1.ConfigAppliedCondition, reason, words...)
		})
	}
	f.group("workers", "soak: '0', mode: Observe")
	f.motd("one")
	f.rollOut()
	reports(v1alpha1.ObservedReason, "/etc/motd")
	f.wantMOTD(firstMOTD, "w1")

	f.group("workers", "soak: '0', mode: ApplyOnce")
	f.rollOut()
	w1.write("etc/motd", "drift")
	reports(v1alpha1.DriftedReason, "/etc/motd")
	f.wantMOTD("drift", "w1")
	f.group("workers", "soak: '0'")
	f.rollOut()
	f.awaitMOTD("one", "w1")

	f.lever("hold", "w1")
	reports(v1alpha1.HeldReason)
	f.motd("two")
	f.rollOut()
	f.await(rolledOut, "RolledOut", "1 held (w1)")
	f.wantMOTD("one", "w1")
	f.lever("hold", "w1", "--for", "3s")
	f.awaitMOTD("two", "w1")

	w1.write("var/lib/nodeseal/hold", "")
	reports(v1alpha1.HeldReason)
	f.motd("three")
	f.rollOut()
	f.wantMOTD("two", "w1")
	f.must(os.Remove(filepath.Join(w1.root, "var/lib/nodeseal/hold")))
	f.awaitMOTD("three", "w1")
}

func TestAJoiningNodeGetsTheLastGoodStateDuringAHalt(t *testing.T) {
	f := newFleet(t)
	f.addHosts("cp1")
	f.motd("one")
	f.rollOut()
	f.hosts["cp1"].write("etc/in-the-way", "")
	f.item("motd", "files: [{path: /etc/motd, content: two}, {path: /etc/in-the-way/file, content: x}]")
	commit := f.push()
	f.await(rolledOut, "Halted", "cp1")
	f.lever("pause", "workers")
	f.restartController()

	other := corev1.Taint{Key: "other", Effect: corev1.TaintEffectNoSchedule}
	f.addHost("w1", corev1.Taint{Key: v1alpha1.UnconfiguredTaint, Effect: corev1.TaintEffectNoSchedule}, other)
	f.eventually("the startup taint is lifted", func() bool {
		return !strings.Contains(f.kubectl("", "get", "node", "w1", "-o", "jsonpath={.spec.taints}"), v1alpha1.UnconfiguredTaint)
	})
	f.wantMOTD("one", "w1")
	if !slices.Contains(get[corev1.Node](f, "w1").Spec.Taints, other) {
		t.Error("another taint was lifted too")
	}

	// With the cause gone, a retry moves everything on.
	f.must(os.Remove(filepath.Join(f.hosts["cp1"].root, "etc/in-the-way")))
	f.lever("resume")
	f.lever("retry", "cp1")
	f.awaitRollout(commit)
	f.wantMOTD("two", "cp1", "w1")
	if _, left := get[v1alpha1.ApplyGroup](f, "control-plane").Annotations[v1alpha1.RetryAnnotation]; left {
		t.Error("the retry annotation was not removed")
	}
}

func TestRollbackWorksWhileGitIsDown(t *testing.T) {
	f := newFleet(t)
	f.addHosts("cp1", "w1")
	f.motd("one")
	first := f.rollOut()
	if out, err := exec.Command(nodeseal, "rollback", "--kubeconfig", f.cluster.Kubeconfig).CombinedOutput(); err == nil || !strings.Contains(string(out), "nothing to go back to") {
		t.Errorf("a rollback of the first commit: %v\n%s", err, out)
	}
	f.motd("two")
	f.rollOut()

	f.remote.Stop()
	f.restartController()
	mark := f.turns.mark()
	f.lever("rollback")
	f.await(rolledOut, "RolledBack", first[:7])
	f.wantMOTD("one", "cp1", "w1")
	f.wantTurns(mark, "cp1", "w1")

	// It lasts through a commit that changes no object, and ends with one that does.
	f.remote.Start()
	f.repo.Write("README.md", "Our nodes.")
	f.await(ready, "Applied", f.push()[:7])
	f.idle()
	f.wantMOTD("one", "cp1", "w1")
	f.motd("three")
	f.rollOut()
	f.eventually("the spent annotation is gone", func() bool { return f.source().Annotations[v1alpha1.RollbackAnnotation] == "" })

	// What was rolled back is not a good set, and a kept set that was tampered with is not used.
	var kept corev1.ConfigMapList
	f.eventually("two sets are kept", func() bool {
		f.must(f.admin.List(t.Context(), &kept, client.HasLabels{v1alpha1.SourceLabel}))
		return len(kept.Items) == 2
	})
	if sets := f.source().Status.RolledOutSets; sets[1].Revision != "main@sha1:"+first {
		t.Errorf("the kept sets are %v, want the first commit's as the older", sets)
	}
	kept.Items[0].BinaryData, kept.Items[1].BinaryData = kept.Items[1].BinaryData, kept.Items[0].BinaryData
	for _, chunk := range kept.Items {
		f.must(f.admin.Update(t.Context(), &chunk))
	}
	f.exits(1, "rollback", "do not match their digest")
	f.await(rolledOut, "RolledOut")
	f.wantMOTD("three", "cp1", "w1")
}

package e2e

import (
	"slices"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func (f *fleet) awaitLeave(way v1alpha1.Leave, nodes ...string) {
	f.Helper()
	for _, name := range nodes {
		f.eventually(name+" has spec.leave "+string(way), func() bool { return get[v1alpha1.NodeConfig](f, name).Spec.Leave == way })
	}
}

func TestALeavingSourceKeepsOrRestoresItsNodesWithGitDown(t *testing.T) {
	f := newFleet(t)
	f.addScripted("cp1", "w1")
	f.protect(f.addPod("db", "w1"))
	f.motd("one")
	good := f.rollOut()
	f.item("boot", "selector: kubernetes.io/hostname=w1, "+needsReboot)
	f.push()
	f.awaitCordon("w1", true)
	f.remote.Stop()

	// Keep gives the drain up, and no one a turn.
	turns := len(f.turns.since(0))
	f.patchSource(`{"leave":"Keep"}`)
	f.await(v1alpha1.ReadyCondition, "Leaving")
	f.awaitLeave(v1alpha1.LeaveKeep, "cp1", "w1")
	f.awaitCordon("w1", false)
	f.await(rolledOut, "Leaving")

	f.patchSource(`{"leave":"Restore"}`)
	f.await(rolledOut, "Restored", "2 of 2")
	f.awaitLeave(v1alpha1.LeaveRestore, "cp1", "w1")
	var order []string
	for _, turn := range f.turns.since(turns) {
		order = append(order, turn.node)
		if got := get[v1alpha1.NodeConfig](f, turn.node).Status.Revision; got != desired.Digest(desired.Empty()) || len(turn.beside) > 0 {
			t.Errorf("%s is on %s after a turn beside %v; want the empty revision, and one node at a time", turn.node, got, turn.beside)
		}
	}
	if !slices.Equal(order, []string{"cp1", "w1"}) {
		t.Errorf("the turns went to %v", order)
	}
	if status := f.source().Status; status.LastRolledOutRevision != "main@sha1:"+good || status.RolledOutSets[0].Revision != status.LastRolledOutRevision {
		t.Errorf("leaving was recorded as a rollout: %+v", status)
	}

	commit := f.revert()
	f.remote.Start()
	f.patchSource(`{"leave":null}`)
	f.awaitRollout(commit)
	f.awaitLeave("", "cp1", "w1")
}

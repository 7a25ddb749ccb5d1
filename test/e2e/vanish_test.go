package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

// killInTurn waits for the first turn since mark, and has it kill its node, whose Node is then deleted.
func (f *fleet) killInTurn(mark int) string {
	f.Helper()
	name := f.nextTurn(mark)
	f.awaitInTurn(name)
	f.agents[name].die()
	f.deleteNode(name)
	return name
}

func TestARevisionThatKillsItsNodesCostsTwoCanaries(t *testing.T) {
	f := newFleet(t)
	all := []string{"w1", "w2", "w3", "w4", "w5", "w6"}
	f.addScripted(all...)
	f.motd("one")
	f.rollOut()
	f.regroup("workers", "soak: 1h, maxUnavailable: 100%")
	f.setStuck(true, all...)
	mark := f.turns.mark()
	f.motd("deadly")
	f.push()
	first, second := f.killInTurn(mark), f.killInTurn(mark+1)
	f.await(rolledOut, "Halted", "vanished", first, second)

	// The halt outlasts the controller, and a commit that has nothing to do with it.
	f.restartController()
	f.item("nobody", only("w9")+file("nobody", "a"))
	f.apply()
	f.wantNoMoreTurns(mark, first, second)
	f.await(rolledOut, "Halted", "vanished", first, second)

	// The levers know the names of the deleted nodes, and no others.
	f.exits(1, "retry w9", "w9")
	f.exits(0, "hold "+first)
	f.setStuck(false, all...)
	f.exits(0, "retry "+first+" "+second)
	third := f.wantMOTDOnSome("deadly", 1, all...)[0]
	f.await(rolledOut, "Soaking", third)

	// Canaries that die in their soak count too, and a revert passes the halt.
	f.agents[third].die()
	f.await(rolledOut, "Halted", third, "went down")
	f.deleteNode(third)
	fourth := f.nextTurn(mark + 3)
	f.await(rolledOut, "Soaking", fourth)
	f.deleteNode(fourth)
	f.await(rolledOut, "Halted", "vanished", third, fourth)
	f.motd("one")
	f.rollOut()
	f.wantTurns(mark, first, second, third, fourth)
}

func TestARolloutHaltsWhenOverATenthOfItsNodesVanish(t *testing.T) {
	f := newFleet(t)
	var all []string
	for i := range 20 {
		all = append(all, fmt.Sprintf("w%02d", i))
	}
	f.addScripted(append(all, "gpu1")...)
	f.group("gpu", "order: 200, "+only("gpu1")+"soak: '0'")
	f.regroup("workers", "canary: 0, soak: 1h, maxUnavailable: 100%")
	f.motd("one")
	f.push()
	f.awaitMOTD("one", all...)
	f.await(rolledOut, "Soaking")

	f.deleteNode("w03")
	f.deleteNode("w07")
	f.wantNoFailure()
	f.deleteNode("w11")
	f.await(rolledOut, "Halted", "vanished", "w03", "w07")

	f.group("workers", "canary: 0, soak: '0', maxUnavailable: 100%")
	commit := f.apply()
	f.idle()
	f.wantMOTD(firstMOTD, "gpu1")
	f.lever("retry")
	f.awaitRollout(commit)
	f.wantMOTD("one", "gpu1")
}

func TestANodeReclaimedWithNoCommitUnderWayHaltsOnlyUntilItIsDeleted(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("cp1", "w1", "w2")
	f.motd("one")
	f.rollOut()
	f.regroup("workers", "soak: 1h")

	// The repair of drift is a turn, and a soak follows it.
	mark := f.turns.mark()
	agents["w1"].Change(func(h *agenttest.Host) { h.Drifted = true })
	f.awaitTurnEnd(f.nextTurn(mark))
	f.idle()
	agents["w1"].die()
	f.await(rolledOut, "Halted", "w1", "went down")

	// An autoscaler also taints a node that is dead, which is no notice.
	f.taint("w1", "ToBeDeletedByClusterAutoscaler")
	f.idle()
	f.await(rolledOut, "Halted", "w1", "went down")

	f.deleteNode("w1")
	f.await(rolledOut, "RolledOut")
	f.motd("two")
	f.push()
	f.awaitMOTD("two", "cp1", "w2")
}

func (f *fleet) taint(node, key string) {
	f.Helper()
	f.patch(f.admin, &corev1.Node{ObjectMeta: named(node)}, `{"spec":{"taints":[{"key":%q,"effect":"NoSchedule"}]}}`, key)
}

func TestANodeThatGivesNoticeGetsNoTurnAndFailsNothing(t *testing.T) {
	f := newFleet(t)
	notices := map[string]string{
		"karpenter":  "karpenter.sh/disrupted",
		"autoscaler": "ToBeDeletedByClusterAutoscaler",
		"aws":        "aws-node-termination-handler/spot-itn",
		"gce":        "cloud.google.com/impending-node-termination",
	}
	workers := []string{"w1", "w2", "w3", "w4"}
	f.addScripted(slices.Concat(workers, slices.Collect(maps.Keys(notices)), []string{"deleted"})...)
	f.rollOut()
	for name, key := range notices {
		f.taint(name, key)
	}
	f.patch(f.admin, &corev1.Node{ObjectMeta: named("deleted")}, `{"metadata":{"finalizers":["example.com/termination"]}}`)
	f.must(f.admin.Delete(t.Context(), &corev1.Node{ObjectMeta: named("deleted")}))
	f.motd("one")
	f.rollOut()
	f.await(rolledOut, "RolledOut", "5 leaving")
	f.wantTurns(0, workers...)

	// Two canaries in a row are scaled down, one in its soak and one in its turn. Another takes over each time.
	f.regroup("workers", "soak: 1h, maxUnavailable: 100%")
	mark := f.turns.mark()
	f.motd("two")
	f.push()
	first := f.nextTurn(mark)
	f.await(rolledOut, "Soaking", first)
	f.setStuck(true, workers...)
	f.taint(first, notices["karpenter"])
	second := f.nextTurn(mark + 1)
	f.agents[first].die()
	f.wantNoFailure()
	f.deleteNode(first)

	f.awaitInTurn(second)
	f.taint(second, notices["aws"])
	f.idle()
	f.agents[second].die()
	f.deleteNode(second)
	f.setStuck(false, workers...)
	third := f.nextTurn(mark + 2)
	f.await(rolledOut, "Soaking", third)
	f.wantNoFailure()
	f.wantTurns(mark, first, second, third)
}

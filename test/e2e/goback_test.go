package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

func (f *fleet) awaitFile(name, want string, nodes ...string) {
	f.Helper()
	for _, node := range nodes {
		f.eventually(node+" has "+want+" in /etc/"+name, func() bool { return f.agents[node].Host().File("/etc/"+name) == want })
	}
}

func TestAnyRevertOfTheLastWeekPassesADeadControlPlaneNode(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("cp1", "cp2", "cp3", "w1")
	f.motd("one")
	f.rollOut()
	f.motd("two")
	older := f.rollOut()
	f.item("added", file("added", "a"))
	newer := f.rollOut()
	f.addScripted("w2")
	f.awaitMOTD("two", "w2")
	f.group("control-plane", "soak: 1h")
	f.regroup("workers", "soak: 1h")
	agents["cp3"].die()
	living := []string{"cp1", "cp2", "w1", "w2"}

	// No node ever had this state, and w2 never had the old value.
	f.revertCommit(older)
	f.awaitMOTD("one", living...)
	f.awaitFile("added", "a", living...)

	// One new value beside the old ones makes it a change like any other.
	f.repo.Remove("fleet/added.yaml")
	f.motd("three")
	f.push()
	f.await(rolledOut, "ControlPlaneDown", "cp3")
	f.idle()
	f.wantMOTD("one", living...)
	f.revert()

	f.revertCommit(newer)
	f.awaitFile("added", "", living...)
}

func TestGoingBackKeepsEtcdsQuorum(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("cp1", "cp2", "cp3", "cp4", "cp5", "w1")
	etcdFlag := func(value string) {
		f.item("etcd", "selector: nodeseal.io/applygroup=control-plane, controlplane: {etcd: {args: [{name: snapshot-count, value: '"+value+"'}]}}")
	}
	etcdFlag("1000")
	f.item("boot", kernelArg("1"))
	f.rollOut()
	etcdFlag("2000")
	f.item("boot", kernelArg("2"))
	f.rollOut()
	f.item("boot", kernelArg("3"))
	f.rollOut()

	// Of five, the three that are neither dead nor rebooting are a majority.
	agents["cp5"].die()
	f.awaitRollout(f.revert())
	f.wantReboots(agents, map[string]int{"cp1": 4, "cp2": 4, "cp3": 4, "cp4": 4, "cp5": 3, "w1": 4})

	// Of three, one is not. The worker goes back meanwhile, and holding the dead node does not revive it.
	f.deleteNode("cp3")
	f.deleteNode("cp4")
	f.item("boot", kernelArg("1"))
	f.push()
	f.eventually("w1 has gone back", func() bool { return agents["w1"].Host().Reboots == 5 })
	f.await(rolledOut, "Quorum", "etcd", "cp5")
	f.lever("hold", "cp5")
	f.idle()
	f.await(rolledOut, "Quorum", "etcd", "cp5")
	f.wantReboots(agents, map[string]int{"cp1": 4, "cp2": 4, "cp3": 4, "cp4": 4, "cp5": 3, "w1": 5})
	f.wantCordoned(false, "cp1", "cp2")

	// A change that leaves etcd alone goes on. One that restarts it waits, forward or back.
	f.item("boot", kernelArg("2"))
	f.rollOut()
	f.motd("one")
	f.rollOut()
	mark := f.turns.mark()
	for _, value := range []string{"3000", "1000"} {
		etcdFlag(value)
		f.apply()
		f.await(rolledOut, "Quorum", "etcd")
		f.wantNoMoreTurns(mark)
	}

	// Two have no quorum to keep.
	f.deleteNode("cp2")
	f.awaitRollout(f.repo.Head())
	f.wantTurns(mark, "cp1")
}

// ageHistory makes every change so far older, while the controller is stopped.
func (f *fleet) ageHistory(by time.Duration) {
	const key = "history.json.gz"
	f.idle()
	f.controller.Kill()
	var stored corev1.ConfigMap
	f.must(f.admin.Get(f.Context(), client.ObjectKey{Namespace: namespace, Name: "history-0"}, &stored))
	unpacked, err := gzip.NewReader(bytes.NewReader(stored.BinaryData[key]))
	f.must(err)
	var history changes.History
	f.must(json.NewDecoder(unpacked).Decode(&history))

	age := func(times ...*int64) {
		for _, at := range times {
			if *at > by.Milliseconds() {
				*at -= by.Milliseconds()
			}
		}
	}
	for i := range history.Edits {
		age(&history.Edits[i].At, &history.Edits[i].ProvenAt)
	}
	for i := range history.Spans {
		age(&history.Spans[i].Since, &history.Spans[i].Until)
	}

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	f.must(json.NewEncoder(packer).Encode(history))
	f.must(packer.Close())
	stored.BinaryData[key] = packed.Bytes()
	f.must(f.admin.Update(f.Context(), &stored))
	f.controller = f.startController()
}

func TestAnOldRevertSoaksButPassesDeadNodesAndHalts(t *testing.T) {
	const months = 90 * 24 * time.Hour
	f := newFleet(t)
	workers := []string{"w1", "w2", "w3"}
	agents := f.addScripted("cp1", "cp2", "gpu1", "w1", "w2", "w3")
	f.group("workers", "soak: '0', maxUnavailable: 100%")
	f.group("gpu", "order: 200, "+only("gpu1")+"soak: '0'")
	f.item("motd", "selector: kubernetes.io/hostname!=gpu1, "+file("motd", "one"))
	f.rollOut()
	f.item("motd", "selector: kubernetes.io/hostname!=gpu1, "+file("motd", "two"))
	old := f.rollOut()
	f.ageHistory(months)

	// A rollback has no canary, however old the set is that it goes to.
	f.setStuck(true, workers...)
	f.lever("rollback")
	for _, name := range workers {
		f.awaitInTurn(name)
	}
	f.setStuck(false, workers...)
	f.await(rolledOut, "RolledBack")
	f.lever("rollback", "--cancel")
	f.awaitMOTD("two", workers...)
	f.awaitRollout(old)
	f.ageHistory(months)

	f.regroup("workers", "soak: 1h, maxUnavailable: 100%")
	agents["gpu1"].Change(func(h *agenttest.Host) { h.Fails = transaction.RolledBack })
	f.item("driver", only("gpu1")+file("driver", "a"))
	f.push()
	f.await(rolledOut, "Halted", "gpu1")
	agents["cp2"].die()
	f.revertCommit(old)
	f.awaitMOTD("one", "cp1")
	canary := f.wantMOTDOnSome("one", 1, workers...)[0]

	// It can fail like any change, and then goes no further.
	agents[canary].die()
	f.group("workers", "soak: '0', maxUnavailable: 100%")
	f.idle()
	f.apply()
	f.wantMOTDOnSome("one", 1, workers...)
	agents[canary].revive()
	f.lever("retry", canary)
	f.awaitMOTD("one", workers...)
}

package e2e

import (
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

func (f *fleet) reportCheck(node string, check *v1alpha1.FailingCheck) {
	f.Helper()
	f.agents[node].Change(func(h *agenttest.Host) { h.FailingCheck = check })
	f.eventually(node+" has reported its check", func() bool {
		return (get[v1alpha1.NodeConfig](f, node).Status.FailingCheck == nil) == (check == nil)
	})
}

func TestACheckThatFailsInTheSoakHoldsItAndThenTakesTheNodeBack(t *testing.T) {
	f := newFleet(t)
	all := []string{"w1", "w2", "w3"}
	f.addScripted(all...)
	f.item("dns", "checks: [{name: local-dns, command: 'true', timeout: 1m}]")
	f.motd("one")
	f.rollOut()

	// startFailing has a check fail in the canary's soak, which is then cut to a second.
	startFailing := func(motd string) (canary string) {
		t.Helper()
		f.regroup("workers", "soak: 1h")
		f.motd(motd)
		f.push()
		canary = f.wantMOTDOnSome(motd, 1, all...)[0]
		if soak := get[v1alpha1.NodeConfig](f, canary).Spec.Soak; soak.Or(0) != time.Hour {
			t.Errorf("%s is told to run its checks for %q, want the soak of 1h", canary, soak)
		}
		f.reportCheck(canary, &v1alpha1.FailingCheck{Name: "local-dns"})
		f.group("workers", "soak: 1s")
		f.apply()
		f.await(rolledOut, "Soaking", canary, "local-dns")
		f.wantNoFailure()
		f.wantMOTDOnSome(motd, 1, all...)
		return canary
	}

	// It passes again within its timeout.
	f.reportCheck(startFailing("two"), nil)
	f.awaitRollout(f.repo.Head())

	// It does not. The node goes back in a turn, and stays back.
	canary := startFailing("three")
	mark := f.turns.mark()
	f.agents[canary].Change(func(h *agenttest.Host) { h.FailingCheck = &v1alpha1.FailingCheck{Name: "local-dns", TimedOut: true} })
	f.awaitMOTD("two", canary)
	f.await(rolledOut, "Halted", canary, "local-dns")
	f.restartController()
	f.wantNoMoreTurns(mark, canary)
	f.await(rolledOut, "Halted", canary, "local-dns")
	f.wantMOTD("two", all...)

	f.lever("retry", canary)
	f.awaitRollout(f.repo.Head())
	f.wantMOTD("three", all...)
	if first := f.nextTurn(mark + 1); first != canary {
		t.Errorf("after the retry %s went first, want %s, which had failed", first, canary)
	}
}

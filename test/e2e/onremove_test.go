package e2e

import (
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestAKeptFileStaysOnANodeThatNeverHadItsKeep(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1", "w2", "w3")
	f.item("app", "files: [{path: /etc/data, content: mine}, {path: /etc/plain, content: mine}]")
	f.rollOut()

	f.lever("hold", "w2", "w3")
	f.item("app", "files: [{path: /etc/data, content: mine, onremove: keep}, {path: /etc/plain, content: mine}]")
	f.rollOut()
	f.repo.Remove("fleet/app.yaml")
	f.rollOut()

	release := func(name string) {
		mark := f.turns.mark()
		f.lever("release", name)
		f.eventually(name+" has lost the plain file", func() bool { return f.hosts[name].read("etc/plain") == "" })
		f.eventually(name+" is ready", func() bool { return get[v1alpha1.NodeConfig](f, name).Status.Ready })
		f.wantNoMoreTurns(mark, name)
	}
	release("w2")
	f.restartController()
	release("w3")
	for name, h := range f.hosts {
		if got := h.read("etc/data"); got != "mine" {
			t.Errorf("%s has %q in the kept file", name, got)
		}
	}

	mark := f.turns.mark()
	f.addHosts("w4")
	f.wantNoMoreTurns(mark)
}

func TestARollbackLeavesAKeptFileOnANodeThatNeverHadItsKeep(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1", "w2")
	f.motd("one")
	f.rollOut()

	// The turn of w3 never ends, so neither of the next commits becomes a set to go back to.
	f.addHosts("w3")
	f.awaitMOTD("one", "w3")
	f.group("workers", "soak: '0', maxUnavailable: 3")
	f.rollOut()
	f.hosts["w3"].agent.Kill()
	f.motd("two")
	f.item("app", "files: [{path: /etc/data, content: mine}]")
	f.push()
	f.awaitMOTD("two", "w1", "w2")

	f.lever("hold", "w2")
	f.motd("three")
	f.item("app", "files: [{path: /etc/data, content: mine, onremove: keep}]")
	f.push()
	f.awaitMOTD("three", "w1")

	f.lever("rollback")
	f.awaitMOTD("one", "w1")
	f.lever("release", "w2")
	f.awaitMOTD("one", "w2")
	for _, name := range []string{"w1", "w2"} {
		if got := f.hosts[name].read("etc/data"); got != "mine" {
			t.Errorf("%s has %q in the kept file", name, got)
		}
	}
}

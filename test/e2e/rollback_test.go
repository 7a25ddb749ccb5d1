package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func (f *fleet) removeObject(name string) { f.repo.Git("rm", "-q", "fleet/"+name+".yaml") }

// pushHeld pushes the work tree, and waits until the controller has found that the rollback outlasts it.
func (f *fleet) pushHeld(left ...string) {
	f.Helper()
	f.apply()
	f.awaitHeld(left...)
}

func (f *fleet) awaitHeld(left ...string) {
	f.Helper()
	f.eventually("the applied set is judged", func() bool {
		src := f.source()
		return src.Annotations[v1alpha1.RollbackAnnotation] == "" || src.ActiveRollback() != nil && src.Status.Rollback.ObservedDigest == src.Status.AppliedDigest
	})
	if f.source().ActiveRollback() == nil {
		f.Fatal("the rollback has ended")
	}
	f.await(rolledOut, "RolledBack", "until Git changes "+strings.Join(left, ", ")+":")
}

func TestARollbackLastsUntilGitHasChangedEverySettingThatItTookBack(t *testing.T) {
	f := newFleet(t)
	agents, onCall := f.addScripted("w1", "w2"), f.operator()
	const issue, motd = "file /etc/issue", "file /etc/motd"
	f.motd("good")
	f.item("other", file("other", "one"))
	good := f.rollOut()
	f.motd("bad")
	f.item("issue", file("issue", "bad"))
	f.rollOut()
	onCall(0, []string{"rollback"}, good, issue, motd)
	f.awaitHeld(issue, motd)
	mark := f.turns.mark()

	// Another object is renamed, and then the bad ones are merged under a new priority and selector.
	f.removeObject("other")
	f.item("another", file("other", "one"))
	f.exits(0, "plan", "a rollback holds the nodes at "+good[:7], issue, motd)
	f.pushHeld(issue, motd)
	f.removeObject("motd")
	f.removeObject("issue")
	f.item("both", "priority: 3, selector: kubernetes.io/hostname, files: [{path: /etc/issue, content: bad}, {path: /etc/motd, content: bad}]")
	f.pushHeld(issue, motd)

	// Another change waits, also past a second rollback and a restart, but the groups follow Git.
	f.item("another", file("other", "two"))
	f.group("slow", only("w2")+"soak: '0'")
	f.pushHeld(issue, motd)
	f.eventually("w2 is in its new group", func() bool { return get[v1alpha1.ApplyGroup](f, "slow").Status.Nodes == 1 })
	onCall(0, []string{"rollback", "--now"}, good)
	f.controller.Kill()
	f.item("both", "priority: 3, selector: kubernetes.io/hostname, "+file("motd", "bad"))
	f.push()
	f.controller = f.startController()
	f.await(ready, "Applied", f.repo.Head()[:7])
	f.awaitHeld(motd)
	onCall(0, []string{"status"}, "RolledBack", motd)
	f.wantNoMoreTurns(mark)

	f.newScripted("w3", f.addNode("w3", corev1.Taint{Key: v1alpha1.UnconfiguredTaint, Effect: corev1.TaintEffectNoSchedule})).start()
	f.awaitMOTD("good", "w3")

	// The last setting gets a narrower selector, which lets the change that waited go too.
	f.item("both", only("w1")+file("motd", "bad"))
	f.exits(0, "plan", "ends a rollback", "/etc/other")
	f.rollOut()
	f.wantMOTD("bad", "w1")
	f.wantMOTD(firstMOTD, "w2", "w3")
	if got := agents["w2"].Host().File("/etc/other"); got != "two" {
		t.Errorf("w2 has %q of the change that waited", got)
	}
	if src := f.source(); src.Status.Rollback != nil || src.Annotations[v1alpha1.RollbackNowAnnotation] != "" {
		t.Errorf("the source still has %v and %v", src.Status.Rollback, src.Annotations)
	}
}

func TestRollbackAndExplainLookPastCommitsThatChangeNoNode(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1")
	onCall := f.operator()
	f.item("first", file("motd", "good"))
	f.rollOut()
	f.removeObject("first")
	f.motd("good")
	good := f.rollOut()
	onCall(1, []string{"rollback"}, "nothing to go back to")

	f.motd("bad")
	bad := f.rollOut()
	f.removeObject("motd")
	f.item("banner", file("motd", "bad"))
	f.rollOut()
	f.item("banner", "priority: 2, "+only("w1")+file("motd", "bad"))
	f.rollOut()
	f.regroup("workers", "soak: '0', maxUnavailable: 2")
	f.item("driver", "selector: pool=gpu, "+file("driver", "a"))
	f.rollOut()
	onCall(0, []string{"explain", "w1", "/etc/motd"}, "NodeConfigItem/banner at main@"+bad[:7])

	onCall(0, []string{"rollback"}, "to main@sha1:"+good)
	f.await(rolledOut, "RolledBack")
	f.wantMOTD("good", "w1")
	onCall(0, []string{"rollback", "--cancel"})
	f.awaitMOTD("bad", "w1")
}

func TestARollbackNeitherEndsWithNorHurriesAnotherSourceOrASecret(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1", "w2")
	other := func(content string) {
		f.repo.Write("other/extra.yaml", manifest("NodeConfigItem", "extra", file("extra", content)))
	}
	f.putSecret("token", map[string]string{"value": "one"})
	f.item("token", "files: [{path: /etc/token, from: {secret: {name: token, key: value}}}]")
	f.motd("good")
	other("one")
	f.rollOut()
	f.addSource("other", "other")
	f.awaitOn("other", rolledOut, "RolledOut")
	f.motd("bad")
	f.rollOut()
	f.lever("rollback", "fleet")
	f.awaitHeld("file /etc/motd")

	f.group("workers", "soak: 1h, maxUnavailable: 100%")
	f.pushHeld("file /etc/motd")
	mark := f.turns.mark()
	other("two")
	f.apply()
	canary := f.nextTurn(mark)
	f.wantNoMoreTurns(mark, canary)

	f.group("workers", "soak: '0'")
	f.pushHeld("file /etc/motd")
	f.awaitOn("other", rolledOut, "RolledOut")
	mark = f.turns.mark()
	f.putSecret("token", map[string]string{"value": "two"})
	f.wantTurns(mark, "w1", "w2")
	f.awaitHeld("file /etc/motd")
	f.wantMOTD("good", "w1", "w2")
}

func TestARollbackOfAPriorityOverAnotherSourceOutlastsARename(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1")
	f.repo.Write("other/site.yaml", manifest("NodeConfigItem", "site", "priority: 5, "+file("motd", "good")))
	f.item("motd", "priority: 1, "+file("motd", "bad"))
	f.rollOut()
	f.addSource("other", "other")
	f.awaitOn("other", rolledOut, "RolledOut")
	f.item("motd", "priority: 9, "+file("motd", "bad"))
	f.rollOut()
	f.wantMOTD("bad", "w1")
	f.lever("rollback", "fleet")
	f.awaitHeld("file /etc/motd")

	f.removeObject("motd")
	f.item("banner", "priority: 9, "+file("motd", "bad"))
	f.exits(0, "plan", "a rollback holds the nodes", "file /etc/motd")
	f.pushHeld("file /etc/motd")
	f.wantMOTD("good", "w1")

	f.item("banner", "priority: 2, "+file("motd", "bad"))
	f.rollOut()
	f.wantMOTD("good", "w1")
}

// The release stored only the annotation, and struck the set that it left from the status.
func TestARollbackOfTheReleaseStaysInForce(t *testing.T) {
	f := storedByRelease(t, "testdata/release-done.jsonl", 2)
	src := f.source()
	f.patch(f.admin, src, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.RollbackAnnotation, src.Status.AppliedDigest)
	base := src.DeepCopy()
	src.Status.RolledOutSets = src.Status.RolledOutSets[1:]
	f.must(f.insider.Status().Patch(t.Context(), src, client.MergeFrom(base)))

	// A rename is in Git before today's controller has seen the rollback.
	f.removeObject("motd")
	f.item("banner", file("motd", "two"))
	f.push()
	f.upgrade()
	f.await(ready, "Applied", f.repo.Head()[:7])
	f.awaitHeld("file /etc/motd")
	f.wantMOTD("one", releaseNodes...)

	f.item("banner", file("motd", "three"))
	f.rollOut()
	f.wantMOTD("three", releaseNodes...)
}

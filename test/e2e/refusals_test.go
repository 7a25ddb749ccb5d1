package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// releaseProgram, if set, is the first release's nodeseal, whose controller then makes what these tests upgrade.
// Without it today's controller does, told by the status that each commit was applied before its time.
var releaseProgram = os.Getenv("NODESEAL_RELEASE")

// newFleetOfTheRelease has the node w1, and a first commit that breaks no rule.
func newFleetOfTheRelease(t *testing.T) *fleet {
	f := newFleetWithNoController(t)
	f.startRelease()
	f.addScripted("w1")
	f.motd("first")
	f.rollOut()
	return f
}

func (f *fleet) startRelease() {
	if releaseProgram == "" {
		f.controller = f.startController()
		return
	}
	kubeconfig, err := f.cluster.WriteKubeconfig(f.token("nodeseal-controller"))
	f.must(err)
	cmd := exec.Command(releaseProgram, "controller", "--kubeconfig", kubeconfig, "--metrics-addr=0", "--health-addr=0", "--cache-dir", f.TempDir())
	cmd.Env = append(cmd.Environ(), "POD_NAMESPACE="+namespace, "POD_NAME=controller")
	f.controller, err = sandbox.StartProcess(cmd, filepath.Join(f.TempDir(), "log"))
	f.must(err)
	f.Cleanup(f.controller.Kill)
}

// rollOutUnjudged puts the work tree on w1, which then has this motd, as the release would.
func (f *fleet) rollOutUnjudged(motd string) string {
	f.Helper()
	before := f.source().Status.AppliedDigest
	if releaseProgram == "" {
		f.controller.Kill()
	}
	commit := f.push()
	if releaseProgram == "" {
		f.patchSourceStatus(`{"baseline":null,"lastAppliedRevision":"main@sha1:` + commit + `"}`)
		f.startRelease()
	}
	f.eventually(commit+" is kept as a good set", func() bool {
		status := f.source().Status
		return status.AppliedDigest != before && status.RolledOutSets[0].Digest == status.AppliedDigest
	})
	f.wantMOTD(motd, "w1")
	return commit
}

func (f *fleet) patchSourceStatus(status string) {
	f.Helper()
	patch := client.RawPatch("application/merge-patch+json", []byte(`{"status":`+status+`}`))
	f.must(f.insider.Status().Patch(f.Context(), &v1alpha1.GitSource{ObjectMeta: named("fleet")}, patch))
}

// upgradeAndHear starts today's controller, which must name the edit and give no node a turn.
func (f *fleet) upgradeAndHear(edit string) {
	f.Helper()
	f.controller.Kill()
	f.patchSourceStatus(`{"baseline":null,"conditions":null}`)
	mark := f.turns.mark()
	f.controller = f.startController()
	f.await(ready, "Applied", "only commits that go back pass", edit)
	f.wantNoMoreTurns(mark)
}

// planExits runs plan on the work tree.
func (f *fleet) planExits(code int, words ...string) {
	f.Helper()
	cmd := exec.Command(nodeseal, "plan", "fleet")
	cmd.Dir, cmd.Env = f.repo.Dir, append(f.repo.Env(), "KUBECONFIG=")
	if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != code || !containsAll(string(out), words...) {
		f.Fatalf("plan: %v, want exit %d and %q in:\n%s", cmd.ProcessState, code, words, out)
	}
}

// writeSlips adds one of each slip that can stand beside the others. It returns words of their edits,
// first that of the one which leads a report.
func (f *fleet) writeSlips() (edits []string) {
	f.repo.Write("fleet/slips/kustomization.yaml", `resources: [objects.yaml]
patches:
  - {target: {name: baner}, patch: 'spec: {priority: 1}'}
  - {target: {name: banner}, patch: 'spec: {files: [{path: /etc/baner, $patch: delete}]}'}
replacements:
  - {sourceValue: x, targets: [{select: {name: banner}, reject: [{kind: NodeConfigItem}]}]}
`)
	f.repo.Write("fleet/slips/tool", "version https://git-lfs.github.com/spec/v1\noid sha256:"+strings.Repeat("0", 64)+"\nsize 9\n")
	f.repo.Write("fleet/slips/objects.yaml", strings.Join([]string{
		manifest("NodeConfigItem", "banner", file("banner", "base")),
		manifest("NodeConfigItem", "ca", "certificates: [{name: ca, url: 'mirror.invalid:443'}]"),
		manifest("NodeConfigItem", "tool", "files: [{path: /opt/tool, from: {file: fleet/slips/tool}}]"),
		manifest("KubeletConfig", "ip", "extraArgs: {node-ip: '${hostIp}'}"),
		manifest("ApplyGroup", "gpu", "soak: '0', windows: [{cron: '0 2 1-7 * SAT', duration: 1h}]"),
	}, "---\n"))
	return []string{
		"correct the name", "take it out of the patch", "narrow reject", "openssl s_client", "git lfs untrack",
		"write ${hostIP}", "selector: nodeseal.io/applygroup=gpu", "SAT#1",
	}
}

func TestAnInstallationThatMeetsNewRefusalsKeepsItsNodesAndCanGoBack(t *testing.T) {
	f := newFleetOfTheRelease(t)
	edits := f.writeSlips()
	f.motd("one")
	f.rollOutUnjudged("one")
	f.motd("two")
	second := f.rollOutUnjudged("two")
	f.upgradeAndHear(edits[0])

	// Nothing goes forward, and a node that joins gets what the others have.
	f.motd("three")
	f.planExits(1, edits...)
	f.await(ready, "InvalidConfiguration", f.push()[:7], edits[0], "staying at main@"+second[:7])
	f.addScripted("w2")
	f.awaitMOTD("two", "w1", "w2")

	f.lever("rollback")
	f.awaitMOTD("one", "w1", "w2")
	f.lever("rollback", "--cancel")
	f.awaitMOTD("two", "w1", "w2")

	// A revert passes. What was refused is no place to go back to.
	f.await(ready, "Applied", f.revert()[:7], edits[0])
	f.await(ready, "InvalidConfiguration", f.revert()[:7], edits[0])
	f.await(ready, "Applied", f.revert()[:7], edits[0])
	f.repo.Git("revert", "--no-commit", second)
	f.planExits(0, append(edits, "only commits that go back pass")...)
	f.rollOut()
	f.wantMOTD("one", "w1", "w2")

	// With the cause gone commits pass again, and so does the revert that brings it back.
	f.repo.Git("rm", "-rq", "fleet/slips")
	f.motd("four")
	f.rollOut()
	f.wantMOTD("four", "w1", "w2")
	f.awaitRollout(f.revert())
	f.wantMOTD("one", "w1", "w2")
}

func TestAnInstallationWithOnlyGroupsCanGoBack(t *testing.T) {
	const edit = `add a NodeConfigItem with "spec: {}"`
	f := newFleetOfTheRelease(t)
	f.repo.Git("rm", "-q", "fleet/motd.yaml", "fleet/nothing.yaml")
	emptied := f.rollOutUnjudged("as installed")
	f.upgradeAndHear(edit)

	f.group("workers", "soak: '0', maxFailures: 1")
	f.await(ready, "InvalidConfiguration", f.push()[:7], edit)
	f.lever("rollback")
	f.awaitMOTD("first", "w1")
	f.lever("rollback", "--cancel")
	f.awaitMOTD("as installed", "w1")
	f.revertCommit(emptied)
	f.awaitMOTD("first", "w1")
}

func TestAnInstallationThatSelectsAPrefixedGroupKeepsItsSettings(t *testing.T) {
	const edit = "the built-in groups take no prefix or suffix; write workers"
	f := newFleetOfTheRelease(t)
	commit := func(group, motd string) {
		f.item("motd", "selector: nodeseal.io/applygroup="+group+", "+file("motd", motd))
		f.repo.Write("fleet/kustomization.yaml", "resources: [workers.yaml, motd.yaml]\nnamePrefix: prod-")
	}
	commit("prod-workers", "one")
	f.rollOutUnjudged("one")
	commit("prod-workers", "two")
	f.rollOutUnjudged("two")
	f.upgradeAndHear(edit)

	f.lever("rollback")
	f.awaitMOTD("one", "w1")
	f.lever("rollback", "--cancel")
	f.awaitMOTD("two", "w1")
	f.awaitRollout(f.revert())
	f.wantMOTD("one", "w1")

	mark := f.turns.mark()
	commit("workers", "one")
	f.rollOut()
	f.wantNoMoreTurns(mark)
	if group := get[v1alpha1.NodeConfig](f, "w1").Spec.ApplyGroup; group != "workers" {
		t.Errorf("w1 is in %s", group)
	}
}

func TestASlipIsRefusedThoughItGivesNodesWhatTheyOnceHad(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1")
	overlay := func(text string) {
		f.repo.Write("fleet/kustomization.yaml", "resources: [workers.yaml, motd.yaml]\n"+text)
	}
	patchOf := func(name string) string {
		return "patches: [{target: {name: " + name + "}, patch: 'spec: {" + file("motd", "patched") + "}'}]"
	}
	f.motd("base")
	overlay("")
	f.rollOut()
	overlay(patchOf("motd"))
	f.rollOut()

	// The second time, the slip is in the history of the applied commit.
	mark := f.turns.mark()
	for range 2 {
		overlay(patchOf("mtod"))
		f.await(ready, "InvalidConfiguration", f.push()[:7], "there is no mtod")
		f.await(ready, "Applied", f.revert()[:7])
		f.repo.Write("fleet/motd.yaml", "# nothing\n")
		overlay("")
		f.await(ready, "InvalidConfiguration", f.push()[:7], "no objects but ApplyGroups")
		f.await(ready, "Applied", f.revert()[:7])
	}
	f.wantNoMoreTurns(mark)

	f.item("motd", "")
	overlay("")
	f.rollOut()
	f.wantMOTD("as installed", "w1")
}

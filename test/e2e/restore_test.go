package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// unwritten returns a check that no file of any host has been written since.
func (f *fleet) unwritten() (check func(when string)) {
	files := func() (all string) {
		for _, name := range slices.Sorted(maps.Keys(f.hosts)) {
			all += f.hosts[name].files(true)
		}
		return all
	}
	before := files()
	return func(when string) {
		f.Helper()
		if diff := cmp.Diff(before, files()); diff != "" {
			f.Fatalf("%s, files were written:\n%s", when, diff)
		}
	}
}

func (f *fleet) stopPrograms() {
	f.controller.Kill()
	for _, h := range f.hosts {
		h.agent.Kill()
	}
}

func (f *fleet) startPrograms() {
	f.controller = f.startController()
	for _, h := range f.hosts {
		h.startAgent()
	}
}

// reinstall does "nodeseal uninstall --keep", and installs the programs again with no GitSource.
func (f *fleet) reinstall() {
	f.exits(0, "uninstall --keep PATIENTLY")
	f.stopPrograms()

	// The namespace stays, for the signers' Secret. No controller manager is there to end its pods.
	f.kubectl("", "-n", namespace, "delete", "pods", "--all", "--force")

	f.eventually("the manifests apply", func() bool {
		_, err := f.tryKubectl("", "apply", "--server-side", "-k", "../../config")
		return err == nil
	})
	f.kubectl("", "wait", "--for=condition=Established", "crd", "--all", "--timeout="+patience.String())
	for name, h := range f.hosts {
		h.token = f.addAgentPod(name)
	}
	f.startPrograms()
}

func TestAfterAReinstallNodesKeepTheSettingsOfASourceThatIsNotBack(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1", "w2")
	f.motd("one")
	f.repo.Write("team/team.yaml", manifest("NodeConfigItem", "team", file("team", "a")))
	f.repo.Write("retired/retired.yaml", manifest("NodeConfigItem", "retired", only("w2")+file("retired", "a")))
	f.rollOut()
	for _, name := range []string{"team", "retired"} {
		f.addSource(name, name)
		f.awaitOn(name, rolledOut, "RolledOut")
	}
	f.eventually("w2 has all three", func() bool { return f.hosts["w2"].read("etc/team")+f.hosts["w2"].read("etc/retired") == "aa" })
	check := f.unwritten()

	f.reinstall()
	f.addSource("fleet", "fleet")
	f.await(rolledOut, "Frozen", "team", v1alpha1.ForgetSourceAnnotation)
	f.idle()
	check("with a source not there yet")

	f.addSource("team", "no-such-folder")
	f.awaitOn("team", ready, "InvalidConfiguration")
	f.idle()
	check("with a source that has not synced")

	f.patch(f.admin, &v1alpha1.GitSource{ObjectMeta: named("team")}, `{"spec":{"path":"team"}}`)
	f.await(rolledOut, "Frozen", "w2", "retired", v1alpha1.ForgetSourceAnnotation)
	f.idle()
	check("with one node's source still missing")

	f.kubectl("", "annotate", "node", "w2", v1alpha1.ForgetSourceAnnotation+"=retired")
	f.await(rolledOut, "RolledOut", "2 of 2")
	for name, h := range f.hosts {
		if h.read("etc/retired") != "" || h.read("etc/team") != "a" || h.read("etc/motd") != "one" {
			t.Errorf("%s has\n%s", name, h.files(false))
		}
	}
}

// backUpTwoCommitsAgo leaves the nodes with the motd "three". The backup is from "one", which followed "zero".
func (f *fleet) backUpTwoCommitsAgo() sandbox.Backup {
	f.addHosts("cp1", "w1")
	f.motd("zero")
	f.rollOut()
	f.motd("one")
	f.rollOut()
	f.idle()
	backup, err := f.cluster.Backup(f.Context())
	f.must(err)
	f.motd("two")
	f.rollOut()
	f.motd("three")
	f.rollOut()
	return backup
}

// wantNoMoveUntilGitAnswers starts with Git down and etcd just restored.
func (f *fleet) wantNoMoveUntilGitAnswers(check func(when string)) {
	f.Helper()
	f.await(rolledOut, "WaitingForGit")
	f.idle()
	check("with Git down")
	f.remote.Start()
	f.awaitRollout(f.repo.Head())
	f.await(rolledOut, "RolledOut", "2 of 2")
	f.idle()
	check("with Git back")
}

func TestARestoredEtcdMovesNoNodeBack(t *testing.T) {
	f := newFleet(t)
	backup := f.backUpTwoCommitsAgo()
	check := f.unwritten()
	restore := func() {
		f.stopPrograms()
		f.must(f.cluster.Restore(t.Context(), backup))
		f.startPrograms()
	}
	f.remote.Stop()
	restore()
	f.wantNoMoveUntilGitAnswers(check)

	// An ordinary restart does not wait for Git: a rollout that was paused goes on.
	f.lever("pause")
	f.motd("four")
	commit := f.apply()
	f.remote.Stop()
	f.stopPrograms()
	f.startPrograms()
	f.lever("resume")
	f.awaitRollout(commit)
	f.wantMOTD("four", "cp1", "w1")

	// Nor does a suspended source, whose nodes get what the cluster has.
	restore()
	f.await(rolledOut, "WaitingForGit")
	f.patchSource(`{"suspend":true}`)
	f.awaitMOTD("one", "cp1", "w1")
}

func TestARestoredEtcdMovesNoNodeBackWhileTheProgramsKeepRunning(t *testing.T) {
	f := newFleet(t)
	backup := f.backUpTwoCommitsAgo()
	check := f.unwritten()
	f.remote.Stop()
	f.must(f.cluster.Restore(t.Context(), backup))
	f.wantNoMoveUntilGitAnswers(check)

	// Neither a rollback nor an uninstall waits for Git.
	f.remote.Stop()
	f.must(f.cluster.Restore(t.Context(), backup))
	f.await(rolledOut, "WaitingForGit")
	f.lever("rollback")
	f.awaitMOTD("zero", "cp1", "w1")
	f.await(rolledOut, "RolledBack")

	f.must(f.cluster.Restore(t.Context(), backup))
	f.await(rolledOut, "WaitingForGit")
	f.exits(0, "uninstall --restore PATIENTLY", "first settings back")
	f.wantMOTD(firstMOTD, "cp1", "w1")
}

// Each kind's cache finds its way back from a restore by itself. Here that of the GitSources comes last,
// and until then shows a rollback, for which nodes would not wait for Git.
func TestARestoredEtcdMovesNoNodeWhileTheSourcesInTheCacheAreOld(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("zero")
	f.rollOut()
	f.motd("one")
	f.rollOut()
	f.idle()

	// A watch that is open goes on without the right to open it.
	letControllerReadSources := func(verbs string) {
		f.kubectl("", "patch", "clusterrole", "nodeseal-controller", "--type=json", "-p",
			`[{"op":"test","path":"/rules/0/resources","value":["gitsources"]},{"op":"replace","path":"/rules/0/verbs","value":`+verbs+`}]`)
	}
	letControllerReadSources(`["patch"]`)
	backup, err := f.cluster.Backup(f.Context())
	f.must(err)
	f.lever("rollback")
	f.awaitMOTD("zero", "w1")
	f.await(rolledOut, "RolledBack")
	check := f.unwritten()

	f.remote.Stop()
	f.must(f.cluster.Restore(t.Context(), backup))
	f.eventually("the controller has seen that w1 had a turn which the cluster does not know", func() bool {
		acknowledged := get[v1alpha1.NodeConfig](f, "w1").Spec.Acknowledged != ""
		return acknowledged || strings.Contains(f.controller.Tail(1000), "list the GitSources")
	})
	letControllerReadSources(`["list","watch","patch"]`)
	f.await(rolledOut, "WaitingForGit")
	f.idle()
	check("with Git down")
}

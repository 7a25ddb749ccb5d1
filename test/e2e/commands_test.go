package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

// command is nodeseal as an administrator runs it, in the clone.
func (f *fleet) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.Context(), nodeseal, args...)
	cmd.Dir, cmd.Env = f.repo.Dir, append(f.repo.As(f.ana).Env(), "KUBECONFIG="+f.cluster.Kubeconfig)
	return cmd
}

// exits runs a command line, and wants an exit code and words in what it prints.
func (f *fleet) exits(code int, line string, words ...string) string {
	f.Helper()
	cmd := f.command(strings.Fields(strings.ReplaceAll(line, "PATIENTLY", "--timeout="+patience.String()))...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code || !containsAll(string(out), words...) {
		f.Fatalf("nodeseal %s: %v, want exit %d and %q\n%s", line, cmd.ProcessState, code, words, out)
	}
	f.Logf("$ nodeseal %s\n%s", line, out)
	return string(out)
}

func TestTheCommandsFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	f := &fleet{T: t, dir: t.TempDir(), hosts: map[string]*host{}}
	var err error
	f.cluster, err = sandbox.Start(t.Context(), sandbox.Options{})
	f.must(err)
	t.Cleanup(f.cluster.Stop)
	f.admin = f.clientFor(f.cluster.Config)
	f.ana, f.repo, f.remote = gittest.NewSSHSigner(t, "ana"), gittest.NewRepo(t), gittest.NewRemote(t)

	first := f.installOverUnsignedHistory()
	f.controller = f.startController()
	f.addHosts("cp1", "w1")
	f.exits(0, "sync --wait HEAD PATIENTLY", "is on the nodes", "2 of 2")
	f.followCommits(first)
	f.leave()
}

// installOverUnsignedHistory returns the first commit that is installed.
func (f *fleet) installOverUnsignedHistory() string {
	f.exits(1, "status", "nodeseal install")
	f.exits(0, "init --cluster staging")
	f.repo.Commit(nil, "From before anyone signed")
	f.repo.Git("remote", "add", "origin", f.remote.URL)
	f.exits(1, "install", "push a commit")
	f.repo.Push(f.remote)
	f.exits(1, "install", "not signed", "--since")
	f.repo.Write("base/node.yaml", manifest("NodeConfigItem", "node", "filez: []"))
	f.repo.Commit(f.ana, "A typo")
	f.repo.Push(f.remote)
	f.exits(1, "install", "filez")
	f.kubectl("", "create", "serviceaccount", "nobody")
	token, err := f.cluster.Token(f.Context(), "default", "nobody")
	f.must(err)
	nobody, err := f.cluster.WriteKubeconfig(token)
	f.must(err)
	f.exits(1, "install --kubeconfig "+nobody, "you may not create")
	if out := f.kubectl("", "get", "namespaces,crds"); strings.Contains(out, "nodeseal") {
		f.Fatalf("an installation that was refused left:\n%s", out)
	}

	first := f.change(f.ana, "files: [{path: /etc/motd, content: one}, {path: /etc/old, content: a}]")
	f.exits(0, "install --no-wait --image example.com/nodeseal:v1", "signed by ana", "renders 3 objects")
	if spec := f.source().Spec; spec.Verify.Since != first || spec.Path != "clusters/staging" || spec.URL != f.remote.URL {
		f.Fatalf("the source is %+v", spec)
	}
	return first
}

func (f *fleet) change(signer *gittest.Signer, spec string) string {
	f.repo.Write("base/node.yaml", manifest("NodeConfigItem", "node", spec))
	commit := f.repo.Commit(signer, "Change")
	f.repo.Push(f.remote)
	return commit
}

func (f *fleet) followCommits(first string) {
	watch, err := sandbox.StartProcess(f.command("status", "--watch"), filepath.Join(f.dir, "watch"))
	f.must(err)
	defer watch.Kill()

	// The clone has never seen the commit that the cluster goes to.
	second := f.change(f.ana, "files: [{path: /etc/motd, content: two}, {path: /etc/old, content: a}]")
	third := f.change(f.ana, "files: [{path: /etc/motd, content: three}, {path: /etc/old, content: a}]")
	behind := filepath.Join(f.dir, "behind")
	f.repo.Git("branch", "second", second)
	f.repo.Git("clone", "-q", "--no-local", "--single-branch", "-b", "second", ".", behind)
	f.repo.Git("-C", behind, "remote", "set-url", "origin", f.remote.URL)
	wait := f.command("sync", "--wait", "HEAD", "--timeout", patience.String())
	wait.Dir = behind
	if out, err := wait.CombinedOutput(); err != nil || !strings.Contains(string(out), "as part of main@"+third[:7]) {
		f.Fatalf("sync --wait in a clone that is behind: %v\n%s", err, out)
	}
	f.exits(0, "explain w1", "file /etc/motd", "three", "NodeConfigItem/node at main@"+third[:7])
	f.exits(0, "explain w1 /etc/old", "NodeConfigItem/node at main@"+first[:7])
	f.exits(1, "explain w1 /etc/passwd", "nothing sets")
	f.exits(1, "explain w9", "no node w9")
	for line, want := range map[string]string{"hold cp1 w": "w1\n:4", "pause w": "workers\n", "sync f": "fleet\n", "explain w1 /": "/etc/motd\n"} {
		f.exits(0, "__complete "+line, want)
	}
	f.eventually("the watch has shown the commit", func() bool { return strings.Contains(watch.Tail(12), "on the nodes  main@"+third[:7]) })

	f.change(nil, "files: [{path: /etc/motd, content: unsigned}]")
	f.exits(1, "sync --wait HEAD PATIENTLY", "Unsigned")
	f.exits(1, "sync", "Unsigned")
	f.exits(0, "sync --wait "+first, "is on the nodes")
	f.exits(0, "status", "Unsigned", "staying at main@"+third[:7], "[####################]")
	f.exits(0, "install --no-wait --interval 30s", "warning:", "example.com/nodeseal:v1")
	if since := f.source().Spec.Verify.Since; since != first {
		f.Fatalf("installing again moved since to %s", since)
	}

	f.repo.Git("reset", "-q", "--hard", third)
	f.change(f.ana, "files: [{path: /etc/motd, content: four}, {path: /etc/hostname/below-a-file, content: x}]")
	f.exits(1, "sync --wait HEAD PATIENTLY", "halted: cp1")
	f.exits(0, "explain cp1 /etc/motd", "value        four", "on the node  three")
	var status inspect.Status
	f.must(json.Unmarshal([]byte(f.exits(0, "status -o json")), &status))
	if status.Nodes[0].Name != "cp1" || status.Nodes[0].OK || status.Sources[0].Rollout.Reason != "Halted" {
		f.Fatalf("the status is %+v", status)
	}
	f.exits(0, "status", "[xxxxxxxxxxxxxxxxxxxx]")
}

func (f *fleet) leave() {
	f.remote.Stop()
	f.exits(0, "hold w1")
	stuck, err := sandbox.StartProcess(f.command("uninstall", "--restore"), filepath.Join(f.dir, "uninstall"))
	f.must(err)
	f.eventually("uninstall names the node that it waits for", func() bool { return strings.Contains(stuck.Tail(1), "1 of 2 nodes to leave; w1 is held") })
	stuck.Kill()
	if cp, w := f.hosts["cp1"].read("etc/motd"), f.hosts["w1"].read("etc/motd"); cp != firstMOTD || w != "three" {
		f.Fatalf("with w1 held, cp1 has %q and w1 %q", cp, w)
	}

	f.exits(0, "install --no-wait", "warning:")
	f.remote.Start()
	f.change(f.ana, "files: [{path: /etc/motd, content: five}]")
	f.exits(0, "release w1")
	f.exits(0, "sync --wait HEAD PATIENTLY")
	f.eventually("both nodes have the commit", func() bool {
		return f.hosts["cp1"].read("etc/motd") == "five" && f.hosts["w1"].read("etc/motd") == "five"
	})

	f.remote.Stop()
	f.exits(0, "uninstall --restore PATIENTLY", "first settings back")
	for name, h := range f.hosts {
		if _, err := os.Stat(filepath.Join(h.root, "var/lib/nodeseal")); err == nil || h.read("etc/motd") != firstMOTD {
			f.Errorf("%s has the motd %q, and for the state folder %v", name, h.read("etc/motd"), err)
		}
	}
	f.wantNoNodeseal()
	f.exits(0, "uninstall --restore PATIENTLY", "reaches no node")
}

func (f *fleet) wantNoNodeseal() {
	f.Helper()
	kinds := "crds,clusterroles,clusterrolebindings,roles,rolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,deployments,daemonsets"
	if out := f.kubectl("", "get", "-A", "-o", "name", kinds); strings.Contains(out, "nodeseal") {
		f.Errorf("the cluster still has:\n%s", out)
	}
}

func TestUninstallCanKeepTheSettings(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("kept")
	f.rollOut()
	f.exits(0, "uninstall --keep PATIENTLY", "keep their settings")
	if _, err := os.Stat(filepath.Join(f.hosts["w1"].root, "var/lib/nodeseal")); err != nil || f.hosts["w1"].read("etc/motd") != "kept" {
		t.Errorf("the motd is %q, and the originals: %v", f.hosts["w1"].read("etc/motd"), err)
	}
	f.wantNoNodeseal()
}

func TestAnExportAppliesAndForceRemovesItWithNoController(t *testing.T) {
	f := newCluster(t)
	f.ana, f.repo, f.remote = gittest.NewSSHSigner(t, "ana"), gittest.NewRepo(t), gittest.NewRemote(t)
	f.addNode("w1")
	f.exits(1, "uninstall --keep", "no GitSource", "--force")

	f.exits(0, "init --cluster prod")
	commit := f.change(f.ana, "files: [{path: /etc/motd, content: one}]")
	exported, err := f.command("install", "--export", "--url", f.remote.URL).Output()
	f.must(err)
	f.kubectl(string(exported), "apply", "--server-side", "-f", "-")
	if since := f.source().Spec.Verify.Since; since != commit {
		t.Errorf("since is %q, want %s", since, commit)
	}

	f.exits(0, "uninstall --keep --force PATIENTLY")
	f.wantNoNodeseal()
}

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

func TestAnExportAppliesToANewClusterByTheStepsThatItGives(t *testing.T) {
	t.Parallel()
	f := &fleet{T: t, dir: t.TempDir(), ana: gittest.NewSSHSigner(t, "ana"), repo: gittest.NewRepo(t), remote: gittest.NewRemote(t)}
	var err error
	f.cluster, err = sandbox.Start(t.Context(), sandbox.Options{})
	f.must(err)
	t.Cleanup(f.cluster.Stop)
	f.exits(0, "init --cluster prod")
	commit := f.change(f.ana, "files: [{path: /etc/motd, content: one}]")

	var advice strings.Builder
	export := f.command("install", "--export", "--url", f.remote.URL)
	export.Stderr = &advice
	exported, err := export.Output()
	f.must(err)
	_, steps, _ := strings.Cut(advice.String(), "first run:\n")
	programs := t.TempDir()
	f.must(os.Symlink(nodeseal, filepath.Join(programs, "nodeseal")))
	f.must(os.Symlink(f.cluster.Kubectl, filepath.Join(programs, "kubectl")))
	shell := exec.CommandContext(t.Context(), "sh", "-ec", steps)
	shell.Dir, shell.Env = programs, []string{"PATH=" + programs, "HOME=" + f.dir, "KUBECONFIG=" + f.cluster.Kubeconfig}
	if out, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", steps, err, out)
	}

	f.kubectl(string(exported), "apply", "--server-side", "-f", "-")
	if got := f.kubectl("", "get", "gitsource", "fleet", "-o", "jsonpath={.spec.verify.since}"); got != commit {
		t.Errorf("since is %q, want %s", got, commit)
	}
}

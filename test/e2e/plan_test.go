package e2e

import (
	"os/exec"
	"testing"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

func TestPlanTakesAClustersNodesForTheOverlayThatItSyncs(t *testing.T) {
	f := newCluster(t)
	f.repo, f.remote = gittest.NewRepo(t), gittest.NewRemote(t)
	write := func(text string) {
		for _, cluster := range []string{"dev", "prod"} {
			f.repo.Write("clusters/"+cluster+"/motd.yaml", manifest("NodeConfigItem", "motd", "selector: pool=a, files: [{path: /etc/motd, content: "+text+"}]"))
		}
	}
	write("old")
	f.repo.Commit(nil, "start")
	write("new")
	for name, pool := range map[string]string{"a1": "a", "a2": "a", "b1": "b"} {
		_, err := f.cluster.CreateNode(t.Context(), name, map[string]string{"pool": pool})
		f.must(err)
	}
	plan := func(kubeconfig string, flags []string, words ...string) {
		t.Helper()
		cmd := exec.Command(nodeseal, append([]string{"plan"}, flags...)...)
		cmd.Dir, cmd.Env = f.repo.Dir, []string{"KUBECONFIG=" + kubeconfig}
		if out, err := cmd.CombinedOutput(); err != nil || !containsAll(string(out), words...) {
			t.Errorf("%v; want %q in:\n%s", err, words, out)
		}
	}
	const known, unknown = ": 3 nodes from the cluster", ": its nodes are not known"
	flag := []string{"--kubeconfig", f.cluster.Kubeconfig}
	plan("", flag, "dev"+known, "prod"+known)
	plan(f.cluster.Kubeconfig, nil, "dev"+unknown, "prod"+unknown)

	f.addSource("fleet", "./clusters/prod/")
	plan("", flag, "dev"+unknown, "prod"+known, "2 nodes in workers (a1, a2)")
	plan(f.cluster.Kubeconfig, nil, "dev"+unknown, "prod"+known)
	f.kubectl("", "create", "serviceaccount", "no-rights")
	token, err := f.cluster.Token(t.Context(), "default", "no-rights")
	f.must(err)
	forbidden, err := f.cluster.WriteKubeconfig(token)
	f.must(err)
	plan(forbidden, nil, "prod"+unknown, "warning: the cluster of $KUBECONFIG gave no nodes")
}

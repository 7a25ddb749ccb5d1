package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

func TestUninstallDeletesOnlyWhatNodesealMade(t *testing.T) {
	f := newCluster(t)
	f.ana, f.repo, f.remote = gittest.NewSSHSigner(t, "ana"), gittest.NewRepo(t), gittest.NewRemote(t)
	inNamespace := func(line string) string { return f.kubectl("", append(strings.Fields(line), "-n", namespace)...) }
	inNamespace("create secret generic mine --from-literal=value=a")
	inNamespace("create cronjob backup --image=backup --schedule=@daily")
	// No controller manager is there to make these two.
	inNamespace("create serviceaccount default")
	inNamespace("create configmap kube-root-ca.crt")

	token := filepath.Join(f.dir, "token")
	f.must(os.WriteFile(token, []byte("hush"), 0o600))
	f.exits(0, "init --cluster staging")
	f.change(f.ana, "files: [{path: /etc/value, from: {secret: {name: mine, key: value}}}]")
	f.exits(0, "install --no-wait --url "+f.remote.URL+" --password-file "+token+" --webhook-secret-file "+token)
	inNamespace(`patch secret fleet-git -p {"stringData":{"note":"mine"}}`)
	f.controller = f.startController("--leader-elect")
	f.addHosts("w1")
	f.exits(0, "sync --wait HEAD PATIENTLY")

	f.exits(0, "uninstall --keep PATIENTLY", "stays", ": CronJob backup, Secret fleet-git, Secret mine\n")
	f.wantNoNodeseal()
	left := strings.Fields(inNamespace("get secrets,configmaps,leases,services,serviceaccounts,cronjobs -o name"))
	slices.Sort(left)
	want := []string{"configmap/kube-root-ca.crt", "cronjob.batch/backup", "secret/fleet-git", "secret/mine", "serviceaccount/default"}
	if diff := cmp.Diff(want, left); diff != "" {
		t.Errorf("the namespace holds, -want +got:\n%s", diff)
	}
	if get[corev1.Namespace](f, namespace).DeletionTimestamp != nil {
		t.Fatal("the namespace is being deleted")
	}

	inNamespace("delete secret/mine secret/fleet-git cronjob/backup")
	f.exits(0, "uninstall --keep PATIENTLY", "its namespace goes")
	if get[corev1.Namespace](f, namespace).DeletionTimestamp == nil {
		t.Error("the namespace stays with nothing of the user's in it")
	}
}

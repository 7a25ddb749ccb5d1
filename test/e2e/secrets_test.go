package e2e

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func (f *fleet) putSecret(name string, data map[string]string) {
	f.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, StringData: data}
	err := f.admin.Create(f.Context(), secret)
	if apierrors.IsAlreadyExists(err) {
		err = f.admin.Update(f.Context(), secret)
	}
	f.must(err)
}

// onShow returns the objects of some of our kinds, with all the events, logs and reports that people get to see.
func (f *fleet) onShow(base, kinds string) string {
	text := f.kubectl("", "get", kinds+",events,configmaps,roles", "--all-namespaces", "-o", "yaml") + f.controller.Tail(1<<20)
	for _, h := range f.hosts {
		text += h.agent.Tail(1 << 20)
	}
	for _, args := range []string{
		"plan fleet -o text --base " + base, "plan fleet -o markdown --base " + base, "plan fleet -o json --base " + base,
		"explain w1", "explain w1 /etc/token -o json", "status",
	} {
		cmd := exec.Command(nodeseal, append(strings.Fields(args), "--kubeconfig", f.cluster.Kubeconfig)...)
		cmd.Dir = f.repo.Dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			f.Errorf("nodeseal %s: %v\n%s", args, err, out)
		}
		text += string(out)
	}
	return text
}

func TestASecretsValueReachesItsNodesAndNothingElse(t *testing.T) {
	const first, second, password = "first-Zq81xk", "second-Vb27hw", "password-Kd95tr"
	basic := base64.StdEncoding.EncodeToString([]byte("puller:" + password))
	f := newFleet(t)
	f.addHosts("cp1", "w1")
	w1 := f.hosts["w1"]
	base := f.rollOut()
	installed := w1.files(false)

	f.item("token", "files: [{path: /etc/token, mode: '0644', from: {secret: {name: node, key: token}}}]")
	f.write("ContainerdConfig", "mirror", "registry: {configs: {r.example: {auth: {secretRef: {name: pull}}}}}")
	commit := f.push()
	f.await(v1alpha1.RolledOutCondition, "Frozen", "/etc/token", "has no Secret node")
	f.putSecret("node", map[string]string{"token": first, "other": "not named in Git"})
	f.putSecret("pull", map[string]string{"username": "puller", "password": password + "\n"})
	f.awaitRollout(commit)
	if hosts := w1.read("etc/containerd/certs.d/r.example/hosts.toml"); w1.read("etc/token") != first || !strings.Contains(hosts, `Authorization = ["Basic `+basic+`"]`) {
		t.Fatalf("the node has the token %q and the hosts.toml\n%s", w1.read("etc/token"), hosts)
	}
	shown := f.onShow(base, "nodeseal")

	// A new value rolls out in turns. A change that leaves the value alone costs nothing.
	mark := f.turns.mark()
	f.putSecret("node", map[string]string{"token": first, "other": "changed"})
	f.idle()
	f.putSecret("node", map[string]string{"token": second})
	f.eventually("the worker has the new value", func() bool { return w1.read("etc/token") == second })
	f.awaitRollout(commit)
	f.wantTurns(mark, "cp1", "w1")
	f.eventually("the agent can read the two values in use, and no more", func() bool {
		values := w1.readable()
		return len(values) == 2 && containsAll(strings.Join(values, " "), second, basic)
	})

	// A repair takes the value from the journal, which only root can read.
	w1.agent.Kill()
	w1.write("etc/token", "damaged")
	shown += w1.agent.Tail(1 << 20)
	w1.startAgent()
	f.eventually("the file is repaired", func() bool { return w1.read("etc/token") == second })
	if info, err := os.Stat(filepath.Join(w1.root, "var/lib/nodeseal/journal.json")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the journal: %v, %v", info, err)
	}

	shown += f.onShow(base, "nodeseal")
	if !containsAll(shown, "kind: NodeConfigRevision", "kind: Event", "taking a turn", "key token of Secret node") {
		t.Errorf("the search lacks revisions, events, logs or plans:\n%s", shown)
	}
	for _, value := range []string{first, second, password, basic} {
		if strings.Contains(shown, value) || strings.Contains(shown, base64.RawStdEncoding.EncodeToString([]byte(value))[:12]) {
			t.Errorf("%q is on show", value)
		}
	}

	f.item("token", "files: [{path: /etc/token, from: {secret: {name: signers, key: ana.pub}}}]")
	f.push()
	f.await(v1alpha1.RolledOutCondition, "Frozen", "Secret signers belongs to GitSource fleet")
	f.repo.Remove("fleet/token.yaml")
	f.repo.Remove("fleet/mirror.yaml")
	f.rollOut()
	f.eventually("the agent can read no Secret", func() bool { return len(w1.readable()) == 0 })
	if got := w1.files(false); got != installed {
		t.Errorf("the node has\n%s\nwant\n%s", got, installed)
	}
}

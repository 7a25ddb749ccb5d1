package controlplane_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// followManual runs the manual's commands for an upgrade on the node, and returns the folder that they give to kubeadm.
func (n node) followManual() string {
	n.Helper()
	manual, err := os.ReadFile("../../../../docs/controlplane.md")
	n.Must(err)
	_, section, _ := strings.Cut(string(manual), "## Upgrades and new nodes")
	_, block, _ := strings.Cut(section, "```sh\n")
	block, _, _ = strings.Cut(block, "```")
	const kubeadm = `kubeadm() { if [ "$1 $2 $3" = "upgrade node --patches" ]; then printf %s "$4"; fi; }` + "\n"
	script := kubeadm + strings.ReplaceAll(block, " /", ` "$0"/`)
	folder, err := exec.CommandContext(n.Context(), "sh", "-ec", script, n.Root).Output()
	if n.Must(err); len(folder) == 0 {
		n.Fatalf("the manual gives no patches to kubeadm upgrade node:\n%s", block)
	}
	return string(folder)
}

// generateKubelet has kubeadm write the kubelet's files with the patches that there are, and returns its keys.
func (n node) generateKubelet() keyfile.Doc {
	n.Helper()
	n.Write("/kubeadm.yaml", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.1}\n"+
		"nodeRegistration: {name: n1, criSocket: 'unix:///none'}\npatches: {directory: "+n.followManual()+"}\n"+
		"---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.0\n")
	out := n.TempDir()
	cmd := exec.CommandContext(n.Context(), n.kubeadm, "init", "phase", "kubelet-start", "--dry-run", "--config", n.At("/kubeadm.yaml"))
	cmd.Env = []string{"KUBEADM_INIT_DRYRUN_DIR=" + out}
	if said, err := cmd.CombinedOutput(); err != nil {
		n.Fatalf("kubeadm: %v\n%s", err, said)
	}
	for _, name := range []string{"config.yaml", "kubeadm-flags.env"} {
		found, _ := filepath.Glob(filepath.Join(out, "*", name))
		text, err := os.ReadFile(append(found, filepath.Join(out, name))[0])
		n.Must(err)
		n.Write("/var/lib/kubelet/"+name, string(text))
	}
	return n.kubeletKeys()
}

func (n node) kubeletKeys() keyfile.Doc {
	doc, err := keyfile.YAML.Parse([]byte(n.Read(desired.KubeletConfigPath)))
	n.Must(err)
	return doc
}

func TestKubeadmKeepsTheKubeletsKeysThroughOurPatch(t *testing.T) {
	n := newNode(t)
	changes := func(keys ...v1alpha1.KeyState) int {
		h, err := transaction.OpenFolder(n.Root)
		n.Must(err)
		defer h.Close()
		result, err := h.Apply(t.Context(), transaction.Request{ID: rand.Text(), State: v1alpha1.NodeState{Format: desired.Format, Kubelet: keys}})
		if n.Must(err); result.Outcome != transaction.Committed {
			t.Fatalf("%s: %s", result.Outcome, result.Message)
		}
		return len(result.Changes)
	}
	plain := n.generateKubelet()
	if changes(keyfile.Key("cluster.local", "clusterDomain")) > 0 {
		t.Error("a node that matches is changed")
	}
	keys := []v1alpha1.KeyState{
		keyfile.Key([]string{"10.0.0.53"}, "clusterDNS"), keyfile.Key("1Gi", "evictionHard", "memory.available"), keyfile.Key(200, "maxPods"),
	}
	changes(keys...)
	ours := n.kubeletKeys()
	if upgraded := n.generateKubelet(); !upgraded.Equal(ours) || changes(keys...) > 0 {
		t.Errorf("kubeadm writes %v, want %v and nothing to repair", upgraded, ours)
	}
	if changes(); !n.kubeletKeys().Equal(plain) || !n.generateKubelet().Equal(plain) {
		t.Errorf("after the removal the kubelet has %v", n.kubeletKeys())
	}
}

func TestTheManualsUpgradeWorksOnAWorkerWithNothingToPatch(t *testing.T) {
	n := newNode(t)
	n.Must(os.RemoveAll(n.At("/etc/kubernetes")))
	if keys := n.generateKubelet(); keys.Get("clusterDomain") != "cluster.local" {
		t.Errorf("kubeadm writes %v", keys)
	}
}

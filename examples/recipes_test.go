package examples_test

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/render"
)

const (
	kubeletFile = "var/lib/kubelet/config.yaml"
	apiServer   = "etc/kubernetes/manifests/kube-apiserver.yaml"
	leftOut     = "(left out)"
)

// kubeadmNode has the files of a control-plane node that the recipes rely on.
var kubeadmNode = map[string]string{
	kubeletFile:                   "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n",
	"etc/containerd/config.toml":  "version = 2\n",
	"etc/kubernetes/kubelet.conf": "",
	"etc/kubernetes/pki/ca.crt":   "",
	"usr/sbin/update-grub":        "",
	apiServer: `apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver
spec:
  containers:
  - command:
    - kube-apiserver
    - --authorization-mode=Node,RBAC
    name: kube-apiserver
`,
}

// recipes has, for each recipe, text that must land in files or be listed as left out in a folder.
var recipes = map[string]map[string]string{
	"cis-kubelet": {kubeletFile: "protectKernelDefaults: true", "etc/sysctl.d/99-zz-nodeseal.conf": "kernel.panic = 10"},
	"audit-log":   {apiServer: "--audit-policy-file=/etc/kubernetes/audit/policy.yaml", "etc/kubernetes/audit/policy.yaml": "kind: Policy"},
	"abac":        {apiServer: "--authorization-mode=Node,RBAC,ABAC", "etc/kubernetes/abac/policy.jsonl": `"readonly": true`},
	"private-mirror": {
		"etc/containerd/mirror-ca.crt": "the user's CA", "etc/containerd/config.toml": "config_path", leftOut: "mirror-auth",
	},
	"gvisor":         {"opt/gvisor.tar.bz2": "stand-in", "etc/containerd/config.toml": "io.containerd.runsc.v1", leftOut: "command of /opt/gvisor.tar.bz2"},
	"hugepages":      {kubeletFile: "cpuManagerPolicy: static", "etc/default/grub.d/zz-nodeseal.cfg": "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=1024"},
	"storage/debian": {"etc/modules-load.d/nodeseal.conf": "iscsi_tcp", leftOut: "open-iscsi"},
	"storage/redhat": {"etc/modules-load.d/nodeseal.conf": "iscsi_tcp", leftOut: "iscsi-initiator-utils"},
	"forbid-modules": {"etc/modprobe.d/00-nodeseal-blacklist.conf": "install dccp /bin/false"},
}

// tree returns the files beneath a folder, without Nodeseal's own.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || strings.HasPrefix("/"+name, desired.StateDir) {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

// stateOf renders an overlay of components for a node that they all select. Downloads are turned to loopback.
func stateOf(t *testing.T, components ...string) v1alpha1.NodeState {
	t.Helper()
	const download = "stand-in"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, download) }))
	t.Cleanup(server.Close)
	repo := fstest.MapFS{
		"files/mirror-ca.crt":     {Data: []byte("the user's CA")},
		"prod/kustomization.yaml": {Data: []byte("components: [../" + strings.Join(components, ", ../") + "]\n")},
	}
	pin := regexp.MustCompile(`url: https://\S+(\s+sha256: )[0-9a-f]{64}`)
	for name, text := range tree(t, "recipes") {
		repo[name] = &fstest.MapFile{Data: pin.ReplaceAll([]byte(text), fmt.Appendf(nil, `url: %s/a${1}"%x"`, server.URL, sha256.Sum256([]byte(download))))}
	}
	result, err := render.Build(t.Context(), repo, "prod", render.Options{})
	if err != nil || len(result.Warnings) > 0 {
		t.Fatalf("render: %v, %+v", err, result)
	}
	fleet, err := desired.Compile(result.Objects)
	if err != nil {
		t.Fatal(err)
	}
	desired := fleet.For(desired.Node{ControlPlane: true, Labels: map[string]string{"pool": "low-latency", "sandbox": "gvisor", "kubernetes.io/arch": "amd64"}})
	if desired.Err != nil {
		t.Fatal(desired.Err)
	}
	return desired.State
}

func applyAndRemove(t *testing.T, state v1alpha1.NodeState, want map[string]string) {
	t.Helper()
	root, node := t.TempDir(), fstest.MapFS{}
	for name, text := range kubeadmNode {
		node[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(root, node); err != nil {
		t.Fatal(err)
	}
	folder, err := transaction.OpenFolder(root)
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	apply := func(state v1alpha1.NodeState) transaction.Result {
		result, err := folder.Apply(t.Context(), transaction.Request{ID: rand.Text(), State: state})
		if err != nil || result.Outcome != transaction.Committed {
			t.Fatalf("apply: %v, %s", err, result.Message)
		}
		return result
	}
	result := apply(state)
	got := tree(t, root)
	got[leftOut] = strings.Join(result.LeftOut, "\n")
	for name, text := range want {
		if !strings.Contains(got[name], text) {
			t.Errorf("%s lacks %q:\n%s", name, text, got[name])
		}
	}
	apply(desired.Empty())
	if diff := cmp.Diff(kubeadmNode, tree(t, root)); diff != "" {
		t.Errorf("after removal (-want +got):\n%s", diff)
	}
}

func TestEachRecipeAppliesAndComesOffAgain(t *testing.T) {
	files := tree(t, "recipes")
	for name := range files {
		if dir := path.Dir(name); path.Base(name) == "kustomization.yaml" && dir != "storage/common" {
			t.Run(dir, func(t *testing.T) {
				if len(recipes[dir]) == 0 || !strings.Contains(files["README.md"], "]("+dir+")") {
					t.Fatal("it is missing from this test or from the README")
				}
				applyAndRemove(t, stateOf(t, dir), recipes[dir])
			})
		}
	}
}

func TestTheRecipesGoTogether(t *testing.T) {
	all := slices.DeleteFunc(slices.Sorted(maps.Keys(recipes)), func(name string) bool { return name == "storage/redhat" })
	want := map[string]string{}
	for _, name := range all {
		maps.Copy(want, recipes[name])
	}
	applyAndRemove(t, stateOf(t, all...), want)
}

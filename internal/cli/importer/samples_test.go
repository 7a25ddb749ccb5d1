package importer_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/importer"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/render"
)

// Real files of other systems may lie beside the checkout. They are not part of the repository.
const samples = "../../../../shared/samples"

// A sample says what must become of one real file.
type sample struct {
	// refusal is why it does not render as it is, if it is a manifest that does not.
	refusal string
	// notes are words that import must say, and host are texts that a worker must then have, by path.
	notes []string
	host  map[string]string
	// nothing says that import carries nothing over.
	nothing bool
}

const (
	kubeletFile = desired.KubeletConfigPath
	certsDir    = desired.RegistryDir + "/"
	capiRefusal = `"nodeseal import" converts`
)

var expectations = map[string]sample{
	"bke/kct-default.yaml": {notes: []string{"${maxPods} is no variable", "${EXPR:command} stays as written"}, host: map[string]string{
		kubeletFile: "syncFrequency: 1m0s", "/etc/kubernetes/test-kubelet-extra.conf": "maxPods: ${maxPods}\n",
		"/etc/systemd/system/kubelet.service.d/99-zz-nodeseal.conf": "ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=",
	}},
	"bke/cct-online.yaml": {host: map[string]string{
		desired.ContainerdConfigPath:                                `sandbox_image = "registry.k8s.io/pause:3.9"`,
		"/etc/systemd/system/containerd.service.d/10-override.conf": "TimeoutStopSec=90s",
	}},
	"bke/cct-offline.yaml": {host: map[string]string{certsDir + "quay.io/hosts.toml": `[host."https://deploy.bocloud.k8s:40443"]`}},

	"shturval/nci-generic-init-config.yaml": {
		refusal: "add sha256", notes: []string{"-connect 'repo.su:443'"},
		host: map[string]string{certsDir + "r.shturval.tech/hosts.toml": `[host."https://repo.su:443"]`},
	},
	"shturval/nci-init-capsm-worker.yaml": {
		refusal: "apiVersion is missing", notes: []string{"registries[0].license seems to hold a credential"},
		host: map[string]string{certsDir + "r.shturval.tech/hosts.toml": "Basic dXNlcjpleGFtcGxl"},
	},
	"shturval/nodeconfig.yaml": {refusal: "one node's state", notes: []string{"one node's state"}, nothing: true},

	"mco/containerruntimeconfig.yaml": {refusal: capiRefusal, notes: []string{"set-log-and-pid: it configures CRI-O", "set-additional-stores"}, nothing: true},
	"mco/kubeletconfig-loglevel.yaml": {refusal: capiRefusal, host: map[string]string{kubeletFile: "logging:\n  verbosity: 5\nmaxPods: 100\n"}},
	"mco/kubeletconfig-max-pods.yaml": {
		refusal: capiRefusal, notes: []string{"selected pools by custom-kubelet=small-pods"}, host: map[string]string{kubeletFile: "maxPods: 100"},
	},

	"capi/files-contentfrom.yaml": {
		refusal: "apiVersion is missing", notes: []string{"Secret has a variable"},
		host: map[string]string{"/etc/kubernetes/cloud.json": "{\n  \"cloud\": \"CustomCloud\"\n}\n"},
	},
	"capi/kubeadmconfigtemplate-kubelet-file.yaml": {
		refusal: capiRefusal, notes: []string{"joinConfiguration: only files"},
		host: map[string]string{"/etc/kubernetes/kubelet/config.yaml": "kubeReserved:\n  cpu: \"1\"\n"},
	},
	"capi/kubeadmconfigtemplate-patches.yaml": {
		refusal: capiRefusal, notes: []string{"only kubeadm reads a patch"},
		host: map[string]string{"/etc/kubernetes/patches/kubeletconfiguration0+strategic.json": `"nodefs.available": "10%",`},
	},
	"capi/platform9-file-entry.json": {
		refusal: "apiVersion is missing", host: map[string]string{certsDir + "10.10.8.7:80/hosts.toml": "server = \"http://10.10.8.7:80\"\n\n[host."},
	},

	"eks/kubelet-config.json": {notes: []string{"providerID: its value is one node's own"}, host: map[string]string{kubeletFile: "maxPods: 58"}},
	"k3s/config-v2.toml":      {notes: []string{"k3s and RKE2 write this file afresh"}},
	"github/web-flow.asc":     {notes: []string{"no format that import knows"}, nothing: true},

	"hosts/containerd-docs-all-keys.hosts.toml": {notes: []string{"give --registry"}, nothing: true},
	"hosts/containerd-docs-docker-mirror.hosts.toml": {notes: []string{"certificate files"}, host: map[string]string{
		certsDir + "docker.io/hosts.toml": "[host.\"https://public-mirror.example.com\"]\n  capabilities = [\"pull\"]\n\n[host.\"https://docker-mirror.internal\"]\n" +
			"  capabilities = [\"pull\",\"resolve\"]\n  ca = \"/etc/containerd/certs.d/docker.io/docker-mirror.crt\"\n",
	}},
	"hosts/k8s-sh-docker-io.hosts.toml": {notes: []string{"skip_verify of"}, host: map[string]string{certsDir + "docker.io/hosts.toml": `[host."http://10.107.234.44:8006"]`}},
}

func TestEverySampleRendersImportsOrIsRefusedWithTheReason(t *testing.T) {
	names, _ := fs.Glob(os.DirFS(samples), "*/*")
	if len(names) == 0 {
		t.Skip("no samples beside the checkout")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			data, err := os.ReadFile(filepath.Join(samples, name))
			must(t, err)
			want := expectations[name]
			overlay, err := importer.Convert(t.Context(), []importer.Input{{Name: name, Data: data}}, importer.Options{})
			must(t, err)
			for _, words := range want.notes {
				if notes := fmt.Sprint(overlay.LeftOut, overlay.Warnings); !strings.Contains(notes, words) {
					t.Errorf("import says %s, and not %q", notes, words)
				}
			}
			if len(overlay.Files) == 0 != want.nothing {
				t.Fatalf("import writes %d files, and leaves out %v", len(overlay.Files), overlay.LeftOut)
			}
			var objects []v1alpha1.Object
			if !want.nothing {
				objects, err = build(t, overlay.Contents())
				must(t, err)
				checkOnHost(t, name, string(data), stateOf(t, objects), want)
			}
			if dir := filepath.Dir(name); want.refusal != "" || dir == "bke" || dir == "shturval" {
				asItIs, err := build(t, map[string]string{"a.yaml": string(data)})
				if want.refusal == "" && (err != nil || !cmp.Equal(asItIs, objects)) || !strings.Contains(fmt.Sprint(err), want.refusal) {
					t.Errorf("as it is, it renders with %v, want %q and what import gives:\n%s", err, want.refusal, cmp.Diff(objects, asItIs))
				}
			}
		})
	}
}

func checkOnHost(t *testing.T, name, text string, state v1alpha1.NodeState, want sample) {
	for path, words := range want.host {
		root, _ := apply(t, state, "/etc/passwd", "root:x:0:0::/root:/bin/sh\netcd:x:9:9::/:/sbin/nologin\n", "/etc/group", "root:x:0:\netcd:x:9:\n")
		if got, _ := os.ReadFile(filepath.Join(root, path)); !strings.Contains(string(got), words) {
			t.Errorf("%s lacks %q:\n%s", path, words, got)
		}
	}
	path, format := kubeletFile, keyfile.YAML
	if strings.HasSuffix(name, ".toml") && !strings.HasSuffix(name, "hosts.toml") {
		path, format = desired.ContainerdConfigPath, keyfile.TOML
	} else if doc, _ := format.Parse([]byte(text)); doc.Text("kind") != "KubeletConfiguration" {
		if len(want.host) == 0 {
			t.Error("the test knows nothing to expect of this file")
		}
		return
	}
	// The node that a file came from is adopted, unless the file has keys in the tables of an older version.
	_, result := apply(t, state, path, text)
	if stale := strings.HasPrefix(text, "version = 4") && strings.Contains(text, "\n[grpc]"); len(result.Changes) > 0 != stale {
		t.Errorf("on its own node it changes %v", result.Changes)
	}
	// A node with a bare file of that version gets every key.
	doc, err := format.Parse([]byte(text))
	must(t, err)
	bare := fmt.Sprintf("version = %d\n", doc.Get("version"))
	if format == keyfile.YAML {
		bare = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
		delete(doc, "providerID")
	}
	root, _ := apply(t, state, path, bare)
	written, _ := os.ReadFile(filepath.Join(root, path))
	if got, err := format.Parse(written); err != nil || len(got.Keys()) < len(doc.Keys()) {
		t.Errorf("a bare file gets %d of %d keys, %v", len(got.Keys()), len(doc.Keys()), err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t *testing.T, contents map[string]string) ([]v1alpha1.Object, error) {
	repo := fstest.MapFS{}
	for name, text := range contents {
		repo[name] = &fstest.MapFile{Data: []byte(text)}
	}
	result, err := render.Build(t.Context(), repo, ".", render.Options{})
	if err != nil {
		return nil, err
	}
	return result.Objects, result.Refused()
}

// stateOf returns the state of a worker.
func stateOf(t *testing.T, objects []v1alpha1.Object) v1alpha1.NodeState {
	fleet, err := desired.Compile(objects)
	must(t, err)
	desired := fleet.For(desired.Node{Labels: map[string]string{"kubernetes.io/os": "linux", "custom-kubelet": "small-pods"}})
	must(t, desired.Err)
	return desired.State
}

// apply applies a state to a new folder, made from pairs of path and content.
func apply(t *testing.T, state v1alpha1.NodeState, pairs ...string) (root string, _ transaction.Result) {
	t.Helper()
	root = t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		must(t, os.MkdirAll(filepath.Dir(root+pairs[i]), 0o755))
		must(t, os.WriteFile(root+pairs[i], []byte(pairs[i+1]), 0o644))
	}
	// A sample may give a folder a mode with which only root could fill it, or clear it away.
	for i, f := range state.Files {
		if f.Kind == v1alpha1.FileDirectory {
			state.Files[i].Mode = ""
		}
	}
	state.Certificates = nil // they are fetched from real hosts
	h, err := transaction.OpenFolder(root)
	must(t, err)
	defer h.Close()
	result, err := h.Apply(t.Context(), transaction.Request{ID: rand.Text(), State: state})
	if must(t, err); result.Outcome != transaction.Committed {
		t.Fatalf("%s: %s", result.Outcome, result.Message)
	}
	return root, result
}

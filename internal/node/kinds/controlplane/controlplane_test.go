package controlplane_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	api       = "kube-apiserver"
	manifests = "/etc/kubernetes/manifests"
	manifest  = manifests + "/" + api + ".yaml"
	patches   = "/etc/kubernetes/patches"
)

// A node is a folder whose manifests the real kubeadm writes.
type node struct {
	*hosttest.Host
	kubeadm string
}

func newNode(t *testing.T) node {
	programs, err := sandbox.Kubernetes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	n := node{hosttest.New(t, manifests+"/.keep", ""), filepath.Join(programs, "kubeadm")}
	if _, err := os.Stat(n.kubeadm); err != nil {
		t.Skip("the Kubernetes programs come without kubeadm")
	}
	return n
}

// generate has kubeadm write a component's manifest, and returns the text.
func (n node) generate(component, version string, patched bool) string {
	n.Helper()
	config := "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.1}\n" +
		"nodeRegistration: {name: n1, criSocket: 'unix:///none'}\n"
	if patched {
		config += "patches: {directory: " + n.At(patches) + "}\n"
	}
	n.Write("/kubeadm.yaml", config+"---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: "+version+"\n")
	phase := []string{"control-plane", strings.TrimPrefix(component, "kube-")}
	if component == "etcd" {
		phase = []string{"etcd", "local"}
	}
	out := n.TempDir()
	cmd := exec.CommandContext(n.Context(), n.kubeadm, "init", "phase", phase[0], phase[1], "--dry-run", "--config", n.At("/kubeadm.yaml"))
	cmd.Env = []string{"KUBEADM_INIT_DRYRUN_DIR=" + out}
	if said, err := cmd.CombinedOutput(); err != nil {
		n.Fatalf("kubeadm: %v\n%s", err, said)
	}
	found, _ := filepath.Glob(filepath.Join(out, "*", component+".yaml"))
	text, err := os.ReadFile(append(found, filepath.Join(out, component+".yaml"))[0])
	n.Must(err)
	n.Write(manifests+"/"+component+".yaml", string(text))
	return string(text)
}

func (n node) try(s v1alpha1.KubeadmState) transaction.Result {
	n.Helper()
	h, err := transaction.OpenFolder(n.Root)
	n.Must(err)
	defer h.Close()
	result, err := h.Apply(n.Context(), transaction.Request{ID: rand.Text(), State: v1alpha1.NodeState{Format: desired.Format, KubeadmState: s}})
	n.Must(err)
	return result
}

func (n node) apply(s v1alpha1.KubeadmState) transaction.Result {
	n.Helper()
	result := n.try(s)
	if again := n.try(s); result.Outcome != transaction.Committed || len(again.Changes) > 0 {
		n.Fatalf("%s: %s; a second time: %+v", result.Outcome, result.Message, again)
	}
	return result
}

func (n node) flag(name string) []string {
	doc, err := keyfile.Pod.Parse([]byte(n.Read(manifest)))
	n.Must(err)
	return keyfile.Words(doc.Get(keyfile.PodFlags, name))
}

func (n node) has(file, want string) {
	n.Helper()
	if diff := cmp.Diff(want, n.Read(file)); diff != "" {
		n.Errorf("%s (-want +got):\n%s", file, diff)
	}
}

func arg(name string, values ...string) v1alpha1.ComponentArgState {
	return v1alpha1.ComponentArgState{Component: api, Name: name, Values: values}
}

func args(all ...v1alpha1.ComponentArgState) v1alpha1.KubeadmState {
	return v1alpha1.KubeadmState{ComponentArgs: all}
}

func abac() v1alpha1.KubeadmState {
	s := args(arg("authorization-mode", "Node,RBAC,ABAC"), arg("authorization-policy-file", "/etc/abac/policy"))
	s.ComponentVolumes = []v1alpha1.ComponentVolumeState{{Component: api, Name: "abac", HostPath: "/srv/abac", MountPath: "/etc/abac", ReadOnly: true}}
	return s
}

func TestOnlyOurLinesChangeAndRemovalRestoresTheBytes(t *testing.T) {
	n := newNode(t)
	original := "# edited by hand\n" + n.generate(api, "v1.34.0", false)
	n.Write(manifest, original)
	if got := n.apply(abac()).Message; !strings.Contains(got, "kube-apiserver --authorization-mode") {
		t.Errorf("the result says %q", got)
	}
	n.has(manifest, strings.NewReplacer(
		"=Node,RBAC\n", "=Node,RBAC,ABAC\n",
		"    image: ", "    - --authorization-policy-file=/etc/abac/policy\n    image: ",
		"  hostNetwork: ", "    - mountPath: /etc/abac\n      name: abac\n      readOnly: true\n  hostNetwork: ",
		"status: {}", "  - hostPath:\n      path: /srv/abac\n    name: abac\nstatus: {}",
	).Replace(original))
	if entries, _ := os.ReadDir(n.At(manifests)); len(entries) != 2 {
		t.Errorf("the manifests' folder holds %v", entries)
	}
	n.apply(args())
	n.has(manifest, original)
	if _, err := os.Stat(n.At(patches)); err == nil {
		t.Error("the patches are still there")
	}
}

func TestFlagsReturnAfterAnUpgradeAndTheNewImageStays(t *testing.T) {
	for _, patched := range []bool{false, true} {
		t.Run(fmt.Sprint("patched=", patched), func(t *testing.T) {
			n := newNode(t)
			upgraded := n.generate(api, "v1.34.1", false)
			n.generate(api, "v1.34.0", false)
			n.apply(abac())
			want := strings.ReplaceAll(n.Read(manifest), "v1.34.0", "v1.34.1")
			if text := n.generate(api, "v1.34.1", patched); patched {
				want = text // in another order, which is no reason to restart
			}
			if result := n.apply(abac()); patched == (len(result.Changes) > 0) {
				t.Errorf("the repair changes %+v", result.Changes)
			}
			n.has(manifest, want)
			n.apply(args())
			got, _ := keyfile.Pod.Parse([]byte(n.Read(manifest)))
			if plain, _ := keyfile.Pod.Parse([]byte(upgraded)); !got.Equal(plain) {
				t.Errorf("after the removal:\n%s", cmp.Diff(plain, got))
			}
		})
	}
}

func TestAValueThatKubeadmHasChangedBecomesTheOriginal(t *testing.T) {
	n := newNode(t)
	n.Write(manifest, strings.Replace(n.generate(api, "v1.34.0", false), "--allow-privileged=true", "--allow-privileged=1", 1))
	s := args(arg("allow-privileged", "false"))
	n.apply(s)
	n.generate(api, "v1.34.1", true)
	for _, c := range []struct {
		state v1alpha1.KubeadmState
		want  string
	}{{s, "--allow-privileged=false"}, {args(), "--allow-privileged=true"}} {
		if n.apply(c.state); !slices.Equal(n.flag("allow-privileged"), []string{c.want}) {
			t.Errorf("got %q, want %s", n.flag("allow-privileged"), c.want)
		}
	}
}

func TestKubeadmMakesTheSameOfOurPatchesForEveryComponent(t *testing.T) {
	n := newNode(t)
	s := args(arg("enable-bootstrap-token-auth"), arg("service-account-issuer", "https://b", "https://a"), arg("oidc-username-prefix", ""))
	s.ComponentVolumes = []v1alpha1.ComponentVolumeState{{Component: api, Name: "ca-certs", HostPath: "/srv/certs", MountPath: "/certs"}}
	for _, component := range desired.Components {
		n.generate(component, "v1.34.0", false)
		for _, name := range []string{"bind-address", "snapshot-count"} {
			s.ComponentArgs = append(s.ComponentArgs, v1alpha1.ComponentArgState{Component: component, Name: name, Values: []string{"1"}})
		}
	}
	n.apply(s)
	if got := n.flag("service-account-issuer"); !slices.Equal(got, []string{"--service-account-issuer=https://b", "--service-account-issuer=https://a"}) ||
		n.flag("enable-bootstrap-token-auth") != nil {
		t.Errorf("the manifest is\n%s", n.Read(manifest))
	}
	for _, component := range desired.Components {
		n.generate(component, "v1.34.0", true)
	}
	if result := n.try(s); result.Outcome != transaction.Committed || len(result.Changes) > 0 {
		t.Errorf("after kubeadm: %+v\n%s", result, n.Read(manifest))
	}
}

func TestANodeWithNoManifestGetsPatchesForItsJoin(t *testing.T) {
	n := newNode(t)
	n.apply(abac())
	if entries, _ := os.ReadDir(n.At(manifests)); len(entries) != 1 {
		t.Errorf("the manifests' folder holds %v", entries)
	}
	joined := n.generate(api, "v1.34.0", true)
	if got := n.flag("authorization-mode"); !slices.Equal(got, []string{"--authorization-mode=Node,RBAC,ABAC"}) {
		t.Errorf("kubeadm gives %q", got)
	}
	n.apply(abac())
	n.has(manifest, joined)
}

func TestAKeptFlagStaysInTheManifestAndThePatches(t *testing.T) {
	n := newNode(t)
	n.generate(api, "v1.34.0", false)
	kept, keptOut := arg("encryption-provider-config", "/etc/encryption"), arg("authorization-mode")
	kept.Keep, keptOut.Keep = true, true
	n.apply(args(keptOut, kept, arg("v", "2")))
	n.apply(args())
	check := func(when string) {
		if len(n.flag(kept.Name)) != 1 || n.flag(keptOut.Name) != nil || n.flag("v") != nil {
			t.Errorf("%s the manifest is\n%s", when, n.Read(manifest))
		}
	}
	check("after the removal")
	n.generate(api, "v1.34.1", true)
	check("after an upgrade")

	n.generate(api, "v1.34.1", false)
	n.apply(args())
	if _, err := os.Stat(n.At(patches)); err == nil || n.flag(kept.Name) != nil {
		t.Error("the flag is still ours after someone took it out")
	}
}

func TestAValueStaysOneArgument(t *testing.T) {
	n := newNode(t)
	n.generate(api, "v1.34.0", false)
	s := args(arg("x", "a\n    - --anonymous-auth=true\n---\n", `"q" \ 'r' %s #c: d`, "$(HOME) $$", "a$b"))
	want := []string{"--x=a\n    - --anonymous-auth=true\n---\n", `--x="q" \ 'r' %s #c: d`, "--x=$$(HOME) $$$$", "--x=a$b"}
	n.apply(s)
	for _, by := range []string{"us", "kubeadm"} {
		if got := n.flag("x"); !slices.Equal(got, want) || n.flag("anonymous-auth") != nil {
			t.Errorf("written by %s: %q", by, got)
		}
		n.generate(api, "v1.34.0", true)
	}
}

const byHand = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "kube-apiserver"}, "spec": {
"volumes": [{"name": "pki", "hostPath": {"path": "/pki", "type": "Directory"}}],
"containers": [{"name": "sidecar"}, {"name": "kube-apiserver", "command": ["/bin/kube-apiserver", "--v", "2"], "args": ["--profiling=false"],
"volumeMounts": [{"name": "pki", "mountPath": "/pki", "readOnly": false}]}]}}`

func TestAManifestWrittenByHandIsAdoptedAndChanged(t *testing.T) {
	n := node{Host: hosttest.New(t, manifest, byHand)}
	s := args(arg("profiling", "false"), arg("v", "2"))
	s.ComponentVolumes = []v1alpha1.ComponentVolumeState{{Component: api, Name: "pki", HostPath: "/pki", MountPath: "/pki"}}
	n.apply(s)
	n.has(manifest, byHand)
	n.apply(args(arg("profiling", "true"), arg("v", "3")))
	if got := slices.Concat(n.flag("profiling"), n.flag("v")); !slices.Equal(got, []string{"--profiling=true", "--v=3"}) {
		t.Errorf("flags = %q", got)
	}
	n.apply(args())
	n.has(manifest, byHand)
}

func TestWhatCouldNotWorkIsRefused(t *testing.T) {
	clash := v1alpha1.KubeadmState{ComponentVolumes: []v1alpha1.ComponentVolumeState{{Component: api, Name: "other", HostPath: "/a", MountPath: "/pki"}}}
	for _, c := range []struct {
		file, content string
		state         v1alpha1.KubeadmState
		want          string
	}{
		{manifest + ".bak", byHand, abac(), "kube-apiserver.yaml.bak also defines the pod"},
		{manifest, strings.Replace(byHand, "/bin/kube-apiserver", "sh", 1), abac(), "is not as kubeadm writes it"},
		{manifest, "spec: [", abac(), "not valid YAML"},
		{manifest, byHand, clash, "both the volumes other and pki at /pki"},
	} {
		n := node{Host: hosttest.New(t, manifest, byHand, c.file, c.content)}
		if result := n.try(c.state); result.Outcome != transaction.Refused || !strings.Contains(result.Message, c.want) {
			t.Errorf("got %s: %s; want a refusal with %q", result.Outcome, result.Message, c.want)
		}
		n.has(c.file, c.content)
	}
}

func TestAChangedFileRestartsItsComponentOnlyWhereOneIsNeeded(t *testing.T) {
	policy := v1alpha1.NodeState{Files: []v1alpha1.FileState{{
		Path: "/srv/abac/policy", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Restart: []v1alpha1.UnitName{api, "etcd"}},
	}}}
	withFlags := policy
	withFlags.KubeadmState = abac()
	for name, c := range map[string]struct {
		files []string
		state v1alpha1.NodeState
		want  string
	}{
		"the file alone":       {[]string{manifest, byHand}, policy, "Restart [restart kube-apiserver]"},
		"with a new manifest":  {[]string{manifest, byHand}, withFlags, "Restart []"},
		"on a worker":          {nil, withFlags, " []"},
		"the file is the same": {[]string{manifest, byHand, "/srv/abac/policy", ""}, policy, " []"},
	} {
		h := hosttest.New(t, append(c.files, "/var/lib/kubelet/config.yaml", "staticPodPath: "+manifests)...)
		h.Units["kubelet.service"] = &hosttest.Unit{Active: true}
		plan, err := h.Plan(c.state)
		if got := fmt.Sprintf("%s %v", plan.Needs, plan.Steps); err != nil || got != c.want || len(plan.Restarts) > 0 {
			t.Errorf("%s: %q, %v, %v; want %q", name, got, plan.Restarts, err, c.want)
		}
	}
}

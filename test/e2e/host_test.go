package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

// host is a node whose real agent works on a directory.
type host struct {
	f           *fleet
	name        string
	root, token string
	agent       *sandbox.Process
}

const firstMOTD = "as installed"

var installedFiles = map[string]string{
	"etc/motd":                    firstMOTD,
	"etc/hostname":                "node",
	"etc/containerd/config.toml":  "version = 2\n\n[plugins.\"io.containerd.grpc.v1.cri\"]\n  sandbox_image = \"pause:1\" # pinned\n",
	"var/lib/kubelet/config.yaml": "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 110\n",
}

// addNode registers a Node. One whose name starts with "cp" is in the control plane.
func (f *fleet) addNode(name string, taints ...corev1.Taint) (token string) {
	node := &corev1.Node{ObjectMeta: named(name), Spec: corev1.NodeSpec{Taints: taints}}
	node.Labels = map[string]string{"kubernetes.io/hostname": name}
	if strings.HasPrefix(name, "cp") {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	f.must(f.admin.Create(f.Context(), node))
	return f.addAgentPod(name)
}

// addAgentPod returns the token of a node's agent.
func (f *fleet) addAgentPod(name string) string {
	token, err := f.cluster.PodToken(f.Context(), namespace, "nodeseal-agent", name)
	f.must(err)
	// The token's pod stands for the agent's, so a drain must take it for the DaemonSet's.
	var pods corev1.PodList
	f.must(f.admin.List(f.Context(), &pods, client.MatchingFields{"spec.nodeName": name}))
	f.patch(f.admin, &pods.Items[0], `{"metadata":{"ownerReferences":[{"apiVersion":"apps/v1","kind":"DaemonSet","name":"nodeseal-agent","uid":"1","controller":true}]}}`)
	return token
}

// addHosts adds nodes with real agents, and waits for their first report.
func (f *fleet) addHosts(names ...string) {
	for _, name := range names {
		f.addHost(name)
	}
	f.awaitReports(names...)
}

func (f *fleet) awaitReports(names ...string) {
	for _, name := range names {
		f.eventually(name+" has reported", func() bool { return len(get[v1alpha1.NodeConfig](f, name).Status.Conditions) > 0 })
	}
}

func (f *fleet) addHost(name string, taints ...corev1.Taint) *host {
	h := &host{f: f, name: name, root: f.TempDir(), token: f.addNode(name, taints...)}
	for path, content := range installedFiles {
		h.write(path, content)
	}
	h.startAgent()
	f.hosts[name] = h
	f.Cleanup(func() {
		if f.Failed() {
			f.Logf("the agent of %s:\n%s", name, h.agent.Tail(5))
		}
	})
	return h
}

func (h *host) startAgent() {
	h.agent = h.f.start(h.token, nil, "agent", "--node-name", h.name, "--root", h.root)
}

func (h *host) write(path, content string) {
	path = filepath.Join(h.root, path)
	h.f.must(os.MkdirAll(filepath.Dir(path), 0o755))
	h.f.must(os.WriteFile(path, []byte(content), 0o644))
}

// read returns a file's content, or "" if there is none.
func (h *host) read(path string) string {
	data, _ := os.ReadFile(filepath.Join(h.root, path))
	return string(data)
}

// files lists all but Nodeseal's own, with mode and content; withIdentity adds what any write changes.
func (h *host) files(withIdentity bool) string {
	var list strings.Builder
	h.f.must(filepath.Walk(h.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		path = strings.TrimPrefix(path, h.root)
		if path == "/var/lib/nodeseal" || path == "/run" {
			return filepath.SkipDir
		}
		fmt.Fprintf(&list, "%s %v %q\n", path, info.Mode(), h.read(path))
		if withIdentity && !info.IsDir() {
			fmt.Fprintln(&list, info.Sys().(*syscall.Stat_t).Ino, info.ModTime())
		}
		return nil
	}))
	return list.String()
}

func (f *fleet) motdOf(name string) string {
	if agent, isScripted := f.agents[name]; isScripted {
		return cmp.Or(agent.Host().File("/etc/motd"), firstMOTD)
	}
	return f.hosts[name].read("etc/motd")
}

func (f *fleet) wantMOTD(want string, names ...string) {
	f.Helper()
	for _, name := range names {
		if got := f.motdOf(name); got != want {
			f.Errorf("%s has the motd %q, want %q", name, got, want)
		}
	}
}

func (f *fleet) awaitMOTD(want string, names ...string) {
	f.Helper()
	for _, name := range names {
		f.eventually(fmt.Sprintf("%s has the motd %q", name, want), func() bool { return f.motdOf(name) == want })
	}
}

// setReady changes a Node's Ready condition, as the node controller would.
func (f *fleet) setReady(name string, ready bool) {
	status := corev1.ConditionUnknown
	if ready {
		status = corev1.ConditionTrue
	}
	node := get[corev1.Node](f, name)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(time.Now())}}
	f.must(f.admin.Status().Update(f.Context(), node))
}

// die takes a node down, agent and all.
func (h *host) die() {
	h.agent.Kill()
	h.f.setReady(h.name, false)
}

func (h *host) revive() {
	h.startAgent()
	h.f.setReady(h.name, true)
}

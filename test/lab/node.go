//go:build linux

package lab

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/nodeseal/nodeseal/test/lab/internal/cluster"
)

// A Node is one of the lab's machines. Its methods work while the API server is down, unless they say otherwise.
type Node struct {
	Name string
	IP   string

	lab *Lab
}

// Node returns the node with a name from n1 to n9.
func (l *Lab) Node(name string) *Node {
	return &Node{Name: name, IP: cluster.NodeIP(name), lab: l}
}

// AddNode joins the new worker n4 with "kubeadm join", and returns once it is Ready. It is removed when the test ends.
func (l *Lab) AddNode(taints ...corev1.Taint) *Node {
	l.t.Helper()
	n := l.Node("n4")
	l.cleanup(n.Remove)
	l.check(l.cluster.Join(l.ctx, n.Name, taints...))
	return n
}

// Remove destroys a node that AddNode made, and deletes its Node.
func (n *Node) Remove() {
	n.lab.t.Helper()
	n.lab.check(n.lab.cluster.Remove(n.lab.ctx, n.Name))
}

// Run runs a shell script as root and returns its standard output, trimmed.
func (n *Node) Run(script string) string {
	n.lab.t.Helper()
	out, err := n.Try(script)
	n.lab.check(err)
	return out
}

// Try is Run for a script that may fail.
func (n *Node) Try(script string) (string, error) {
	out, err := n.lab.cluster.Run(n.lab.ctx, n.Name, nil, "sh", "-ec", script)
	return strings.TrimSpace(out), err
}

// ReadFile returns a file's content, byte for byte.
func (n *Node) ReadFile(path string) string {
	n.lab.t.Helper()
	out, err := n.lab.cluster.Run(n.lab.ctx, n.Name, nil, "cat", "--", path)
	n.lab.check(err)
	return out
}

// Exists reports whether there is anything at path.
func (n *Node) Exists(path string) bool {
	n.lab.t.Helper()
	out, err := n.lab.cluster.Run(n.lab.ctx, n.Name, nil, "sh", "-c", `if [ -e "$0" ] || [ -L "$0" ]; then echo yes; fi`, path)
	n.lab.check(err)
	return out != ""
}

// WriteFile replaces a file, making its folders. It is up to the test to undo that.
func (n *Node) WriteFile(path, content string, mode fs.FileMode) {
	n.lab.t.Helper()
	_, err := n.lab.cluster.Run(n.lab.ctx, n.Name, strings.NewReader(content), "install", "-D", fmt.Sprintf("--mode=%o", mode.Perm()), "/dev/stdin", path)
	n.lab.check(err)
}

// Invocation returns an id that changes each time a systemd unit starts.
func (n *Node) Invocation(unit string) string {
	n.lab.t.Helper()
	id := n.Run("systemctl show --value --property=InvocationID " + unit)
	if id == "" {
		n.lab.t.Fatalf("%s has not started on %s", unit, n.Name)
	}
	return id
}

// KubeletConfig returns the running kubelet's configuration, through the API server.
func (n *Node) KubeletConfig() kubeletv1beta1.KubeletConfiguration {
	n.lab.t.Helper()
	var configz struct {
		Config kubeletv1beta1.KubeletConfiguration `json:"kubeletconfig"`
	}
	n.lab.Eventually(func() error {
		data, err := n.lab.Clientset.CoreV1().RESTClient().Get().AbsPath("/api/v1/nodes", n.Name, "proxy/configz").DoRaw(n.lab.ctx)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, &configz)
	})
	return configz.Config
}

// BootID returns the id of the present boot.
func (n *Node) BootID() string {
	n.lab.t.Helper()
	id, err := n.lab.cluster.BootID(n.lab.ctx, n.Name)
	n.lab.check(err)
	return id
}

// Reboot runs "systemctl reboot" and returns when systemd has started again.
func (n *Node) Reboot() {
	n.lab.t.Helper()
	old := n.BootID()
	_, rebootErr := n.Try("systemctl reboot") // the shutdown may kill it first
	n.lab.Eventually(func() error {
		id, err := n.lab.cluster.BootID(n.lab.ctx, n.Name)
		if id == old {
			return fmt.Errorf("%s has not rebooted (systemctl: %v)", n.Name, rebootErr) //nolint:errorlint // it may be nil
		}
		return err
	})
	n.lab.check(n.lab.cluster.WaitBooted(n.lab.ctx, n.Name))
}

// CutPower kills everything on the node at once. If the test ends with the power off, the node is booted.
func (n *Node) CutPower() {
	n.lab.t.Helper()
	n.lab.t.Cleanup(func() {
		if n.lab.cluster.HasDisk(n.Name) {
			n.Boot()
			n.WaitReady()
		}
	})
	n.lab.check(n.lab.cluster.CutPower(n.lab.ctx, n.Name))
}

// Boot restores the power and returns when systemd has started.
func (n *Node) Boot() {
	n.lab.t.Helper()
	n.lab.check(n.lab.cluster.Boot(n.lab.ctx, n.Name))
}

// WaitReady waits until the API server has the Node as Ready in its present boot.
func (n *Node) WaitReady() {
	n.lab.t.Helper()
	n.lab.check(n.lab.cluster.WaitReady(n.lab.ctx, n.Name))
}

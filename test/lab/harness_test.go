//go:build lab

package lab

import (
	"io"
	"net/http"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestHarnessBootsKeepTheDiskAndResetTheKernel(t *testing.T) {
	l := UseNodes(t)
	node := l.Workers[1]
	const file, key = "/var/tmp/kept/file", "/proc/sys/net/ipv4/tcp_keepalive_time"
	node.WriteFile(file, " two\nlines\n", 0o600)
	defer node.Run("rm -r /var/tmp/kept")
	atBoot := node.ReadFile(key)

	for how, restart := range map[string]func(){"reboot": node.Reboot, "power cut": func() { node.CutPower(); node.Boot() }} {
		boot := node.BootID()
		node.Run("echo 4321 >" + key)
		restart()
		node.WaitReady()
		if node.BootID() == boot {
			t.Errorf("the boot id is the same after a %s", how)
		}
		if got := node.ReadFile(file); got != " two\nlines\n" {
			t.Errorf("after a %s the file holds %q", how, got)
		}
		if got := node.ReadFile(key); got != atBoot {
			t.Errorf("after a %s %s is %q, want %q", how, key, got, atBoot)
		}
	}
	if got := node.KubeletConfig().MaxPods; got != 110 {
		t.Errorf("maxPods = %d, want kubelet's default", got)
	}
}

func TestHarnessNodesReachTheHubAndNothingElse(t *testing.T) {
	l := UseNodes(t)
	address := l.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	if got := l.Workers[0].Run("curl -sS http://" + address); got != "hello" {
		t.Errorf("the node got %q", got)
	}
	response, err := (&http.Client{Transport: l.Transport()}).Get("http://" + address)
	l.check(err)
	response.Body.Close()
	if routes, err := l.cluster.InHub(l.ctx, "ip", "route", "show", "default").Output(); err != nil || len(routes) > 0 {
		t.Errorf("the hub's default routes: %s, %v; want none", routes, err)
	}
}

func TestHarnessAddsAndRemovesANode(t *testing.T) {
	l := UseNodes(t)
	taint := corev1.Taint{Key: "example.com/new", Effect: corev1.TaintEffectNoSchedule}
	added := l.AddNode(taint)
	node, err := l.Clientset.CoreV1().Nodes().Get(l.ctx, added.Name, metav1.GetOptions{})
	l.check(err)
	if len(node.Spec.Taints) == 0 || !node.Spec.Taints[0].MatchTaint(&taint) {
		t.Errorf("taints = %v, want %v first", node.Spec.Taints, taint)
	}
	added.Remove()
	if _, err := os.Stat(l.cluster.Path("nodes", added.Name)); err == nil {
		t.Error("the node's disk is still there")
	}
	if got := l.Kubectl("get", "nodes", "--output=name"); got != "node/n1\nnode/n2\nnode/n3" {
		t.Errorf("nodes = %q", got)
	}
}

//go:build lab

package lab

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	apiManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	// apiProcess prints the id and the arguments of the running API server.
	apiProcess = "pgrep -a '^kube-apiserver$'"
)

// useControlPlane is Use for a scenario that restarts the API server. The controller manager and the
// scheduler exit each time, and the kubelet would keep them waiting for minutes in the next scenario.
func useControlPlane(t *testing.T) (*Lab, *Node) {
	l := Use(t)
	l.cleanup(func() {
		l.resetFleet()
		l.ControlPlane.Run("systemctl restart kubelet")
		l.ControlPlane.await("pgrep '^kube-scheduler$'; pgrep ^kube-controller")
	})
	return l, l.ControlPlane
}

// abacScenario has the API server use a policy file. It selects the workers too, which have no manifest.
func abacScenario(modes, policy, more string) Files {
	return nodeScenario(nodeItem(fmt.Sprintf(`
files: [{path: /etc/abac/policy.jsonl, content: %q, onchange: {restart: [kube-apiserver]}}]
controlplane:
  apiserver:
    args:
    - {name: authorization-mode, value: %q}
    - {name: authorization-policy-file, value: /policies/policy.jsonl}
    volumes: [{name: abac, hostpath: /etc/abac, mountpath: /policies, readonly: true}]
%s`, policy, modes, more)))
}

func abacPolicy(spec string) string {
	return `{"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"readonly": true, ` + spec + "}}\n"
}

// expectPodReaders checks which of alice and bob may list pods.
func expectPodReaders(l *Lab, want ...string) {
	l.t.Helper()
	for _, user := range []string{"alice", "bob"} {
		out, err := l.TryKubectl("get", "--raw=/api/v1/namespaces/default/pods", "--as="+user)
		if may := slices.Contains(want, user); may && err != nil || !may && !strings.Contains(fmt.Sprint(out, err), "Forbidden") {
			l.t.Errorf("%s lists pods: %v; the readers should be %q", user, err, want)
		}
	}
}

// awaitRollback waits until the control plane has undone a change for a cause, and the source says so.
func awaitRollback(l *Lab, cause string) {
	l.t.Helper()
	l.ControlPlane.awaitStatus(cause)
	_, message := l.WaitReason(v1alpha1.RolledBackReason)
	l.t.Log(message)
	l.WaitSource(v1alpha1.RolledOutCondition, "False", l.ControlPlane.Name)
}

// awaitRepair waits until the control plane has ended a turn after the given one, and is ready.
func awaitRepair(l *Lab, turn int64) {
	l.t.Helper()
	l.Eventually(func() error {
		if s := l.ControlPlane.NodeConfig().Status; s.Turn <= turn || !s.Ready {
			return fmt.Errorf("no repair has ended: %s", rig.Describe(s.Conditions))
		}
		return nil
	})
}

func TestControlPlaneABACOutlastsKubeadmAndIsUndone(t *testing.T) {
	l, n := useControlPlane(t)
	original := n.ReadFile(apiManifest)
	withPolicy := func(policy string) Files {
		return abacScenario("Node,RBAC,ABAC", policy, `
  scheduler: {args: [{name: vmodule, value: 'a$(b) "%s$$=1'}]}
  controllermanager: {args: [{name: controllers, values: ["*", bootstrapsigner]}]}
  etcd: {args: [{name: snapshot-count, value: 5000}]}`)
	}
	reader := func(user string) Files {
		return withPolicy(abacPolicy(`"user": "` + user + `", "namespace": "*", "resource": "pods"`))
	}
	expectPodReaders(l)
	l.RollOut("Let alice read pods", reader("alice"))
	expectPodReaders(l, "alice")
	n.expect(`xargs -0 -n1 </proc/$(pgrep '^kube-scheduler$')/cmdline | grep vmodule`, `--vmodule=a$(b) "%s$$=1`)
	n.expect("pgrep -a '^(etcd|kube-controller)' | grep -Eo -- '--(snapshot-count|controllers)=[^ ]*' | sort | paste -s",
		"--controllers=*\t--controllers=bootstrapsigner\t--snapshot-count=5000")
	l.Workers[0].expect("ls /etc/kubernetes/manifests", "")

	ours := n.ReadFile(apiManifest)
	l.RollOut("Let bob read them instead", reader("bob"))
	expectPodReaders(l, "bob")
	if n.ReadFile(apiManifest) != ours {
		t.Error("a restart changed the manifest")
	}

	broken := l.Commit("Break the policy", withPolicy("{"))
	awaitRollback(l, "kube-apiserver keeps crashing")
	expectPodReaders(l, "bob")
	l.WaitRolledOut(l.Revert(broken))

	// This is what an upgrade does that is not given our patches.
	image, turn := n.Run("grep -o 'lab.invalid/.*' "+apiManifest), n.NodeConfig().Status.Turn
	newImage := strings.NewReplacer("lab.invalid/", "new.invalid/").Replace
	l.cleanup(func() {
		process := n.Run(apiProcess)
		n.Run("sed s/new.invalid/lab.invalid/ " + apiManifest + " >/etc/kubernetes/next; mv /etc/kubernetes/next " + apiManifest + "; chmod 600 " + apiManifest)
		n.await("now=$(" + apiProcess + "); [ ${now%% *} != " + strings.Fields(process)[0] + " ]; curl -skf https://127.0.0.1:6443/readyz")
	})
	n.Run("ctr -n k8s.io images tag --force " + image + " " + newImage(image) +
		"; sed s/lab.invalid/new.invalid/ /root/kubeadm.yaml >/run/upgrade.yaml; kubeadm init phase control-plane apiserver --config /run/upgrade.yaml")
	awaitRepair(l, turn)
	expectPodReaders(l, "bob")
	if got := n.ReadFile(apiManifest); got != newImage(ours) {
		t.Errorf("after kubeadm and the repair, the manifest is\n%s", got)
	}

	l.RollOut("Remove ABAC", Files{"scenario.yaml": ""})
	expectPodReaders(l)
	if got := n.ReadFile(apiManifest); got != newImage(original) || n.Exists("/etc/abac") || n.Exists("/etc/kubernetes/patches") {
		t.Errorf("files are left, or the manifest is not kubeadm's:\n%s", got)
	}
	n.expect("ls /etc/kubernetes/manifests | xargs", "etcd.yaml kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml")
}

func TestControlPlaneUndoesWhatBreaksTheAPIServer(t *testing.T) {
	l, n := useControlPlane(t)
	original := n.ReadFile(apiManifest)
	for _, c := range []struct {
		files Files
		cause string
	}{
		{nodeScenario(nodeItem("controlplane: {apiserver: {args: [{name: no-such-flag, value: x}]}}")), "refuses its flags: unknown flag: --no-such-flag"},
		{abacScenario("ABAC", abacPolicy(`"group": "system:unauthenticated", "nonResourcePath": "*"`), ""), "the API server locks out the user of"},
	} {
		l.Commit("Break the API server", c.files)
		awaitRollback(l, c.cause)
		l.Kubectl("get", "nodes")
		if process := n.Run(apiProcess); n.ReadFile(apiManifest) != original || !strings.Contains(process, " --authorization-mode=Node,RBAC ") {
			t.Errorf("the manifest is not as it was, or the server is not: %s", process)
		}
		for _, node := range l.Nodes {
			if node.Exists("/etc/kubernetes/patches") || node.Exists("/etc/abac") {
				t.Errorf("%s has files of the change", node.Name)
			}
		}
	}
}

func TestControlPlaneCertificatesAreRenewedOnceWhenDue(t *testing.T) {
	l, n := useControlPlane(t)
	const (
		certificates = "cd /etc/kubernetes; sha256sum admin.conf scheduler.conf controller-manager.conf pki/api*.crt pki/*client.crt pki/etcd/[hps]*.crt"
		processes    = "pgrep '^(etcd|kube-apiserver|kube-controller|kube-scheduler)'"
	)
	footprint := func() []string { return strings.Split(n.Run(certificates+"; "+processes), "\n") }
	before := footprint()
	l.RollOut("Renew certificates a month ahead", nodeScenario(nodeItem("kubecerts: {renewbefore: 720h}")))
	if now := footprint(); !slices.Equal(now[:4], before[:4]) {
		t.Errorf("certificates that were not due have changed: %q", now)
	}

	// The lab has no clock to move, so one certificate is made to expire soon.
	turn := n.NodeConfig().Status.Turn
	n.Run("sed '/^kind: ClusterConfiguration/a certificateValidityPeriod: 100h' /root/kubeadm.yaml >/run/short.yaml; kubeadm certs renew apiserver --config /run/short.yaml")
	awaitRepair(l, turn)
	t.Log(n.Run("journalctl -o cat -u nodeseal-transaction -n 3"))
	renewed := footprint()
	for _, line := range renewed {
		if slices.Contains(before, line) {
			t.Errorf("not renewed or restarted: %s", line)
		}
	}
	served := "openssl s_client -connect 127.0.0.1:6443 </dev/null 2>/dev/null | openssl x509 -checkend 30000000 -noout"
	n.Run(served + "; kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes")

	l.RollOut("Ask for more than a certificate lasts", nodeScenario(nodeItem("kubecerts: {renewbefore: 20000h}")))
	l.RollOut("Stop renewing", Files{"scenario.yaml": ""})
	if now := footprint(); !slices.Equal(now[:4], renewed[:4]) {
		t.Errorf("the certificates have changed again: %q", now)
	}
}

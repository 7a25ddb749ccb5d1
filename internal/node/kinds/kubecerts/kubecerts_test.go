package kubecerts_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const pki = "/etc/kubernetes/pki"

// A node has certificates from the real kubeadm, and no kubelet. The lab shows kubeconfigs and restarts.
type node struct {
	*hosttest.Host
	program string
}

// newNode makes certificates that last for the given time. Renewed ones last a year.
func newNode(t *testing.T, validity string) node {
	programs, err := sandbox.Kubernetes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	n := node{program: filepath.Join(programs, "kubeadm"), Host: hosttest.New(t, "/etc/kubernetes/manifests/kube-apiserver.yaml",
		"{metadata: {name: kube-apiserver}, spec: {containers: [{name: kube-apiserver, command: [kube-apiserver]}]}}")}
	if _, err := os.Stat(n.program); err != nil {
		t.Skip("the Kubernetes programs come without kubeadm")
	}
	n.Must(n.kubeadm(validity, "init", "phase", "certs", "all"))
	n.Install("kubeadm", func(args ...string) (string, error) { return "", n.kubeadm("8760h", args[:3]...) })
	return n
}

// kubeadm runs with a configuration file, and so asks no cluster.
func (n node) kubeadm(validity string, args ...string) error {
	n.Write("/kubeadm.yaml", `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {name: n1, criSocket: "unix:///none"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0
encryptionAlgorithm: ECDSA-P256
certificatesDir: `+n.At(pki)+"\ncertificateValidityPeriod: "+validity+"\n")
	if said, err := exec.CommandContext(n.Context(), n.program, append(slices.Clone(args), "--config", n.At("/kubeadm.yaml"))...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}

// files returns the content of each certificate and key.
func (n node) files() map[string]string {
	all := map[string]string{}
	for _, pattern := range []string{"/*.*", "/etcd/*"} {
		names, _ := filepath.Glob(n.At(pki) + pattern)
		for _, name := range names {
			all[strings.TrimPrefix(name, n.At(pki)+"/")] = n.Read(strings.TrimPrefix(name, n.Root))
		}
	}
	return all
}

// renewedSince names the certificates that have changed.
func (n node) renewedSince(before map[string]string) (names []string) {
	for name, content := range n.files() {
		if base, ok := strings.CutSuffix(name, ".crt"); ok && content != before[name] {
			names = append(names, base)
		}
	}
	slices.Sort(names)
	return names
}

func (n node) warnings(s v1alpha1.NodeState) string {
	plan, err := n.Plan(s)
	n.Must(err)
	return strings.Join(plan.Warnings, "\n")
}

func renewBefore(margin v1alpha1.Duration) (s v1alpha1.NodeState) {
	s.KubeCerts = &v1alpha1.KubeCerts{RenewBefore: margin}
	return s
}

func TestCertificatesAreRenewedWhenDueAndOnlyInATurn(t *testing.T) {
	n := newNode(t, "100h")
	before := n.files()
	n.Apply(renewBefore("99h"))
	if result := n.Try(renewBefore("101h"), v1alpha1.NoDisruption); result.Outcome != transaction.NeedsMore || !maps.Equal(before, n.files()) {
		t.Fatalf("before a turn: %+v; renewed %q", result, n.renewedSince(before))
	}
	n.Apply(renewBefore("101h"))
	want := []string{"apiserver", "apiserver-etcd-client", "apiserver-kubelet-client", "etcd/healthcheck-client", "etcd/peer", "etcd/server", "front-proxy-client"}
	if got := n.renewedSince(before); !slices.Equal(got, want) {
		t.Errorf("renewed %q, want %q", got, want)
	}
}

func TestAMarginLongerThanTheLifetimeRenewsOnce(t *testing.T) {
	n := newNode(t, "8760h")
	before := n.files()
	n.Apply(renewBefore("9000h"))
	once := n.files()
	n.Apply(renewBefore("9000h"))
	n.Apply(renewBefore("9001h"))
	if maps.Equal(before, once) || !maps.Equal(once, n.files()) {
		t.Errorf("renewed %q, and of those %q again", n.renewedSince(before), n.renewedSince(once))
	}
}

func TestARenewalFollowsOtherChanges(t *testing.T) {
	n := newNode(t, "100h")
	before, s := n.files(), renewBefore("720h")
	s.Files = []v1alpha1.FileState{{Path: "/etc/other", Kind: v1alpha1.FileContent}}
	if result := n.Try(s, v1alpha1.Restart); result.Outcome != transaction.Committed || !maps.Equal(before, n.files()) {
		t.Fatalf("with another change: %+v; renewed %q", result, n.renewedSince(before))
	}
	if n.Apply(s); maps.Equal(before, n.files()) {
		t.Error("the next turn renews nothing")
	}
}

func TestWhatKubeadmCannotRenewIsReported(t *testing.T) {
	n := newNode(t, "100h")
	n.Must(os.Remove(n.At(pki + "/ca.key")))
	n.Write(pki+"/front-proxy-client.crt", n.Read(pki+"/etcd/peer.crt")) // signed by another CA than kubeadm would use
	before := n.files()
	if got := n.warnings(renewBefore("1h")); got != "" {
		t.Errorf("long before they expire: %s", got)
	}
	n.Apply(renewBefore("720h"))
	if got, want := n.renewedSince(before), []string{"apiserver-etcd-client", "etcd/healthcheck-client", "etcd/peer", "etcd/server"}; !slices.Equal(got, want) {
		t.Errorf("renewed %q, want %q", got, want)
	}
	for margin, want := range map[v1alpha1.Duration]string{"720h": "renewed by hand: apiserver on ", "90000h": "etcd/ca.crt expires on"} {
		if got := n.warnings(renewBefore(margin)); !strings.Contains(got, want) {
			t.Errorf("with %s the warnings are %q, want %q", margin, got, want)
		}
	}
}

func TestAHostWithNoKubeadmOrNoControlPlaneIsLeftAlone(t *testing.T) {
	n := newNode(t, "100h")
	before := n.files()
	n.Must(os.Remove(n.At("/usr/bin/kubeadm")))
	if n.Apply(renewBefore("720h")); !strings.Contains(n.warnings(renewBefore("720h")), "the host has no kubeadm") {
		t.Error("nothing says that kubeadm is missing")
	}
	n.Must(os.RemoveAll(n.At("/etc/kubernetes/manifests")))
	if n.Apply(renewBefore("721h")); n.warnings(renewBefore("721h")) != "" || !maps.Equal(before, n.files()) {
		t.Error("a worker is warned or changed")
	}
}

func TestAFailedRenewalPutsEveryFileBack(t *testing.T) {
	for want, failure := range map[string]error{"disk full": errors.New("disk full"), "left " + pki + "/etcd/peer.crt as it was": nil} {
		n := newNode(t, "100h")
		before := n.files()
		n.Install("kubeadm", func(args ...string) (string, error) {
			if args[2] == "etcd-peer" {
				n.Write(pki+"/etcd/peer.key", "half a key")
				return "", failure
			}
			return "", n.kubeadm("8760h", args[:3]...)
		})
		if result := n.Try(renewBefore("720h"), v1alpha1.Restart); result.Outcome != transaction.RolledBack || !strings.Contains(result.Message, want) {
			t.Errorf("got %s: %s; want a rollback with %q", result.Outcome, result.Message, want)
		}
		if !maps.Equal(before, n.files()) {
			t.Errorf("files differ after the rollback, among them %q", n.renewedSince(before))
		}
	}
}

func TestARenewalThatTheHostGoesDownInIsUndone(t *testing.T) {
	n := newNode(t, "100h")
	before := n.files()
	n.Install("kubeadm", func(...string) (string, error) {
		n.Write(pki+"/apiserver.key", "half a key")
		_, err := n.Open().Run(t.Context(), "systemctl", "reboot")
		return "", errors.Join(err, errors.New("signal: killed"))
	})
	if result := n.Try(renewBefore("720h"), v1alpha1.Restart); result.Outcome != transaction.RolledBack || !maps.Equal(before, n.files()) {
		t.Errorf("got %s: %s; the key is %.30q", result.Outcome, result.Message, n.Read(pki+"/apiserver.key"))
	}
}

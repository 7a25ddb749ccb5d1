//go:build linux

package vm

import (
	"crypto"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// NodeName is the guest's host name, and so its Node's.
const NodeName = "vm"

// A Node is a guest whose kubelet has joined an API server in the hub. There is no scheduler,
// so a pod must name its node, and no controller manager, so a Node that is down still says Ready.
type Node struct {
	*Guest
	// Client acts as an administrator, with no cache.
	Client client.Client

	cluster *sandbox.Cluster
}

// StartNode returns a Ready node. The cluster has Nodeseal's manifests, and runs none of its programs.
func StartNode(t *testing.T) *Node {
	t.Helper()
	n := join(StartHost(t))
	n.WaitReady()
	return n
}

func join(g *Guest) *Node {
	g.t.Helper()
	n := &Node{Guest: g}
	certificate, key, err := nodeIdentity()
	n.check(err)
	clientCA := n.machine.path("client-ca.crt")
	n.check(os.WriteFile(clientCA, certificate, 0o600))
	n.cluster, err = sandbox.Start(n.ctx, sandbox.Options{
		Address: netip.MustParseAddrPort(HubIP + ":443"),
		Flags:   []string{"--client-ca-file=" + clientCA, "--authorization-mode=Node"},
	})
	n.check(err)
	n.t.Cleanup(n.cluster.Stop)
	kinds := runtime.NewScheme()
	n.check(errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)))
	n.Client, err = client.New(n.cluster.Config, client.Options{Scheme: kinds})
	n.check(err)

	server := n.cluster.Config
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: server.Host, CertificateAuthorityData: server.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {ClientCertificateData: certificate, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	})
	n.check(err)
	n.WriteFile("/etc/kubernetes/pki/ca.crt", string(certificate))
	n.WriteFile("/etc/kubernetes/kubelet.conf", string(kubeconfig))
	n.Run("systemctl start kubelet")

	manifests := n.machine.path("config")
	n.check(os.CopyFS(manifests, config.FS))
	n.Kubectl("apply", "--server-side", "--kustomize", manifests)
	return n
}

// nodeIdentity returns the kubelet's client certificate, which is its own authority, and its key.
func nodeIdentity() (certificate, key []byte, err error) {
	if key, err = keyutil.MakeEllipticPrivateKeyPEM(); err != nil {
		return nil, nil, err
	}
	signer, err := keyutil.ParsePrivateKeyPEM(key)
	if err != nil {
		return nil, nil, err
	}
	signed, err := cert.NewSelfSignedCACert(cert.Config{
		CommonName: "system:node:" + NodeName, Organization: []string{"system:nodes"}, NotBefore: time.Now().Add(-time.Hour),
	}, signer.(crypto.Signer))
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: signed.Raw}), key, nil
}

// WaitReady waits until the API server has the Node as Ready in the guest's present boot, and returns it.
func (n *Node) WaitReady() *corev1.Node {
	n.t.Helper()
	node := new(corev1.Node)
	n.Eventually(func() error {
		if err := n.Client.Get(n.ctx, client.ObjectKey{Name: NodeName}, node); err != nil {
			return err
		}
		if !slices.ContainsFunc(node.Status.Conditions, isReady) {
			return fmt.Errorf("the Node is not Ready: %v", node.Status.Conditions)
		}
		boot, err := n.Try(printBootID)
		if err == nil && boot != node.Status.NodeInfo.BootID {
			err = errors.New("the kubelet has not reported in this boot")
		}
		return err
	})
	n.Logf("the Node is Ready")
	return node
}

func isReady(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
}

// Kubectl runs kubectl as an administrator and returns its output, trimmed.
func (n *Node) Kubectl(args ...string) string {
	n.t.Helper()
	out, err := n.kubectl(args...)
	n.check(err)
	return out
}

func (n *Node) kubectl(args ...string) (string, error) {
	cmd := exec.CommandContext(n.ctx, n.cluster.Kubectl, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+n.cluster.Kubeconfig, "KUBECACHEDIR="+n.machine.path("kubectl"))
	out, err := rig.Output(cmd)
	return strings.TrimSpace(out), err
}

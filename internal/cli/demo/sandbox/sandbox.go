// Package sandbox runs a real etcd and kube-apiserver on loopback, for the demo and the tests.
// It needs no root. There is no kubelet, scheduler or controller manager, and so no garbage collection.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// startTimeout is long enough for a machine under heavy load.
const startTimeout = 5 * time.Minute

// Options say what a Cluster has beyond a bare API server.
type Options struct {
	// CRDs are installed and served by the time Start returns.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// Audit records requests for AuditSince.
	Audit bool
	// Address is where the API server listens, in place of a free port on loopback.
	Address netip.AddrPort
	// Flags are added to the API server's.
	Flags []string
}

// A Cluster is a running API server with RBAC and service account tokens.
type Cluster struct {
	// Config and the file Kubeconfig are those of the user "admin", in system:masters.
	Config     *rest.Config
	Kubeconfig string
	// Clientset acts as that user, with no rate limit.
	Clientset kubernetes.Interface
	// Kubectl is the path of a matching kubectl.
	Kubectl string

	dir             string
	cleanups        []func()
	etcd, apiserver *Process
}

// Start returns a ready Cluster. The context bounds only the start; call Stop to end the Cluster.
func Start(ctx context.Context, opts Options) (*Cluster, error) {
	bin, err := Kubernetes(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		c := &Cluster{Kubectl: filepath.Join(bin, "kubectl")}
		err := c.start(ctx, bin, opts)
		if err == nil {
			return c, nil
		}
		c.Stop()
		// Someone can take a port between our choosing it and the server binding it, and on a busy
		// machine the API server ends itself when a step of its start takes too long.
		if attempt == 3 || ctx.Err() != nil {
			return nil, fmt.Errorf("start the API server: %w", err)
		}
	}
}

// Stop ends the servers and removes their data. A second call does nothing.
func (c *Cluster) Stop() {
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
	c.cleanups = nil
}

func (c *Cluster) start(ctx context.Context, bin string, opts Options) (err error) {
	if c.dir, err = c.tempDir(""); err != nil {
		return err
	}
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcdURL, peerURL := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	if !opts.Address.IsValid() {
		opts.Address = netip.MustParseAddrPort("127.0.0.1:" + ports[2])
	}
	// etcd syncs every write, which costs nothing in memory.
	data, err := c.tempDir("/dev/shm")
	if err != nil {
		data = filepath.Join(c.dir, "etcd")
	}
	c.etcd, err = c.run(filepath.Join(bin, "etcd"), "--data-dir="+data, "--name=sandbox",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=sandbox="+peerURL,
		"--heartbeat-interval=20", "--election-timeout=200")
	if err != nil {
		return err
	}
	if err := c.writeCredentials(opts.Address); err != nil {
		return err
	}
	if err := c.serve(ctx, filepath.Join(bin, "kube-apiserver"), apiserverArgs(etcdURL, opts)); err != nil {
		return err
	}
	crds := envtest.CRDInstallOptions{MaxTime: startTimeout}
	for _, crd := range opts.CRDs {
		crds.CRDs = append(crds.CRDs, crd.DeepCopy())
	}
	_, err = envtest.InstallCRDs(c.Config, crds)
	return err
}

// serve starts the API server and waits until it is ready.
func (c *Cluster) serve(ctx context.Context, program string, args []string) (err error) {
	if c.apiserver, err = c.run(program, args...); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 50*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		return c.ready(ctx), errors.Join(c.etcd.Ended(), c.apiserver.Ended())
	})
}

// RestartAPIServer kills the API server, and returns when a new one is ready on the same port and data.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.apiserver.Kill()
	return c.serve(ctx, c.apiserver.cmd.Path, c.apiserver.cmd.Args[1:])
}

// ready also waits for the namespace "default", which can come after /readyz passes.
func (c *Cluster) ready(ctx context.Context) bool {
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default"} {
		if c.Clientset.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(ctx).Error() != nil {
			return false
		}
	}
	return true
}

// apiserverArgs names files relative to the Cluster's folder.
func apiserverArgs(etcdURL string, opts Options) []string {
	ip, port := opts.Address.Addr().String(), fmt.Sprint(opts.Address.Port())
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + ip, "--advertise-address=" + ip, "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--cert-dir=.", "--tls-cert-file=serving.crt", "--tls-private-key-file=serving.key",
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://sandbox.invalid",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--allow-privileged",
		// These two wait for a controller manager: to make default accounts, and to lift the not-ready taint.
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
	}
	if opts.Audit {
		args = append(args, "--audit-policy-file=audit.yaml", "--audit-log-path="+auditLog, "--audit-log-maxsize=100000")
	}
	return append(args, opts.Flags...)
}

func (c *Cluster) writeCredentials(address netip.AddrPort) error {
	servingCert, servingKey, err := cert.GenerateSelfSignedCertKey(address.Addr().String(), nil, nil)
	if err != nil {
		return err
	}
	accountsKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	for name, data := range map[string][]byte{
		"serving.crt":  servingCert,
		"serving.key":  servingKey,
		"accounts.key": accountsKey,
		"tokens.csv":   []byte(token + ",admin,admin,system:masters\n"),
		"audit.yaml":   []byte(auditPolicy),
	} {
		if err := os.WriteFile(filepath.Join(c.dir, name), data, 0o600); err != nil {
			return err
		}
	}
	host := "https://" + address.String()
	c.Config = &rest.Config{Host: host, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: servingCert}, QPS: -1}
	if c.Clientset, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Kubeconfig, err = c.WriteKubeconfig(token)
	return err
}

func (c *Cluster) tempDir(parent string) (string, error) {
	dir, remove, err := TempDir(parent, "nodeseal-sandbox-")
	if err != nil {
		return "", err
	}
	c.cleanups = append(c.cleanups, remove)
	return filepath.Abs(dir)
}

func (c *Cluster) run(program string, args ...string) (*Process, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = c.dir
	cmd.Env = []string{} // etcd takes settings from ETCD_* variables
	p, err := StartProcess(cmd, filepath.Join(c.dir, filepath.Base(program)+".log"))
	if err != nil {
		return nil, err
	}
	c.cleanups = append(c.cleanups, p.Kill)
	return p, nil
}

func freePorts(n int) ([]string, error) {
	var ports []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close() // held to the end, so that the ports differ
		ports = append(ports, fmt.Sprint(l.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}

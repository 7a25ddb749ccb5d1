package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/internal/cli/demo/gitserver"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
)

const (
	namespace  = "nodeseal-system"
	sourceName = "demo"
)

// A stage is all that the demo runs: an API server, a Git server, the controller and the agents.
type stage struct {
	dir      string
	cluster  *sandbox.Cluster
	client   client.WithWatch
	repo     *repo
	repoURL  string
	children map[string]*sandbox.Process
	cleanups []func()
}

func (s *stage) path(elem ...string) string {
	return filepath.Join(append([]string{s.dir}, elem...)...)
}

func (s *stage) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *stage) makeFolders() error {
	dir, remove, err := sandbox.TempDir("", "nodeseal-demo-")
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, remove)
	if s.dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	for _, node := range allNodes() {
		if err := writeFiles(s.path("nodes", node), freshHost); err != nil {
			return err
		}
	}
	return os.Mkdir(s.path("logs"), 0o755)
}

// startCluster starts the API server, with the roles and the admission policy that a real installation has.
func (s *stage) startCluster(ctx context.Context) error {
	crds, err := config.CRDs()
	if err != nil {
		return err
	}
	if s.cluster, err = sandbox.Start(ctx, sandbox.Options{CRDs: crds}); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.cluster.Stop)
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	if s.client, err = client.NewWithWatch(s.cluster.Config, client.Options{Scheme: scheme}); err != nil {
		return err
	}
	if err := os.CopyFS(s.path("config"), config.FS); err != nil {
		return err
	}
	for _, manifests := range []string{"--filename=deploy/namespace.yaml", "--kustomize=rbac", "--kustomize=policy"} {
		kubectl := exec.CommandContext(ctx, s.cluster.Kubectl, "create", manifests, "--validate=false", "--kubeconfig", s.cluster.Kubeconfig, "--cache-dir", s.path("kubectl-cache"))
		kubectl.Dir = s.path("config")
		if out, err := kubectl.CombinedOutput(); err != nil {
			return fmt.Errorf("kubectl create %s: %w\n%s", manifests, err, out)
		}
	}
	return nil
}

// startGit serves a new repository, whose work tree holds the example fleet and is not yet committed.
func (s *stage) startGit(ctx context.Context) error {
	if err := writeFleet(s.path("fleet")); err != nil {
		return err
	}
	var err error
	if s.repo, err = newRepo(ctx, s.path("fleet"), s.path("git", "fleet.git"), s.path("signing-key")); err != nil {
		return err
	}
	handler, err := gitserver.Handler(s.path("git"))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	s.cleanups = append(s.cleanups, func() { server.Close() })
	s.repoURL = "http://" + listener.Addr().String() + "/fleet.git"
	return nil
}

func (s *stage) createSource(ctx context.Context) error {
	keys := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "signers"},
		Data:       map[string][]byte{"alice.sshpub": ssh.MarshalAuthorizedKey(s.repo.signer.PublicKey())},
	}
	if _, err := s.cluster.Clientset.CoreV1().Secrets(namespace).Create(ctx, keys, metav1.CreateOptions{}); err != nil {
		return err
	}
	return s.client.Create(ctx, &v1alpha1.GitSource{
		ObjectMeta: metav1.ObjectMeta{Name: sourceName},
		Spec: v1alpha1.GitSourceSpec{
			URL: s.repoURL, Ref: &v1alpha1.GitRef{Branch: "main"}, Path: overlay, Interval: "500ms",
			Verify: v1alpha1.Verification{SecretRef: &v1alpha1.SecretRef{Name: keys.Name}},
		},
	})
}

// startNodeseal registers the nodes and starts their agents and the controller, each with its own account's token.
func (s *stage) startNodeseal(ctx context.Context) error {
	s.children = map[string]*sandbox.Process{}
	for _, p := range pools {
		for _, node := range p.nodes {
			if _, err := s.cluster.CreateNode(ctx, node, p.labels); err != nil {
				return err
			}
			token, err := s.cluster.PodToken(ctx, namespace, "nodeseal-agent", node)
			if err != nil {
				return err
			}
			if err := s.startChild(node, token, "agent", "--node-name", node, "--root", s.path("nodes", node)); err != nil {
				return err
			}
		}
	}
	token, err := s.cluster.Token(ctx, namespace, "nodeseal-controller")
	if err != nil {
		return err
	}
	return s.startChild("controller", token, "controller", "--cache-dir", s.path("cache"))
}

func (s *stage) startChild(name, token string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	kubeconfig, err := s.cluster.WriteKubeconfig(token)
	if err != nil {
		return err
	}
	cmd := exec.Command(self, append(args, "--kubeconfig", kubeconfig, "--metrics-addr=0", "--health-addr=0")...)
	cmd.Env = append(os.Environ(), "TMPDIR="+s.dir)
	child, err := sandbox.StartProcess(cmd, s.path("logs", name+".log"))
	if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	s.children[name] = child
	s.cleanups = append(s.cleanups, child.Kill)
	return nil
}

func (s *stage) readDisks() (map[string]disk, error) {
	disks := map[string]disk{}
	for _, node := range allNodes() {
		d, err := readDisk(s.path("nodes", node))
		if err != nil {
			return nil, fmt.Errorf("read the files of %s: %w", node, err)
		}
		disks[node] = d
	}
	return disks, nil
}

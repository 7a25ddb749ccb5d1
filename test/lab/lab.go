//go:build linux

// Package lab runs scenarios on real Kubernetes nodes; see docs/lab.md.
//
// The scenarios of one test binary share a cluster, so none may be parallel.
// Each begins with Use. Methods end the test when they fail, unless they return an error.
package lab

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/test/lab/internal/cluster"
)

const (
	// Namespace holds the controller and the agents.
	Namespace = cluster.Namespace
	// SourceName is the name of the GitSource.
	SourceName = cluster.Source
	// BusyboxImage is on every node. With no command, it sleeps.
	BusyboxImage = cluster.BusyboxImage
	// Image holds this checkout's Nodeseal.
	Image = cluster.Image
	// HubIP is where nodes and pods reach Listen and Serve.
	HubIP = cluster.HubIP
)

var (
	logf = log.New(os.Stderr, "lab: ", log.Ltime|log.Lmsgprefix).Printf

	running *cluster.Cluster
	start   = sync.OnceValue(func() (err error) {
		if name := os.Getenv("NODESEAL_LAB"); name != "" {
			running, err = cluster.Attach(name, logf)
		} else {
			running, err = cluster.Start(context.Background(), fmt.Sprint("test-", os.Getpid()), logf)
		}
		return err
	})
	build  = sync.OnceValue(func() error { return running.Build(context.Background(), "lab") })
	deploy = sync.OnceValue(func() error {
		if os.Getenv("NODESEAL_LAB") != "" && os.Getenv("NODESEAL_LAB_DEPLOY") == "0" {
			return nil
		}
		return deployNow()
	})
	// spoiledBy names the scenario after which the nodes did not return to their first state.
	spoiledBy string
)

func deployNow() error {
	if err := build(); err != nil {
		return err
	}
	return running.Deploy(context.Background())
}

// Main runs a package's scenarios and removes the cluster that they started. Call it from TestMain.
func Main(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	code := m.Run()
	if running != nil {
		if err := running.Close(); err != nil {
			logf("%v", err)
			code = 1
		}
	}
	os.Exit(code)
}

// A Lab is one scenario's view of the cluster.
type Lab struct {
	// Nodes are n1, the control plane, and the workers n2 and n3.
	Nodes        []*Node
	ControlPlane *Node
	Workers      []*Node

	// Client, Clientset and Config act as an administrator, with no cache.
	Client    client.WithWatch
	Clientset kubernetes.Interface
	Config    *rest.Config

	// Repo is a clone of the fleet repository, and Signer the one person whom the GitSource trusts.
	// Both are nil after UseNodes.
	Repo   *gittest.Repo
	Signer *gittest.Signer

	t       testing.TB
	ctx     context.Context // not the test's, which ends before its cleanups
	cluster *cluster.Cluster
	explain func()
}

// Use returns the cluster, running this checkout's Nodeseal. The fleet repository holds only
// groups.yaml, which sets both groups to one node at a time with no canary and no soak.
// When the test ends, a commit restores that state and is rolled out.
func Use(t testing.TB) *Lab {
	t.Helper()
	if spoiledBy != "" {
		t.Fatalf("the lab did not recover from %s", spoiledBy)
	}
	l := UseNodes(t)
	l.check(deploy())
	l.Signer = &gittest.Signer{Name: "lab", KeyFile: l.cluster.Path(cluster.SigningKey)}
	l.Repo = gittest.NewRepo(t)
	l.resetFleet()
	t.Cleanup(func() {
		l.explainFailure()
		spoiledBy = t.Name()
		l.resetFleet()
		spoiledBy = ""
	})
	return l
}

// UseBare is UseNodes with no Nodeseal in the cluster or on the nodes, but with its Image loaded.
// When the test ends, whatever it installed is uninstalled, and the next Use deploys anew.
func UseBare(t testing.TB) *Lab {
	t.Helper()
	l := UseNodes(t)
	uninstall := func() {
		t.Helper()
		deploy, spoiledBy = sync.OnceValue(deployNow), t.Name()
		if out, err := l.Nodeseal("uninstall", "--restore", "--timeout="+cluster.Patience.String()); err != nil {
			t.Fatalf("nodeseal uninstall: %v\n%s", err, out)
		}
		l.Kubectl("delete", "namespace", Namespace, "--ignore-not-found", "--timeout="+cluster.Patience.String())
		spoiledBy = ""
	}
	uninstall()
	l.check(l.cluster.LoadProduct(l.ctx))
	l.cleanup(uninstall)
	return l
}

// UseNodes is Use for a scenario that needs only the nodes. Nodeseal may or may not be running.
func UseNodes(t testing.TB) *Lab {
	t.Helper()
	if err := start(); err != nil {
		t.Fatal(err)
	}
	l := &Lab{t: t, ctx: context.Background(), cluster: running}
	for _, name := range cluster.Nodes {
		l.Nodes = append(l.Nodes, l.Node(name))
	}
	l.ControlPlane, l.Workers = l.Nodes[0], l.Nodes[1:]
	l.explain = l.explainer()
	t.Cleanup(l.explainFailure)

	var err error
	l.Config, err = l.cluster.Config()
	l.check(err)
	l.Clientset, err = kubernetes.NewForConfig(l.Config)
	l.check(err)
	kinds := runtime.NewScheme()
	l.check(errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)))
	l.Client, err = client.NewWithWatch(l.Config, client.Options{Scheme: kinds})
	l.check(err)
	return l
}

// Eventually calls check until it returns nil. After five minutes it ends the test with the last error.
func (l *Lab) Eventually(check func() error) {
	l.t.Helper()
	l.check(cluster.Until(l.ctx, func(context.Context) error { return check() }))
}

// Kubectl runs kubectl as an administrator and returns its output, trimmed.
func (l *Lab) Kubectl(args ...string) string {
	l.t.Helper()
	out, err := l.TryKubectl(args...)
	l.check(err)
	return out
}

// TryKubectl is Kubectl for a command that may fail.
func (l *Lab) TryKubectl(args ...string) (string, error) {
	out, err := l.cluster.Kubectl(l.ctx, "", args...)
	return strings.TrimSpace(out), err
}

// Apply applies manifests with kubectl, and deletes their objects when the test ends.
func (l *Lab) Apply(manifests string) {
	l.t.Helper()
	kubectl := func(args ...string) {
		l.t.Helper()
		_, err := l.cluster.Kubectl(l.ctx, manifests, append(args, "--filename=-")...)
		l.check(err)
	}
	l.cleanup(func() { kubectl("delete", "--ignore-not-found", "--timeout="+cluster.Patience.String()) })
	kubectl("apply")
}

// Binary returns the path of a static build of this checkout's nodeseal.
func (l *Lab) Binary() string {
	l.t.Helper()
	l.check(build())
	return l.cluster.Path(cluster.Binary)
}

// Nodeseal runs the command line with an administrator's KUBECONFIG, and returns all that it printed.
func (l *Lab) Nodeseal(args ...string) (string, error) {
	l.t.Helper()
	out, err := l.cluster.InHub(l.ctx, append([]string{l.Binary()}, args...)...).CombinedOutput()
	return string(out), err
}

// InHub returns a command that runs one of this machine's programs on the lab's network, with an administrator's KUBECONFIG.
func (l *Lab) InHub(args ...string) *exec.Cmd { return l.cluster.InHub(l.ctx, args...) }

// Upgrade builds the checkout under another version, which makes another binary and image,
// and returns when the controller and all agents run it.
func (l *Lab) Upgrade(version string) {
	l.t.Helper()
	l.check(l.cluster.Build(l.ctx, version))
	l.check(l.cluster.Deploy(l.ctx))
}

// Listen listens on a free port of HubIP until the test ends.
func (l *Lab) Listen() net.Listener {
	l.t.Helper()
	listener, err := l.cluster.Listen("0")
	l.check(err)
	l.t.Cleanup(func() { listener.Close() })
	return listener
}

// Serve serves plain HTTP in the hub until the test ends, and returns the address, such as "10.77.0.1:41234".
func (l *Lab) Serve(handler http.Handler) string {
	l.t.Helper()
	listener, server := l.Listen(), &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	l.t.Cleanup(func() { server.Close() })
	return listener.Addr().String()
}

// Transport returns a transport that connects from the hub, to reach Serve, the nodes and pods.
func (l *Lab) Transport() *http.Transport {
	return &http.Transport{DialContext: l.cluster.Dial, DisableKeepAlives: true}
}

// cleanup is t.Cleanup for a step that would destroy the evidence of a failure.
func (l *Lab) cleanup(step func()) {
	l.t.Cleanup(func() {
		l.explainFailure()
		step()
	})
}

func (l *Lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

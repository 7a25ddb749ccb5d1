package agent_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent"
)

var (
	cluster *sandbox.Cluster
	kube    client.WithWatch
)

func TestMain(m *testing.M) {
	crds, err := config.CRDs()
	if err == nil {
		cluster, err = sandbox.Start(context.Background(), sandbox.Options{CRDs: crds, Audit: true})
	}
	scheme := runtime.NewScheme()
	if err == nil {
		err = v1alpha1.AddToScheme(scheme)
	}
	if err == nil {
		kube, err = client.NewWithWatch(cluster.Config, client.Options{Scheme: scheme})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer cluster.Stop()
	m.Run()
}

// A node is an agent on a folder, with the test as its controller.
type node struct {
	*testing.T
	name, root string
	stop       func()
	// run is agent.Run or what stands for it, and ctx what it runs under.
	run func(context.Context, agent.Options) error
	ctx context.Context
}

func newNode(t *testing.T) *node {
	t.Parallel()
	n := &node{T: t, name: strings.ToLower(t.Name()), root: t.TempDir(), run: agent.Run, ctx: context.Background()}
	n.start(agent.Options{})
	t.Cleanup(func() { n.stop() })
	n.create()
	return n
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) start(opts agent.Options) {
	ctx, cancel := context.WithCancel(n.ctx)
	done := make(chan struct{})
	opts.Config, opts.NodeName, opts.Root, opts.Log = cluster.Config, n.name, n.root, slog.New(slog.NewTextHandler(n.Output(), nil))
	go func() {
		defer close(done)
		if err := n.run(ctx, opts); err != nil {
			n.Error(err)
		}
	}()
	n.stop = func() { cancel(); <-done }
}

func (n *node) create() {
	n.must(kube.Create(n.Context(), &v1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: n.name}}))
	n.await("the first report", func(s v1alpha1.NodeConfigStatus) bool { return reason(s) != "" })
}

func (n *node) get() *v1alpha1.NodeConfig {
	nc := &v1alpha1.NodeConfig{}
	n.must(kube.Get(n.Context(), client.ObjectKey{Name: n.name}, nc))
	return nc
}

func (n *node) edit(change func(*v1alpha1.NodeConfigSpec)) {
	n.must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		nc := n.get()
		change(&nc.Spec)
		return kube.Update(n.Context(), nc)
	}))
}

func (n *node) revision(name string, state v1alpha1.NodeState) string {
	err := kube.Create(n.Context(), &v1alpha1.NodeConfigRevision{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: state})
	if !apierrors.IsAlreadyExists(err) {
		n.must(err)
	}
	return name
}

func fileState(path, content string) v1alpha1.NodeState {
	return v1alpha1.NodeState{Format: 1, Files: []v1alpha1.FileState{{Path: path, Kind: v1alpha1.FileContent, Content: []byte(content)}}}
}

func (n *node) file(path, content string) string {
	return n.revision(desired.Digest(fileState(path, content)), fileState(path, content))
}

func (n *node) give(revision string) {
	found := n.get().Status.Found
	n.edit(func(s *v1alpha1.NodeConfigSpec) {
		if found != nil {
			s.Acknowledged = found.Turn
		}
		s.Turn, s.Revision, s.Commit, s.Allow, s.NodeConfigItems = s.Turn+1, revision, "c1", v1alpha1.Restart, []string{"item"}
	})
}

func (n *node) turn(revision string) v1alpha1.NodeConfigStatus {
	n.Helper()
	n.give(revision)
	return n.awaitTurn()
}

func (n *node) awaitTurn() v1alpha1.NodeConfigStatus {
	n.Helper()
	turn := n.get().Spec.Turn
	return n.await("the end of the turn", func(s v1alpha1.NodeConfigStatus) bool { return s.Turn == turn })
}

func (n *node) await(what string, holds func(v1alpha1.NodeConfigStatus) bool) v1alpha1.NodeConfigStatus {
	n.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(30 * time.Millisecond) {
		if s := n.get().Status; holds(s) {
			return s
		} else if time.Now().After(deadline) {
			n.Fatalf("no sign of %s; the status is %+v", what, s)
		}
	}
}

func (n *node) awaitReason(want string) v1alpha1.NodeConfigStatus {
	n.Helper()
	return n.await(want, func(s v1alpha1.NodeConfigStatus) bool { return reason(s) == want })
}

func (n *node) read(path string) string {
	content, _ := os.ReadFile(filepath.Join(n.root, path))
	return string(content)
}

func (n *node) write(path, content string) {
	n.must(os.MkdirAll(filepath.Dir(filepath.Join(n.root, path)), 0o755))
	n.must(os.WriteFile(filepath.Join(n.root, path), []byte(content), 0o644))
}

func condition(s v1alpha1.NodeConfigStatus) metav1.Condition {
	if c := meta.FindStatusCondition(s.Conditions, v1alpha1.ConfigAppliedCondition); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func reason(s v1alpha1.NodeConfigStatus) string { return condition(s).Reason }

func TestATurnCostsTwoWritesAndARestartOrARepairNone(t *testing.T) {
	n := newNode(t)
	mark, err := cluster.AuditMark()
	n.must(err)
	revision := n.file("/etc/a", "one")
	s := n.turn(revision)
	if !s.Ready || s.Revision != revision || s.Commit != "c1" || s.AppliedAt == nil || s.StartedTurn != 1 ||
		len(s.Conditions) != 1 || s.NCIState[0].State != "applied" || n.read("/etc/a") != "one" {
		t.Fatalf("after a turn: %+v", s)
	}
	n.stop()
	n.write("/etc/a", "edited")
	n.start(agent.Options{})
	n.await("the repair", func(v1alpha1.NodeConfigStatus) bool { return n.read("/etc/a") == "one" })
	n.stop()

	requests, err := cluster.AuditSince(mark)
	n.must(err)
	writes := 0
	for _, r := range requests {
		if r.Name == n.name && r.Subresource == "status" {
			writes++
		}
	}
	if writes != 2 {
		t.Errorf("%d status writes, want 2", writes)
	}
}

func TestAFailureStandsUntilATurnSucceeds(t *testing.T) {
	n := newNode(t)
	good, bad := n.file("/etc/a", "one"), n.file("/etc/plain/a", "two")
	n.write("/etc/plain", "")
	n.turn(good)
	s := n.turn(bad)
	if s.Ready || s.FailedRevision != bad || s.Revision != good || reason(s) != v1alpha1.RolledBackReason ||
		!strings.Contains(condition(s).Message, "/etc/plain") || !meta.IsStatusConditionTrue(s.Conditions, "Stalled") {
		t.Fatalf("after a failure: %+v", s)
	}

	n.must(kube.Delete(n.Context(), n.get()))
	n.create()
	if rebuilt := n.get().Status; rebuilt.FailedRevision != bad || rebuilt.Revision != good || !rebuilt.AppliedAt.Equal(s.AppliedAt) || rebuilt.Turn != 0 {
		t.Fatalf("in a rebuilt NodeConfig: %+v", rebuilt)
	}
	if s = n.turn(good); !s.Ready || s.FailedRevision != "" || len(s.Conditions) != 1 {
		t.Errorf("after going back: %+v", s)
	}
}

func TestARevisionThatIsNotItsDigestIsNotApplied(t *testing.T) {
	n := newNode(t)
	forged := n.revision(desired.Digest(fileState("/etc/a", "signed")), fileState("/etc/a", "forged"))
	n.turn(forged)
	n.stop()
	n.start(agent.Options{})
	n.write("/etc/kubernetes/manifests/etcd.yaml", "")
	s := n.await("controlplane", func(s v1alpha1.NodeConfigStatus) bool { return s.ControlPlane })
	if reason(s) != v1alpha1.DigestMismatchReason || s.FailedRevision != forged || n.read("/etc/a") != "" {
		t.Errorf("status %+v, file %q", s, n.read("/etc/a"))
	}
}

func TestAHeldNodeLeavesItsTurnToBeWithdrawn(t *testing.T) {
	n := newNode(t)
	n.write("/var/lib/nodeseal/hold", "")
	n.awaitReason(v1alpha1.HeldReason)
	n.give(n.file("/etc/a", "one"))
	n.await("the items", func(s v1alpha1.NodeConfigStatus) bool { return len(s.NCIState) == 1 })
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Withdrawn = true })
	if s := n.awaitTurn(); s.StartedTurn != 0 || !s.Held || s.Ready || s.Revision != "" || n.read("/etc/a") != "" {
		t.Errorf("status %+v, file %q", s, n.read("/etc/a"))
	}
}

func TestATurnThatWasTakenUpEndsOnceAfterARestart(t *testing.T) {
	n := newNode(t)
	n.stop()
	claim := func() {
		nc := n.get()
		nc.Status.StartedTurn, nc.Status.Turn = 1, 0
		n.must(kube.Status().Update(n.Context(), nc))
		n.start(agent.Options{})
	}
	n.give(n.file("/etc/a", "one"))
	claim() // as if killed before the transaction
	first := n.awaitTurn()
	n.stop()
	claim() // as if killed after it
	if second := n.awaitTurn(); !second.Ready || !second.AppliedAt.Equal(first.AppliedAt) || n.read("/etc/a") != "one" {
		t.Errorf("first %+v, then %+v", first, second)
	}
}

func TestApplyOnceReportsDriftAndEnforceRepairsIt(t *testing.T) {
	n := newNode(t)
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Mode = v1alpha1.ApplyOnce })
	n.turn(n.file("/etc/a", "one"))
	n.write("/etc/a", "private edit")
	if s := n.awaitReason(v1alpha1.DriftedReason); s.Ready || s.Needs != "" || condition(s).Message != "drifted: /etc/a" {
		t.Errorf("drifted: %+v", s)
	}
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Mode = v1alpha1.Enforce })
	if n.awaitReason(v1alpha1.AppliedReason); n.read("/etc/a") != "one" {
		t.Errorf("not repaired: %q", n.read("/etc/a"))
	}
}

func TestObserveWritesNothing(t *testing.T) {
	n := newNode(t)
	revision := n.file("/etc/a", "one")
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Mode, s.Revision = v1alpha1.Observe, revision })
	if s := n.awaitReason(v1alpha1.ObservedReason); condition(s).Message != "would change /etc/a" || s.Ready {
		t.Errorf("observed: %+v", s)
	}
	if entries, _ := os.ReadDir(n.root); len(entries) > 0 {
		t.Errorf("the root has %v", entries)
	}
	n.write("/etc/a", "one")
	n.await("a match", func(s v1alpha1.NodeConfigStatus) bool { return condition(s).Message == "nothing would change" })
}

func TestMetricsAndProbes(t *testing.T) {
	n := newNode(t)
	n.stop()
	var addresses []string
	for range 2 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		n.must(err)
		addresses = append(addresses, l.Addr().String())
		n.must(l.Close())
	}
	n.start(agent.Options{MetricsAddr: addresses[0], HealthAddr: addresses[1]})
	n.turn(n.file("/etc/a", "one"))
	for url, want := range map[string]string{
		addresses[0] + "/metrics": `nodeseal_agent_transactions_total{cause="turn",outcome="Applied"} 1`,
		addresses[1] + "/healthz": "ok",
		addresses[1] + "/readyz":  "ok",
	} {
		resp, err := http.Get("http://" + url)
		n.must(err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if !strings.Contains(string(body), want) {
			t.Errorf("%s lacks %q:\n%s", url, want, body)
		}
	}
}

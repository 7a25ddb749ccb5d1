package sync

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/controllers/internal/asked"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startSync runs the reconciler against a real API server, and returns the client that reads its cache.
func startSync(t *testing.T, git *asked.Git) client.Client {
	log.SetLogger(logr.Discard())
	crds, err := config.CRDs()
	must(t, err)
	cluster, err := sandbox.Start(t.Context(), sandbox.Options{CRDs: crds})
	must(t, err)
	t.Cleanup(cluster.Stop)
	scheme := runtime.NewScheme()
	must(t, (&runtime.SchemeBuilder{corev1.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme))
	mgr, err := manager.New(cluster.Config, manager.Options{
		Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	must(t, Setup(mgr, Options{Namespace: "default", CacheDir: t.TempDir(), Asked: git}))
	ended := make(chan error)
	go func() { ended <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })
	return mgr.GetClient()
}

func TestAQuestionIsAnsweredByANewFetchWhoseCommitIsApplied(t *testing.T) {
	git, woken := new(asked.Git), make(chan struct{}, 10)
	git.OnAnswer(func() { woken <- struct{}{} })
	c := startSync(t, git)
	ana, repo, remote := gittest.NewSSHSigner(t, "ana"), gittest.NewRepo(t), gittest.NewRemote(t)
	push := func(spec string) string {
		repo.Write("a.yaml", "{apiVersion: nodeseal.io/v1alpha1, kind: NodeConfigItem, metadata: {name: a}, spec: {"+spec+"}}")
		commit := repo.Commit(ana, "change")
		repo.Push(remote)
		return commit
	}
	src := &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: v1alpha1.GitSourceSpec{
		URL: remote.URL, Interval: "1h", Verify: v1alpha1.Verification{Mode: v1alpha1.VerifyNone},
	}}
	await := func(holds func() bool) {
		t.Helper()
		must(t, wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 4*time.Minute, true, func(ctx context.Context) (bool, error) {
			return c.Get(ctx, client.ObjectKeyFromObject(src), src) == nil && holds(), nil
		}))
	}
	push("priority: 1")
	must(t, c.Create(t.Context(), src))
	await(func() bool { return !git.AnsweredAt("fleet").IsZero() })

	push("unknown: 1")
	cause := time.Now()
	git.Ask("fleet", cause)
	await(func() bool { return len(src.Status.Refused) > 0 })
	if git.AnsweredAt("fleet").After(cause) {
		t.Error("a commit that was not applied counts as an answer")
	}

	commit := push("priority: 2")
	cause = time.Now()
	git.Ask("fleet", cause)
	await(func() bool { return len(woken) > 0 })
	must(t, c.Get(t.Context(), client.ObjectKeyFromObject(src), src))
	if at, applied := git.AnsweredAt("fleet"), src.Status.LastAppliedRevision; !at.After(cause) || !strings.HasSuffix(applied, commit) {
		t.Errorf("answered at %v with %s applied, want after %v with %s", at, applied, cause, commit)
	}
}

// Package controllers runs the reconcilers sync, rollout and forge in one process.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/fluxcd/pkg/runtime/leaderelection"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlelection "sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/asked"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/forge"
	"github.com/nodeseal/nodeseal/controllers/internal/lease"
	"github.com/nodeseal/nodeseal/controllers/internal/rollout"
	"github.com/nodeseal/nodeseal/controllers/internal/sync"
	"github.com/nodeseal/nodeseal/internal/redial"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
)

const leaseName = "nodeseal-controller"

// Options configure the controller.
type Options struct {
	// Namespace holds the Secrets, the sets that have rolled out, and the leader's lease.
	Namespace string
	// CacheDir holds the fetched repositories.
	CacheDir string
	Git      source.Options
	Render   render.Options
	// Pod is the controller's own pod, which no drain evicts. It is zero outside a cluster.
	Pod types.NamespacedName
	// These are addresses to listen on; "0" turns one off.
	MetricsAddr, HealthAddr, WebhookAddr string
	LeaderElection                       leaderelection.Options
}

// Run reconciles until ctx ends or leadership is lost. Call it at most once in a process.
func Run(ctx context.Context, cfg *rest.Config, o Options) error {
	fence := &lease.Fence{Term: o.LeaderElection.RenewDeadline}
	mgr, err := newManager(cfg, o, fence)
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("%w; install the CRDs first: kubectl apply -k config/crd", err)
	} else if err != nil {
		return err
	}
	git := new(asked.Git)
	if err := sync.Setup(mgr, sync.Options{Namespace: o.Namespace, CacheDir: o.CacheDir, Git: o.Git, Render: o.Render, Asked: git}); err != nil {
		return err
	}
	if err := rollout.Setup(mgr, rollout.Options{Namespace: o.Namespace, Pod: o.Pod, Git: git}); err != nil {
		return err
	}
	if err := forge.Setup(mgr, forge.Options{Namespace: o.Namespace, WebhookAddr: o.WebhookAddr, Guard: fence.Guard}); err != nil {
		return err
	}
	if err := mgr.Add(sourceMetrics{mgr.GetCache()}); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// CheckCommitStatus reports, without using the network, why spec.commitStatus names no place for statuses.
func CheckCommitStatus(src *v1alpha1.GitSource) error { return forge.Check(src) }

// newManager returns a manager whose every client writes through fence, and which holds its lease through it.
func newManager(cfg *rest.Config, o Options, fence *lease.Fence) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{corev1.AddToScheme, rbacv1.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme); err != nil {
		return nil, err
	}
	election := o.LeaderElection
	fenced := rest.CopyConfig(cfg)
	fenced.Wrap(fence.Guard)
	mgr, err := manager.New(fenced, manager.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultTransform: cluster.Trim,
			NewInformer: func(lw toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
				return cluster.NewInformer(redial.Promptly(lw), kind, resync, indexers)
			},
			ByObject: map[client.Object]cache.ByObject{
				&corev1.Secret{}:      {Namespaces: map[string]cache.Config{o.Namespace: {}}},
				&corev1.ConfigMap{}:   {Namespaces: map[string]cache.Config{o.Namespace: {}}},
				&v1alpha1.GitSource{}: {}, // naming it here makes a missing CRD an error at once
			},
		},
		Client: client.Options{
			FieldOwner: "nodeseal-controller",
			Cache:      &client.CacheOptions{DisableFor: []client.Object{&corev1.ConfigMap{}}},
		},
		Controller:                          config.Controller{ReconciliationTimeout: 10 * time.Minute},
		Metrics:                             metricsserver.Options{BindAddress: o.MetricsAddr},
		HealthProbeBindAddress:              o.HealthAddr,
		LeaderElection:                      election.Enable,
		LeaderElectionID:                    leaseName,
		LeaderElectionResourceLockInterface: fence,
		LeaderElectionReleaseOnCancel:       election.ReleaseOnCancel,
		LeaseDuration:                       &election.LeaseDuration,
		RenewDeadline:                       &election.RenewDeadline,
		RetryPeriod:                         &election.RetryPeriod,
	})
	if err != nil {
		return nil, err
	}
	fence.Interface, err = ctrlelection.NewResourceLock(rest.CopyConfig(cfg), mgr, ctrlelection.Options{
		LeaderElection: election.Enable, LeaderElectionID: leaseName, LeaderElectionNamespace: o.Namespace, RenewDeadline: election.RenewDeadline,
	})
	if err != nil {
		return nil, err
	}
	return mgr, addProbes(mgr)
}

func addProbes(mgr manager.Manager) error {
	if err := mgr.AddHealthzCheck("process", healthz.Ping); err != nil {
		return err
	}
	return mgr.AddReadyzCheck("caches", func(req *http.Request) error {
		ctx, cancel := context.WithTimeout(req.Context(), time.Second)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the caches have not synced")
		}
		return nil
	})
}

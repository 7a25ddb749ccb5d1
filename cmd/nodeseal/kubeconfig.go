package main

import (
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// clusterFlags say which cluster a command talks to.
type clusterFlags struct{ kubeconfig, context string }

func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	f := new(clusterFlags)
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file (default: as for kubectl, else the pod's service account)")
	cmd.Flags().StringVar(&f.context, "context", "", "the kubeconfig's context (default: its current one)")
	return f
}

// config leaves rate limiting to the API server.
func (f *clusterFlags) config(userAgent string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context}).ClientConfig()
	if err != nil {
		return nil, usagef("read the kubeconfig: %w", err)
	}
	cfg.UserAgent, cfg.QPS = userAgent, -1
	return cfg, nil
}

// client reads and writes our kinds and the core ones, with no cache.
func (f *clusterFlags) client() (client.WithWatch, error) {
	cfg, err := f.config("nodeseal")
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{corev1.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.NewWithWatch(cfg, client.Options{Scheme: scheme})
}

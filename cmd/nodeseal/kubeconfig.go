package main

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// clusterFlags say which cluster a command talks to.
type clusterFlags struct {
	kubeconfig, context string
	// timeout bounds each request, unless it is zero.
	timeout time.Duration
}

func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	f := new(clusterFlags)
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig file (default: as for kubectl, else the pod's service account)")
	cmd.Flags().StringVar(&f.context, "context", "", "the kubeconfig's context (default: its current one)")
	_ = cmd.RegisterFlagCompletionFunc("context", func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) { // the flag exists
		raw, _ := f.loader().RawConfig()
		return slices.Sorted(maps.Keys(raw.Contexts)), cobra.ShellCompDirectiveNoFileComp
	})
	return f
}

func (f *clusterFlags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context})
}

// contextName is the context in use, or "" if there is none.
func (f *clusterFlags) contextName() string {
	raw, _ := f.loader().RawConfig()
	return cmp.Or(f.context, raw.CurrentContext)
}

// config leaves rate limiting to the API server.
func (f *clusterFlags) config(userAgent string) (*rest.Config, error) {
	cfg, err := f.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) { // the library's advice is a variable that nothing here reads
		return nil, usagef("read the kubeconfig: none names a cluster; set KUBECONFIG, or pass --kubeconfig or --context")
	} else if err != nil {
		return nil, usagef("read the kubeconfig: %w", err)
	}
	cfg.UserAgent, cfg.QPS, cfg.Timeout = userAgent, -1, f.timeout
	return cfg, nil
}

// client reads and writes our kinds and Kubernetes' own, with no cache.
func (f *clusterFlags) client() (client.WithWatch, error) {
	cfg, err := f.config("nodeseal")
	if err != nil {
		return nil, err
	}
	cfg.WarningHandler = rest.NewWarningWriter(os.Stderr, rest.WarningWriterOptions{Deduplicate: true})
	scheme := runtime.NewScheme()
	if err := (&runtime.SchemeBuilder{clientgoscheme.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.NewWithWatch(cfg, client.Options{Scheme: scheme})
}

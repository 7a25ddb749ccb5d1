package main

import (
	"os"
	"runtime/debug"
	"time"

	"github.com/fluxcd/pkg/runtime/logger"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeseal/nodeseal/controllers"
	"github.com/nodeseal/nodeseal/source"
)

func init() { commands = append(commands, newControllerCommand) }

// gcPercent is about a third of Go's default. A sync's garbage would otherwise double the heap, which is mostly caches.
const gcPercent = 35

func newControllerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Sync GitSources and roll their objects out to the nodes",
		Long: `Poll each GitSource, verify and render its newest approved commit, apply the objects,
and give nodes their turns, group by group. In a pod, set POD_NAME and POD_NAMESPACE so
that a drain never evicts the controller itself.`,
		Example: "  nodeseal controller --kubeconfig ~/.kube/config --metrics-addr 0 --health-addr 0",
		Args:    cobra.NoArgs,
	}
	o := controllers.Options{Pod: types.NamespacedName{Namespace: os.Getenv("POD_NAMESPACE"), Name: os.Getenv("POD_NAME")}}
	o.Git = source.Options{MaxBytes: source.DefaultMaxBytes, Timeout: source.DefaultTimeout}
	lease := 35 * time.Second
	var logs logger.Options

	cluster, limits, flags := addClusterFlags(cmd), addRenderFlags(cmd), cmd.Flags()
	flags.StringVar(&o.Namespace, "namespace", "nodeseal-system", "the namespace of the Secrets that GitSources name")
	flags.StringVar(&o.CacheDir, "cache-dir", "", "the folder for fetched repositories (default: a temporary one)")
	flags.StringVar(&o.MetricsAddr, "metrics-addr", ":8080", "the address of /metrics; 0 turns it off")
	flags.StringVar(&o.HealthAddr, "health-addr", ":8081", "the address of /healthz and /readyz; 0 turns them off")
	flags.StringVar(&o.WebhookAddr, "webhook-addr", "0", "the address of /hooks/<GitSource>, which a forge calls on a push; 0 turns it off")
	flags.BoolVar(&o.LeaderElection.Enable, "leader-elect", false, "act only while holding the lease, so that several may run")
	flags.Var(limitFlag[time.Duration]{&lease, "duration", time.ParseDuration, time.Duration.String}, "lease-duration", "how long a dead leader's lease lasts")
	flags.Var(limitFlag[int64]{&o.Git.MaxBytes, "size", parseByteSize, formatByteSize}, "max-history-size", "the most history to fetch from one repository")
	flags.Var(limitFlag[time.Duration]{&o.Git.Timeout, "duration", time.ParseDuration, time.Duration.String}, "git-timeout", "the longest that a fetch and its verdict may take")
	logs.BindFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := cluster.config("nodeseal-controller")
		if err != nil {
			return err
		}
		if o.CacheDir == "" {
			if o.CacheDir, err = os.MkdirTemp("", "nodeseal-cache-"); err != nil {
				return err
			}
			defer os.RemoveAll(o.CacheDir)
		}
		election := &o.LeaderElection
		election.ReleaseOnCancel, election.LeaseDuration, election.RenewDeadline, election.RetryPeriod = true, lease, lease*6/7, lease/7
		o.Render = *limits
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(gcPercent)
		}
		logger.SetLogger(logger.NewLogger(logs))
		return controllers.Run(cmd.Context(), cfg, o)
	}
	return cmd
}

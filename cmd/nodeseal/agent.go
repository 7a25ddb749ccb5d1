package main

import (
	"log/slog"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/nodeseal/nodeseal/internal/node/agent"
)

func init() { commands = append(commands, newAgentCommand) }

func newAgentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Carry out one node's turns, and repair its drift",
		Long: `Watch the NodeConfig of one node, apply the revisions that the controller gives it, and
report how the host stands. The shipped DaemonSet runs this on every node.

With --root, a folder stands for the host: files change under it, and nothing else does.`,
		Example: "  nodeseal agent --node-name worker-1 --kubeconfig agent.conf --root /tmp/worker-1 --metrics-addr 0 --health-addr 0",
		Args:    cobra.NoArgs,
	}
	var opts agent.Options
	cluster := addClusterFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&opts.MetricsAddr, "metrics-addr", ":9746", "`address` of /metrics; 0 turns it off")
	flags.StringVar(&opts.HealthAddr, "health-addr", "127.0.0.1:9747", "`address` of /healthz and /readyz; 0 turns it off")
	node := addNodeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := node.complete(cmd)
		if err != nil {
			return err
		}
		if opts.Config, err = cluster.config("nodeseal-agent"); err != nil {
			return err
		}
		opts.NodeName, opts.Root = node.name, node.root
		opts.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)).With("node", node.name)
		klog.SetSlogLogger(opts.Log)
		return agent.Run(cmd.Context(), opts)
	}
	return cmd
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/internal/cli/demo"
)

func init() { commands = append(commands, newDemoCommand) }

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch commits reach a cluster that runs on this machine",
		Long: `Start a real etcd and kube-apiserver, a Git server, the controller, and agents for nine nodes
that are directories. Then push a signed commit, an unsigned one, a bad one and its revert, and
check what each did to the nodes' files. Exit 0 means that all of it happened.

It needs git, and no root or Docker. It touches no cluster of yours. The first run downloads
etcd, kube-apiserver and kubectl, unless KUBEBUILDER_ASSETS names a folder that has them.`,
		Example: "  nodeseal demo\n  nodeseal demo --keep",
		Args:    cobra.NoArgs,
	}
	keep := cmd.Flags().Bool("keep", false, "stay up afterwards, for kubectl and commits of your own")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return demo.Run(cmd.Context(), cmd.OutOrStdout(), *keep)
	}
	return cmd
}

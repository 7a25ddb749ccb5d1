package main

import (
	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/internal/cli/inspect"
)

func init() { commands = append(commands, newExplainCommand) }

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain NODE [PATH]",
		Short: "Show which object and commit set each value on a node",
		Long: `List what is set on NODE, each value with the one in force, and the object and the commit that set it.

With PATH, show those values in full, with the objects that they override. PATH is a file or
folder on the node, a key such as maxPods or net.core, or a kind of setting such as sysctl.
The exit code is 1 if nothing sets it.`,
		Example: "  nodeseal explain worker-7\n  nodeseal explain worker-7 maxPods\n  nodeseal explain worker-7 /etc/containerd -o json",
		Args:    cobra.RangeArgs(1, 2),
	}
	cluster, output := addClusterFlags(cmd), addOutputFlag(cmd, "text", "json")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return cluster.completeSettings(cmd, args[0]), cobra.ShellCompDirectiveNoFileComp
		}
		return cluster.complete(nodeKind, 1)(cmd, args, typed)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := cluster.client()
		if err != nil {
			return err
		}
		explanation, err := inspect.Explain(cmd.Context(), c, args[0], append(args, "")[1])
		if err != nil {
			return err
		}
		if output.isJSON() {
			return printJSON(cmd.OutOrStdout(), explanation)
		}
		return explanation.Print(cmd.OutOrStdout(), len(args) == 2)
	}
	return cmd
}

package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/text/printable"
)

func init() { commands = append(commands, newUninstallCommand) }

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall --keep|--restore",
		Short: "Take Nodeseal out of a cluster",
		Long: `Remove the controller, the agents, Nodeseal's kinds, and all else that it made. Its namespace
stays if it holds anything of yours, such as a Secret, and that is named.

--restore first gives every node back what it had before Nodeseal. That is a rollout like any
other: control plane first, with the groups' budgets, soaks and windows, and it may drain and
reboot. It needs no Git server. Nodeseal's boot unit and /var/lib/nodeseal go too.

--keep leaves the settings on the nodes, with nothing to enforce them. The originals stay in
/var/lib/nodeseal, so a later installation can still restore them.

If it stops or is interrupted, run it again to go on, or 'nodeseal install' to stay.`,
		Example:           "  nodeseal uninstall --restore\n  nodeseal uninstall --keep",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags, limit := addClusterFlags(cmd), addTimeoutFlag(cmd, 0, "(default: never)")
	keep := cmd.Flags().Bool("keep", false, "leave the nodes' settings as they are")
	restore := cmd.Flags().Bool("restore", false, "put the nodes back as they were before Nodeseal")
	force := cmd.Flags().Bool("force", false, "with --keep: wait for no node, and so leave the boot unit on them")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask, which it does only on a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		how := v1alpha1.LeaveKeep
		switch {
		case *keep == *restore:
			return usagef("pass either --keep, to leave the nodes' settings as they are, or --restore, to undo them")
		case *restore && *force:
			return usagef("--force waits for no node, so it goes only with --keep")
		case *restore:
			how = v1alpha1.LeaveRestore
		}
		cluster, err := openCluster(cmd.Context(), cmd, flags, "delete")
		if err != nil {
			return err
		}
		question := fmt.Sprintf("%s the nodes' settings, and remove Nodeseal from %s?", how, printable.Line(flags.contextName()))
		if !*yes && term.IsTerminal(int(os.Stdin.Fd())) && !agrees(cmd, question) {
			return errors.New("nothing was changed; answer y, or pass --yes")
		}
		ctx, cancel := within(cmd.Context(), *limit)
		defer cancel()
		if !*force {
			if err := cluster.Leave(ctx, how); err != nil {
				return err
			}
		}
		return cluster.Remove(ctx)
	}
	return cmd
}

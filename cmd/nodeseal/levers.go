package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/internal/cli/inspect"
	"github.com/nodeseal/nodeseal/internal/cli/levers"
	"github.com/nodeseal/nodeseal/internal/text/printable"
)

func init() {
	commands = append(commands, newPauseCommand, newResumeCommand, newHoldCommand, newReleaseCommand, newRetryCommand, newRollbackCommand)
}

// lever completes cmd with a function that changes the cluster and says what it did. Its arguments name objects of kind.
func lever(kind string, cmd *cobra.Command, pull func(context.Context, client.Client, []string) ([]string, error)) *cobra.Command {
	cluster := addClusterFlags(cmd)
	most := 0
	if kind == sourceKind {
		most = 1
	}
	cmd.ValidArgsFunction = cluster.complete(kind, most)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := cluster.client()
		if err != nil {
			return err
		}
		done, err := pull(cmd.Context(), c, args)
		for _, line := range done {
			fmt.Fprintln(cmd.OutOrStdout(), printable.Line(line))
		}
		return inspect.IfAbsent(err)
	}
	return cmd
}

func newPauseCommand() *cobra.Command {
	return lever(groupKind, &cobra.Command{
		Use:     "pause [GROUP...]",
		Short:   "Give no new turns in some groups, or in all",
		Long:    "Give no new turns in the groups, or in all. Later groups wait too, and so does a revert.\nTurns under way finish, and joining nodes are still configured.",
		Example: "  nodeseal pause\n  nodeseal pause gpu",
	}, levers.Pause)
}

func newResumeCommand() *cobra.Command {
	return lever(groupKind, &cobra.Command{
		Use:     "resume [GROUP...]",
		Short:   "Undo pause",
		Example: "  nodeseal resume",
	}, levers.Resume)
}

func newHoldCommand() *cobra.Command {
	var length time.Duration
	cmd := lever(nodeKind, &cobra.Command{
		Use:     "hold NODE...",
		Short:   "Leave nodes alone, and do not wait for them",
		Long:    "Leave the nodes alone, drift included. The rollout passes over them, even if they are\ndown, and they take their turn when the hold ends. A failure still halts it until you retry.",
		Example: "  nodeseal hold worker-7 --for 2h",
		Args:    cobra.MinimumNArgs(1),
	}, func(ctx context.Context, c client.Client, nodes []string) ([]string, error) {
		var until time.Time
		if length > 0 {
			until = time.Now().Add(length)
		}
		return levers.Hold(ctx, c, nodes, until)
	})
	cmd.Flags().Func("for", "end the hold after this `duration` (default: never)", func(text string) (err error) {
		if length, err = time.ParseDuration(text); err != nil || length <= 0 {
			return errors.New("give a time such as 90m or 2h")
		}
		return nil
	})
	return cmd
}

func newReleaseCommand() *cobra.Command {
	return lever(nodeKind, &cobra.Command{
		Use:     "release NODE...",
		Short:   "Undo hold",
		Example: "  nodeseal release worker-7",
		Args:    cobra.MinimumNArgs(1),
	}, levers.Release)
}

func newRetryCommand() *cobra.Command {
	return lever(nodeKind, &cobra.Command{
		Use:     "retry [NODE...]",
		Short:   "Try failed nodes and blocked drains again",
		Long:    "Try the nodes again, given by name or address, or all that failed or could not be drained.",
		Example: "  nodeseal retry\n  nodeseal retry worker-7",
	}, levers.Retry)
}

func newRollbackCommand() *cobra.Command {
	var now, cancel bool
	cmd := lever(sourceKind, &cobra.Command{
		Use:   "rollback [GITSOURCE]",
		Short: "Go back to the last commit that rolled out, without Git",
		Long: `Send the nodes back to the last other set of objects that finished rolling out. The copy
is kept in the cluster, so this works while Git is down. It keeps the order of groups,
skips canary and soak, and lasts until the objects next change in Git.`,
		Example: "  nodeseal rollback\n  nodeseal rollback fleet --now",
		Args:    cobra.MaximumNArgs(1),
	}, func(ctx context.Context, c client.Client, args []string) ([]string, error) {
		name := append(args, "")[0]
		if cancel {
			return levers.CancelRollback(ctx, c, name)
		}
		return levers.Rollback(ctx, c, name, now)
	})
	cmd.Flags().BoolVar(&now, "now", false, "drain and reboot outside maintenance windows too")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "end a rollback, and roll out what Git says")
	cmd.MarkFlagsMutuallyExclusive("now", "cancel")
	return cmd
}

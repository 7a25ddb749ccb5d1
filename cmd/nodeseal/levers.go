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
	commands = append(commands, newPauseCommand, newResumeCommand, newOpenCommand, newHoldCommand, newReleaseCommand, newRetryCommand, newRollbackCommand)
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
		Long:    "Give no new turns in the groups, or in all. Later groups wait too, and so does a revert.\nTurns under way finish, and joining nodes are still configured.\nOnly resume ends it: a group that takes a paused node, as after a rename, is paused too.",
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

// addForFlag adds --for, which takes a time above zero.
func addForFlag(cmd *cobra.Command, length *time.Duration, usage string) {
	cmd.Flags().Func("for", usage, func(text string) (err error) {
		if *length, err = time.ParseDuration(text); err != nil || *length <= 0 {
			return errors.New("give a time such as 90m or 2h")
		}
		return nil
	})
}

func newOpenCommand() *cobra.Command {
	var length time.Duration
	cmd := lever(groupKind, &cobra.Command{
		Use:   "open GROUP --for DURATION",
		Short: "Open a group's maintenance window once",
		Long: `Let drains and reboots start in the group for a time, whatever its windows say, and print
how many nodes will drain or reboot. Budgets, canaries, pauses and halts still apply.
Running it again replaces the time, so --for 1s closes the window.`,
		Example: "  nodeseal open workers --for 2h",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			if length == 0 {
				return usagef("say for how long, as in --for 2h")
			}
			return nil
		},
	}, func(ctx context.Context, c client.Client, args []string) ([]string, error) {
		return levers.Open(ctx, c, args[0], length)
	})
	addForFlag(cmd, &length, "keep it open for this `duration`")
	return cmd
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
	addForFlag(cmd, &length, "end the hold after this `duration` (default: never)")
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
		Use:   "retry [NODE...]",
		Short: "Try failed nodes and blocked drains again",
		Long: `Try the nodes again, given by name or address, or all that failed or could not be drained.
It also ends the wait of a relabelled node, and forgets nodes that vanished, so that the
rollout goes on without them. Give a deleted node by its name.`,
		Example: "  nodeseal retry\n  nodeseal retry worker-7",
	}, levers.Retry)
}

func newRollbackCommand() *cobra.Command {
	var now, cancel bool
	cmd := lever(sourceKind, &cobra.Command{
		Use:   "rollback [GITSOURCE]",
		Short: "Go back to the last commit that rolled out, without Git",
		Long: `Send the nodes back to the last commit that finished rolling out with other settings. Its
objects are kept in the cluster, so this works while Git is down. It keeps the order of
groups, and skips canary and soak. It lasts until Git has changed every setting that it
took back; other commits wait, and "nodeseal status" names the settings left. It waits for
the controller to begin. If there is nothing to go back to, it changes nothing and exits 1.`,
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

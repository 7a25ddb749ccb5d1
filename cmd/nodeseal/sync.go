package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeseal/nodeseal/internal/cli/clone"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
	"github.com/nodeseal/nodeseal/internal/cli/levers"
	"github.com/nodeseal/nodeseal/internal/text/printable"
)

func init() { commands = append(commands, newSyncCommand) }

func newSyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync [GITSOURCE]",
		Short: "Poll Git now, and wait for a commit to reach the nodes",
		Long: `Have the controller read the repository now, and say what came of it.

With --wait, go on until COMMIT, or a later commit that contains it, is on every node that is not
passed over. In a clone, COMMIT is any revision, and your git tells what contains it, fetching if
need be. Elsewhere it is a hash that the cluster is at or comes to.

The exit code is 1 as soon as the commit is refused, or the rollout halts or is rolled back.`,
		Example: "  nodeseal sync\n  git push && nodeseal sync --wait HEAD --timeout 1h",
		Args:    cobra.MaximumNArgs(1),
	}
	cluster, output := addClusterFlags(cmd), addOutputFlag(cmd, "text", "json")
	wait := cmd.Flags().String("wait", "", "wait until this `commit` is on the nodes")
	limit := addTimeoutFlag(cmd, 0, "(default: 5m, and never with --wait)")
	cmd.ValidArgsFunction = cluster.complete(sourceKind, 1)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var goal inspect.Goal
		if !cmd.Flags().Changed("wait") {
			*limit = cmp.Or(*limit, 5*time.Minute)
		} else if err := aimAt(cmd.Context(), &goal, *wait); err != nil {
			return err
		}
		c, err := cluster.client()
		if err != nil {
			return err
		}
		ctx, cancel := within(cmd.Context(), *limit)
		defer cancel()
		src, err := levers.OneSource(ctx, c, append(args, "")[0])
		if err != nil {
			return inspect.IfAbsent(err)
		}
		goal.Source = src.Name
		if goal.Request, err = levers.Poll(ctx, c, src.Name); apierrors.IsForbidden(err) && goal.Commit != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning: you may not ask for a poll, so this goes by the controller's last one")
		} else if err != nil {
			return err
		}
		report := &progress{w: cmd.ErrOrStderr()}
		state, err := inspect.Follow(ctx, c, goal, report.tell)
		report.clear()
		switch {
		case output.isJSON():
			return errors.Join(err, printJSON(cmd.OutOrStdout(), state))
		case err != nil:
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), printable.Line(syncOutcome(goal, state)))
		return err
	}
	return cmd
}

func syncOutcome(goal inspect.Goal, state inspect.Source) string {
	if goal.Commit == "" {
		return state.Name + ": " + state.Sync.Message
	}
	outcome := fmt.Sprintf("%.7s is on the nodes", goal.Commit)
	if !strings.HasPrefix(inspect.Hash(state.RolledOutRevision), goal.Commit) {
		outcome += ", as part of " + inspect.Short(state.RolledOutRevision)
	}
	if state.Rollout.OK {
		outcome += ": " + state.Rollout.Message
	}
	return outcome
}

// aimAt makes rev the goal's commit.
func aimAt(ctx context.Context, goal *inspect.Goal, rev string) error {
	var here clone.Clone
	commit := here.Commit(ctx, rev)
	if commit == "" {
		if commit = strings.ToLower(rev); !regexp.MustCompile(`^[0-9a-f]{7,40}$`).MatchString(commit) {
			return usagef("--wait %q is neither a revision of this clone nor a hash of at least 7 digits", rev)
		}
	}
	type answer struct {
		contains bool
		err      error
		at       time.Time
	}
	answers := map[string]answer{}
	goal.Commit = commit
	goal.Contains = func(ctx context.Context, tip string) (bool, error) {
		a, known := answers[tip]
		if !known || a.err != nil && time.Since(a.at) > 30*time.Second { // a fetch may fail for a while
			a.contains, a.err = here.Contains(ctx, tip, commit)
			a.at = time.Now()
			answers[tip] = a
		}
		return a.contains, a.err
	}
	return nil
}

// addTimeoutFlag adds --timeout. unset describes its default, which is fallback.
func addTimeoutFlag(cmd *cobra.Command, fallback time.Duration, unset string) *time.Duration {
	cmd.Flags().Func("timeout", "give up waiting after this `duration` "+unset, func(text string) (err error) {
		if fallback, err = time.ParseDuration(text); err != nil || fallback <= 0 {
			return errors.New("give a time such as 90s or 2h")
		}
		return nil
	})
	return &fallback
}

// within bounds a context, unless limit is zero.
func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}

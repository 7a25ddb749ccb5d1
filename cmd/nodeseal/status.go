package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/internal/cli/inspect"
	"github.com/nodeseal/nodeseal/internal/text/printable"
)

func init() { commands = append(commands, newStatusCommand) }

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which commit is where, and what blocks it",
		Long: `Show each GitSource's commit, each group's progress, and the nodes that are not in order.
In a bar, # is updated, > under way, x failed and . waiting.

The exit code is 0 whenever the cluster could be read. To wait for a rollout in a script, use
'nodeseal sync --wait'.`,
		Example:           "  nodeseal status\n  nodeseal status --watch\n  nodeseal status -o json | jq -r '.nodes[] | select(.ok | not) | .name'",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cluster, output := addClusterFlags(cmd), addOutputFlag(cmd, "text", "json")
	watch := cmd.Flags().BoolP("watch", "w", false, "go on showing each change, until interrupted")
	all := cmd.Flags().BoolP("all", "a", false, "list the nodes that are in order too; JSON always does")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := cluster.client()
		if err != nil {
			return err
		}
		frame, err := statusFrame(cmd.Context(), c, output.isJSON(), *all)
		if err != nil {
			return err
		}
		if !*watch {
			_, err := io.WriteString(cmd.OutOrStdout(), frame)
			return err
		}
		return watchFrames(cmd, frame, output.isJSON(), func() (string, error) { return statusFrame(cmd.Context(), c, output.isJSON(), *all) })
	}
	return cmd
}

func statusFrame(ctx context.Context, c client.Reader, asJSON, all bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	status, err := inspect.ReadStatus(ctx, c)
	if err != nil {
		return "", err
	}
	var frame bytes.Buffer
	if asJSON {
		err = printJSON(&frame, status)
	} else {
		err = status.Print(&frame, all)
	}
	return frame.String(), err
}

// watchFrames shows each frame that differs from the last: text on a terminal in its place, and else after it.
func watchFrames(cmd *cobra.Command, frame string, asJSON bool, next func() (string, error)) error {
	out, shown, trouble := cmd.OutOrStdout(), "", ""
	for {
		if frame != shown {
			text := frame
			if !asJSON {
				text = time.Now().Format(time.TimeOnly) + "\n" + frame + "\n"
			}
			if _, onScreen := terminalWidth(out); onScreen && !asJSON {
				text = "\x1b[H\x1b[2J" + text
			}
			if _, err := io.WriteString(out, text); err != nil {
				return err
			}
			shown = frame
		}
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(2 * time.Second):
		}
		switch fresh, err := next(); {
		case err == nil && trouble != "":
			frame, shown, trouble = fresh, "", ""
		case err == nil:
			frame = fresh
		case cmd.Context().Err() == nil && err.Error() != trouble:
			trouble = err.Error()
			fmt.Fprintln(cmd.ErrOrStderr(), "this is out of date; trying again:", printable.Line(trouble))
		}
	}
}

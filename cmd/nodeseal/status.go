package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/internal/inspect"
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
			fmt.Fprintln(cmd.ErrOrStderr(), "this is out of date; trying again:", inspect.Line(trouble))
		}
	}
}

// terminalWidth reports whether w is a terminal that can be redrawn, and how wide it is.
func terminalWidth(w io.Writer) (int, bool) {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	return width, err == nil && width > 0
}

// progress tells what a command waits for. On a terminal each report replaces the last.
type progress struct {
	w io.Writer
	// rows is how many rows of the screen the last report takes.
	rows int
}

func (p *progress) tell(line string) {
	p.clear()
	fmt.Fprintln(p.w, line)
	if width, onScreen := terminalWidth(p.w); onScreen {
		p.rows = (len([]rune(line)) + width - 1) / width
	}
}

func (p *progress) clear() {
	fmt.Fprint(p.w, strings.Repeat("\x1b[A\x1b[2K", p.rows))
	p.rows = 0
}

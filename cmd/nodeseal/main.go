// Nodeseal keeps the configuration of Kubernetes nodes in signed Git commits.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/internal/text/printable"
)

// commands holds a constructor per subcommand; each command's file adds its own.
var commands []func() *cobra.Command

// usageError marks an error as wrong usage or an unreadable argument: exit 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func main() {
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	root := &cobra.Command{
		Use:           "nodeseal",
		Short:         "Keep Kubernetes node configuration in signed Git commits",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// Cobra's own errors (unknown command, bad flag, wrong arguments) all come before RunE.
	started := false
	for _, build := range commands {
		cmd := build()
		if runE := cmd.RunE; runE != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return runE(cmd, args)
			}
		}
		root.AddCommand(cmd)
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", cmd.CommandPath(), printable.Text(err.Error()))
	if !started {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
		return 2
	}
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

package main

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func init() {
	commands = append(commands,
		hostCommand(transaction.ResumeCommand, "Carry the journal's open transaction through", (*transaction.Host).Resume),
		hostCommand(transaction.BootCommand, "Settle the journal before the node's services start", (*transaction.Host).Boot))
}

// hostCommand is a command that only systemd runs, from the host's own copy of this program.
func hostCommand(name, short string, run func(*transaction.Host, context.Context) error) func() *cobra.Command {
	return func() *cobra.Command {
		return &cobra.Command{
			Use: name, Short: short, Hidden: true, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				h, err := transaction.OpenLive("/")
				if err != nil {
					return err
				}
				defer h.Close()
				h.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
				return run(h, cmd.Context())
			},
		}
	}
}

// nodeFlags say which host a command acts on.
type nodeFlags struct{ name, root string }

func addNodeFlags(cmd *cobra.Command) *nodeFlags {
	f := &nodeFlags{}
	cmd.Flags().StringVar(&f.name, "node-name", "", "the node's `name` (default: the host name)")
	cmd.Flags().StringVar(&f.root, "root", "", "change only files, under this `folder`, and not the live host")
	return f
}

func (f *nodeFlags) complete(cmd *cobra.Command) error {
	// An empty --root is most often a variable that was not set, and must not mean the live host.
	if cmd.Flags().Changed("root") {
		if info, err := os.Stat(f.root); err != nil || !info.IsDir() {
			return usagef("--root %q is not a folder", f.root)
		}
	}
	if f.name != "" {
		return nil
	}
	name, err := os.Hostname()
	f.name = strings.ToLower(name)
	return err
}

package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/internal/cli/importer"
)

func init() { commands = append(commands, newImportCommand) }

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn other systems' node configuration into an overlay",
		Long: `Convert Shturval and BKE manifests, Cluster API files, OpenShift KubeletConfigs, a kubelet's
configuration, config.toml and hosts.toml into an overlay that renders, and list whatever
could not be carried over. A FILE may be a folder, or - for standard input.

With --to the overlay is written to a new or empty folder. Without, its objects are printed.`,
		Example: "  nodeseal import /var/lib/kubelet/config.yaml /etc/containerd --to base/imported\n" +
			"  kubectl get kubeadmconfigtemplate gpu -o yaml | nodeseal import - --selector pool=gpu",
		Args: cobra.MinimumNArgs(1),
	}
	var options importer.Options
	dir := cmd.Flags().String("to", "", "the `folder` to write the overlay to")
	cmd.Flags().StringVar(&options.Selector, "selector", "", "narrow every object to the nodes with these labels, as for kubectl -l")
	cmd.Flags().StringVar(&options.Registry, "registry", "", "the registry that a hosts.toml is for, if its folder does not say")
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := labels.Parse(options.Selector); err != nil {
			return usagef("--selector: %w", err)
		}
		inputs, err := importer.Read(args, cmd.InOrStdin())
		if err != nil {
			return usagef("%w", err)
		}
		overlay, err := importer.Convert(cmd.Context(), inputs, options)
		if err == nil && *dir != "" && len(overlay.Files) > 0 {
			err = overlay.Write(*dir)
		}
		if err != nil {
			return err
		}
		if output.isJSON() {
			err = printJSON(cmd.OutOrStdout(), overlay)
		} else {
			printImport(cmd.OutOrStdout(), cmd.ErrOrStderr(), overlay, *dir)
		}
		if err == nil && len(overlay.Files) == 0 {
			return errors.New("nothing could be carried over")
		}
		return err
	}
	return cmd
}

func printImport(out, diagnostics io.Writer, overlay *importer.Overlay, dir string) {
	for _, f := range overlay.Files {
		if dir == "" {
			fmt.Fprint(out, "---\n", f.Text)
		} else {
			fmt.Fprintf(out, "wrote %s: %s, from %s\n", filepath.Join(dir, f.Name), f.Object, f.From)
		}
	}
	for _, note := range overlay.LeftOut {
		fmt.Fprintln(diagnostics, "left out:", note)
	}
	for _, note := range overlay.Warnings {
		fmt.Fprintln(diagnostics, "warning:", note)
	}
}

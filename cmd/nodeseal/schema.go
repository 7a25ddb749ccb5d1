package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/render"
)

func init() { commands = append(commands, newSchemaCommand) }

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema [DIR]",
		Short: "Write schemas for editors and for plain kustomize",
		Long: `Write the schemas of this version into DIR, which is ` + render.SchemaDir + ` at the root of the
repository unless you name another. Run it again after an upgrade.

Give nodeseal.json to your editor for all YAML files; it completes and checks the kinds.
List the folder under "components:" in the base, and "kustomize build" merges keyed lists
as Nodeseal does. Its openapi.json is the only file that "openapi:" may name.`,
		Example: "  nodeseal schema\n  nodeseal schema base/schema",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := schemaDir(args)
			if err != nil {
				return err
			}
			files, err := render.SchemaFiles()
			if err != nil {
				return err
			}
			// Someone's base is in this folder: its own kustomization can name openapi.json.
			if old, err := os.ReadFile(filepath.Join(dir, "kustomization.yaml")); err == nil && string(old) != string(files["kustomization.yaml"]) {
				delete(files, "kustomization.yaml")
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s keeps its kustomization.yaml, which needs \"openapi: {path: openapi.json}\"\n", dir)
			}
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return err
			}
			for _, name := range slices.Sorted(maps.Keys(files)) {
				if err := os.WriteFile(filepath.Join(dir, name), files[name], 0o644); err != nil {
					return err
				}
				fmt.Fprintln(cmd.OutOrStdout(), filepath.Join(dir, name))
			}
			return nil
		},
	}
}

func schemaDir(args []string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	here, err := findOverlay(".")
	if err != nil {
		return "", err
	}
	return filepath.Rel(filepath.FromSlash(here.path), filepath.FromSlash(render.SchemaDir))
}

package main

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v2"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func init() { commands = append(commands, newRenderCommand) }

func newRenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render DIR",
		Short: "Print the validated objects of one overlay",
		Long: `Build the overlay in DIR from the working files, check it as the controller and the
API server would, and print its objects. It needs no cluster and uses no network.
In a clone, the working files are those that "git add -A" would stage.

DIR holds a kustomization.yaml, or just YAML files. An error names its file, from the
root of the repository, its line and its field.`,
		Example: "  nodeseal render clusters/prod\n  nodeseal render clusters/prod -o json | jq -r '.items[].metadata.name'",
		Args:    cobra.ExactArgs(1),
	}
	output := addOutputFlag(cmd, "yaml", "json")
	limits := addRenderFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := renderDir(cmd, args[0], *limits)
		if err != nil {
			return err
		}
		if err := result.Refused(); err != nil {
			return err
		}
		if !output.isJSON() {
			return printManifests(cmd.OutOrStdout(), result.Objects)
		}
		return printJSON(cmd.OutOrStdout(), struct {
			APIVersion string            `json:"apiVersion"`
			Kind       string            `json:"kind"`
			Items      []v1alpha1.Object `json:"items"`
		}{"v1", "List", append([]v1alpha1.Object{}, result.Objects...)})
	}
	return cmd
}

// printManifests prints objects as YAML documents. sigs.k8s.io/yaml would parse their JSON as
// YAML on the way, which changes some characters.
func printManifests(w io.Writer, objects []v1alpha1.Object) error {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	for _, object := range objects {
		data, err := json.Marshal(object)
		if err != nil {
			return err
		}
		var fields map[string]any
		if err := kubejson.Unmarshal(data, &fields); err != nil {
			return err
		}
		if err := encoder.Encode(fields); err != nil {
			return err
		}
	}
	return printText(w, text.String())
}

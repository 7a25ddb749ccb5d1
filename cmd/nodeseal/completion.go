package main

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
)

func init() { commands = append(commands, newCompletionCommand) }

func newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print the completion script for a shell",
		Long:  "Print a script that completes commands and flags, and from the cluster the names of nodes,\ngroups, sources and settings.",
		Example: `  source <(nodeseal completion bash)
  nodeseal completion zsh > "${fpath[1]}/_nodeseal"
  nodeseal completion fish > ~/.config/fish/completions/nodeseal.fish`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root, out := cmd.Root(), cmd.OutOrStdout(); args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(out)
			}
		},
	}
}

// The kinds whose names are completed. A NodeConfig has its node's name, and any viewer may list those.
const (
	nodeKind   = "NodeConfig"
	groupKind  = v1alpha1.ApplyGroupKind
	sourceKind = "GitSource"
)

// completionPatience is how long a press of Tab may wait for the cluster. Errors offer nothing.
const completionPatience = 10 * time.Second

// complete offers the names of a kind for the first most arguments, or with 0 for all.
func (f *clusterFlags) complete(kind string, most int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		f.timeout = completionPatience
		c, err := f.client()
		if err != nil || most > 0 && len(args) >= most {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
		_ = c.List(cmd.Context(), &list)
		for _, item := range list.Items {
			if !slices.Contains(args, item.Name) {
				names = append(names, item.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *clusterFlags) completeSettings(cmd *cobra.Command, node string) (names []string) {
	f.timeout = completionPatience
	c, err := f.client()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	explanation, err := inspect.Explain(ctx, c, node, "")
	if err != nil {
		return nil
	}
	for _, setting := range explanation.Settings {
		// Bash expands what it is offered, so a name from a repository must hold nothing that a shell acts on.
		if plainWord.MatchString(setting.Name) {
			names = append(names, setting.Name)
		}
	}
	return names
}

var plainWord = regexp.MustCompile(`^[\w/][\w/.:@-]*$`)

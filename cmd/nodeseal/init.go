package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/semver"

	"github.com/nodeseal/nodeseal/internal/cli/clone"
	"github.com/nodeseal/nodeseal/internal/cli/scaffold"
	"github.com/nodeseal/nodeseal/internal/text/printable"
)

func init() { commands = append(commands, newInitCommand) }

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Start a fleet repository",
		Long: `Fill DIR (default: the working folder) with a base, an overlay for each cluster, the public half
of the key that your git signs with, schemas for editors, and a CI job that checks the signatures
of a pull request and posts its plan.

DIR becomes a Git repository that signs its commits, if it is none yet. No file is overwritten and
nothing is committed, so run it again to add a cluster, or in a colleague's clone to add their key.`,
		Example: "  nodeseal init fleet\n  nodeseal init --cluster eu-west,us-east --ci gitlab",
		Args:    cobra.MaximumNArgs(1),
	}
	fleet := scaffold.Fleet{Version: "latest"}
	if semver.IsValid(version) && semver.Prerelease(version) == "" && semver.Canonical(version) == version {
		fleet.Version = version
	}
	cmd.Flags().StringSliceVar(&fleet.Clusters, "cluster", nil, "the `names` of the overlays (default: those that exist, else staging,prod)")
	cmd.Flags().StringVar(&fleet.CI, "ci", "", "the CI job: github, gitlab or none (default: gitlab if the remote's URL says so, else github)")
	_ = cmd.RegisterFlagCompletionFunc("ci", cobra.FixedCompletions([]string{"github", "gitlab", "none"}, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir := append(args, ".")[0]
		outcome, err := startFleet(cmd.Context(), dir, &fleet)
		if err != nil {
			return err
		}
		if output.isJSON() {
			return printJSON(cmd.OutOrStdout(), outcome)
		}
		printStarted(cmd.Context(), cmd.OutOrStdout(), dir, fleet, outcome)
		return nil
	}
	return cmd
}

// startFleet finds all that it needs before it writes anything.
func startFleet(ctx context.Context, dir string, fleet *scaffold.Fleet) (out scaffold.Outcome, err error) {
	repo, isRepo := clone.Clone{Dir: dir}, false
	if info, err := os.Stat(dir); err != nil {
		repo.Dir = "" // the user's global configuration will hold there, and it holds here
	} else if !info.IsDir() {
		return out, usagef("%s is a file; name a folder", dir)
	} else if isRepo = repo.Root(ctx) != ""; isRepo && repo.Ask(ctx, "rev-parse", "--show-prefix") != "" {
		return out, usagef("%s is inside the repository %s; run this at its top, or in a folder outside it", dir, repo.Root(ctx))
	}
	if fleet.Clusters == nil {
		if fleet.Clusters = scaffold.Clusters(dir); fleet.Clusters == nil {
			fleet.Clusters = []string{"staging", "prod"}
		}
	}
	if fleet.CI == "" {
		fleet.CI = "github"
		if _, err := os.Stat(path.Join(dir, scaffold.CIFiles["gitlab"])); err == nil || isRepo && strings.Contains(repo.URL(ctx), "gitlab") {
			fleet.CI = "gitlab"
		}
	}
	if err := fleet.Validate(); err != nil {
		return out, usageError{err}
	}
	if _, err := repo.Git(ctx, "version"); err != nil {
		return out, err
	}
	if fleet.Key, err = scaffold.SigningKey(ctx, repo); err != nil {
		return out, err
	}
	files, err := fleet.Files()
	if err != nil {
		return out, err
	}
	if !isRepo {
		if _, err := (clone.Clone{}).Git(ctx, "init", "--quiet", "--initial-branch=main", "--", dir); err != nil {
			return out, err
		}
		if _, err := (clone.Clone{Dir: dir}).Git(ctx, "config", "commit.gpgSign", "true"); err != nil {
			return out, err
		}
	}
	scaffold.SpareOverlays(dir, files)
	return scaffold.Write(dir, files)
}

func printStarted(ctx context.Context, w io.Writer, dir string, fleet scaffold.Fleet, outcome scaffold.Outcome) {
	for _, name := range outcome.Created {
		fmt.Fprintln(w, "created", name)
	}
	for _, name := range outcome.Kept {
		note := ""
		switch name {
		case path.Join(scaffold.KeysDir, fleet.Key.Name):
			note = "; it is not the key that your git signs with"
		case scaffold.CIFiles[fleet.CI]:
			note = "; to see the job, run this in an empty folder"
		}
		fmt.Fprintf(w, "kept    %s, which differs%s\n", name, note)
	}
	if len(outcome.Created) == 0 {
		fmt.Fprintln(w, "Nothing was missing.")
		return
	}
	if !slices.Contains(outcome.Created, "base/kustomization.yaml") {
		fmt.Fprintln(w, "\nCommit these with 'git commit -S', and open a pull request.")
		return
	}
	fmt.Fprintln(w, "\nNext:")
	if dir != "." {
		fmt.Fprintln(w, "  cd", printable.Line(dir))
	}
	fmt.Fprintln(w, `  git add -A && git commit -S -m "Start the fleet"`)
	if (clone.Clone{Dir: dir}).URL(ctx) == "" {
		fmt.Fprintln(w, "  git remote add origin URL")
	}
	fmt.Fprintf(w, "  git push -u origin HEAD\n  nodeseal install %s --image IMAGE\n", path.Join(scaffold.ClustersDir, fleet.Clusters[0]))
}

package main

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/clone"
	"github.com/nodeseal/nodeseal/internal/cli/plan"
	"github.com/nodeseal/nodeseal/internal/text/printable"
	"github.com/nodeseal/nodeseal/render"
	"github.com/nodeseal/nodeseal/source"
)

func init() { commands = append(commands, newPlanCommand) }

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [DIR...]",
		Short: "Show what a change does to the nodes",
		Long: `Compare what "git add -A" would stage with the commit --base, for each overlay named or else
for all that the change affects. For each class of like nodes it shows what lands on the
host, what restarts, drains or reboots, the waves, and what cannot be undone. That is the
most that happens to a node that has not drifted.

Nodes come from --nodes or a kubeconfig. With neither, the selectors imply classes of them.
The plan is printed in any case; it exits 1 if an overlay is invalid or --fail-on is met.`,
		Example: `  nodeseal plan
  nodeseal plan --base origin/main -o markdown --fail-on reboot
  kubectl get nodes -o json | nodeseal plan clusters/prod --nodes -
  nodeseal plan --nodes prod=prod.json --nodes staging=staging.yaml`,
	}
	output, limits, nodes := addOutputFlag(cmd, "text", "markdown", "json"), addRenderFlags(cmd), addNodeSources(cmd)
	base := cmd.Flags().String("base", "HEAD", "the `revision` without the change; if it has moved on, the commit where HEAD left it")
	failOn := cmd.Flags().String("fail-on", "", "exit 1 if a node may have to `drain` (which a reboot includes), or to reboot")
	cmd.RunE = func(cmd *cobra.Command, dirs []string) error {
		limit, ok := map[string]v1alpha1.Disruption{"": "", "drain": v1alpha1.Drain, "reboot": v1alpha1.Reboot}[strings.ToLower(*failOn)]
		if !ok {
			return usagef("--fail-on takes drain or reboot")
		}
		repo, overlays, err := planRepository(dirs)
		if err != nil {
			return err
		}
		p, err := makePlan(cmd.Context(), repo, *base, plan.Request{Overlays: overlays, Limits: *limits, Nodes: nodes.of})
		if err != nil {
			return err
		}
		p.Warnings = slices.Concat(nodes.warnings, p.Warnings)
		return cmp.Or(printPlan(cmd.OutOrStdout(), p, output.format), planVerdict(p, limit))
	}
	return cmd
}

func printPlan(w io.Writer, p *plan.Plan, format string) (err error) {
	switch format {
	case "json":
		p.Warnings = append([]plan.Warning{}, p.Warnings...)
		return printJSON(w, p)
	case "markdown":
		_, err = io.WriteString(w, p.Markdown())
	default:
		f, ok := w.(*os.File)
		_, err = io.WriteString(w, p.Text(ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""))
	}
	return err
}

func planVerdict(p *plan.Plan, limit v1alpha1.Disruption) error {
	for _, c := range p.Clusters {
		if c.Status == plan.Invalid {
			return fmt.Errorf("%s is invalid: %s", printable.Line(c.Overlay), c.Error)
		}
	}
	if limit != "" && p.Needs.Reaches(limit) {
		return fmt.Errorf("nodes may %s, and --fail-on is %s", strings.ToLower(string(p.Needs)), strings.ToLower(string(limit)))
	}
	return nil
}

// planRepository opens the repository that holds dirs, or else the working directory. overlays are dirs' paths in it.
func planRepository(dirs []string) (repo *source.Local, overlays []string, err error) {
	root := ""
	for _, dir := range dirs {
		at, err := findFormerOverlay(dir)
		if err != nil {
			return nil, nil, err
		}
		if root = cmp.Or(root, at.root); at.root != root {
			return nil, nil, usagef("%s and %s are not in one Git repository", dirs[0], dir)
		}
		overlays = append(overlays, at.path)
	}
	if repo, err = source.OpenLocal(cmp.Or(root, ".")); err != nil {
		return nil, nil, exitFor(err)
	}
	if repo.Root == "" {
		return nil, nil, usagef("a bare repository has no working files to plan")
	}
	return repo, overlays, nil
}

// makePlan compares what the next commit would hold with base. It fills in both sides of req.
func makePlan(ctx context.Context, repo *source.Local, base string, req plan.Request) (*plan.Plan, error) {
	bases, warnings, err := planBases(ctx, repo, base)
	if err != nil {
		return nil, err
	}
	files, err := clone.OpenWorkingFiles(ctx, repo.Root)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	req.Bases, req.Head = bases, files.FS
	for _, overlay := range req.Overlays {
		_, now := fs.Stat(req.Head, overlay)
		if _, before := fs.Stat(bases[0].Files, overlay); now != nil && before != nil {
			return nil, usagef("%s", files.Explain(fmt.Sprintf("%s does not exist, and is not in %s either", overlay, base)))
		}
	}
	p, err := plan.Make(ctx, req)
	if err != nil {
		return nil, err
	}
	for i := range p.Clusters {
		p.Clusters[i].Error = files.Explain(p.Clusters[i].Error)
	}
	p.Warnings = slices.Concat(warnings, p.Warnings)
	return p, nil
}

// findFormerOverlay is findOverlay for a folder that the change may have deleted.
func findFormerOverlay(dir string) (overlayDir, error) {
	dir = filepath.Clean(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(dir) == dir {
		return findOverlay(dir)
	}
	at, err := findFormerOverlay(filepath.Dir(dir))
	at.path = path.Join(at.path, filepath.Base(dir))
	return at, err
}

// planBases returns the commit to compare with, and the ancestors that may stand in for it.
func planBases(ctx context.Context, repo *source.Local, base string) (bases []plan.Commit, warnings []plan.Warning, err error) {
	commit, _, err := repo.Files(base)
	if e, ok := errors.AsType[*source.Error](err); ok && e.Reason == source.ReasonRefNotFound && base == "HEAD" {
		return []plan.Commit{{Name: "an empty repository", Files: embed.FS{}}}, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("--base: %w", exitFor(err))
	}
	// What others have merged since is no part of this change, and would show as undone.
	if fork, err := repo.MergeBase(ctx, commit, "HEAD"); err == nil && fork != "" && fork != commit {
		commit = fork
		warnings = append(warnings, plan.Warning{Text: fmt.Sprintf(
			"%s has moved on since %.12s, which this is compared with; merge it to see the two changes together", base, fork)})
	}
	return firstParents(repo, commit), warnings, nil
}

// firstParents returns a commit and some ancestors, as far as the history or the clone goes.
func firstParents(repo *source.Local, rev string) (commits []plan.Commit) {
	first, files, err := repo.Files(rev)
	if err != nil {
		return nil
	}
	for commit, files := range files.FirstParents(first) {
		if commits = append(commits, plan.Commit{Name: commit[:12], Files: files}); len(commits) == render.MaxHistory {
			break
		}
	}
	return commits
}

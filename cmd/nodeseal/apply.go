package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/render"
)

func init() { commands = append(commands, newApplyCommand) }

type applyFlags struct {
	node   *nodeFlags
	verify *verifyFlags
	limits *render.Options
	output *outputFlag
	labels []string
	allow  string
	dryRun bool
}

// applied is what apply prints.
type applied struct {
	Node     string              `json:"node"`
	Group    string              `json:"group"`
	Objects  []string            `json:"objects"`
	Commit   string              `json:"commit,omitempty"`
	Revision string              `json:"revision"`
	Outcome  transaction.Outcome `json:"outcome"`
	Needs    v1alpha1.Disruption `json:"needs,omitempty"`
	Message  string              `json:"message,omitempty"`
	transaction.Report
}

const dryRunOutcome transaction.Outcome = "DryRun"

func newApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply DIR",
		Short: "Apply an overlay to one host, with no cluster",
		Long: `Give this host what the overlay in DIR gives a node with its labels, in the same
transaction that the agent runs: it ends healthy on the new state or back on the old one.
What an earlier apply set, and the overlay no longer does, is put back as it was.

With --root only files change, under that folder, and the rest is listed as left out.
With any flag of "nodeseal verify", the verified HEAD is applied and not the working files.`,
		Example: `  nodeseal apply clusters/prod --root /mnt/image --label pool=gpu
  sudo nodeseal apply clusters/prod --dry-run
  sudo nodeseal apply clusters/prod --keys /etc/nodeseal/keys`,
		Args: cobra.ExactArgs(1),
	}
	f := applyFlags{node: addNodeFlags(cmd), verify: addVerifyFlags(cmd), limits: addRenderFlags(cmd), output: addOutputFlag(cmd, "text", "json")}
	cmd.Flags().StringArrayVar(&f.labels, "label", nil, "a label of the node as `key=value`; its hostname, os and arch labels are there already")
	cmd.Flags().StringVar(&f.allow, "allow", string(v1alpha1.Restart), "the most that a live host may undergo: Restart, Drain (you have drained it) or Reboot")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show what would change, with diffs, and write nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		out, err := f.apply(cmd, args[0])
		if err != nil {
			return err
		}
		if f.output.isJSON() {
			err = printJSON(cmd.OutOrStdout(), out)
		} else {
			var text strings.Builder
			out.print(&text)
			err = printText(cmd.OutOrStdout(), text.String())
		}
		return errors.Join(err, out.failure())
	}
	return cmd
}

func (f applyFlags) apply(cmd *cobra.Command, dir string) (*applied, error) {
	levels := []v1alpha1.Disruption{v1alpha1.Restart, v1alpha1.Drain, v1alpha1.Reboot}
	allow := slices.IndexFunc(levels, func(d v1alpha1.Disruption) bool { return strings.EqualFold(string(d), f.allow) })
	if allow < 0 {
		return nil, usagef("--allow takes Restart, Drain or Reboot")
	}
	nodeLabels, err := f.nodeLabels(cmd)
	if err != nil {
		return nil, err
	}
	rendered, commit, err := f.render(cmd, dir)
	if err != nil {
		return nil, err
	}
	fleet, err := desired.Compile(rendered.Objects)
	if err != nil {
		return nil, err
	}
	open, root := transaction.OpenFolder, f.node.root
	if root == "" {
		open, root = transaction.OpenLive, "/"
	}
	h, err := open(root)
	if err != nil {
		return nil, err
	}
	defer h.Close()
	h.Node.Name = f.node.name
	node := desired.Node{Labels: nodeLabels, ControlPlane: h.ControlPlane()}
	if err := f.admit(cmd, dir, rendered, node, h); err != nil {
		return nil, err
	}
	desired := fleet.For(node)
	if desired.Err != nil {
		return nil, desired.Err
	}
	out := &applied{Node: f.node.name, Group: desired.Group, Objects: []string{}, Commit: commit, Revision: desired.Revision}
	for _, ref := range desired.Objects {
		out.Objects = append(out.Objects, ref.String())
	}
	if f.dryRun {
		plan, err := h.Preview(cmd.Context(), desired.State)
		out.Outcome, out.Needs, out.Report = dryRunOutcome, plan.Needs, transaction.Describe(plan, true)
		return out, err
	}
	result, err := h.Apply(cmd.Context(), transaction.Request{ID: rand.Text(), State: desired.State, Commit: commit, Allow: levels[allow]})
	out.Outcome, out.Needs, out.Message, out.Report = result.Outcome, result.Needs, result.Message, result.Report
	return out, err
}

func (f applyFlags) nodeLabels(cmd *cobra.Command) (map[string]string, error) {
	if err := f.node.complete(cmd); err != nil {
		return nil, err
	}
	all := map[string]string{corev1.LabelHostname: f.node.name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH}
	for _, text := range f.labels {
		more, err := labels.ConvertSelectorToLabelsMap(text)
		if err != nil {
			return nil, usagef("--label %s: want key=value: %w", text, err)
		}
		maps.Copy(all, more)
	}
	return all, nil
}

// render returns the overlay's objects, and their commit if it was verified.
func (f applyFlags) render(cmd *cobra.Command, dir string) (rendered *render.Result, commit string, err error) {
	if !f.verify.asked() {
		rendered, err = renderDir(cmd, dir, *f.limits)
		return rendered, "", err
	}
	verified, inside, err := f.verify.verified(cmd.Context(), dir)
	if err != nil {
		return nil, "", err
	}
	defer verified.Snapshot.Close()
	if rendered, err = render.Build(cmd.Context(), verified.Snapshot, inside, *f.limits); err != nil {
		return nil, "", err
	}
	printWarnings(cmd, rendered)
	return rendered, verified.Verdict.Deploy, nil
}

func (a *applied) print(w io.Writer) {
	if a.failure() != nil {
		return
	}
	for _, c := range a.Changes {
		if c.Detail != "" {
			c.Name += " (" + c.Detail + ")"
		}
		fmt.Fprintf(w, "%-8s %s\n%s", c.Action, c.Name, c.Diff)
	}
	for _, text := range a.LeftOut {
		fmt.Fprintf(w, "left out %s\n", text)
	}
	for _, text := range slices.Concat(a.Warnings, a.Unmet) {
		fmt.Fprintf(w, "warning  %s\n", text)
	}
	count := fmt.Sprintf("%d changes", len(a.Changes))
	if len(a.Changes) == 1 {
		count = "1 change"
	}
	switch {
	case len(a.Changes) == 0 && len(a.Objects) == 0:
		fmt.Fprintf(w, "Nothing to change: no object selects %s.\n", a.Node)
	case len(a.Changes) == 0:
		fmt.Fprintf(w, "Nothing to change: %s matches revision %.12s.\n", a.Node, a.Revision)
	case a.Outcome != dryRunOutcome:
		fmt.Fprintf(w, "Applied revision %.12s to %s: %s.\n", a.Revision, a.Node, count)
	case a.Needs.Exceeds(v1alpha1.Restart):
		fmt.Fprintf(w, "Dry run: %s, with --allow %s. Nothing was written.\n", count, a.Needs)
	default:
		fmt.Fprintf(w, "Dry run: %s. Nothing was written.\n", count)
	}
}

func (a *applied) failure() error {
	switch a.Outcome {
	case dryRunOutcome:
		return nil
	case transaction.Committed:
		if len(a.Unmet) > 0 {
			return fmt.Errorf("%s; all else was applied", strings.Join(a.Unmet, "; "))
		}
		return nil
	case transaction.NeedsMore:
		return fmt.Errorf("%s; drain the node, then pass --allow %s", a.Message, a.Needs)
	case transaction.Refused:
		return fmt.Errorf("%s; nothing was changed", a.Message)
	case transaction.RolledBack:
		return fmt.Errorf("%s; the change was rolled back", a.Message)
	default:
		return errors.New(a.Message)
	}
}

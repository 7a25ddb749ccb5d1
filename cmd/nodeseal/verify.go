package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/source/trust"
)

func init() { commands = append(commands, newVerifyCommand) }

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [REV]",
		Short: "Tell whether the cluster would deploy a commit",
		Long: `Judge REV (default HEAD) as the controller does, commit by commit and offline.

The exit code is 0 exactly when the controller would deploy REV, 1 when it would not, and 2
when an argument or a key cannot be used. Squashes and approvals in pull requests count once
their refs are fetched:

  git fetch origin '+refs/pull/*/head:refs/pull/*/head' '+refs/merge-requests/*/head:refs/merge-requests/*/head'`,
		Example: `  nodeseal verify --keys ~/fleet-keys
  nodeseal verify --keys-path .nodeseal/keys --since origin/main --threshold 2 -o json
  nodeseal verify v1.2 --mode Tag --keys allowed_signers`,
		Args: cobra.MaximumNArgs(1),
	}
	flags := addVerifyFlags(cmd)
	output := addOutputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := flags.judge(cmd.Context(), append(args, "HEAD")[0])
		if err != nil {
			return err
		}
		defer result.Snapshot.Close()
		verdict := result.Verdict
		for _, e := range verdict.Expiring {
			if time.Until(e.At) < trust.ExpiryWarning {
				fmt.Fprintf(cmd.ErrOrStderr(), "warning: %s's key %s expires on %s\n", e.Person, e.Fingerprint, e.At.Format(time.DateOnly))
			}
		}
		if output.isJSON() {
			err = printJSON(cmd.OutOrStdout(), verdict)
		} else {
			err = printVerdict(cmd.OutOrStdout(), verdict)
		}
		if verdict.Refusal != nil {
			return verdict.Refusal
		}
		return err
	}
	return cmd
}

func printVerdict(w io.Writer, v trust.Verdict) error {
	if err := printJudgedCommits(w, v.Commits); err != nil {
		return err
	}
	var err error
	switch {
	case v.Refusal == nil && len(v.Signers) > 0:
		_, err = fmt.Fprintf(w, "Trusted: %s, approved by %s\n", v.Deploy, strings.Join(v.Signers, ", "))
	case v.Refusal == nil:
		_, err = fmt.Fprintf(w, "Trusted: %s\n", v.Deploy)
	case v.Deploy == "":
		_, err = fmt.Fprintf(w, "Refused: %s; there is nothing to deploy\n", v.Tip)
	default:
		_, err = fmt.Fprintf(w, "Refused: %s; the commit to deploy is %s\n", v.Tip, v.Deploy)
	}
	return err
}

func printJudgedCommits(w io.Writer, commits []trust.Commit) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, c := range commits {
		state, how := "passes", map[trust.Way]string{
			trust.WaySigned:      "signed by " + c.Signer,
			trust.WayMerged:      "in a signed merge",
			trust.WayExactMerge:  "exact merge",
			trust.WayExactSquash: "exact squash",
			trust.WayAccepted:    "accepted by trailer",
		}[c.Passes]
		if c.Approved {
			state = "approved"
		} else if c.Refusal != nil {
			state, how = "REFUSED", string(c.Refusal.Reason)
		}
		fmt.Fprintf(table, "%.12s\t%s\t%s\t%s\n", c.Hash, state, how, c.Subject)
	}
	return table.Flush()
}

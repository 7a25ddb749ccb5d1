package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/internal/text/printable"
	"github.com/nodeseal/nodeseal/source/trust"
)

func init() { commands = append(commands, newApproveCommand) }

// emptyTree is the hash of a tree with no files, which git knows in every repository.
const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

func newApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve",
		Short: "Review what keeps HEAD from being deployed, and sign it off",
		Long: `Show what changed since the last approved commit and which commits do not pass, then add an
empty commit, signed with your own git, that approves HEAD's files and accepts those commits.

Push it, or open a pull request with it. Staged and working files are left as they are.`,
		Example: `  nodeseal approve --keys ~/fleet-keys --since 4f2a91c
  nodeseal approve --keys-path .nodeseal/keys --since 4f2a91c --threshold 2`,
		Args: cobra.NoArgs,
	}
	a := &approval{cmd: cmd, flags: addVerifyFlags(cmd)}
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "sign without asking")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.run(cmd.Context()) }
	return cmd
}

type approval struct {
	cmd   *cobra.Command
	flags *verifyFlags
	yes   bool
}

func (a *approval) run(ctx context.Context) error {
	if strings.EqualFold(a.flags.mode, string(trust.ModeTag)) {
		return usagef("in mode Tag a signed tag is the approval: git tag --sign NAME")
	}
	before, err := a.verdict(ctx, "HEAD")
	if err != nil {
		return err
	}
	out := a.cmd.OutOrStdout()
	if before.Refusal == nil {
		_, err := fmt.Fprintf(out, "Nothing to approve: %s is trusted.\n", before.Tip)
		return err
	}
	if len(before.Commits) == 0 {
		return before.Refusal // a fault of the anchor, which no signature mends
	}
	refused := slices.DeleteFunc(slices.Clone(before.Commits), func(c trust.Commit) bool { return c.Refusal == nil })
	if err := a.show(ctx, before, refused); err != nil {
		return err
	}
	if !a.yes && !agrees(a.cmd, "\nSign this off?") {
		return errors.New("nothing was signed; answer y, or pass --yes")
	}
	commit, err := a.sign(ctx, before.Tip, refused)
	if err != nil {
		return err
	}
	// The branch moves only once the signature is known to count, and only from the commit that was shown.
	after, err := a.verdict(ctx, commit)
	if err != nil {
		return err
	}
	if err := checkApproval(before, after); err != nil {
		return fmt.Errorf("nothing was committed: %w", err)
	}
	if err := a.git(ctx, "update-ref", "-m", "nodeseal approve", "HEAD", commit, before.Tip).Run(); err != nil {
		return fmt.Errorf("move HEAD to %s: %w", commit, err)
	}
	fmt.Fprintf(out, "Signed %s. Push it, or open a pull request with it.\n", commit)
	if after.Refusal != nil {
		fmt.Fprintf(out, "It is not trusted yet: the threshold is %d, so others must run `nodeseal approve` on top of it.\n", a.flags.threshold)
	}
	return nil
}

func (a *approval) verdict(ctx context.Context, rev string) (trust.Verdict, error) {
	result, err := a.flags.judge(ctx, rev)
	if err != nil {
		return trust.Verdict{}, err
	}
	return result.Verdict, result.Snapshot.Close()
}

// git returns the user's own git, which sees the objects that were judged and no replacements.
func (a *approval) git(ctx context.Context, args ...string) *exec.Cmd {
	git := exec.CommandContext(ctx, "git", append([]string{"--no-replace-objects", "-C", cmp.Or(a.flags.repo, ".")}, args...)...)
	git.Stderr = a.cmd.ErrOrStderr()
	return git
}

func (a *approval) show(ctx context.Context, v trust.Verdict, refused []trust.Commit) error {
	out := a.cmd.OutOrStdout()
	if v.Deploy == "" {
		fmt.Fprint(out, "No commit is approved yet, so you sign for every file:\n\n")
	} else {
		fmt.Fprintf(out, "Changes since the last approved commit, %s:\n\n", v.Deploy)
	}
	// Neither a .gitattributes in the commits under review nor the working folder may hide a change.
	diff := a.git(ctx, "--no-pager", "diff", "--patch-with-stat", "--text", "--no-ext-diff", "--no-textconv", "--no-relative",
		"--ignore-submodules=none", "--color=never", cmp.Or(v.Deploy, emptyTree), v.Tip, "--")
	patch, err := diff.Output()
	if err != nil {
		return fmt.Errorf("git diff: %w", err)
	}
	fmt.Fprint(out, printable.Text(string(patch)))
	if len(refused) == 0 {
		fmt.Fprintf(out, "\nEvery commit passes, but %.12s is not approved: %s.\n", v.Tip, v.Refusal.Cause)
		return nil
	}
	fmt.Fprint(out, "\nCommits that do not pass, and that you would accept:\n")
	for _, c := range refused {
		fmt.Fprintf(out, "  %.12s  %s\n      %s\n", c.Hash, c.Subject, c.Refusal.Cause)
	}
	return nil
}

// sign makes the commit from tip's own tree, so that nothing staged and no hook can add to it.
func (a *approval) sign(ctx context.Context, tip string, refused []trust.Commit) (string, error) {
	message := fmt.Sprintf("Approve %.12s\n", tip)
	for i, c := range refused {
		if i == 0 {
			message += "\n"
		}
		message += trust.AcceptTrailer + ": " + c.Hash + "\n"
	}
	git := a.git(ctx, "commit-tree", "-S", "-p", tip, tip+"^{tree}")
	git.Stdin = strings.NewReader(message)
	hash, err := git.Output()
	if err != nil {
		return "", fmt.Errorf("sign with git, as `git commit -S` would: %w", err)
	}
	return strings.TrimSpace(string(hash)), nil
}

// checkApproval fails if the new commit, the last of after, would itself be refused or would change nothing.
func checkApproval(before, after trust.Verdict) error {
	if after.Refusal == nil {
		return nil
	}
	own, parent := after.Commits[len(after.Commits)-1], before.Commits[len(before.Commits)-1]
	switch {
	case own.Refusal != nil && own.Refusal.Reason == trust.ReasonKeysUnusable:
		return fmt.Errorf("repair the keys first: %s", own.Refusal.Cause)
	case own.Refusal != nil:
		return fmt.Errorf("your approval would not count: %s", own.Refusal.Cause)
	case !slices.Contains(own.Signers, own.Signer):
		return fmt.Errorf("your approval would not count: %s's key is no longer valid", own.Signer)
	case before.Refusal.Reason == trust.ReasonNotApproved && slices.Contains(parent.Signers, own.Signer):
		return fmt.Errorf("%s has signed these files already; another person must approve", own.Signer)
	}
	return nil
}

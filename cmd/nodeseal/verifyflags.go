package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// verifyFlags are a GitSource's verify settings, for the commands that judge a local repository.
type verifyFlags struct {
	cmd                               *cobra.Command
	repo, keys, mode, since, keysPath string
	threshold                         int
}

func addVerifyFlags(cmd *cobra.Command) *verifyFlags {
	f := &verifyFlags{cmd: cmd}
	flags := cmd.Flags()
	flags.StringVar(&f.repo, "repo", "", "the Git repository, or a `folder` in it (default: found from the working folder)")
	flags.StringVar(&f.keys, "keys", "", "`folder` or file with the public keys of the people who may sign")
	flags.StringVar(&f.mode, "mode", string(trust.ModeHistory), "what must be signed: History, Head, Tag or None")
	flags.StringVar(&f.since, "since", "", "the anchor: a `commit` that is trusted, with all before it")
	flags.IntVar(&f.threshold, "threshold", 1, "how many people must approve")
	flags.StringVar(&f.keysPath, "keys-path", "", "`folder` of the repository whose approved keys replace --keys")
	return f
}

// asked reports whether any of the flags was given.
func (f *verifyFlags) asked() bool {
	return slices.ContainsFunc([]string{"repo", "keys", "mode", "since", "threshold", "keys-path"}, f.cmd.Flags().Changed)
}

// judge returns the verdict on rev. A refusal is in the verdict. The caller closes the snapshot.
func (f *verifyFlags) judge(ctx context.Context, rev string) (*source.Result, error) {
	repo, err := source.OpenLocal(cmp.Or(f.repo, "."))
	if err != nil {
		return nil, exitFor(err)
	}
	return f.resolve(ctx, repo, rev)
}

// verified returns the verdict on HEAD with its snapshot, which the caller closes, and dir as a
// path in that snapshot. A refusal is an error. dir is a folder of the work tree or, with --repo,
// a path from the repository's root. Without --repo, the repository is the one that holds dir.
func (f *verifyFlags) verified(ctx context.Context, dir string) (*source.Result, string, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, "", usageError{err}
	}
	// The commit may have a folder that the work tree lacks.
	existing := abs
	for _, err := os.Stat(existing); err != nil && existing != filepath.Dir(existing); _, err = os.Stat(existing) {
		existing = filepath.Dir(existing)
	}
	repo, err := source.OpenLocal(cmp.Or(f.repo, existing))
	if err != nil {
		return nil, "", exitFor(err)
	}
	inside, ok := pathBelow(repo.Root, abs)
	if !ok {
		if inside = filepath.Clean(dir); !filepath.IsLocal(inside) {
			return nil, "", usagef("%s is not in the repository", dir)
		}
	}
	result, err := f.resolve(ctx, repo, "HEAD")
	if err != nil {
		return nil, "", err
	}
	if refusal := result.Verdict.Refusal; refusal != nil {
		return nil, "", errors.Join(refusal, result.Snapshot.Close())
	}
	return result, filepath.ToSlash(inside), nil
}

// pathBelow returns abs relative to root. It resolves no link below root: those are working files, and unsigned.
func pathBelow(root, abs string) (rel string, ok bool) {
	for dir := abs; ; dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && resolved == root {
			rel, err = filepath.Rel(dir, abs)
			ok = err == nil
		}
		if dir == filepath.Dir(dir) {
			return rel, ok
		}
	}
}

func (f *verifyFlags) resolve(ctx context.Context, repo *source.Local, rev string) (*source.Result, error) {
	policy, err := f.policy()
	if err != nil {
		return nil, usageError{err}
	}
	result, err := repo.Resolve(ctx, source.LocalRequest{Rev: rev, Since: f.since, Policy: policy})
	if err != nil {
		return nil, exitFor(err)
	}
	if policy.Mode == trust.ModeNone {
		fmt.Fprintln(f.cmd.ErrOrStderr(), "warning: mode None checks no signature")
	} else if f.keysPath != "" && result.Snapshot != nil {
		// With a mistyped folder, the repository's revocations would go unheard.
		if _, err := result.Snapshot.Stat(path.Clean(f.keysPath)); errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintf(f.cmd.ErrOrStderr(), "warning: commit %.12s has no folder %s, so only the keys from --keys count\n", result.Verdict.Deploy, f.keysPath)
		}
	}
	return result, nil
}

// exitFor tells arguments that name nothing from faults of the history.
func exitFor(err error) error {
	var e *source.Error
	if errors.As(err, &e) && slices.Contains([]string{source.ReasonInvalidRequest, source.ReasonRepositoryNotFound, source.ReasonRefNotFound}, e.Reason) {
		return usageError{err}
	}
	return err
}

func (f *verifyFlags) policy() (trust.Policy, error) {
	policy := trust.Policy{Mode: trust.Mode(f.mode), Threshold: f.threshold, KeysPath: f.keysPath}
	for _, mode := range []trust.Mode{trust.ModeHistory, trust.ModeHead, trust.ModeTag, trust.ModeNone} {
		if strings.EqualFold(f.mode, string(mode)) {
			policy.Mode = mode
		}
	}
	if f.threshold < 1 {
		return policy, errors.New("--threshold must be at least 1")
	}
	if err := policy.Validate(); err != nil {
		return policy, err
	}
	if f.keys == "" {
		if policy.Mode == trust.ModeNone || f.keysPath != "" && f.since != "" {
			return policy, nil
		}
		return policy, errors.New("name the trusted keys with --keys, or with --keys-path and --since")
	}
	entries, err := readKeyFiles(f.keys)
	if err == nil {
		policy.Keys, err = trust.ParseKeys(entries)
	}
	if err != nil {
		return policy, fmt.Errorf("--keys %s: %w", f.keys, err)
	}
	return policy, nil
}

// readKeyFiles reads one file, or those of a folder.
func readKeyFiles(name string) (map[string][]byte, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		data, err := os.ReadFile(name)
		return map[string][]byte{info.Name(): data}, err
	}
	files, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	entries := map[string][]byte{}
	for _, file := range files {
		// The folder of a mounted Secret holds the kubelet's ..data beside the entries.
		if strings.HasPrefix(file.Name(), "..") {
			continue
		}
		if entries[file.Name()], err = os.ReadFile(filepath.Join(name, file.Name())); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

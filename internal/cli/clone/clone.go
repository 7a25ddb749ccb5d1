// Package clone asks the user's own git about their clone, so that their configuration and credentials count.
package clone

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"time"
)

// Clone is a folder in which to run git. It need not be in a repository.
type Clone struct{ Dir string }

// Git runs git and returns its output, trimmed.
func (c Clone) Git(ctx context.Context, args ...string) (string, error) {
	out, err := output(c.command(ctx, args...), args[0])
	return strings.TrimSpace(out), err
}

func (c Clone) command(ctx context.Context, args ...string) *exec.Cmd {
	git := exec.CommandContext(ctx, "git", append([]string{"--no-replace-objects"}, args...)...)
	git.Dir, git.WaitDelay = c.Dir, time.Second
	git.Env = append(git.Environ(), "GIT_TERMINAL_PROMPT=0")
	return git
}

// output runs git. Its error has the name of the subcommand, and what git said.
func output(git *exec.Cmd, subcommand string) (string, error) {
	var stderr bytes.Buffer
	git.Stderr = &stderr
	out, err := git.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w", subcommand, described{err, strings.TrimSpace(stderr.String())})
	}
	return string(out), nil
}

// described is an exit with what the program said.
type described struct {
	error
	said string
}

func (d described) Error() string { return cmp.Or(d.said, d.error.Error()) }
func (d described) Unwrap() error { return d.error }

// Ask is Git for a question that may have no answer, which is then "".
func (c Clone) Ask(ctx context.Context, args ...string) string {
	out, _ := c.Git(ctx, args...)
	return out
}

// Root returns the top of the work tree, or "" outside one.
func (c Clone) Root(ctx context.Context) string { return c.Ask(ctx, "rev-parse", "--show-toplevel") }

// Commit returns the full hash of a revision, or "" if the clone has no such commit.
func (c Clone) Commit(ctx context.Context, rev string) string {
	return c.Ask(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", rev+"^{commit}")
}

// Upstream returns the remote and the branch that the checked-out branch follows. If it follows
// none, the remote is origin and the branch is "".
func (c Clone) Upstream(ctx context.Context) (remote, branch string) {
	head := c.Ask(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
	remote = c.Ask(ctx, "config", "branch."+head+".remote")
	if remote == "" || remote == "." {
		return "origin", ""
	}
	return remote, strings.TrimPrefix(c.Ask(ctx, "config", "branch."+head+".merge"), "refs/heads/")
}

// URL returns the upstream remote's address, less any HTTP user and password: those are the user's own.
func (c Clone) URL(ctx context.Context) string {
	remote, _ := c.Upstream(ctx)
	address := c.Ask(ctx, "remote", "get-url", "--", remote)
	if !strings.HasPrefix(address, "http") {
		return address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	parsed.User = nil
	return parsed.String()
}

// Contains reports whether the commit tip is ancestor or descends from it. Both are hashes.
// If the clone lacks tip, it is fetched; no branch moves.
func (c Clone) Contains(ctx context.Context, tip, ancestor string) (bool, error) {
	if c.Ask(ctx, "rev-parse", "--git-dir") == "" {
		return false, errors.New("only a clone of the repository can tell")
	}
	if c.Commit(ctx, tip) == "" {
		remote, _ := c.Upstream(ctx)
		if _, err := c.Git(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--end-of-options", remote, tip); err != nil {
			return false, err
		}
	}
	if c.Commit(ctx, ancestor) != "" {
		_, err := c.Git(ctx, "merge-base", "--is-ancestor", "--end-of-options", ancestor, tip)
		if exit := new(exec.ExitError); !errors.As(err, &exit) || exit.ExitCode() != 1 {
			return err == nil, err
		}
	} else if c.Ask(ctx, "rev-parse", "--is-shallow-repository") == "true" {
		return false, errors.New("the clone is shallow; run 'git fetch --unshallow'")
	}
	return false, nil
}

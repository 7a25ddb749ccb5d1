package gittest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Repo is a work repository on the branch main. The user's own Git settings do not reach it.
type Repo struct {
	Dir string

	t      testing.TB
	signer *Signer
	date   time.Time
}

// NewRepo makes an empty repository; initArgs go to git init.
func NewRepo(t testing.TB, initArgs ...string) *Repo {
	t.Helper()
	r := &Repo{t: t, Dir: t.TempDir()}
	r.Git(append([]string{"init", "-q", "--template=", "-b", "main"}, initArgs...)...)
	return r
}

// As returns a view of the repository in which s signs every commit, every merge, and a tag made with -m but not -a.
// With nil, nothing is signed.
func (r *Repo) As(s *Signer) *Repo {
	view := *r
	view.signer = s
	return &view
}

// At returns a view of the repository whose commits and signatures carry the given date.
func (r *Repo) At(date time.Time) *Repo {
	view := *r
	view.date = date
	return &view
}

// Write sets the content of a file, making its folders.
func (r *Repo) Write(name, content string) {
	r.t.Helper()
	path := filepath.Join(r.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		r.t.Fatal(err)
	}
}

// Remove deletes a file or a folder.
func (r *Repo) Remove(name string) {
	r.t.Helper()
	if err := os.RemoveAll(filepath.Join(r.Dir, name)); err != nil {
		r.t.Fatal(err)
	}
}

// Commit commits the whole work tree, changed or not, and returns the hash. With a nil signer
// the commit is unsigned.
func (r *Repo) Commit(s *Signer, message string) string {
	r.t.Helper()
	r.Git("add", "-A")
	r.As(s).Git("commit", "-q", "--allow-empty", "-m", message)
	return r.Head()
}

// Head returns the hash of the commit that is checked out.
func (r *Repo) Head() string {
	r.t.Helper()
	return r.Git("rev-parse", "HEAD")
}

// Push force-pushes the refspecs, by default HEAD to main.
func (r *Repo) Push(to *Remote, refspecs ...string) {
	r.t.Helper()
	if len(refspecs) == 0 {
		refspecs = []string{"HEAD:refs/heads/main"}
	}
	r.Git(append([]string{"push", "-q", "--force", to.Dir}, refspecs...)...)
}

// Git runs git and returns its output less the final newline. A failure ends the test.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return run(r.t, r.Command(args...))
}

// Pipe is Git with standard input.
func (r *Repo) Pipe(stdin string, args ...string) string {
	r.t.Helper()
	cmd := r.Command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	return run(r.t, cmd)
}

// Command returns a git command that has not started, for one that may fail.
func (r *Repo) Command(args ...string) *exec.Cmd {
	r.t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir = r.Dir
	cmd.Env = r.Env()
	return cmd
}

// Env returns the environment in which git acts as this view's signer and at its date.
func (r *Repo) Env() []string {
	r.t.Helper()
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") || strings.HasPrefix(v, "SSH_AUTH_SOCK=")
	})
	env = append(env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0")
	if !r.date.IsZero() {
		date := fmt.Sprintf("@%d +0000", r.date.Unix())
		env = append(env, "GIT_AUTHOR_DATE="+date, "GIT_COMMITTER_DATE="+date)
	}
	name := "nobody"
	config := []string{"gc.auto", "0", "maintenance.auto", "false"}
	if s := r.signer; s != nil {
		name = s.Name
		config = append(config, "commit.gpgSign", "true", "tag.forceSignAnnotated", "true")
		if s.gnupgHome == "" {
			config = append(config, "gpg.format", "ssh", "user.signingKey", s.KeyFile)
		} else {
			env = append(env, "GNUPGHOME="+s.gnupgHome)
			config = append(config, "user.signingKey", s.Fingerprint, "gpg.program", r.gpgProgram())
		}
	}
	config = append(config, "user.name", name, "user.email", name+"@example.com")
	for i := range len(config) / 2 {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, config[2*i]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, config[2*i+1]))
	}
	return append(env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(config)/2))
}

// gpgProgram returns gpg, wrapped if it must sign at another time: git passes it no date.
func (r *Repo) gpgProgram() string {
	r.t.Helper()
	if r.date.IsZero() {
		return "gpg"
	}
	path := filepath.Join(r.signer.gnupgHome, fmt.Sprintf("gpg-at-%d", r.date.Unix()))
	script := fmt.Sprintf("#!/bin/sh\nexec gpg --faked-system-time '%d!' \"$@\"\n", r.date.Unix())
	// Written by a child: a file that this process holds open during a fork cannot be executed.
	write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, path)
	write.Stdin = strings.NewReader(script)
	run(r.t, write)
	return path
}

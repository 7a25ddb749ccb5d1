package demo

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// A repo is a clone of the fleet repository, with the key of the one person whom the cluster trusts.
type repo struct {
	dir    string
	signer ssh.Signer
}

// newRepo makes the bare repository remote and the clone dir, in which the user's own commits are signed with a new key.
func newRepo(ctx context.Context, dir, remote, keyFile string) (*repo, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "alice")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(block), 0o600); err != nil {
		return nil, err
	}
	r := &repo{dir: dir}
	if r.signer, err = ssh.NewSignerFromKey(key); err != nil {
		return nil, err
	}
	for _, args := range [][]string{
		{"init", "--bare", "--initial-branch=main", remote},
		{"init", "--initial-branch=main"},
		{"remote", "add", "origin", remote},
		{"config", "user.name", "alice"},
		{"config", "user.email", "alice@example.com"},
		{"config", "user.signingKey", keyFile},
		{"config", "gpg.format", "ssh"},
		{"config", "gpg.ssh.program", "ssh-keygen"},
		{"config", "commit.gpgSign", "true"},
	} {
		if _, err := r.git(ctx, "", args...); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// publish commits the work tree, signed or not, pushes it, and returns the hash.
func (r *repo) publish(ctx context.Context, message string, signed bool) (string, error) {
	if _, err := r.git(ctx, "", "add", "--all"); err != nil {
		return "", err
	}
	if _, err := r.git(ctx, message, "commit", "--no-gpg-sign", "--file=-"); err != nil {
		return "", err
	}
	if signed {
		if err := r.signHead(ctx); err != nil {
			return "", err
		}
	}
	return r.push(ctx)
}

// push makes the remote's branch the clone's, and returns its hash.
func (r *repo) push(ctx context.Context) (string, error) {
	if _, err := r.git(ctx, "", "push", "--force", "--set-upstream", "origin", "main"); err != nil {
		return "", err
	}
	hash, err := r.git(ctx, "", "rev-parse", "HEAD")
	return strings.TrimSpace(hash), err
}

// signHead does what "git commit --amend -S" does, with no need for ssh-keygen.
func (r *repo) signHead(ctx context.Context) error {
	commit, err := r.git(ctx, "", "cat-file", "commit", "HEAD")
	if err != nil {
		return err
	}
	signature, err := sshsig.Sign(strings.NewReader(commit), r.signer, sshsig.HashSHA512, "git")
	if err != nil {
		return err
	}
	folded := strings.ReplaceAll(strings.TrimSpace(string(sshsig.Armor(signature))), "\n", "\n ")
	headers, message, _ := strings.Cut(commit, "\n\n")
	hash, err := r.git(ctx, headers+"\ngpgsig "+folded+"\n\n"+message, "hash-object", "-t", "commit", "-w", "--stdin")
	if err != nil {
		return err
	}
	_, err = r.git(ctx, "", "update-ref", "HEAD", strings.TrimSpace(hash))
	return err
}

// git runs git with none of the user's settings, whose hooks or templates could change the commits.
func (r *repo) git(ctx context.Context, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	cmd.Env = append(cmd.Env, "GIT_CONFIG_NOSYSTEM=1", "HOME="+r.dir, "XDG_CONFIG_HOME="+r.dir)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w\n%s", args[0], err, stderr.String())
	}
	return string(out), nil
}

// writeFiles writes files, given by their paths below dir, and makes their folders.
func writeFiles(dir string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

package scaffold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/nodeseal/nodeseal/internal/cli/clone"
	"github.com/nodeseal/nodeseal/source/trust"
)

// Key is a person's public key, as an entry of the keys folder.
type Key struct {
	Name   string
	Public []byte
}

var errNoKey = errors.New(`git has no key to sign with. Make one, and run this again:

  ssh-keygen -t ed25519 -f ~/.ssh/fleet-signing
  git config --global gpg.format ssh
  git config --global user.signingKey ~/.ssh/fleet-signing`)

// SigningKey returns the public half of the key with which git signs in a folder.
func SigningKey(ctx context.Context, c clone.Clone) (Key, error) {
	email := cmp.Or(os.Getenv("GIT_COMMITTER_EMAIL"), c.Ask(ctx, "config", "user.email"))
	local, _, _ := strings.Cut(email, "@")
	person := strings.Trim(regexp.MustCompile(`[^a-z0-9_]+`).ReplaceAllString(strings.ToLower(local), "-"), "-")
	key := Key{Name: cmp.Or(person, "signer")}
	var err error
	switch format := cmp.Or(c.Ask(ctx, "config", "gpg.format"), "openpgp"); format {
	case "ssh":
		key.Name += ".sshpub"
		key.Public, err = sshKey(ctx, c)
	case "openpgp":
		key.Name += ".asc"
		key.Public, err = pgpKey(ctx, c, email)
	default:
		err = fmt.Errorf("git's gpg.format is %q, and only ssh and openpgp signatures count", format)
	}
	if err != nil {
		return Key{}, err
	}
	if _, err := trust.ParseKeys(map[string][]byte{key.Name: key.Public}); err != nil {
		return Key{}, fmt.Errorf("git's signing key cannot be used: %w", err)
	}
	return key, nil
}

// sshKey takes user.signingKey as git does: a key itself, or the file of a public or a private one.
func sshKey(ctx context.Context, c clone.Clone) ([]byte, error) {
	named := c.Ask(ctx, "config", "--type=path", "user.signingKey")
	if command := c.Ask(ctx, "config", "gpg.ssh.defaultKeyCommand"); named == "" && command != "" {
		out, err := exec.CommandContext(ctx, "sh", "-c", command).Output()
		if err != nil {
			return nil, fmt.Errorf("run git's gpg.ssh.defaultKeyCommand: %w", err)
		}
		named, _, _ = strings.Cut(string(out), "\n")
	}
	if named == "" {
		return nil, errNoKey
	}
	if public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(strings.TrimPrefix(named, "key::"))); err == nil {
		return ssh.MarshalAuthorizedKey(public), nil
	}
	if !filepath.IsAbs(named) {
		named = filepath.Join(c.Dir, named)
	}
	data, err := os.ReadFile(named)
	if err != nil {
		return nil, fmt.Errorf("read git's user.signingKey: %w", err)
	}
	// A private key's file holds the public key in the clear, so no passphrase is needed.
	signer, err := ssh.ParsePrivateKey(data)
	if err == nil {
		return ssh.MarshalAuthorizedKey(signer.PublicKey()), nil
	} else if locked := new(ssh.PassphraseMissingError); errors.As(err, &locked) && locked.PublicKey != nil {
		return ssh.MarshalAuthorizedKey(locked.PublicKey), nil
	}
	beside, _ := os.ReadFile(named + ".pub") // as for a hardware key
	public, _, _, _, err := ssh.ParseAuthorizedKey(fmt.Appendf(nil, "%s\n%s", data, beside))
	if err != nil {
		return nil, fmt.Errorf("git's user.signingKey, %s, holds no SSH key and has no .pub file beside it", named)
	}
	return ssh.MarshalAuthorizedKey(public), nil
}

// pgpKey exports the one key that gpg would sign with. Others may bear the same address.
func pgpKey(ctx context.Context, c clone.Clone, email string) ([]byte, error) {
	program := cmp.Or(c.Ask(ctx, "config", "--type=path", "gpg.openpgp.program"), c.Ask(ctx, "config", "--type=path", "gpg.program"), "gpg")
	named := c.Ask(ctx, "config", "user.signingKey")
	listing, _ := exec.CommandContext(ctx, program, "--batch", "--with-colons", "--list-secret-keys", "--", cmp.Or(named, "<"+email+">")).Output()
	usable := false
	for line := range strings.Lines(string(listing)) {
		switch fields := strings.Split(line, ":"); {
		case fields[0] == "sec" && len(fields) > 11:
			usable = strings.Contains(fields[11], "S") && !strings.Contains(fields[11], "D")
		case fields[0] == "fpr" && len(fields) > 9 && usable:
			public, err := exec.CommandContext(ctx, program, "--batch", "--armor", "--export-options", "export-minimal", "--export", fields[9]).Output()
			if err != nil {
				return nil, fmt.Errorf("export the key %s with %s: %w", fields[9], program, err)
			}
			return public, nil
		}
	}
	if named != "" {
		return nil, fmt.Errorf("%s has no usable secret key for git's user.signingKey, %q; if that is an SSH key, run 'git config --global gpg.format ssh'", program, named)
	}
	return nil, errNoKey
}

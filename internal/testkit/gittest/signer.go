// Package gittest builds signed histories for tests, with the installed git, gpg and ssh-keygen.
package gittest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Signer is one person's signing key.
type Signer struct {
	Name        string
	Entry       string // the key's name in a Secret or a folder, such as "ana.sshpub"
	Public      []byte // the public key, as that entry holds it
	Fingerprint string
	KeyFile     string // the private key of an SSH signer

	t         testing.TB
	gnupgHome string
}

// NewSSHSigner makes an ed25519 key, or what keygenArgs ask for, such as "-t", "rsa".
func NewSSHSigner(t testing.TB, name string, keygenArgs ...string) *Signer {
	t.Helper()
	s := &Signer{t: t, Name: name, Entry: name + ".sshpub", KeyFile: filepath.Join(t.TempDir(), "key")}
	args := []string{"-q", "-t", "ed25519", "-N", "", "-C", name + "@example.com", "-f", s.KeyFile}
	run(t, exec.Command("ssh-keygen", append(args, keygenArgs...)...))
	public, err := os.ReadFile(s.KeyFile + ".pub")
	if err != nil {
		t.Fatal(err)
	}
	s.Public = public
	s.Fingerprint = strings.Fields(run(t, exec.Command("ssh-keygen", "-l", "-f", s.KeyFile+".pub")))[1]
	return s
}

// NewPGPSigner makes an ed25519 key that never expires. Any of the algorithm, the usage and the
// expiry that gpg --quick-generate-key takes may follow, such as "rsa2048", "cert", "2021-01-01".
// The key is dated 2020, so that it can sign commits with a past date.
func NewPGPSigner(t testing.TB, name string, algoUsageExpiry ...string) *Signer {
	t.Helper()
	// Not t.TempDir: the path of the agent's socket must be short.
	home, err := os.MkdirTemp("", "gpg")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if out, err := exec.Command("gpgconf", "--homedir", home, "--kill", "all").CombinedOutput(); err != nil {
			t.Errorf("stop gpg-agent: %v: %s", err, out)
		}
		_ = os.RemoveAll(home) // the agent may still be deleting its sockets
	})
	s := &Signer{t: t, Name: name, Entry: name + ".asc", gnupgHome: home}
	spec := []string{"ed25519", "sign", "never"}
	copy(spec, algoUsageExpiry)
	s.GPG(append([]string{"--faked-system-time", "20200101T000000!", "--quick-generate-key", name + " <" + name + "@example.com>"}, spec...)...)
	s.Fingerprint = regexp.MustCompile(`fpr:+(\w+)`).FindStringSubmatch(s.GPG("--with-colons", "--list-keys"))[1]
	s.Export()
	return s
}

// GPG runs gpg on a PGP signer's keyring and returns its output.
func (s *Signer) GPG(args ...string) string {
	s.t.Helper()
	base := []string{"--homedir", s.gnupgHome, "--batch", "--quiet", "--pinentry-mode", "loopback", "--passphrase", ""}
	return run(s.t, exec.Command("gpg", append(base, args...)...))
}

// GnuPGHome returns the folder of a PGP signer's keyring.
func (s *Signer) GnuPGHome() string { return s.gnupgHome }

// Export renews Public after a change to a PGP signer's key.
func (s *Signer) Export() {
	s.t.Helper()
	s.Public = []byte(s.GPG("--armor", "--export", s.Fingerprint) + "\n")
}

// Keys returns the signers' public keys as the data of a Secret.
func Keys(signers ...*Signer) map[string][]byte {
	entries := map[string][]byte{}
	for _, s := range signers {
		entries[s.Entry] = s.Public
	}
	return entries
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(cmd.Args, " "), err, out, &stderr)
	}
	return strings.TrimRight(string(out), "\n")
}

package trust_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source/trust"
)

func TestEveryKindOfKeyVerifies(t *testing.T) {
	m := newTeam(t)
	sub := gittest.NewPGPSigner(t, "subkey", "ed25519", "cert")
	sub.GPG("--faked-system-time", "20200101T000000!", "--quick-add-key", sub.Fingerprint, "ed25519", "sign", "never")
	sub.GPG("--faked-system-time", "20200101T000000!", "--quick-add-key", sub.Fingerprint, "cv25519", "encr", "never")
	sub.Export()
	for _, s := range []*gittest.Signer{
		sub, gittest.NewPGPSigner(t, "pgp-ed25519"), gittest.NewPGPSigner(t, "pgp-rsa", "rsa2048"),
		gittest.NewPGPSigner(t, "pgp-p256", "nistp256"), gittest.NewPGPSigner(t, "pgp-p384", "nistp384"), gittest.NewPGPSigner(t, "pgp-p521", "nistp521"),
		gittest.NewSSHSigner(t, "ssh-rsa", "-t", "rsa", "-b", "2048"), gittest.NewSSHSigner(t, "ssh-ecdsa", "-t", "ecdsa"), m.ana,
	} {
		m.trustAlso(s)
		m.edit(s)
		commits := m.wantTrusted().Commits
		if c := commits[len(commits)-1]; c.Signer != s.Name || c.Fingerprint != s.Fingerprint {
			t.Errorf("signed by %s with %s, want %s with %s", c.Signer, c.Fingerprint, s.Name, s.Fingerprint)
		}
	}
}

// sshSignature frames a signature as ssh-keygen -Y sign does, for signers that it cannot be here.
func sshSignature(public ssh.PublicKey, payload string, sign func(data []byte) *ssh.Signature) string {
	digest := sha512.Sum512([]byte(payload))
	signed := append([]byte("SSHSIG"), ssh.Marshal(struct{ Namespace, Reserved, Hash, Digest string }{"git", "", "sha512", string(digest[:])})...)
	blob := append([]byte("SSHSIG"), ssh.Marshal(struct {
		Version                                   uint32
		Key, Namespace, Reserved, Hash, Signature string
	}{1, string(public.Marshal()), "git", "", "sha512", string(ssh.Marshal(sign(signed)))})...)
	return string(pem.EncodeToMemory(&pem.Block{Type: "SSH SIGNATURE", Bytes: blob}))
}

// The token is played in software; git itself confirms that the signature is a proper one.
func TestFIDOKey(t *testing.T) {
	m := newTeam(t)
	raw, private, _ := ed25519.GenerateKey(rand.Reader)
	public, err := ssh.ParsePublicKey(ssh.Marshal(struct{ Type, Key, Application string }{ssh.KeyAlgoSKED25519, string(raw), "ssh:"}))
	if err != nil {
		t.Fatal(err)
	}
	m.edit(nil)
	m.resign(func(payload string) string {
		return sshSignature(public, payload, func(data []byte) *ssh.Signature {
			application, digest := sha256.Sum256([]byte("ssh:")), sha256.Sum256(data)
			touchedAndCounter := []byte{1, 0, 0, 0, 7}
			blob := ed25519.Sign(private, slices.Concat(application[:], touchedAndCounter, digest[:]))
			return &ssh.Signature{Format: public.Type(), Blob: blob, Rest: touchedAndCounter}
		})
	})
	m.keys["allowed_signers"] = append([]byte("cem "), ssh.MarshalAuthorizedKey(public)...)
	m.Git("-c", "gpg.ssh.allowedSignersFile="+tempFile(t, string(m.keys["allowed_signers"])), "verify-commit", "HEAD")
	m.wantTrusted()
}

func tempFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func signSSH(t *testing.T, s *gittest.Signer, namespace string) func(string) string {
	return func(payload string) string {
		cmd := exec.Command("ssh-keygen", "-q", "-Y", "sign", "-n", namespace, "-f", s.KeyFile)
		cmd.Stdin = strings.NewReader(payload)
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
}

func signPGP(t testing.TB, s *gittest.Signer, options ...string) func(string) string {
	return func(payload string) string {
		return s.GPG(append(options, "--armor", "--output", "-", "--detach-sign", tempFile(t, payload))...)
	}
}

func TestEntriesAsPeopleSaveThem(t *testing.T) {
	m := newTeam(t)
	first, second := gittest.NewPGPSigner(t, "first"), gittest.NewPGPSigner(t, "second")
	m.edit(second)
	m.edit(m.ana)
	m.edit(m.ben)
	clean := string(first.Public) + string(second.Public) + "\n# The platform team\n" + string(m.ana.Public) +
		`"ben@example.com,ben" NAMESPACES="file,g*",valid-after="20200101" ` + strings.TrimSpace(string(m.ben.Public)) + " Ben's \"laptop"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		clean, "\ufeff" + clean, utf16, strings.ReplaceAll(clean, " ", "\u00a0"),
		strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r"), strings.ReplaceAll(clean, "\n", " \n\t"),
	} {
		m.keys = map[string][]byte{"team.keys": []byte(text)}
		var signers []string
		for _, c := range m.wantTrusted().Commits {
			signers = append(signers, c.Signer)
		}
		if want := []string{"team", "team", "ben"}; !slices.Equal(signers, want) {
			t.Errorf("signers = %v, want %v", signers, want)
		}
	}
}

func TestOnePersonCountsOnce(t *testing.T) {
	m := newTeam(t)
	m.policy.Threshold = 2
	pgp := gittest.NewPGPSigner(t, "ana")
	m.trustAlso(pgp)
	m.edit(m.ana)
	m.wantRefused(m.approve(pgp), trust.ReasonNotApproved, "signed by ana and lacks 1", m.root)
	tip := m.approve(m.ben)
	m.wantTrusted()

	// ana and ben each share a key with a third name.
	m.keys["allowed_signers"] = []byte("ana,ops " + string(m.forge.Public) + "ops " + string(m.ben.Public))
	m.wantRefused(tip, trust.ReasonNotApproved, "only 1 person", m.root)
	delete(m.keys, "allowed_signers")
	m.keys["ben.asc"] = pgp.Public
	m.wantRefused(tip, trust.ReasonNotApproved, "only 1 person", m.root)
}

func TestUnusableEntriesAreErrorsThatNameTheEntry(t *testing.T) {
	t.Parallel()
	ana, pgp := gittest.NewSSHSigner(t, "ana"), gittest.NewPGPSigner(t, "ana")
	key := string(ana.Public)
	private, err := os.ReadFile(ana.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	weakSub := gittest.NewPGPSigner(t, "weak")
	weakSub.GPG("--quick-add-key", weakSub.Fingerprint, "rsa1024", "sign", "never")
	weakSub.Export()
	secret := pgp.GPG("--armor", "--export-secret-keys")
	lines := strings.Split(string(pgp.Public), "\n")
	for _, c := range []struct{ entry, want string }{
		{"", "holds no key"},
		{"# nobody yet\n", "holds no key"},
		{key + "ask ana\n", "line 2: this is not an SSH public key"},
		{key[:40], "not an SSH public key"},
		{strings.TrimSpace(key) + key, "a second key"},
		{string(private), "private key"},
		{secret, "private key"},
		{strings.ReplaceAll(secret, "PRIVATE", "PUBLIC"), "private key"},
		{pgp.GPG("--export"), "gpg --armor --export"},
		{strings.Join(lines[:4], "\n"), "lacks its line"},
		{strings.Join(lines[:4], "\n") + "\n" + string(pgp.Public), "lacks its line"},
		{strings.Join(slices.Delete(slices.Clone(lines), 4, 5), "\n"), "OpenPGP"},
		{string(gittest.NewPGPSigner(t, "weak", "rsa1024").Public), "1024 bits"},
		{string(gittest.NewPGPSigner(t, "weak", "dsa1024").Public), "DSA"},
		{string(weakSub.Public), "1024 bits"},
		{string(gittest.NewPGPSigner(t, "mute", "ed25519", "cert").Public), "may sign"},
		{string(gittest.NewSSHSigner(t, "weak", "-t", "rsa", "-b", "1024").Public), "1024 bits"},
		{"ana cert-authority " + key, `"cert-authority" is not supported`},
		{"cert-authority " + key, "not a list of principals"},
		{`namespaces="file" ` + key, "not a list of principals"},
		{`ana valid-before="2030-01-01" ` + key, "YYYYMMDD"},
		{`ana valid-before="20300101",valid-before="20400101" ` + key, "twice"},
		{`ana valid-after="20300101",valid-before="20200101" ` + key, "not later"},
	} {
		_, err := trust.ParseKeys(map[string][]byte{"good.pub": ana.Public, "bad.pub": []byte(c.entry)})
		if err == nil || !strings.Contains(err.Error(), `"bad.pub"`) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("ParseKeys(%.60q) = %v, want the entry's name and %q", c.entry, err, c.want)
		} else if bytes.Contains([]byte(err.Error()), private[40:80]) {
			t.Errorf("the error quotes a private key: %v", err)
		}
	}
	if _, err := trust.ParseKeys(nil); err == nil {
		t.Error("no entries were taken for keys")
	}
}

func TestRevocationWinsOverAnyOtherCopy(t *testing.T) {
	m := newTeam(t)
	cem := gittest.NewPGPSigner(t, "cem")
	cem.GPG("--faked-system-time", "20200101T000000!", "--quick-add-key", cem.Fingerprint, "ed25519", "sign", "never")
	cem.Export()
	m.trustAlso(cem)
	unrevoked := cem.Public
	tip := m.on(day(2021, 1, 1)).edit(cem)
	m.wantTrusted()

	stored, err := os.ReadFile(filepath.Join(cem.GnuPGHome(), "openpgp-revocs.d", cem.Fingerprint+".rev"))
	if err != nil {
		t.Fatal(err)
	}
	_, certificate, _ := bytes.Cut(stored, []byte("\n:")) // gpg disarms its stored copy with a colon
	cem.GPG("--command-file", tempFile(t, "key 1\nrevkey\ny\n3\n\ny\nsave\n"), "--edit-key", cem.Fingerprint)
	cem.Export()
	retiredSubkey := cem.Public
	cem.GPG("--import", tempFile(t, string(certificate)))
	cem.Export()
	for name, entry := range map[string][]byte{"a.asc": cem.Public, "z.asc": cem.Public, "sub.asc": retiredSubkey, "certificate.asc": certificate, "cem.revoked": unrevoked} {
		m.keys[name] = entry
		m.wantRefused(tip, trust.ReasonKeyRevoked, "revoked", m.root)
		delete(m.keys, name)
	}

	last := m.edit(m.ana)
	m.edit(m.ben)
	m.keys["former.revoked"] = append([]byte("ana "), m.ana.Public...)
	m.wantRefused(last, trust.ReasonKeyRevoked, "ana's key", tip)
}

func TestNamespaces(t *testing.T) {
	m := newTeam(t)
	tip := m.edit(m.ana)
	for _, namespaces := range []string{"file", "*,!git", "github"} {
		m.keys = map[string][]byte{"allowed_signers": append([]byte(`ana namespaces="`+namespaces+`" `), m.ana.Public...)}
		m.wantRefused(tip, trust.ReasonKeyNotAllowed, "namespaces", m.root)
	}
	m.trustAlso(m.ana)
	m.edit(nil)
	m.wantRefused(m.resign(signSSH(t, m.ana, "file")), trust.ReasonBadSignature, `namespace "file"`, tip)
}

func TestSHA1SignaturesAreRefused(t *testing.T) {
	m := newTeam(t)
	pgp, rsa := gittest.NewPGPSigner(t, "pgp", "rsa2048"), gittest.NewSSHSigner(t, "rsa", "-t", "rsa", "-b", "2048")
	m.trustAlso(pgp, rsa)
	unsigned := m.edit(nil)
	m.wantRefused(m.resign(signPGP(t, pgp, "--digest-algo", "SHA1")), trust.ReasonWeakSignature, "SHA-256 or better", m.root)

	data, err := os.ReadFile(rsa.KeyFile)
	if err != nil {
		t.Fatal(err)
	}
	signer, err := ssh.ParsePrivateKey(data)
	if err != nil {
		t.Fatal(err)
	}
	m.Git("checkout", "-q", unsigned)
	weak := m.resign(func(payload string) string {
		return sshSignature(signer.PublicKey(), payload, func(data []byte) *ssh.Signature {
			sig, err := signer.(ssh.AlgorithmSigner).SignWithAlgorithm(rand.Reader, data, ssh.KeyAlgoRSA)
			if err != nil {
				t.Fatal(err)
			}
			return sig
		})
	})
	m.wantRefused(weak, trust.ReasonBadSignature, "rsa-sha2-256", m.root)
}

func TestOpenPGPSignatureOptions(t *testing.T) {
	m := newTeam(t)
	cem := gittest.NewPGPSigner(t, "cem")
	m.trustAlso(cem)
	unsigned := m.edit(nil)
	m.resign(signPGP(t, cem, "--textmode"))
	m.wantTrusted()
	m.Git("checkout", "-q", unsigned)
	m.wantRefused(m.resign(signPGP(t, cem, "--sig-notation", "!only@example.com=tests")), trust.ReasonBadSignature, "critical notation", m.root)
	m.Git("checkout", "-q", unsigned)
	m.wantRefused(m.resign(signPGP(t, cem, "--faked-system-time", "20210101T000000!", "--default-sig-expire", "1d")), trust.ReasonKeyExpired, "2021-01-02", m.root)
}

func TestUnusualHeadersAreSigned(t *testing.T) {
	m := newTeam(t)
	m.As(m.ana).Git("-c", "i18n.commitEncoding=ISO-8859-1", "commit", "-q", "--allow-empty", "-m", "Caf\xe9")
	m.As(m.ben).Git("tag", "-m", "Release", "v1", m.feature(m.root, m.ben))
	m.merge(m.ana, "v1")
	if raw := m.Git("log", "--format=raw", "--encoding=none"); !strings.Contains(raw, "\nmergetag ") || !strings.Contains(raw, "\nencoding ") {
		t.Fatalf("git wrote no mergetag or no encoding:\n%s", raw)
	}
	m.edit(nil)
	m.rewrite(func(raw string) string { return strings.Replace(raw, "\n\n", "\nchange-id one\n two\n\n", 1) })
	m.resign(signSSH(t, m.ana, "git"))
	m.wantTrusted()
}

func TestTamperedCommitsAreRefused(t *testing.T) {
	m := newTeam(t)
	pgp := gittest.NewPGPSigner(t, "cem")
	m.trustAlso(pgp)
	otherTree := "tree " + m.Git("rev-parse", "HEAD^{tree}")
	for _, s := range []*gittest.Signer{m.ana, pgp} {
		signed := m.feature(m.root, s)
		raw := m.Git("cat-file", "commit", signed)
		header := raw[strings.Index(raw, "\ngpgsig "):strings.Index(raw, "\n\nEdit")]
		for _, c := range []struct {
			old, with string
			reason    trust.Reason
		}{
			{"\n\nEdit", "\n\nEdited", trust.ReasonBadSignature},
			{"\ngpgsig ", "\nextra header\ngpgsig ", trust.ReasonBadSignature},
			{"\ngpgsig ", "\n" + otherTree + "\ngpgsig ", trust.ReasonMalformedCommit},
			{"\ngpgsig ", "\nparent " + m.root + "\ngpgsig ", trust.ReasonMalformedCommit},
			{header, header + header, trust.ReasonMalformedCommit},
			{header, header + strings.Replace(header, "gpgsig", "", 1), trust.ReasonBadSignature},
			{header, header[:80], trust.ReasonBadSignature},
			{header, "\ngpgsig -----BEGIN SIGNED MESSAGE-----", trust.ReasonBadSignature},
		} {
			m.Git("checkout", "-q", signed)
			m.wantRefused(m.rewrite(func(raw string) string { return strings.Replace(raw, c.old, c.with, 1) }), c.reason, "", m.root)
		}
	}
	// Not even with a good signature over both trees.
	m.Git("checkout", "-q", m.root)
	m.edit(nil)
	m.rewrite(func(raw string) string { return strings.Replace(raw, "\n\n", "\n"+otherTree+"\n\n", 1) })
	m.wantRefused(m.resign(signSSH(t, m.ana, "git")), trust.ReasonMalformedCommit, "tree header", m.root)
}

// Package signature reads and checks the OpenPGP and SSH signatures of commits and tags. It knows
// nothing of whose keys they are or when they are valid.
package signature

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// ErrWeak marks a signature over a digest that can be forged.
var ErrWeak = errors.New("a signature needs SHA-256 or better")

// Signature is a signature that has been read but not checked.
type Signature struct {
	// Issuer is the key that claims to have signed: an SSH fingerprint or an OpenPGP key id.
	Issuer string
	// Time is when the signer claims to have signed.
	Time time.Time
	// Expires is when the signature itself lapses, or zero.
	Expires time.Time

	pgp *packet.Signature
	ssh *sshsig.Signature
}

// Key is a public key of either kind.
type Key struct {
	PGP *packet.PublicKey
	SSH ssh.PublicKey
}

// Fingerprint identifies the key, in the form that gpg or ssh-keygen prints.
func (k Key) Fingerprint() string {
	if k.SSH != nil {
		return ssh.FingerprintSHA256(k.SSH)
	}
	return fmt.Sprintf("%X", k.PGP.Fingerprint)
}

// Issuer returns the name by which signatures refer to the key. Two OpenPGP keys can share one.
func (k Key) Issuer() string {
	if k.SSH != nil {
		return k.Fingerprint()
	}
	return fmt.Sprintf("%016X", k.PGP.KeyId)
}

// Parse reads one armored signature. An SSH signature has no time of its own and takes date.
func Parse(armored string, date time.Time) (*Signature, error) {
	switch {
	case strings.Count(armored, "-----BEGIN ") > 1:
		return nil, errors.New("it holds more than one signature")
	case strings.HasPrefix(armored, "-----BEGIN SSH SIGNATURE-----"):
		sig, err := sshsig.Unarmor([]byte(armored))
		if err != nil {
			return nil, err
		}
		return &Signature{Issuer: ssh.FingerprintSHA256(sig.PublicKey), Time: date, ssh: sig}, nil
	case strings.HasPrefix(armored, "-----BEGIN PGP SIGNATURE-----"):
		return parsePGP(armored)
	}
	return nil, errors.New("it is neither an OpenPGP nor an SSH signature")
}

func parsePGP(armored string) (*Signature, error) {
	block, err := armor.Decode(strings.NewReader(armored))
	if err != nil {
		return nil, err
	}
	first, err := packet.Read(block.Body)
	if err != nil {
		return nil, err
	}
	sig, ok := first.(*packet.Signature)
	if !ok || sig.IssuerKeyId == nil {
		return nil, errors.New("it names no key")
	}
	if _, err := packet.Read(block.Body); !errors.Is(err, io.EOF) {
		return nil, errors.New("it holds more than one signature")
	}
	s := &Signature{Issuer: fmt.Sprintf("%016X", *sig.IssuerKeyId), Time: sig.CreationTime, pgp: sig}
	if life := sig.SigLifetimeSecs; life != nil && *life != 0 {
		s.Expires = sig.CreationTime.Add(time.Duration(*life) * time.Second)
	}
	return s, nil
}

// Verify checks that key made the signature over payload, for use in Git.
func (s *Signature) Verify(key Key, payload []byte) error {
	switch {
	case s.ssh != nil && key.SSH != nil:
		return s.verifySSH(key.SSH, payload)
	case s.pgp != nil && key.PGP != nil:
		return s.verifyPGP(key.PGP, payload)
	}
	return errors.New("the key is of another kind")
}

var errMismatch = errors.New("it does not match the content, which was changed after signing")

// verifySSH has no digest to refuse: sshsig does not even parse a signature that uses SHA-1.
func (s *Signature) verifySSH(key ssh.PublicKey, payload []byte) error {
	if s.ssh.Namespace != "git" {
		return fmt.Errorf("it was made for the namespace %.40q, not \"git\"", s.ssh.Namespace)
	}
	if sshsig.Verify(bytes.NewReader(payload), s.ssh, key, s.ssh.HashAlgorithm, "git") != nil {
		return errMismatch
	}
	return nil
}

var strongHashes = []crypto.Hash{crypto.SHA256, crypto.SHA384, crypto.SHA512, crypto.SHA3_256, crypto.SHA3_512}

// verifyPGP stays below openpgp.VerifyDetachedSignature, which judges expiry by its own clock and accepts SHA-1.
func (s *Signature) verifyPGP(key *packet.PublicKey, payload []byte) error {
	if !slices.Contains(strongHashes, s.pgp.Hash) {
		return fmt.Errorf("it uses %v; %w", s.pgp.Hash, ErrWeak)
	}
	if slices.ContainsFunc(s.pgp.Notations, func(n *packet.Notation) bool { return n.IsCritical }) {
		return errors.New("it carries a critical notation")
	}
	digest, err := s.pgp.PrepareVerify()
	if err != nil {
		return err
	}
	switch s.pgp.SigType {
	case packet.SigTypeBinary:
		digest.Write(payload)
	case packet.SigTypeText:
		openpgp.NewCanonicalTextHash(digest).Write(payload)
	default:
		return errors.New("it is not a signature of a document")
	}
	if key.VerifySignature(digest, s.pgp) != nil {
		return errMismatch
	}
	return nil
}

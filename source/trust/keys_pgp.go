package trust

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/nodeseal/nodeseal/source/internal/signature"
)

// addPGPBlock reads key by key, since openpgp.ReadKeyRing drops the keys that it cannot parse.
func (r *keyring) addPGPBlock(from origin, armored string) error {
	block, err := armor.Decode(strings.NewReader(armored))
	if err != nil {
		return fmt.Errorf("the OpenPGP block is damaged (an empty line must follow its headers): %w", err)
	}
	packets := packet.NewReader(block.Body)
	for count := 0; ; count++ {
		next, err := packets.NextWithUnsupported()
		if errors.Is(err, io.EOF) && count > 0 {
			return nil
		} else if err != nil {
			return fmt.Errorf("the OpenPGP block is damaged: %w", err)
		}
		switch p := next.(type) {
		case *packet.UnsupportedPacket:
			return p.Error
		case *packet.Signature:
			// A revocation certificate, as gpg --gen-revoke writes it.
			if p.SigType == packet.SigTypeKeyRevocation && p.IssuerFingerprint != nil {
				r.revoked[fmt.Sprintf("%X", p.IssuerFingerprint)] = true
				continue
			}
		}
		packets.Unread(next)
		entity, err := openpgp.ReadEntity(packets)
		if err != nil {
			return fmt.Errorf("read an OpenPGP key: %w", err)
		}
		if err := r.addPGPKey(from, entity); err != nil {
			return fmt.Errorf("OpenPGP key %X: %w", entity.PrimaryKey.Fingerprint, err)
		}
	}
}

func (r *keyring) addPGPKey(from origin, e *openpgp.Entity) error {
	if e.PrivateKey != nil {
		return errPrivateKey
	}
	self, identity := e.PrimarySelfSignature()
	// The primary identity is a revoked one only if all are.
	revoked := from.revokes || len(e.Revocations) > 0 || identity != nil && len(identity.Revocations) > 0
	if self == nil && !revoked {
		return errors.New("it has no self-signature")
	}
	primary, err := r.addPGPPart(from, e.PrimaryKey, self, revoked)
	if err != nil {
		return err
	}
	signs := maySign(self)
	for _, sub := range e.Subkeys {
		if sub.PrivateKey != nil {
			return errPrivateKey
		}
		if !maySign(sub.Sig) && len(sub.Revocations) == 0 {
			continue
		}
		k, err := r.addPGPPart(from, sub.PublicKey, sub.Sig, revoked || len(sub.Revocations) > 0)
		if err != nil {
			return fmt.Errorf("subkey %X: %w", sub.PublicKey.Fingerprint, err)
		}
		k.primary, signs = primary.id, true
		r.primaries[k.id] = append(r.primaries[k.id], primary.id)
	}
	if !signs && !revoked {
		return errors.New("neither it nor a subkey may sign")
	}
	return nil
}

func maySign(binding *packet.Signature) bool {
	return binding != nil && binding.FlagsValid && binding.FlagSign
}

// addPGPPart adds a primary key or a subkey. Of several copies, the one certified last sets the expiry.
func (r *keyring) addPGPPart(from origin, public *packet.PublicKey, binding *packet.Signature, revoked bool) (*key, error) {
	k := r.add(signature.Key{PGP: public}, from.names(from.person)...)
	if revoked {
		r.revoked[k.id] = true
		return k, nil
	}
	switch bits, _ := public.BitLength(); public.PubKeyAlgo {
	case packet.PubKeyAlgoDSA:
		return nil, errDSA
	case packet.PubKeyAlgoRSA, packet.PubKeyAlgoRSASignOnly:
		if bits < minRSABits {
			return nil, errShortRSA(int(bits))
		}
	}
	if newest, ok := r.bindings[k.id]; ok && !binding.CreationTime.After(newest.at) {
		return k, nil
	}
	until := earlier(after(public.CreationTime, binding.KeyLifetimeSecs), after(binding.CreationTime, binding.SigLifetimeSecs))
	r.bindings[k.id] = pgpBinding{at: binding.CreationTime, until: until}
	k.periods = nil
	if maySign(binding) {
		k.periods = []period{{until: until}}
	}
	return k, nil
}

// pgpBinding is when a key was certified, and until when.
type pgpBinding struct{ at, until time.Time }

// bindSubkeys makes each subkey end with its primary key, whichever copy of that said so.
func (r *keyring) bindSubkeys() {
	for id, primaries := range r.primaries {
		for _, primary := range primaries {
			if r.revoked[primary] {
				r.revoked[id] = true
			}
			if periods := r.byFingerprint[id].periods; len(periods) > 0 {
				periods[0].until = earlier(periods[0].until, r.bindings[primary].until)
			}
		}
	}
}

// after returns the end of an OpenPGP lifetime, or zero if it has none.
func after(start time.Time, seconds *uint32) time.Time {
	if seconds == nil || *seconds == 0 {
		return time.Time{}
	}
	return start.Add(time.Duration(*seconds) * time.Second)
}

// earlier returns the first of two ends, where zero is no end.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

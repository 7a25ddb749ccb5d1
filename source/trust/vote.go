package trust

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/source/internal/history"
	"github.com/nodeseal/nodeseal/source/internal/objects"
	"github.com/nodeseal/nodeseal/source/internal/signature"
)

// vote is a signature that counts.
type vote struct {
	key *key
	// lapsed says why it can approve nothing new, if so.
	lapsed *fault
}

// signer returns the key that made the signature, whenever that key may be valid.
func (ks *Keys) signer(text *history.Text) (*key, *fault) {
	switch {
	case text.Ambiguous != nil:
		return nil, faultf(ReasonMalformedCommit, "%v", text.Ambiguous)
	case text.Unreadable != nil:
		return nil, faultf(ReasonBadSignature, "its signature cannot be read: %.200s", text.Unreadable)
	case text.Signature == nil:
		return nil, faultf(ReasonUnsigned, "it is not signed")
	}
	why := faultf(ReasonUnknownKey, "it is signed by the key %s, which is not trusted", text.Signature.Issuer)
	for _, k := range ks.byIssuer[text.Signature.Issuer] {
		switch err := text.Signature.Verify(k.public, text.Payload); {
		case ks.revoked[k.id]:
			why = faultf(ReasonKeyRevoked, "it is signed by %s, which is revoked", k)
		case errors.Is(err, signature.ErrWeak):
			why = faultf(ReasonWeakSignature, "the signature by %s is too weak: %v", k, err)
		case err != nil:
			why = faultf(ReasonBadSignature, "the signature by %s is bad: %v", k, err)
		case len(k.periods) == 0:
			why = faultf(ReasonKeyNotAllowed, "it is signed by %s, which may not sign commits (see its namespaces or key usage)", k)
		default:
			return k, nil
		}
	}
	return nil, why
}

func (k *key) String() string {
	if k.person == "" {
		return "the key " + k.primary
	}
	return k.person + "'s key " + k.primary
}

// invalidAt says why the key, or its signature, is not valid at t, if so.
func (k *key) invalidAt(sig *signature.Signature, t time.Time) *fault {
	if !sig.Expires.IsZero() && t.After(sig.Expires) {
		return faultf(ReasonKeyExpired, "the signature by %s expired on %s", k, date(sig.Expires))
	}
	if k.validThrough(t, t) {
		return nil
	}
	for _, p := range slices.Backward(k.periods) {
		if !p.until.IsZero() && t.After(p.until) {
			return faultf(ReasonKeyExpired, "%s expired on %s", k, date(p.until))
		}
	}
	return faultf(ReasonKeyNotAllowed, "%s is not valid before %s", k, date(k.periods[0].from))
}

func date(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 MST") }

// vote judges the signature in text, which is c's or its tag's, by the given keys.
func (j *judge) vote(ctx context.Context, keys *Keys, c *history.Commit, text *history.Text) (*vote, *fault, error) {
	k, why := keys.signer(text)
	if why != nil {
		return nil, why, nil
	}
	sig := text.Signature
	at := earlier(sig.Time, j.now)
	// The time that counts lies between the signature's own and now. Finding it takes the
	// whole history, which a key that is valid throughout spares us.
	if !k.validThrough(at, j.now) || !sig.Expires.IsZero() {
		if err := j.complete(ctx, c, j.step.Commit); err != nil {
			return nil, nil, err
		}
		for _, witness := range []*history.Commit{c, j.step.Commit, j.anchor} {
			if witness != nil && witness.LatestSigning().After(at) {
				at = earlier(witness.LatestSigning(), j.now)
			}
		}
		if why := k.invalidAt(sig, at); why != nil {
			return nil, why, nil
		}
	}
	return &vote{key: k, lapsed: k.invalidAt(sig, j.now)}, nil, nil
}

// ownVote judges a commit's signature. That of a merge must also hold by the keys in each approved
// parent, so that nobody gets around their removal by merging it in second place.
func (j *judge) ownVote(ctx context.Context, c *history.Commit, text *history.Text) (*vote, *fault, error) {
	v, why, err := j.vote(ctx, j.keys, c, text)
	if v == nil {
		return nil, why, err
	}
	if original, err := j.original(c, text); err != nil {
		return nil, nil, err
	} else if original != nil {
		return nil, faultf(ReasonReplayed, "it is a copy of commit %s, with the same signature in another form", original.ID), nil
	}
	for _, parent := range c.Parents {
		if !c.IsMerge() || !j.record(parent).standing[then].approved {
			continue
		}
		f, err := j.folder(parent)
		if err != nil {
			return nil, nil, err
		}
		if f.keys == nil || f.keys == j.keys {
			continue
		}
		also, why, err := j.vote(ctx, f.keys, c, text)
		if err != nil {
			return nil, nil, err
		}
		if also == nil {
			return nil, faultf(why.reason, "by the keys in its parent %s, %s", parent.ID, why.cause), nil
		}
		if v.lapsed == nil {
			v.lapsed = also.lapsed
		}
	}
	return v, nil, nil
}

// change is what a commit and its copies have in common.
type change struct {
	parent *history.Commit
	tree   objects.ID
}

// original returns the commit of the history that c copies, if any. A signature does not cover its
// own armor, so anyone can give a signed commit a second hash, and merge it again after its revert.
func (j *judge) original(c *history.Commit, text *history.Text) (*history.Commit, error) {
	if len(c.Parents) == 0 || c.IsEmpty() {
		return nil, nil
	}
	candidates := j.changes[change{c.Parents[0], c.Tree}]
	if c.Parents[0] != j.anchor && j.old.Has(c.Parents[0]) {
		candidates = slices.Concat(candidates, j.old.Peers(c))
	}
	// OpenPGP's text mode does not cover line endings either.
	signed := func(t *history.Text) []byte { return bytes.ReplaceAll(t.Payload, []byte("\r"), nil) }
	for _, other := range candidates {
		if other == c || other.Tree != c.Tree {
			continue
		}
		theirs, err := j.graph.Text(other)
		if err != nil {
			return nil, err
		}
		// An OpenPGP signature covers its own time, so one of another time was made afresh.
		a, b := theirs.Signature, text.Signature
		if a != nil && a.Issuer == b.Issuer && a.Time.Equal(b.Time) && bytes.Equal(signed(theirs), signed(text)) {
			return other, nil
		}
	}
	return nil, nil
}

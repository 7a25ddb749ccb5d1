// Package trust decides which commit of a history may be deployed, given the keys of the people
// who may sign. The controller and the command line share its one verdict. The rules are in docs/trust.md.
package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"
	"unicode"
)

// Mode says how much of a history must be signed.
type Mode string

// The modes.
const (
	ModeHistory Mode = "History" // every commit since the anchor passes, and the one to deploy is approved
	ModeHead    Mode = "Head"    // the tip is approved
	ModeTag     Mode = "Tag"     // a person signed the tag
	ModeNone    Mode = "None"    // anything goes
)

// ExpiryWarning is how long before a key lapses its owner should be warned.
const ExpiryWarning = 30 * 24 * time.Hour

// Policy is what an administrator demands of a history.
type Policy struct {
	// Keys judge until KeysPath exists; their revocations always hold.
	Keys *Keys
	// Mode is ModeHistory if empty.
	Mode Mode
	// Threshold is how many people must approve; 1 if zero.
	Threshold int
	// KeysPath, if set, is the folder of the repository that holds the keys.
	KeysPath string
}

// Validate reports settings that cannot work, alone or together.
func (p Policy) Validate() error {
	p = p.withDefaults()
	switch {
	case p.Mode != ModeHistory && p.Mode != ModeHead && p.Mode != ModeTag && p.Mode != ModeNone:
		return fmt.Errorf("unknown mode %q: use History, Head, Tag or None", p.Mode)
	case p.Threshold < 1:
		return errors.New("the threshold must be at least 1")
	case p.Mode == ModeTag && p.Threshold > 1:
		return errors.New("mode Tag works with a threshold of 1 only, since a tag has one signature")
	case p.KeysPath != "" && (p.KeysPath == "." || !fs.ValidPath(p.KeysPath)):
		return fmt.Errorf("the keys path %q must name a folder below the repository's root", p.KeysPath)
	}
	return nil
}

func (p Policy) withDefaults() Policy {
	if p.Keys == nil {
		p.Keys = &Keys{}
	}
	if p.Mode == "" {
		p.Mode = ModeHistory
	}
	if p.Threshold == 0 {
		p.Threshold = 1
	}
	if p.KeysPath != "" {
		p.KeysPath = path.Clean(p.KeysPath)
	}
	return p
}

// Verdict says which commit to deploy and, if that is not the tip, why.
type Verdict struct {
	// Tip is the full hash of the commit that was asked about.
	Tip string `json:"tip"`
	// Deploy is the full hash of the tip, an older approved commit or the anchor, or empty if there is none.
	Deploy string `json:"deploy"`
	// Signers are the people who approved Deploy. The anchor's are not known.
	Signers []string `json:"signers,omitempty"`
	// Refusal is set exactly when Deploy is not Tip.
	Refusal *Refusal `json:"refusal,omitempty"`
	// Expiring lists, soonest first, every key in force that is yet to lapse, however far off.
	Expiring []Expiry `json:"expiring,omitempty"`
	// Commits are the commits that were judged, parents first.
	Commits []Commit `json:"commits,omitempty"`
}

// Expiry is the end of a key's validity.
type Expiry struct {
	Person      string    `json:"person"`
	Fingerprint string    `json:"fingerprint"`
	At          time.Time `json:"at"`
}

// Commit is the verdict on one commit.
type Commit struct {
	Hash    string `json:"hash"`
	Subject string `json:"subject"`
	// Passes says how the commit passes. It is empty exactly when Refusal is set.
	Passes  Way      `json:"passes,omitempty"`
	Refusal *Refusal `json:"refusal,omitempty"`
	// Signer is the person who signed this very commit, and Fingerprint their (primary) key.
	Signer      string `json:"signer,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	// Approved and Signers count only keys that are valid now. Signers includes inherited ones.
	Approved bool     `json:"approved"`
	Signers  []string `json:"signers,omitempty"`
}

// Way is how a commit passes.
type Way string

// The ways to pass.
const (
	WaySigned      Way = "Signed"      // a person signed it
	WayMerged      Way = "Merged"      // a merge that a person signed brings it in
	WayExactMerge  Way = "ExactMerge"  // it is just the merge of commits that pass
	WayExactSquash Way = "ExactSquash" // it is just the merge of a pull request whose commits pass
	WayAccepted    Way = "Accepted"    // enough people named it in a trailer
)

// AcceptTrailer is the trailer by which a signed commit accepts an ancestor that does not pass.
const AcceptTrailer = "Nodeseal-Accept"

// Reason is the kind of a refusal, fit for a condition's reason and a metric's label.
type Reason string

// The reasons. Only ReasonNotApproved means that nothing is wrong but a lack of signatures.
const (
	ReasonNotApproved     Reason = "NotApproved"
	ReasonUnsigned        Reason = "Unsigned"
	ReasonUnknownKey      Reason = "UnknownKey"
	ReasonBadSignature    Reason = "BadSignature"
	ReasonWeakSignature   Reason = "WeakSignature"
	ReasonKeyRevoked      Reason = "KeyRevoked"
	ReasonKeyExpired      Reason = "KeyExpired"
	ReasonKeyNotAllowed   Reason = "KeyNotAllowed"
	ReasonMalformedCommit Reason = "MalformedCommit"
	ReasonReplayed        Reason = "Replayed"
	ReasonInexactMerge    Reason = "InexactMerge"
	ReasonKeysUnusable    Reason = "KeysUnusable"
	ReasonWrongTag        Reason = "WrongTag"
	ReasonRewound         Reason = "Rewound"
	ReasonAnchorUnknown   Reason = "AnchorUnknown"
)

// Refusal names a commit that stands in the way, the cause, and what to do about it.
type Refusal struct {
	Commit string `json:"commit"`
	Reason Reason `json:"reason"`
	Cause  string `json:"cause"`
	WayOut string `json:"wayOut"`
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("commit %s: %s. To go on: %s", r.Commit, r.Cause, r.WayOut)
}

// fault is a refusal that has no commit or way out yet.
type fault struct {
	reason Reason
	cause  string
}

func faultf(reason Reason, format string, args ...any) *fault {
	return &fault{reason, printable(fmt.Sprintf(format, args...))}
}

// printable keeps pushed text from breaking a line or driving a terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return '?'
	}, s)
}

package repositories

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/packages"
)

// A keyID is the digest of a primary key's packet. It is the same whatever signatures and armor
// surround the key, and however a release of rpm names it.
type keyID string

// keysIn returns the keys in all armored blocks of a text. What cannot be read holds none.
func keysIn(text string) (ids []keyID) {
	const begin, primaryKeyTag = "-----BEGIN PGP PUBLIC KEY BLOCK", 6
	for _, rest := range strings.Split(text, begin)[1:] {
		block, err := armor.Decode(strings.NewReader(begin + rest))
		if err != nil {
			continue
		}
		packets := packet.NewOpaqueReader(block.Body)
		for p, err := packets.Next(); err == nil; p, err = packets.Next() {
			if p.Tag == primaryKeyTag {
				ids = append(ids, keyID(fmt.Sprintf("%x", sha256.Sum256(p.Contents))))
			}
		}
	}
	return ids
}

// An rpmKey is a key that rpm trusts, which it keeps as a package.
type rpmKey struct {
	name, armored string
	imported      time.Time
}

func readKeyring(ctx context.Context, m *draft.Machine) (map[keyID]rpmKey, error) {
	const separator = "\n@@ "
	out, err := m.Run(ctx, "rpm", "--query", "--all", "--queryformat="+separator+"%{NAME}-%{VERSION}-%{RELEASE} %{INSTALLTIME}\n%{DESCRIPTION}", "gpg-pubkey")
	if err != nil {
		return nil, fmt.Errorf("rpm: %w", err)
	}
	keyring := map[keyID]rpmKey{}
	for _, entry := range strings.Split(out, separator)[1:] {
		heading, armored, _ := strings.Cut(entry, "\n")
		name, digits, _ := strings.Cut(heading, " ")
		seconds, _ := strconv.ParseInt(digits, 10, 64) // a key with no time counts as old
		if ids := keysIn(armored); len(ids) > 0 {
			keyring[ids[0]] = rpmKey{name: name, armored: armored, imported: time.Unix(seconds, 0)}
		}
	}
	return keyring, nil
}

// A keyChange says what rpm must not trust after a step, and after its undoing.
type keyChange struct {
	// Erase holds keys that go, and Armored their text for the way back.
	Erase   []keyID  `json:"erase,omitempty"`
	Armored []string `json:"armored,omitempty"`
	// Offered holds keys that dnf may import from now on.
	Offered []keyID `json:"offered,omitempty"`
}

func changeKeys(ctx context.Context, m *draft.Machine, _ *draft.Plan, c keyChange) error {
	return erase(ctx, m, c.Erase)
}

// restoreKeys can be repeated, as rpm passes over a key that it has.
func restoreKeys(ctx context.Context, m *draft.Machine, _ *draft.Plan, c keyChange) error {
	dir, err := m.FS.Resolve(desired.StateDir)
	if err != nil {
		return err
	}
	for _, armored := range c.Armored {
		if err := m.FS.Trial(dir, []byte(armored), func(file string) error { return packages.ChangeRPM(ctx, m, "--import", file) }); err != nil {
			return err
		}
	}
	return erase(ctx, m, c.Offered)
}

// erase repeats itself, since an old rpm keeps a key twice once its expiry has been extended.
func erase(ctx context.Context, m *draft.Machine, ids []keyID) error {
	var erased []string
	for len(ids) > 0 {
		keyring, err := readKeyring(ctx, m)
		if err != nil {
			return err
		}
		key, trusted := keyring[ids[0]]
		if !trusted {
			ids = ids[1:]
			continue
		}
		if slices.Contains(erased, key.name) {
			return fmt.Errorf("rpm still has %s after erasing it", key.name)
		}
		if err := packages.ChangeRPM(ctx, m, "--erase", "--allmatches", key.name); err != nil {
			return err
		}
		erased = append(erased, key.name)
	}
	return nil
}

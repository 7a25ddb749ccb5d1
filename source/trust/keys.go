package trust

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nodeseal/nodeseal/source/internal/signature"
)

const minRSABits = 2048

// Keys is a set of people and the keys they sign with. It is immutable.
type Keys struct {
	byFingerprint map[string]*key
	byIssuer      map[string][]*key
	revoked       map[string]bool // by fingerprint
}

// key is an SSH key, or an OpenPGP primary key or subkey.
type key struct {
	public  signature.Key
	id      string // its own fingerprint
	primary string // the fingerprint to report: for a subkey, its primary key's
	person  string
	// periods are the times at which it may sign commits. With none, it never may.
	periods []period
}

// period includes both its ends. A zero end is open.
type period struct{ from, until time.Time }

func (p period) has(t time.Time) bool {
	t = t.Truncate(time.Second)
	return (p.from.IsZero() || !t.Before(p.from)) && (p.until.IsZero() || !t.After(p.until))
}

// validThrough reports whether one period covers both times, and so all between.
func (k *key) validThrough(from, until time.Time) bool {
	return slices.ContainsFunc(k.periods, func(p period) bool { return p.has(from) && p.has(until) })
}

// ParseKeys reads the entries of a Secret, or the files of a folder, by name. An entry holds armored
// OpenPGP keys, SSH public keys or allowed_signers lines; one named *.revoked revokes the keys in it.
// Whatever cannot be used is an error that names the entry.
func ParseKeys(entries map[string][]byte) (*Keys, error) {
	if len(entries) == 0 {
		return nil, errors.New("there are no keys")
	}
	return parseKeys(entries, nil)
}

// keyring collects keys while entries are read.
type keyring struct {
	Keys
	names     map[string][]string   // by fingerprint, the names under which a key was listed
	bindings  map[string]pgpBinding // by fingerprint, the newest
	primaries map[string][]string   // by a subkey's fingerprint
}

func parseKeys(entries map[string][]byte, revoked map[string]bool) (*Keys, error) {
	r := &keyring{
		Keys:  Keys{byFingerprint: map[string]*key{}, byIssuer: map[string][]*key{}, revoked: map[string]bool{}},
		names: map[string][]string{}, bindings: map[string]pgpBinding{}, primaries: map[string][]string{},
	}
	maps.Copy(r.revoked, revoked)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := r.addEntry(name, entries[name]); err != nil {
			return nil, fmt.Errorf("key entry %q: %w", name, err)
		}
	}
	r.bindSubkeys()
	r.namePeople()
	return &r.Keys, nil
}

// origin is the entry that a key is read from.
type origin struct {
	person  string
	revokes bool
}

// names drops the names in a *.revoked entry, which may hold the keys of many.
func (o origin) names(names ...string) []string {
	if o.revokes {
		return nil
	}
	return names
}

// asTyped undoes what editors and web pages do to pasted keys.
var asTyped = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")

func (r *keyring) addEntry(name string, data []byte) error {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return err
	}
	ext := path.Ext(name)
	from := origin{person: cmp.Or(strings.TrimSuffix(name, ext), name), revokes: strings.EqualFold(ext, ".revoked")}
	var block []string
	empty := true
	for i, line := range strings.Split(asTyped.Replace(string(data)), "\n") {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "-----BEGIN ") && strings.Contains(line, "PRIVATE KEY"), strings.HasPrefix(line, "PuTTY-User-Key-File"):
			err = errPrivateKey
		case line == "-----BEGIN PGP PUBLIC KEY BLOCK-----":
			if block != nil {
				err = errOpenBlock
			}
			block = []string{line}
		case block != nil && line == "-----END PGP PUBLIC KEY BLOCK-----":
			err = r.addPGPBlock(from, strings.Join(append(block, line), "\n"))
			block, empty = nil, false
		case block != nil:
			block = append(block, line)
		case line != "" && line[0] != '#':
			err = r.addSSHLine(from, line)
			empty = false
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	switch {
	case block != nil:
		return errOpenBlock
	case empty && !from.revokes:
		return errors.New("it holds no key")
	}
	return nil
}

var (
	errPrivateKey = errors.New("this is a private key; list the public key instead, and replace the pair if others could read it")
	errOpenBlock  = errors.New("an OpenPGP block lacks its line -----END PGP PUBLIC KEY BLOCK-----")
	errDSA        = errors.New("DSA keys are too weak")
)

func errShortRSA(bits int) error {
	return fmt.Errorf("an RSA key of %d bits is too weak; it needs %d", bits, minRSABits)
}

// add lists a key under the names, and returns the one record of it.
func (r *keyring) add(public signature.Key, names ...string) *key {
	id := public.Fingerprint()
	k := r.byFingerprint[id]
	if k == nil {
		k = &key{public: public, id: id, primary: id}
		r.byFingerprint[id] = k
		r.byIssuer[public.Issuer()] = append(r.byIssuer[public.Issuer()], k)
	}
	r.names[id] = append(r.names[id], names...)
	return k
}

// namePeople makes one person of the names that share a key, and calls them by the first in order.
func (r *keyring) namePeople() {
	sameAs := map[string]string{}
	person := func(name string) string {
		for sameAs[name] != "" {
			name = sameAs[name]
		}
		return name
	}
	for _, names := range r.names {
		for _, name := range names {
			if a, b := person(names[0]), person(name); a != b {
				sameAs[max(a, b)] = min(a, b)
			}
		}
	}
	for id, names := range r.names {
		if len(names) > 0 {
			r.byFingerprint[id].person = printable(person(names[0]))
		}
	}
}

// usable returns the key with that fingerprint if it may sign at some time.
func (ks *Keys) usable(id string) *key {
	if k := ks.byFingerprint[id]; k != nil && !ks.revoked[id] && len(k.periods) > 0 {
		return k
	}
	return nil
}

// people returns, in order, the owners of the usable keys among ids.
func (ks *Keys) people(ids []string) []string {
	var people []string
	for _, id := range ids {
		if k := ks.usable(id); k != nil {
			people = append(people, k.person)
		}
	}
	slices.Sort(people)
	return slices.Compact(people)
}

func (ks *Keys) everyone() []string { return ks.people(slices.Collect(maps.Keys(ks.byFingerprint))) }

// expiring gives each primary key one end: that of the last of its keys that can sign.
func (ks *Keys) expiring(now time.Time) []Expiry {
	last, endless := map[string]Expiry{}, map[string]bool{}
	for id, k := range ks.byFingerprint {
		if ks.usable(id) == nil {
			continue
		}
		for _, p := range k.periods {
			if p.until.IsZero() {
				endless[k.primary] = true
			} else if p.until.After(now) && p.until.After(last[k.primary].At) {
				last[k.primary] = Expiry{Person: k.person, Fingerprint: k.primary, At: p.until.UTC()}
			}
		}
	}
	maps.DeleteFunc(last, func(primary string, _ Expiry) bool { return endless[primary] })
	return slices.SortedFunc(maps.Values(last), func(a, b Expiry) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Fingerprint, b.Fingerprint))
	})
}

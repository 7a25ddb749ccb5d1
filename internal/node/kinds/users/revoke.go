package users

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A keyRecord holds the lines that were added to one user's authorized_keys.
type keyRecord struct {
	// Keys are those that are still wanted.
	Keys []string `json:"keys,omitempty"`
	// Revoked holds the others by home, until they can be taken out. A home outlasts its account
	// and a move, and a revert may bring it back into use.
	Revoked map[string][]string `json:"revoked,omitempty"`
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// revised returns the record for an account that goes from before to after, with the wanted keys.
func (r keyRecord) revised(before, after *account, wanted []string) keyRecord {
	next := keyRecord{Keys: r.Keys, Revoked: map[string][]string{}}
	maps.Copy(next.Revoked, r.Revoked)
	if before != nil {
		next.Keys = nil
		next.Revoked[before.Home] = union(next.Revoked[before.Home], r.Keys)
	}
	if after != nil {
		all := next.Revoked[after.Home]
		next.Revoked[after.Home] = without(all, wanted)
		next.Keys = union(next.Keys, without(all, next.Revoked[after.Home]))
	}
	maps.DeleteFunc(next.Revoked, func(_ string, keys []string) bool { return len(keys) == 0 })
	return next
}

// planKeys fills in Add and Drop, and returns the record that holds once they are done.
func (c *change) planKeys(d *draft.Draft, was keyRecord, wanted []string) (keyRecord, error) {
	next := was.revised(c.Before, c.After, wanted)
	if c.Before != nil {
		revoked := next.Revoked[c.Before.Home]
		if lines, err := keysOf(d, c.Before, len(revoked) > 0); err == nil {
			c.Drop = slices.DeleteFunc(slices.Clone(revoked), func(key string) bool { return !hasKey(lines, key) })
			delete(next.Revoked, c.Before.Home)
		}
	}
	if c.After != nil {
		c.reportRevoked(d, next.Revoked[c.After.Home])
	}

	lines, err := keysOf(d, c.After, len(wanted) > 0)
	if err != nil {
		// What a user does to a home must block no revert, nor a change that brings the user no new key.
		known := union(next.Keys, givenKeys(d.Base.State, c.Name))
		if len(without(wanted, known)) > 0 && !d.GoesBack {
			return next, err
		}
		d.Warn("the SSH keys of %s are not checked: %v", c.Name, err)
		return next, nil
	}
	c.Add = slices.DeleteFunc(slices.Clone(wanted), func(key string) bool { return hasKey(lines, key) })
	next.Keys = union(next.Keys, c.Add)
	return next, nil
}

// reportRevoked tells of revoked keys that cannot be taken out, unless sshd is sure not to find them.
func (c *change) reportRevoked(d *draft.Draft, revoked []string) {
	_, obstacle := keysOf(d, c.After, len(revoked) > 0)
	if obstacle == nil {
		return
	}
	d.Watch(path.Join(c.After.Home, keysDir, keysFile))
	lines, err := readKeysThroughLinks(d.FS, *c.After)
	if err != nil || slices.ContainsFunc(revoked, func(key string) bool { return hasKey(lines, key) }) {
		d.Unmet(fmt.Sprintf("a revoked SSH key may still log in as %s: %v; take the key out, or make that plain", c.Name, obstacle))
	}
}

func givenKeys(state v1alpha1.NodeState, name string) []string {
	for _, u := range state.Users {
		if u.Name == name {
			return u.SSHKeys
		}
	}
	return nil
}

func keysOf(d *draft.Draft, a *account, needed bool) ([]string, error) {
	if a == nil || a.Home == "" || !needed {
		return nil, nil
	}
	file, err := keysPath(d.FS, *a)
	if err != nil {
		return nil, err
	}
	d.Watch(path.Dir(file))
	d.Watch(file)
	return readKeys(d.FS, *a)
}

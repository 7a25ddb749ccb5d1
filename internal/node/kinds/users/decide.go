package users

import (
	"cmp"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// A memory is what the host had of one user before Nodeseal.
type memory struct {
	// Found says that it had the user and Made that it did not. Deleted is the one that it had.
	Found   bool     `json:"found,omitempty"`
	Made    bool     `json:"made,omitempty"`
	Deleted *account `json:"deleted,omitempty"`
	// These are the originals of the fields that are set.
	UID   *int    `json:"uid,omitempty"`
	Group *string `json:"group,omitempty"`
	Home  *string `json:"home,omitempty"`
	Shell *string `json:"shell,omitempty"`
	// Joined holds the memberships that were added.
	Joined []string `json:"joined,omitempty"`
	keyRecord
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

// released returns an account with its original fields and memberships.
func (m memory) released(have *account) *account {
	if have == nil {
		return m.Deleted
	}
	a := *have
	a.UID, a.Group = *cmp.Or(m.UID, &a.UID), *cmp.Or(m.Group, &a.Group)
	a.Home, a.Shell = *cmp.Or(m.Home, &a.Home), *cmp.Or(m.Shell, &a.Shell)
	a.Groups = without(a.Groups, m.Joined)
	return &a
}

// decide returns the account that the host should have, and what to remember but for keys. want is
// nil for a line that is deleted.
func decide(want *v1alpha1.UserState, mem memory, have *account) (*account, memory) {
	base := mem.released(have)
	switch {
	case (want == nil || want.Absent) && mem.Made:
		return nil, memory{}
	case want == nil:
		return base, memory{}
	case want.Absent:
		return nil, memory{Deleted: base}
	case base == nil:
		a := &account{
			UID: cmp.Or(int(want.UID), hostfs.Any), GID: cmp.Or(int(want.UID), hostfs.Any), Group: cmp.Or(want.Group, want.Name),
			Groups: want.Groups, Home: want.Home, Shell: want.Shell,
			System: len(want.SSHKeys) == 0 && slices.Contains([]string{"nologin", "false"}, path.Base(want.Shell)),
		}
		return a, memory{Found: mem.Found, Made: !mem.Found, Joined: want.Groups}
	}
	a := *base
	next := memory{Found: !mem.Made, Made: mem.Made, Joined: without(want.Groups, base.Groups)}
	next.UID, next.Group = set(&a.UID, int(want.UID)), set(&a.Group, want.Group)
	next.Home, next.Shell = set(&a.Home, want.Home), set(&a.Shell, want.Shell)
	if a.Group != base.Group {
		a.GID = hostfs.Any
	}
	a.Groups = slices.Sorted(slices.Values(slices.Concat(base.Groups, next.Joined)))
	return &a, next
}

// set gives a field the wanted value, unless that is zero, and then returns the original.
func set[T comparable](field *T, wanted T) *T {
	var zero T
	if wanted == zero {
		return nil
	}
	original := *field
	*field = wanted
	return &original
}

func same(a, b *account) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.UID == b.UID && a.Group == b.Group && a.Home == b.Home && a.Shell == b.Shell && slices.Equal(a.Groups, b.Groups)
}

// Package users is the kind of setting for local accounts, their groups and their SSH keys. The
// host's own tools change them, which know its locks, labels and caches.
package users

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Kind sets NodeState.Users.
var Kind = draft.Kind{Claim: claim, Actions: []*draft.Action{userAction, groupAction}}

// The topics hold a memory for each user, and an empty note for each group that was made.
const userTopic, groupTopic = "users", "groups"

var (
	userAction  = &draft.Action{Name: userTopic, Stage: draft.Ground, Do: draft.With(changeUser), Undo: draft.With(restoreUser), Rehearse: draft.Dry(checkUID)}
	groupAction = &draft.Action{Name: groupTopic, Stage: draft.Ground, Do: draft.With(changeGroup), Undo: draft.With(restoreGroup)}
)

// A change takes one user from Before to After, either of which may be nil.
type change struct {
	Name   string   `json:"name"`
	Before *account `json:"before,omitempty"`
	After  *account `json:"after,omitempty"`
	// Drop holds keys in the home of Before, and Add keys for that of After.
	Drop []string `json:"drop,omitempty"`
	Add  []string `json:"add,omitempty"`
}

// A groupChange makes or removes a group. Its GID is a wish, or hostfs.Any.
type groupChange struct {
	Name   string `json:"name"`
	GID    int    `json:"gid"`
	System bool   `json:"system,omitempty"`
	Remove bool   `json:"remove,omitempty"`
}

func claim(ctx context.Context, d *draft.Draft) error {
	switch {
	case !d.Live:
		for _, u := range d.Want.Users {
			d.LeaveOut("user %s", u.Name)
			for _, name := range append([]string{u.Name, u.Group}, u.Groups...) {
				if !u.Absent {
					d.Announce(name)
				}
			}
		}
		return nil
	case len(d.Want.Users)+len(d.Noted(userTopic)) == 0:
		return nil
	}
	db, err := readDatabase(d.Host.ReadFile)
	if err != nil {
		return err
	}
	wants := map[string]*v1alpha1.UserState{}
	for name := range d.Noted(userTopic) {
		wants[name] = nil
	}
	for _, u := range d.Want.Users {
		wants[u.Name] = &u
	}
	var changes []change
	for _, name := range slices.Sorted(maps.Keys(wants)) {
		c, err := planUser(ctx, d, db, name, wants[name])
		if err != nil {
			return fmt.Errorf("user %s: %w", name, err)
		}
		changes = append(changes, c)
	}
	return askForSteps(ctx, d, db, changes)
}

func planUser(ctx context.Context, d *draft.Draft, db database, name string, want *v1alpha1.UserState) (change, error) {
	c, mem := change{Name: name, Before: db.user(name)}, draft.Recall[memory](d.Noted(userTopic), name)
	if c.Before != nil && (want == nil && mem.Made || want != nil && want.Absent) {
		shadow, err := readTable(d.FS.ReadFile, "/etc/shadow", 9)
		if err != nil {
			return c, err
		}
		c.Before.Shadow = row(shadow, 0, name)
	}
	var next memory
	if c.After, next = decide(want, mem, c.Before); c.Before == nil && c.After != nil {
		if err := local(ctx, d, "passwd", name); err != nil {
			return c, err
		}
		db.inherit(d.FS, name, c.After)
	}
	var keys []string
	if want != nil {
		keys = want.SSHKeys
	}
	var err error
	next.keyRecord, err = c.planKeys(d, mem.keyRecord, keys)
	if want != nil || len(next.Revoked) > 0 {
		d.Plan().Remember(userTopic, name, next)
	}
	return c, err
}

// local refuses an account that /etc lacks but a directory service has.
func local(ctx context.Context, d *draft.Draft, table, name string) error {
	if entry, _ := d.Run(ctx, "getent", table, name); entry != "" {
		return fmt.Errorf("%s is not in /etc/%s but comes from a directory service, which is not managed", name, table)
	}
	return nil
}

// askForSteps frees names and numbers first: it deletes users, makes groups, makes and changes
// users, and removes the groups that are no longer wanted.
func askForSteps(ctx context.Context, d *draft.Draft, db database, changes []change) error {
	user := func(verb string, c change) error {
		return d.Step(userAction, draft.Step{Verb: verb, Name: "user " + c.Name}, c, v1alpha1.NoDisruption)
	}
	for _, c := range changes {
		if c.Before != nil && c.After == nil {
			if err := user("remove", c); err != nil {
				return err
			}
		}
	}
	needed, err := makeGroups(ctx, d, db, changes)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.After != nil && (!same(c.Before, c.After) || len(c.Add)+len(c.Drop) > 0) {
			if err := user(c.verb(d.Grounded()), c); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Noted(groupTopic))) {
		if needed[name] {
			d.Note(groupTopic, name, "")
		} else if gid := db.gid(name); gid != hostfs.Any {
			err = cmp.Or(err, d.Step(groupAction, draft.Step{Verb: "remove", Name: "group " + name}, groupChange{Name: name, GID: gid, Remove: true}, v1alpha1.NoDisruption))
		}
	}
	return err
}

// verb names the step of a user who stays. The revoked keys in a home that an account moves to are
// dropped by the second plan, whose step would not run under the first one's name.
func (c change) verb(secondPlan bool) string {
	switch {
	case c.Before == nil:
		return "create"
	case secondPlan && len(c.Drop) > 0:
		return "revoke keys of"
	default:
		return "change"
	}
}

// makeGroups asks for the groups that wanted users lack, and returns all that they need.
func makeGroups(ctx context.Context, d *draft.Draft, db database, changes []change) (map[string]bool, error) {
	needed := map[string]bool{}
	for _, c := range changes {
		if c.After == nil || !slices.ContainsFunc(d.Want.Users, func(u v1alpha1.UserState) bool { return u.Name == c.Name }) {
			continue
		}
		groups := []groupChange{{Name: c.After.Group, GID: c.After.GID, System: c.After.System}}
		if c.Before != nil && c.Before.Group == c.After.Group && db.gid(c.After.Group) == hostfs.Any {
			groups = nil // a number with no name
		}
		for _, name := range c.After.Groups {
			groups = append(groups, groupChange{Name: name, GID: hostfs.Any, System: true}) // as a package would make it
		}
		for _, g := range groups {
			missing := !needed[g.Name] && db.gid(g.Name) == hostfs.Any
			if needed[g.Name] = true; !missing {
				continue
			}
			d.Note(groupTopic, g.Name, "")
			if err := cmp.Or(local(ctx, d, "group", g.Name), d.Step(groupAction, draft.Step{Verb: "create", Name: "group " + g.Name}, g, v1alpha1.NoDisruption)); err != nil {
				return nil, err
			}
		}
	}
	return needed, nil
}

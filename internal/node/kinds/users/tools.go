package users

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// tool runs one of shadow's programs on a user or group.
func tool(ctx context.Context, m *draft.Machine, program, name string, flags ...string) error {
	if _, err := m.Run(ctx, program, append(flags, "--", name)...); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

func restoreUser(ctx context.Context, m *draft.Machine, p *draft.Plan, c change) error {
	return changeUser(ctx, m, p, change{Name: c.Name, Before: c.After, After: c.Before, Drop: c.Add, Add: c.Drop})
}

// checkUID refuses a uid that is another user's, unless the plan changes that user too.
func checkUID(_ context.Context, m *draft.Machine, r *draft.Rehearsal, c change) error {
	if c.After == nil || c.After.UID == hostfs.Any || c.After.Shadow != nil {
		return nil // one that is put back may share its uid
	}
	if c.Before != nil && c.Before.UID == c.After.UID {
		return nil
	}
	db, err := readDatabase(m.FS.ReadFile)
	holder := row(db.passwd, 2, c.After.UID)
	if holder == nil || slices.ContainsFunc(r.Plan.Steps, func(s draft.Step) bool { return s.Name == "user "+holder[0] }) {
		return err
	}
	return fmt.Errorf("the uid %d is that of %s", c.After.UID, holder[0])
}

// changeUser goes by what the host has now, so it can be repeated.
func changeUser(ctx context.Context, m *draft.Machine, _ *draft.Plan, c change) error {
	db, err := readDatabase(m.FS.ReadFile)
	if err != nil {
		return err
	}
	have := db.user(c.Name)
	if have != nil && len(c.Drop) > 0 && (c.Before.Home == "" || c.Before.Home == have.Home) {
		if err := editKeys(m.FS, *have, nil, c.Drop); err != nil {
			return err
		}
	}
	switch {
	case c.After == nil && have == nil:
		return nil
	case c.After == nil:
		return remove(ctx, m, c.Name, *have)
	case have == nil:
		err = create(ctx, m, db, c.Name, *c.After)
	case c.Before != nil:
		err = modify(ctx, m, c, *have)
	}
	if err != nil {
		return err
	}
	return complete(ctx, m, c)
}

func create(ctx context.Context, m *draft.Machine, db database, name string, a account) error {
	if db.gid(a.Group) == hostfs.Any { // of an account that is put back
		if err := changeGroup(ctx, m, nil, groupChange{Name: a.Group, GID: a.GID}); err != nil {
			return err
		}
	}
	// With useradd's "!" for a password, an sshd without PAM would refuse the user's keys too.
	flags := []string{"--no-log-init", "--password=*", "--gid=" + a.Group}
	switch {
	case a.System:
		flags = append(flags, "--system", "--no-create-home")
	case a.Shadow != nil:
		flags = append(flags, "--no-create-home", "--non-unique")
	default:
		flags = append(flags, "--create-home")
	}
	if a.UID != hostfs.Any {
		flags = append(flags, "--uid", strconv.Itoa(a.UID))
	} else if !a.System {
		spare, _ := db.spareHomes(m.FS)
		flags = append(flags, spare...)
	}
	for _, f := range [][2]string{{"--home-dir", a.Home}, {"--shell", a.Shell}, {"--comment", a.Comment}} {
		if f[1] != "" {
			flags = append(flags, f[0], f[1])
		}
	}
	return tool(ctx, m, "useradd", name, flags...)
}

func modify(ctx context.Context, m *draft.Machine, c change, have account) error {
	var flags []string
	flag := func(name, before, now, after string) {
		if after != before && after != now {
			flags = append(flags, name, after)
		}
	}
	flag("--uid", strconv.Itoa(c.Before.UID), strconv.Itoa(have.UID), strconv.Itoa(c.After.UID))
	flag("--gid", c.Before.Group, have.Group, c.After.Group)
	flag("--home", c.Before.Home, have.Home, c.After.Home)
	flag("--shell", c.Before.Shell, have.Shell, c.After.Shell)
	if len(flags) == 0 {
		return nil
	}
	return tool(ctx, m, "usermod", c.Name, flags...)
}

// complete gives an account that exists its memberships, keys and old password.
func complete(ctx context.Context, m *draft.Machine, c change) error {
	db, err := readDatabase(m.FS.ReadFile)
	if err != nil {
		return err
	}
	have := db.user(c.Name)
	if have == nil {
		return errors.New("useradd did not put the user in /etc/passwd")
	}
	for _, group := range without(c.After.Groups, have.Groups) {
		if db.gid(group) != hostfs.Any { // one of an account that is put back may have gone since
			err = errors.Join(err, tool(ctx, m, "gpasswd", group, "--add="+c.Name))
		}
	}
	for _, group := range without(have.Groups, c.After.Groups) {
		if c.Before != nil && slices.Contains(c.Before.Groups, group) {
			err = errors.Join(err, tool(ctx, m, "gpasswd", group, "--delete="+c.Name))
		}
	}
	if len(c.Add) > 0 {
		err = errors.Join(err, editKeys(m.FS, *have, c.Add, nil))
	}
	if c.Before == nil && c.After.Shadow != nil {
		err = errors.Join(err, restoreShadow(ctx, m, c.After.Shadow))
	}
	return err
}

// restoreShadow puts back a password and its dates. The hash goes through a file, since anyone can read a command line.
func restoreShadow(ctx context.Context, m *draft.Machine, shadow []string) error {
	dir, err := m.FS.Resolve(desired.StateDir)
	if err != nil {
		return err
	}
	err = m.FS.Trial(dir, []byte(shadow[0]+":"+shadow[1]+"\n"), func(file string) error {
		_, err := m.Run(ctx, "sh", "-c", `exec chpasswd --encrypted <"$0"`, file)
		return err
	})
	if err != nil {
		return fmt.Errorf("chpasswd: %w", err)
	}
	var flags []string
	for i, flag := range []string{"--lastday", "--mindays", "--maxdays", "--warndays", "--inactive", "--expiredate"} {
		days := shadow[2+i]
		if days == "" {
			days = "-1"
		}
		flags = append(flags, flag+"="+days)
	}
	return tool(ctx, m, "chage", shadow[0], flags...)
}

// remove deletes an account, even one that has processes, and leaves its home and its group.
func remove(ctx context.Context, m *draft.Machine, name string, have account) error {
	err := tool(ctx, m, "userdel", name)
	if err != nil && strings.Contains(err.Error(), "currently") { // used by a process, or logged in
		err = tool(ctx, m, "userdel", name, "--force")
	}
	if err != nil || have.Group != name {
		return err
	}
	return changeGroup(ctx, m, nil, groupChange{Name: name, GID: have.GID}) // userdel may have taken it
}

func restoreGroup(ctx context.Context, m *draft.Machine, p *draft.Plan, g groupChange) error {
	g.Remove = !g.Remove
	return changeGroup(ctx, m, p, g)
}

// changeGroup leaves a group that others have joined.
func changeGroup(ctx context.Context, m *draft.Machine, _ *draft.Plan, g groupChange) error {
	db, err := readDatabase(m.FS.ReadFile)
	if err != nil {
		return err
	}
	switch have := row(db.group, 0, g.Name); {
	case g.Remove && have != nil && have[3] == "" && row(db.passwd, 3, have[2]) == nil:
		return tool(ctx, m, "groupdel", g.Name)
	case g.Remove || have != nil:
		return nil
	case g.GID != hostfs.Any && row(db.group, 2, g.GID) == nil:
		return tool(ctx, m, "groupadd", g.Name, "--gid", strconv.Itoa(g.GID))
	case g.System:
		return tool(ctx, m, "groupadd", g.Name, "--system")
	}
	_, spare := db.spareHomes(m.FS)
	return tool(ctx, m, "groupadd", g.Name, spare...)
}

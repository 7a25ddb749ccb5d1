// Package files is the kind of setting for whole paths, with their onchange.
package files

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/substitute"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Kind sets NodeState.Files.
var Kind = draft.Kind{Keep: keep, Claim: claim, React: react}

func keep(d *draft.Draft) error {
	for _, f := range d.Kept.Files {
		// An entry with only a mode or an owner does not take the place of one with content.
		replaces := func(want v1alpha1.FileState) bool {
			return want.Path == f.Path && (want.Kind != v1alpha1.FileAttributes || f.Kind == want.Kind)
		}
		if !slices.ContainsFunc(d.Want.Files, replaces) {
			if err := d.Forget(f.Path); err != nil {
				return err
			}
		}
	}
	return nil
}

func claim(ctx context.Context, d *draft.Draft) error {
	for _, f := range d.Want.Files {
		body, known, err := content(d, f)
		if err != nil {
			return err
		} else if !known {
			continue
		}
		want := hostfs.Entry{Content: body, Blob: f.SHA256, Target: f.Target, Mode: hostfs.Any}
		if f.Mode != "" {
			mode, err := strconv.ParseUint(f.Mode, 8, 12)
			if err != nil {
				return fmt.Errorf("%s: mode %q is not four octal digits", f.Path, f.Mode)
			}
			want.Mode = int(mode)
		}
		if want.UID, err = id(ctx, d, f.Path, "passwd", f.Owner); err != nil {
			return err
		}
		if want.GID, err = id(ctx, d, f.Path, "group", f.Group); err != nil {
			return err
		}
		if err := own(d, f, want); err != nil {
			return err
		}
		if f.InheritedMode {
			d.LetCredentialClose(f.Path)
		}
	}
	return nil
}

func content(d *draft.Draft, f v1alpha1.FileState) (_ []byte, known bool, err error) {
	if f.Secret != nil {
		return d.Secret(*f.Secret, f.Path)
	}
	return substitute.File(d, f)
}

func own(d *draft.Draft, f v1alpha1.FileState, want hostfs.Entry) error {
	switch f.Kind {
	case v1alpha1.FileAttributes:
		return d.OwnAttributes(f.Path, want.Mode, want.UID, want.GID)
	case v1alpha1.FileContent:
		want.Type = hostfs.File
	case v1alpha1.FileDirectory:
		want.Type = hostfs.Directory
	case v1alpha1.FileSymlink:
		want.Type = hostfs.Symlink
	case v1alpha1.FileAbsent:
		want = hostfs.Entry{}
	default:
		return fmt.Errorf("%s: unknown kind %q", f.Path, f.Kind)
	}
	return d.Own(f.Path, want)
}

// id looks an account up in the host's database, which is "passwd" or "group".
func id(ctx context.Context, d *draft.Draft, file, database, account string) (int, error) {
	what := map[string]string{"passwd": "owner", "group": "group"}[database]
	if account == "" {
		return hostfs.Any, nil
	}
	if !d.FS.Owners {
		d.LeaveOut("%s %s of %s", what, account, file)
		return hostfs.Any, nil
	}
	if number, err := strconv.ParseUint(account, 10, 31); err == nil || account == "root" {
		return int(number), nil
	}
	table, _ := d.ReadFile("/etc/" + database)
	if number, ok := lookUp(string(table), account); ok {
		return number, nil
	}
	entry, _ := d.Run(ctx, "getent", database, account) // accounts from a directory service
	if number, ok := lookUp(entry, account); ok {
		return number, nil
	}
	if !d.Live && d.Announced(account) {
		d.LeaveOut("%s %s of %s", what, account, file)
		return hostfs.Any, nil
	} else if d.Provisional() {
		return math.MaxInt32, nil // it differs from what the path has, as the new account's id will
	}
	return 0, fmt.Errorf("%s: the %s %s does not exist on the host", file, what, account)
}

func lookUp(table, account string) (int, bool) {
	for line := range strings.Lines(table) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[0] == account {
			number, err := strconv.Atoi(fields[2])
			return number, err == nil
		}
	}
	return 0, false
}

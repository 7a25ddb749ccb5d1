package users

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// An account is one user. In one that is yet to be made, an id of hostfs.Any or an empty field is useradd's choice.
type account struct {
	UID     int      `json:"uid"`
	GID     int      `json:"gid"`
	Group   string   `json:"group"`
	Groups  []string `json:"groups,omitempty"`
	Home    string   `json:"home,omitempty"`
	Shell   string   `json:"shell,omitempty"`
	Comment string   `json:"comment,omitempty"`
	// System says that it is to be made for a service, with no home.
	System bool `json:"system,omitempty"`
	// Shadow holds the fields of /etc/shadow, only while the account is deleted.
	Shadow []string `json:"shadow,omitempty"`
}

// A database is the host's local accounts: the fields of each line of /etc/passwd and /etc/group.
type database struct{ passwd, group [][]string }

func readTable(read func(string) ([]byte, error), file string, fields int) (rows [][]string, _ error) {
	text, err := read(file)
	for line := range strings.Lines(string(text)) {
		if row := strings.Split(strings.TrimSuffix(line, "\n"), ":"); len(row) == fields {
			rows = append(rows, row)
		}
	}
	return rows, err
}

func readDatabase(read func(string) ([]byte, error)) (db database, err error) {
	if db.passwd, err = readTable(read, "/etc/passwd", 7); err == nil {
		db.group, err = readTable(read, "/etc/group", 4)
	}
	return db, err
}

// row returns the first row that has a value in a column, or nil.
func row(rows [][]string, column int, value any) []string {
	text := fmt.Sprint(value)
	if i := slices.IndexFunc(rows, func(r []string) bool { return r[column] == text }); i >= 0 {
		return rows[i]
	}
	return nil
}

func (db database) user(name string) *account {
	r := row(db.passwd, 0, name)
	if r == nil {
		return nil
	}
	a := &account{Group: r[3], Comment: r[4], Home: r[5], Shell: r[6]}
	a.UID, _ = strconv.Atoi(r[2])
	a.GID, _ = strconv.Atoi(r[3])
	if g := row(db.group, 2, r[3]); g != nil {
		a.Group = g[0]
	}
	for _, g := range db.group {
		if slices.Contains(strings.Split(g[3], ","), name) {
			a.Groups = append(a.Groups, g[0])
		}
	}
	slices.Sort(a.Groups)
	return a
}

// gid returns a group's number, or hostfs.Any if there is no such group.
func (db database) gid(name string) int {
	if g := row(db.group, 0, name); g != nil {
		number, _ := strconv.Atoi(g[2])
		return number
	}
	return hostfs.Any
}

// inherit gives a new account the ids of the home that an earlier one of its name left, if no one
// has taken them since. So a revert of its deletion gives the user's files back.
func (db database) inherit(host *hostfs.FS, name string, a *account) {
	dir, _ := host.Resolve(cmp.Or(a.Home, "/home/"+name))
	home, err := host.Stat(dir)
	if err != nil || home.Type != hostfs.Directory || home.UID <= 0 || row(db.passwd, 2, home.UID) != nil {
		return
	}
	if a.UID == hostfs.Any {
		a.UID = home.UID
	}
	if a.UID == home.UID {
		a.GID = home.GID
	}
}

// spareHomes returns the flags that keep useradd and groupadd from giving out the ids of a home whose
// user is gone. Each takes the id after the highest in use, which is that of the user deleted last.
func (db database) spareHomes(host *hostfs.FS) (useradd, groupadd []string) {
	dir, _ := host.Resolve("/home")
	names, _ := host.List(dir) // a host may have no homes
	var uid, gid int
	for _, name := range names {
		home, _ := host.Stat(path.Join(dir, name))
		if isOrphan(db.passwd, home.UID) {
			uid = max(uid, home.UID)
		}
		if isOrphan(db.group, home.GID) {
			gid = max(gid, home.GID)
		}
	}
	if uid > 0 {
		useradd = []string{"--key", fmt.Sprint("UID_MIN=", uid+1)}
	}
	if gid > 0 {
		groupadd = []string{"--key", fmt.Sprint("GID_MIN=", gid+1)}
	}
	return useradd, groupadd
}

// isOrphan reports whether an id is in the range that the tools choose from, and no row has it.
func isOrphan(rows [][]string, id int) bool {
	const first, last = 1000, 60000
	return id >= first && id < last && row(rows, 2, id) == nil
}

package repositories

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/packages"
)

// dnf imports a repository's key into rpm with the first package that it signed. rpm then trusts it
// for every package, so it must be taken out when the repository goes.

// keyTopic notes the origin of each key that a repository has.
const keyTopic = "rpm keys"

// The origins of a key: rpm has it, or will have it, through one of our repositories, or had it before.
const brought, found = "brought", "found"

// The stage is Ground so that the second plan gets the notes of the first, which saw rpm before dnf ran.
var keyAction = &draft.Action{Name: keyTopic, Stage: draft.Ground, Do: draft.With(changeKeys), Undo: draft.With(restoreKeys)}

// keysOf returns the keys of a state, each with the name of a repository that has it.
func keysOf(state v1alpha1.NodeState) map[keyID]string {
	keys := map[keyID]string{}
	for _, r := range state.Repositories {
		for _, id := range keysIn(r.Key) {
			keys[id] = r.Name
		}
	}
	return keys
}

func tracksKeys(d *draft.Draft) bool {
	return d.Live && packages.SystemOf(d.FS.Exists) == packages.DNF
}

// noteKeys records the origins of the wanted keys. New ones get a step that comes before the
// packages, so that a rollback erases them once the packages are back.
func noteKeys(ctx context.Context, d *draft.Draft) error {
	wanted, had := keysOf(d.Want), keysOf(d.Base.State)
	var offered []keyID
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		origin, err := originOf(ctx, d, id)
		if err != nil {
			return err
		}
		d.Note(keyTopic, string(id), origin)
		if origin == brought && had[id] == "" {
			offered = append(offered, id)
		}
	}
	if len(offered) == 0 {
		return nil
	}
	return d.Step(keyAction, draft.Step{Verb: "offer", Name: "new rpm keys"}, keyChange{Offered: offered}, v1alpha1.NoDisruption)
}

// originOf goes by the note. A journal may have a repository and no note: its key was then brought
// if rpm imported it after the key's file was written.
func originOf(ctx context.Context, d *draft.Draft, id keyID) (string, error) {
	if origin, noted := d.Noted(keyTopic)[string(id)]; noted {
		return origin, nil
	}
	keyring, err := readKeyring(ctx, d.Machine)
	key, trusted := keyring[id]
	if !trusted {
		return brought, err
	}
	repository := keysOf(d.Base.State)[id]
	if repository == "" || d.Base.Baked {
		return found, nil
	}
	if written, known := keyWritten(d.Machine, repository); known && !key.imported.Before(written) {
		return brought, nil
	}
	return found, nil
}

// keyWritten returns when a repository's key file was written, in whole seconds as rpm counts.
func keyWritten(m *draft.Machine, repository string) (at time.Time, known bool) {
	file, err := m.FS.Real(fmt.Sprintf(layouts[packages.DNF].key, repository))
	if err != nil {
		return at, false
	}
	info, err := os.Stat(file)
	if err != nil {
		return at, false
	}
	return info.ModTime().Truncate(time.Second), true
}

// dropKeys erases the keys that only a repository which goes has brought. It runs as a reaction, to
// follow the packages and to see the repositories that other kinds write.
func dropKeys(ctx context.Context, d *draft.Draft) error {
	if !tracksKeys(d) || d.Grounded() {
		return nil
	}
	leaving := leavingKeys(d)
	if len(leaving) == 0 {
		return nil
	}
	keyring, err := readKeyring(ctx, d.Machine)
	if err != nil {
		return err
	}
	named := namedKeys(d.View)
	var c keyChange
	var names []string
	for _, id := range leaving {
		origin, err := originOf(ctx, d, id)
		if err != nil {
			return err
		}
		if key, trusted := keyring[id]; trusted && origin == brought && !slices.Contains(named, id) {
			c.Erase, c.Armored, names = append(c.Erase, id), append(c.Armored, key.armored), append(names, key.name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return d.Step(keyAction, draft.Step{Verb: "remove", Name: "rpm key " + strings.Join(names, ", ")}, c, v1alpha1.NoDisruption)
}

// leavingKeys counts the noted keys too, whose repository may have been deleted with --root.
func leavingKeys(d *draft.Draft) []keyID {
	leaving := keysOf(d.Base.State)
	for id := range d.Noted(keyTopic) {
		leaving[keyID(id)] = ""
	}
	for id := range keysOf(d.Want) {
		delete(leaving, id)
	}
	return slices.Sorted(maps.Keys(leaving))
}

var (
	// repoFolders are where dnf 4 or 5 looks for repositories.
	repoFolders = []string{"/etc/yum.repos.d", "/etc/yum/repos.d", "/etc/distro.repos.d", "/usr/share/dnf5/repos.d"}
	comment     = regexp.MustCompile(`(?m)^\s*[#;].*`)
	fileURL     = regexp.MustCompile(`file:(?://)?(/[^\s,]+)`)
	variable    = regexp.MustCompile(`\$\{?\w+\}?`)
)

// namedKeys returns the keys in the files that the host's repositories name. It fetches none from a server.
func namedKeys(v draft.View) (ids []keyID) {
	sources := []string{"/etc/dnf/dnf.conf"}
	for _, dir := range repoFolders {
		sources = append(sources, v.Glob(path.Join(dir, "*.repo"))...)
	}
	for _, source := range sources {
		text, _ := v.ReadFile(source) // what cannot be read names nothing to dnf either
		for _, url := range fileURL.FindAllStringSubmatch(comment.ReplaceAllString(string(text), ""), -1) {
			for _, file := range v.Glob(variable.ReplaceAllString(url[1], "*")) {
				key, _ := v.ReadFile(file) // a baseurl is a folder
				ids = append(ids, keysIn(string(key))...)
			}
		}
	}
	return ids
}

package plan

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/internal/cli/scaffold"
)

// changedSigners warns of each key file that the change touches: it restarts nothing, and may give someone root.
func (r Request) changedSigners() (warnings []Warning) {
	before, after := keyFiles(r.Bases[0].Files), keyFiles(r.Head)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		was, had := before[name]
		is, has := after[name]
		verb := "changes"
		switch {
		case !had:
			verb = "is added"
		case !has:
			verb = "is removed"
		case bytes.Equal(was, is):
			continue
		}
		warnings = append(warnings, Warning{Text: fmt.Sprintf("%s %s; that folder says who may sign, and so is root on the nodes", name, verb)})
	}
	return warnings
}

func keyFiles(repo fs.FS) map[string][]byte {
	files := map[string][]byte{}
	entries, _ := fs.ReadDir(repo, scaffold.KeysDir) // the keys may be in the cluster alone
	for _, entry := range entries {
		name := path.Join(scaffold.KeysDir, entry.Name())
		files[name] = startOf(repo, name)
	}
	return files
}

package draft

import (
	"maps"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// Attach tells a plan from the journal which host it is for.
func (p *Plan) Attach(fs *hostfs.FS) { p.fs = fs }

// WithBodies returns one of the plan's changes with the content of both sides, which a large or a
// saved plan does not hold. A blob has none, nor has a side that is neither at its path nor in the store.
func (p *Plan) WithBodies(f FileChange) FileChange {
	if p.fs != nil {
		f.Before, _ = p.fs.Load(f.Path, f.Before)
		f.After, _ = p.fs.Load(f.Path, f.After)
	}
	return f
}

// tellOfLostOriginals names the files that cannot be put back. None of them blocks a change.
func (d *Draft) tellOfLostOriginals() {
	for _, name := range slices.Sorted(maps.Keys(d.disk.lost)) {
		if !d.claimed[name] {
			d.LeaveOut("%s stays as it is, since its original is damaged or missing in the store; "+
				"restore it from a backup or its package", name)
			continue
		}
		d.Warn("the original of %s is damaged or missing, so deleting its line would leave it as it is; "+
			"to mend that, copy the original to %s", name, path.Join(d.FS.Store, d.before.Paths[name].StoreName()))
	}
}

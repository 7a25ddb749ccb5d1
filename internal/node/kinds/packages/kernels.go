package packages

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// A kernel is a package that a change of a kernel's package has put beside the old one: apt's image behind
// its meta package, or one more version of dnf's. Going back must remove it, or it is still the one that boots.
type kernel struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Before holds what the host had of the kernel's packages that moved, and of this one if it moved with them.
	Before map[string]status `json:"before"`
	// Ran is the release that the host ran then.
	Ran string `json:"ran,omitempty"`
}

func (k kernel) isIn(have map[string]status) bool {
	return slices.Contains(have[k.Name].versions(), k.Version)
}

func runningRelease(m *draft.Machine) string {
	release, _ := m.FS.ReadFile("/proc/sys/kernel/osrelease")
	return strings.TrimSpace(string(release))
}

// withKernels adds the kernels that come with the moves.
func (l ledger) withKernels(moves []move, effects []effect, have map[string]status, running string) ledger {
	before := map[string]status{}
	for _, m := range moves {
		if desired.IsKernelPackage(m.Name) {
			before[m.Name] = have[m.Name]
		}
	}
	for _, e := range effects {
		if len(before) == 0 || e.verb != installs {
			continue
		}
		oneMore := have[e.name].Version != ""
		unlisted := desired.IsKernelPackage(e.name) && !moved(moves, e.name)
		if !oneMore && !unlisted {
			continue
		}
		k := kernel{Name: e.name, Version: e.version, Before: maps.Clone(before), Ran: running}
		if moved(moves, e.name) {
			k.Before[e.name] = have[e.name]
		}
		l.Kernels = append(slices.Clip(l.Kernels), k)
	}
	return l
}

// since returns the kernels that have come for a package since it last met a goal.
func (l ledger) since(name string, g *goal) (kernels []kernel) {
	if !g.Absent && g.Version == "" {
		return nil
	}
	for _, k := range l.Kernels {
		before, ok := k.Before[name]
		if !ok {
			continue
		}
		if len(kernels) > 0 || g.metBy(before) {
			kernels = append(kernels, k)
		}
	}
	return kernels
}

// surplus returns the kernels that go with a move. If it installs none, the one from before must still be there.
func (j *job) surplus(m move) []kernel {
	kernels := j.ledger.since(m.Name, m.Goal)
	if len(kernels) > 0 && m.Goal.Absent && !j.machine.FS.Exists("/boot/vmlinuz-"+kernels[0].Ran) {
		return nil
	}
	return slices.DeleteFunc(kernels, func(k kernel) bool {
		decidesItself := k.Name != m.Name && j.listed(k.Name) // by its own line, and so by its own move
		return decidesItself || !k.isIn(j.have)
	})
}

// survey returns the host's packages, and the ledger as far as it still holds.
func survey(ctx context.Context, mgr manager, m *draft.Machine) (map[string]status, ledger, error) {
	have, err := mgr.installed(ctx)
	if err != nil {
		return nil, ledger{}, err
	}
	l, err := readLedger(m)
	l = l.within(have)
	for _, k := range l.Kernels {
		if before, ok := k.Before[k.Name]; ok && k.isIn(have) {
			s := have[k.Name]
			s.outranked = append(s.outranked, before.versions()...)
			have[k.Name] = s
		}
	}
	return have, l, err
}

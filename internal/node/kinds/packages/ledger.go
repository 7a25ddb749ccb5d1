package packages

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

const (
	ledgerDir  = desired.StateDir + "/packages"
	ledgerFile = "ledger.json"
)

// A ledger tells what came and went with the listed packages. It is not in the journal, since it is known
// only in the middle of a step, must be on disk before the package manager runs, and outlasts a rollback.
type ledger struct {
	// Brought names the packages that came as dependencies.
	Brought []string `json:"brought,omitempty"`
	// Kernels are those that came beside the host's own, the oldest first.
	Kernels []kernel `json:"kernels,omitempty"`
	// Displaced holds, by path, the files of no package that one has overwritten.
	Displaced map[string]hostfs.Entry `json:"displaced,omitempty"`
	// damaged says that the file made no sense. The ledger is then empty, so that it blocks no change.
	damaged bool
}

const ledgerDamage = ledgerDir + "/" + ledgerFile + " is damaged, so the files that packages replaced are not put back, " +
	"and going back removes no dependency or kernel"

func readLedger(m *draft.Machine) (ledger, error) {
	l, name := ledger{Displaced: map[string]hostfs.Entry{}}, path.Join(ledgerDir, ledgerFile)
	data, err := m.FS.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	} else if err != nil {
		return l, err
	}
	if err := json.Unmarshal(data, &l); err != nil || l.Displaced == nil {
		return ledger{Displaced: map[string]hostfs.Entry{}, damaged: true}, nil //nolint:nilerr // damaged tells of it
	}
	return l, nil
}

// setLedgerAside moves a damaged ledger away with its copies, which the next one would sweep, and returns where to.
func setLedgerAside(m *draft.Machine) (string, error) {
	dir, err := m.FS.Resolve(ledgerDir)
	if err != nil {
		return "", err
	}
	aside := fmt.Sprintf("%s.damaged-%d", dir, time.Now().UnixNano())
	return aside, m.FS.Rename(dir, aside)
}

func (l ledger) write(m *draft.Machine) error {
	dir, err := m.FS.Resolve(ledgerDir)
	if err != nil {
		return err
	}
	if len(l.Brought)+len(l.Kernels)+len(l.Displaced) == 0 {
		return m.FS.RemoveAll(dir)
	}
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	if err := m.FS.MakeDir(dir, 0o700); err != nil {
		return err
	}
	return m.FS.Write(path.Join(dir, ledgerFile), 0o600, bytes.NewReader(data))
}

// within returns the ledger without the packages that have gone. A kernel that has gone stays while a later one
// is there, since the way back from that leads through it.
func (l ledger) within(have map[string]status) ledger {
	l.Brought = slices.DeleteFunc(slices.Clone(l.Brought), func(name string) bool { return have[name].Version == "" })
	for len(l.Kernels) > 0 && !l.Kernels[len(l.Kernels)-1].isIn(have) {
		l.Kernels = l.Kernels[:len(l.Kernels)-1]
	}
	return l
}

// withDependencies adds the packages that are new to the host, and that no move names. The node's own
// programs and kernels are left out, as they must never go or change as a side effect.
func (l ledger) withDependencies(moves []move, effects []effect, have map[string]status) ledger {
	for _, e := range effects {
		if e.verb != installs || have[e.name].Version != "" || moved(moves, e.name) {
			continue
		}
		if !desired.RunsPods(e.name) && !desired.IsKernelPackage(e.name) {
			l.Brought = append(slices.Clip(l.Brought), e.name)
		}
	}
	return l
}

package draft

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// ScratchDir holds copies for a program to judge, while it does. A boot clears what a kill leaves there.
const ScratchDir = "/run/nodeseal-scratch"

// Settled returns the draft of a host that has a state already, from which a ReadBack learns what
// the state's references came to. Nothing may be claimed in it.
func Settled(m *Machine, state v1alpha1.NodeState, owned Owned) *Draft {
	return newDraft(m, Base{State: state, Owned: owned}, state)
}

// After returns a view of the files as a plan will leave them.
func (m *Machine) After(p *Plan) View {
	v := m.Disk()
	v.over = map[string]hostfs.Entry{}
	for _, f := range p.Files {
		v.over[f.Path] = f.After
	}
	return v
}

// WithCopies calls try while each of the files lies at its own path below ScratchDir, for root alone to read.
// The caller holds the transaction's lock.
func (m *Machine) WithCopies(files map[string][]byte, try func() error) error {
	dir, err := m.FS.Real(ScratchDir)
	if err != nil {
		return err
	}
	err = os.RemoveAll(dir)
	for name, content := range files {
		name = filepath.Join(dir, path.Clean("/"+name))
		err = errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, content, 0o600))
	}
	if err == nil {
		err = try()
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// Said runs a program whose complaints are the answer, and returns all that it printed, however it ended.
func (m *Machine) Said(ctx context.Context, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, _ := m.Run(ctx, "sh", append([]string{"-c", `"$@" 2>&1 || true`, "sh", program}, args...)...)
	return out
}

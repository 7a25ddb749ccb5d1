package packages

import (
	"bytes"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// stage holds, during a rehearsal, the repositories as the plan would leave them. It is not in the
// state folder, since apt reads keys as a user of its own.
const stage = "/run/nodeseal-rehearsal"

// A standIn has a manager work as if the host were ready for the step, without making it so.
type standIn struct {
	// unlocked looks past the locks, which the step would lift.
	unlocked bool
	// staged takes the repositories from the stage.
	staged bool
}

// folders are where a package system keeps its repositories, and Nodeseal their keys.
type folders struct{ sources, keys string }

var (
	aptFolders = folders{"/etc/apt/sources.list.d", "/etc/apt/keyrings"}
	dnfFolders = folders{"/etc/yum.repos.d", "/etc/pki/rpm-gpg"}
)

// rehearse goes as far as the step does before it changes a package, downloads included.
func rehearse(ctx context.Context, machine *draft.Machine, r *draft.Rehearsal, moves []move) error {
	j, err := newJob(ctx, machine, r.Plan)
	if err != nil {
		return err
	}
	if moves = j.pending(moves); len(moves) == 0 {
		return nil
	}
	defer func() { _ = machine.FS.RemoveAll(stage) }() // the next rehearsal or boot clears what is left
	as := standIn{unlocked: slices.ContainsFunc(moves, func(m move) bool { return j.have[m.Name].Locked })}
	if as.staged, err = stageRepositories(machine, r.Plan, j.folders()); err != nil {
		return err
	}
	var possible bool
	if j.manager, possible = j.pretend(as, j.have); !possible {
		return nil
	}
	_, err = j.choose(ctx, moves, j.refreshFor(ctx, moves))
	if r.Pending.Trust && !errors.Is(err, errMoreThanAsked) {
		return nil // a repository may be behind one of the new CAs
	}
	return err
}

// stageRepositories fills the stage, if the plan changes a repository before it changes packages.
func stageRepositories(m *draft.Machine, p *draft.Plan, in folders) (staged bool, err error) {
	sources, keys := changesIn(m, p, in.sources), changesIn(m, p, in.keys)
	if len(sources)+len(keys) == 0 {
		return false, nil
	}
	if err := errors.Join(m.FS.RemoveAll(stage), m.FS.MakeDir(stage, 0o755), m.FS.MakeDir(stage+"/sources", 0o755), m.FS.MakeDir(stage+"/keys", 0o755)); err != nil {
		return false, err
	}
	dir, _ := m.FS.Resolve(in.sources)
	present, _ := m.FS.List(dir) // the plan may be about to make the folder
	for _, name := range present {
		if _, changes := sources[name]; !changes {
			sources[name], _ = m.FS.ReadFile(path.Join(dir, name)) // nor could the package manager read it
		}
	}
	for name, key := range keys {
		err = errors.Join(err, m.FS.Write(path.Join(stage, "keys", name), 0o644, bytes.NewReader(key)))
	}
	for name, content := range sources {
		text := string(content)
		for key := range keys {
			text = strings.ReplaceAll(text, path.Join(in.keys, key), path.Join(stage, "keys", key))
		}
		// A source may hold a password.
		err = errors.Join(err, m.FS.Write(path.Join(stage, "sources", name), 0o600, strings.NewReader(text)))
	}
	return true, err
}

// changesIn returns, by name, what the files of a folder will hold when packages change. One that goes is empty.
func changesIn(m *draft.Machine, p *draft.Plan, folder string) map[string][]byte {
	dir, _ := m.FS.Resolve(folder)
	contents := map[string][]byte{}
	for _, f := range p.Files {
		if f.First && path.Dir(f.Path) == dir && f.After.Type != hostfs.Directory {
			contents[path.Base(f.Path)] = p.WithBodies(f).After.Content
		}
	}
	return contents
}

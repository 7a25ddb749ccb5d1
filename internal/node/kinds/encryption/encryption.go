// Package encryption keeps the keys that an API server has encrypted stored objects with. It sets
// nothing of its own. Where a revision would take such a key away, or the flag or volume that lead
// to it, it amends the revision.
//
// The rules follow k8s.io/apiserver/pkg/server/options/encryptionconfig: a resource is written with
// its first key and read with any, and its own rules hide those of a wildcard.
package encryption

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
)

// Kind must react after staticpods.Kind.
var Kind = draft.Kind{Amend: amend, React: react, Probes: probes}

func amend(ctx context.Context, d *draft.Draft) (*draft.Amendment, error) {
	if !concerned(d) {
		return nil, nil
	}
	server, _ := staticpods.Find(ctx, d, staticpods.APIServer) // a manifest that is not kubeadm's shows no flag
	s := observe(d, server)
	result, kept, err := s.decide()
	if err != nil {
		return nil, err
	}
	d.Plan().Owned.Encryption = s.remember(result, len(kept) > 0)
	if len(kept) == 0 {
		return nil, nil
	}
	return &draft.Amendment{
		Want: withSetup(d, server, result),
		Warning: fmt.Sprintf("kept the encryption %s in %s, with its flag and volume: stored objects may need it. To drop a key, list it after another, "+
			"rewrite the objects, then take it out in a new edit", describe(kept), result.Path),
	}, nil
}

// concerned spares a worker the search for its kubelet's manifests.
func concerned(d *draft.Draft) bool {
	if d.Base.Owned.Encryption != nil || len(d.Inherited) > 0 {
		return true
	}
	if len(d.Want.ComponentArgs)+len(d.Base.State.ComponentArgs) > 0 {
		return true
	}
	return d.Exists(usualManifest) || d.Host.Exists(usualManifest)
}

const usualManifest = staticpods.KubernetesDir + "/manifests/" + staticpods.APIServer + ".yaml"

func observe(d *draft.Draft, server staticpods.Component) situation {
	s := situation{wanted: find(d.View, server.Manifest, d.Want), goesBack: d.GoesBack, manifest: server.Manifest}
	onDisk := find(d.Host, server.Manifest, d.Base.State)
	if configOf(onDisk) == nil {
		onDisk = nil
	}
	s.current = onDisk
	if memory := d.Base.Owned.Encryption; memory == nil {
		s.memory = firstMemory(d, onDisk)
		s.newcomer = d.CatchesUp || len(desired.Changed(desired.Empty(), d.Base.State)) == 0
	} else {
		s.memory = *memory
	}
	if s.memory.Setup != nil {
		s.current = remembered(d, onDisk)
	}
	if onDisk != nil && !sameContent(onDisk, s.current) {
		s.others = append(s.others, onDisk) // an API server may have run with what a person wrote
	}
	for _, inherited := range d.Inherited {
		if other := read(inherited); server.Pod != nil && other.config != nil {
			s.others = append(s.others, other)
		}
	}
	if s.wanted == nil {
		return s
	}
	if f := entryFor(d.View, d.Want, s.wanted.Path); f != nil {
		s.origin = v1alpha1.KeyOrigin{Revision: desired.Digest(d.Want), Path: f.Path}
		if onDisk != nil && f.SHA256 == hash(onDisk.Content) {
			s.wanted.Content = onDisk.Content // a download that is in place already
			s.wanted = read(s.wanted.EncryptionSetup)
		}
	}
	return s
}

// firstMemory is that of a host whose past is not known. Any of its keys may be in use.
func firstMemory(d *draft.Draft, onDisk *setup) (memory draft.Encryption) {
	if onDisk == nil {
		return memory
	}
	memory.Listed, memory.Seen = ids(onDisk.config.keys()), []string{hash(onDisk.Content)}
	if f := entryFor(d.Host, d.Base.State, onDisk.Path); f != nil {
		memory.Origins = map[string]v1alpha1.KeyOrigin{}
		for _, k := range onDisk.config.writers() {
			memory.Origins[k.id()] = v1alpha1.KeyOrigin{Revision: desired.Digest(d.Base.State), Path: f.Path}
		}
	}
	return memory
}

// remembered returns the setup in force. What Nodeseal owns of it counts even if the disk has lost
// it, as after "kubeadm upgrade". The rest is for a person to change.
func remembered(d *draft.Draft, onDisk *setup) *setup {
	memory := d.Base.Owned.Encryption
	last := *memory.Setup
	resolved, _ := d.Host.Resolve(last.Path)
	if _, ownsFile := d.Base.Owned.Paths[resolved]; ownsFile {
		return read(last)
	}
	ownsFlag := memory.Amended || desired.APIServerFlag(d.Base.State, desired.EncryptionFlag) != ""
	if onDisk != nil || !ownsFlag {
		return onDisk
	}
	last.Content, _ = d.Host.ReadFile(last.Path) // without it there is nothing to keep
	if s := read(last); s.config != nil {
		return s
	}
	return nil
}

// entryFor returns the entry of a state that gives the content which a path leads to, or nil.
func entryFor(v draft.View, state v1alpha1.NodeState, name string) *v1alpha1.FileState {
	resolved, _ := v.Resolve(name)
	for i, f := range state.Files {
		if at, _ := v.Resolve(f.Path); at == resolved && f.Kind == v1alpha1.FileContent {
			return &state.Files[i]
		}
	}
	return nil
}

// withSetup returns the wanted state, with all of a setup that the draft lacks.
func withSetup(d *draft.Draft, server staticpods.Component, s *setup) v1alpha1.NodeState {
	want := *d.Want.DeepCopy()
	if content, _ := d.ReadFile(s.Path); !bytes.Equal(content, s.Content) {
		setFile(d, &want, s)
	}
	for _, plugin := range s.Plugins {
		if !d.Exists(plugin.Path) {
			want.Files = append(withoutPath(want.Files, plugin.Path), plugin)
		}
	}
	if server.Flag(desired.EncryptionFlag) != s.Flag {
		want.ComponentArgs = slices.DeleteFunc(want.ComponentArgs, func(a v1alpha1.ComponentArgState) bool {
			return a.Component == staticpods.APIServer && a.Name == desired.EncryptionFlag
		})
		want.ComponentArgs = append(want.ComponentArgs, v1alpha1.ComponentArgState{Component: staticpods.APIServer, Name: desired.EncryptionFlag, Values: []string{s.Flag}})
	}
	want.ComponentVolumes = append(want.ComponentVolumes, missingVolumes(staticpods.Volumes(d.View, server.Manifest, staticpods.APIServer), s)...)
	return want
}

func withoutPath(files []v1alpha1.FileState, name string) []v1alpha1.FileState {
	return slices.DeleteFunc(files, func(f v1alpha1.FileState) bool { return f.Path == name })
}

// setFile gives the file the mode and owner that it has, since the API server can read it so.
func setFile(d *draft.Draft, want *v1alpha1.NodeState, s *setup) {
	f := v1alpha1.FileState{Path: s.Path, Kind: v1alpha1.FileContent, Content: s.Content, Mode: "0600"}
	if given := entryFor(d.View, *want, s.Path); given != nil {
		f.Path, f.Owner, f.Group, f.OnChange = given.Path, given.Owner, given.Group, given.OnChange
	}
	if content, err := d.Host.ReadFile(f.Path); err == nil {
		resolved, _ := d.Host.Resolve(f.Path)
		e, _ := d.Host.Lstat(resolved)
		if !bytes.Equal(content, s.Content) {
			e.Mode &^= 0o007 // which also keeps the change out of diffs
		}
		f.Mode = fmt.Sprintf("%04o", e.Mode)
		if d.FS.Owners {
			f.Owner, f.Group = strconv.Itoa(e.UID), strconv.Itoa(e.GID)
		}
	}
	want.Files = append(withoutPath(want.Files, f.Path), f)
}

// missingVolumes returns what a manifest needs beside its own volumes, to reach a setup's file and sockets.
func missingVolumes(have []volume, s *setup) (missing []volume) {
	add := func(v volume) {
		for slices.ContainsFunc(have, func(other volume) bool { return other.Name == v.Name }) {
			v.Name += "-kept"
		}
		have, missing = append(have, v), append(missing, v)
	}
	for _, name := range append(s.config.sockets(), s.Flag) {
		if v, found := desired.VolumeHolding(s.Volumes, name); found && desired.OnHost(have, name) != desired.OnHost(s.Volumes, name) {
			add(v)
		}
	}
	if desired.OnHost(have, s.Flag) != s.Path { // the node that it comes from had a volume of its own
		add(volume{Component: staticpods.APIServer, Name: "encryption", HostPath: path.Dir(s.Path), MountPath: path.Dir(s.Flag), ReadOnly: true})
	}
	return missing
}

// react has the API server take up a new content. Else it would go on writing with a key that the
// file says is no longer first, and the next edit could take that key out.
func react(ctx context.Context, d *draft.Draft) error {
	memory := d.Plan().Owned.Encryption
	if memory == nil || memory.Setup == nil {
		return nil
	}
	expectPlugins(d, memory)
	before, err := d.Host.ReadFile(memory.Setup.Path)
	if last := d.Base.Owned.Encryption; err != nil && last != nil && last.Setup != nil {
		before = last.Setup.Content
	}
	if bytes.Equal(before, memory.Setup.Content) {
		return nil
	}
	server, err := staticpods.Find(ctx, d, staticpods.APIServer)
	if err != nil || reloads(server, memory.Setup) {
		return err
	}
	return staticpods.Restart(ctx, d, server)
}

// reloads reports whether the API server finds a new content by itself. A file that is mounted alone never shows one.
func reloads(server staticpods.Component, s *draft.EncryptionSetup) bool {
	v, _ := desired.VolumeHolding(s.Volumes, s.Flag)
	return server.Flag(desired.EncryptionReloadFlag) == "true" && v.HostPath != s.Path
}

// Status returns what a host with this memory and state tells the cluster, or nil.
func Status(memory *draft.Encryption, state v1alpha1.NodeState) *v1alpha1.EncryptionStatus {
	if memory == nil || memory.Setup == nil {
		return nil
	}
	status := &v1alpha1.EncryptionStatus{Kept: memory.Amended}
	// The keys that are first come first, for a node that has no file to add them to.
	for _, id := range slices.Concat(ids(read(*memory.Setup).config.writers()), slices.Sorted(maps.Keys(memory.Origins))) {
		origin, known := memory.Origins[id]
		if !known || slices.Contains(status.Origins, origin) {
			continue
		}
		status.Origins = append(status.Origins, origin)
	}
	if len(status.Origins) == 0 && !status.Kept {
		return nil
	}
	// With "onremove: keep", the file stays unamended.
	given := slices.ContainsFunc(state.Files, func(f v1alpha1.FileState) bool {
		return slices.ContainsFunc(status.Origins, func(o v1alpha1.KeyOrigin) bool { return o.Path == f.Path })
	})
	status.Kept = status.Kept || !given
	return status
}

package encryption

import (
	"bytes"
	"cmp"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

type volume = v1alpha1.ComponentVolumeState

// A setup is an EncryptionSetup that has been read. Its config is nil if the content cannot be.
type setup struct {
	draft.EncryptionSetup
	config config
}

func read(s draft.EncryptionSetup) *setup {
	c, _ := parse(s.Content)
	s.Volumes = leadingTo(s.Volumes, append(c.sockets(), s.Flag))
	s.Plugins = slices.DeleteFunc(slices.Clone(s.Plugins), func(f v1alpha1.FileState) bool { return !serves(f, c.sockets()) })
	return &setup{s, c}
}

// configOf takes a setup that may be nil.
func configOf(s *setup) config {
	if s == nil {
		return nil
	}
	return s.config
}

// serves reports whether a file is a static pod's manifest that names one of the sockets.
func serves(f v1alpha1.FileState, sockets []string) bool {
	if path.Base(path.Dir(f.Path)) != "manifests" {
		return false
	}
	return slices.ContainsFunc(sockets, func(socket string) bool { return bytes.Contains(f.Content, []byte(path.Base(socket))) })
}

// find returns the setup that a manifest gives its API server. It is nil if there is no flag, or no file behind it.
func find(v draft.View, manifest string, state v1alpha1.NodeState) *setup {
	pod, err := v.Parse(keyfile.YAML, manifest)
	if err != nil {
		return nil
	}
	s := draft.EncryptionSetup{Flag: staticpods.Component{Pod: pod}.Flag(desired.EncryptionFlag), Volumes: staticpods.Volumes(v, manifest, staticpods.APIServer), Plugins: state.Files}
	if s.Path = desired.OnHost(s.Volumes, s.Flag); s.Path == "" || !v.Exists(s.Path) {
		return nil
	}
	s.Content, _ = v.ReadFile(s.Path) // a download has no content yet, and so no config
	return read(s)
}

// Inherit returns the setup of another node's revision, given the content of its file.
func Inherit(origin v1alpha1.KeyOrigin, state v1alpha1.NodeState, content []byte) draft.EncryptionSetup {
	s := draft.EncryptionSetup{
		Origin: origin, Path: origin.Path, Content: content, Plugins: state.Files,
		Flag: cmp.Or(desired.APIServerFlag(state, desired.EncryptionFlag), origin.Path),
	}
	for _, v := range state.ComponentVolumes {
		if v.Component == staticpods.APIServer {
			s.Volumes = append(s.Volumes, v)
		}
	}
	return read(s).EncryptionSetup
}

func leadingTo(volumes []volume, names []string) (all []volume) {
	for _, name := range names {
		if v, found := desired.VolumeHolding(volumes, name); found && !slices.Contains(all, v) {
			v.Keep = false
			all = append(all, v)
		}
	}
	return all
}

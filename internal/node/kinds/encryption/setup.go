package encryption

import (
	"bytes"
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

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
	s := draft.EncryptionSetup{Flag: staticpods.Component{Pod: pod}.Flag(desired.EncryptionFlag), Volumes: volumesOf(v, manifest), Plugins: state.Files}
	if s.Path = onHost(s.Volumes, s.Flag); s.Path == "" || !v.Exists(s.Path) {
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

// volumesOf returns the mounts of the host's paths in a manifest.
func volumesOf(v draft.View, manifest string) (all []volume) {
	doc, _ := v.Parse(keyfile.Pod, manifest) // one that is missing has no volumes
	for _, name := range slices.Sorted(maps.Keys(doc.Table(keyfile.PodVolumes))) {
		source := doc.Text(keyfile.PodVolumes, name, "source", "hostPath", "path")
		mounts, _ := doc.Get(keyfile.PodVolumes, name, "mounts").([]any)
		for _, item := range mounts {
			fields, _ := item.(map[string]any)
			if mount := keyfile.Doc(fields); source != "" {
				all = append(all, volume{
					Component: staticpods.APIServer, Name: name, ReadOnly: mount["readOnly"] == true,
					HostPath: path.Join(source, mount.Text("subPath")), MountPath: path.Clean(mount.Text("mountPath")),
				})
			}
		}
	}
	return all
}

// holding returns the innermost volume that holds a path of the container.
func holding(volumes []volume, name string) (inner volume, found bool) {
	for _, v := range volumes {
		holds := strings.HasPrefix(path.Clean(name)+"/", v.MountPath+"/")
		if holds && len(v.MountPath) > len(inner.MountPath) {
			inner, found = v, true
		}
	}
	return inner, found
}

// onHost returns where the host has a path of the container, or "".
func onHost(volumes []volume, name string) string {
	v, found := holding(volumes, name)
	if !found {
		return ""
	}
	return path.Join(v.HostPath, strings.TrimPrefix(path.Clean(name), v.MountPath))
}

func leadingTo(volumes []volume, names []string) (all []volume) {
	for _, name := range names {
		if v, found := holding(volumes, name); found && !slices.Contains(all, v) {
			v.Keep = false
			all = append(all, v)
		}
	}
	return all
}

package desired

import (
	"crypto/sha256"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Setting names the smallest thing that an object can own: a path, or a key in a shared file.
type Setting struct {
	// Area is the kind of setting, such as "file", "sysctl" or "kubelet".
	Area string
	Name string
}

func (s Setting) String() string { return s.Area + " " + s.Name }

const (
	fileArea       = "file"
	kubeletArea    = "kubelet"
	containerdArea = "containerd"
	registryArea   = "registry"
)

// assignment gives a setting a value. Values may be secret, so only show tells of one.
type assignment struct {
	Setting
	value [sha256.Size]byte
	// file and given are set in the file area.
	file  *v1alpha1.FileState
	given fileGiven
	// keeps is set if the value stays on the node when its line is deleted.
	keeps bool
	show  func() string
	addTo func(*v1alpha1.NodeState)
}

func assign[T any](area, name string, value T, show func(T) string, addTo func(*v1alpha1.NodeState)) assignment {
	return assignment{Setting: Setting{area, name}, value: sha256.Sum256(encode(value)), show: func() string { return show(value) }, addTo: addTo}
}

func assignFile(f v1alpha1.FileState) assignment {
	a := assign(fileArea, f.Path, f, showFile, func(s *v1alpha1.NodeState) { s.Files = append(s.Files, f) })
	a.file, a.keeps = &f, f.Keep
	return a
}

// assignments takes a state apart.
func assignments(state v1alpha1.NodeState) []assignment {
	type nodeState = v1alpha1.NodeState
	var all []assignment
	for _, f := range state.Files {
		all = append(all, assignFile(f))
	}
	for name, value := range state.Sysctl {
		all = append(all, assign("sysctl", name, value, strings.Clone, func(s *nodeState) {
			if s.Sysctl == nil {
				s.Sysctl = map[string]string{}
			}
			s.Sysctl[name] = value
		}))
	}
	for _, k := range state.Kubelet {
		all = append(all, assign(kubeletArea, keyName(k.Path), k, showKey, func(s *nodeState) { s.Kubelet = append(s.Kubelet, k) }))
	}
	for _, k := range state.Containerd {
		all = append(all, assign(containerdArea, keyName(k.Path), k, ShowContainerdKey, func(s *nodeState) { s.Containerd = append(s.Containerd, k) }))
	}
	for _, r := range state.Registries {
		all = append(all, assign(registryArea, r.Name, r, showRegistry, func(s *nodeState) { s.Registries = append(s.Registries, r) }))
	}
	for _, c := range state.Checks {
		all = append(all, assign("check", c.Name, c, showCheck, func(s *nodeState) { s.Checks = append(s.Checks, c) }))
	}
	for _, u := range state.Units {
		for aspect, part := range map[string]v1alpha1.UnitState{
			"active":  {Name: u.Name, Active: u.Active},
			"enabled": {Name: u.Name, Enabled: u.Enabled},
			"masked":  {Name: u.Name, Masked: u.Masked},
		} {
			if part != (v1alpha1.UnitState{Name: u.Name}) {
				all = append(all, assign("unit", u.Name+" "+aspect, part, showUnit, func(s *nodeState) { s.Units = append(s.Units, part) }))
			}
		}
	}
	for _, a := range areas {
		all = append(all, a.split(&state)...)
	}
	return all
}

// keyName joins a key's path with dots, quoting the parts that have dots of their own.
func keyName(path []string) string {
	parts := make([]string, len(path))
	for i, part := range path {
		if strings.ContainsAny(part, `."`) {
			part = strconv.Quote(part)
		}
		parts[i] = part
	}
	return strings.Join(parts, ".")
}

// Changed returns the settings that from and to do not share, in no order.
func Changed(from, to v1alpha1.NodeState) []Setting {
	before := map[Setting][sha256.Size]byte{}
	for _, a := range assignments(from) {
		before[a.Setting] = a.value
	}
	var changed []Setting
	for _, a := range assignments(to) {
		if before[a.Setting] != a.value {
			changed = append(changed, a.Setting)
		}
		delete(before, a.Setting)
	}
	for removed := range before {
		changed = append(changed, removed)
	}
	return changed
}

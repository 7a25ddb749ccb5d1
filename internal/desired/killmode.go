package desired

import (
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired/unitfile"
)

// KillsContainers reports whether a KillMode of containerd's unit ends the containers with it. An
// empty one is systemd's default, control-group.
func KillsContainers(mode string) bool {
	return mode == "" || mode == "control-group" || mode == "mixed"
}

// KillModes returns the values that a unit's lines give KillMode, in order.
func KillModes(options []unitfile.Option) (modes []string) {
	for _, option := range options {
		if option.Section == "Service" && option.Name == "KillMode" {
			modes = append(modes, option.Value)
		}
	}
	return modes
}

// WritesContainerdUnit reports whether a state replaces the unit that containerd ships, and so its KillMode=process.
func WritesContainerdUnit(s v1alpha1.NodeState) bool {
	return slices.ContainsFunc(s.Files, func(f v1alpha1.FileState) bool {
		return f.Kind == v1alpha1.FileContent && path.Base(f.Path) == containerdUnit && unitOfFile(f.Path) == containerdUnit
	})
}

// containerdRestart returns the most that a restart of containerd needs under a state, and on what
// condition. Any KillMode that ends the containers counts, since the host decides which line wins.
func containerdRestart(s v1alpha1.NodeState) (_ v1alpha1.Disruption, condition string) {
	var modes []string
	for _, d := range s.Directives {
		if d.Unit == containerdUnit && d.Name == "KillMode" {
			modes = append(modes, d.Values...)
		}
	}
	for _, f := range s.Files {
		switch {
		case unitOfFile(f.Path) != containerdUnit:
		case hasText(&f) && !f.Substitute:
			modes = append(modes, KillModes(unitfile.Parse(f.Content))...)
		case f.Kind == v1alpha1.FileContent || f.Kind == v1alpha1.FileSymlink:
			condition = f.Path + " has a KillMode that ends the containers"
		}
	}
	switch {
	case slices.ContainsFunc(modes, KillsContainers), condition == "" && len(modes) == 0 && WritesContainerdUnit(s):
		return v1alpha1.Drain, ""
	case condition != "":
		return v1alpha1.Drain, condition
	}
	return v1alpha1.Restart, ""
}

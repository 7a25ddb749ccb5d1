package desired

import (
	"crypto/sha256"
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
)

// Hash is how package changes knows the setting. Hashes are stored, so it must stay as it is.
func (s Setting) Hash() uint64 {
	sum := sha256.Sum256([]byte(s.String()))
	return binary.BigEndian.Uint64(sum[:])
}

func (a assignment) change() changes.Change {
	return changes.Change{Setting: a.Hash(), Value: binary.BigEndian.Uint64(a.value[:])}
}

// Outline returns the hashes of a state's settings.
func Outline(state v1alpha1.NodeState) *changes.Outline { return outlineOf(state) }

// OutlineUnordered is Outline, but in the given families a kernel argument's place is no part of its value.
func OutlineUnordered(state v1alpha1.NodeState, families map[string]bool) *changes.Outline {
	var ordered, unordered []string
	for _, arg := range state.KernelArgs {
		if families[KernelArgFamily(arg)] {
			unordered = append(unordered, arg)
		} else {
			ordered = append(ordered, arg)
		}
	}
	state.KernelArgs = ordered
	none := func(int) string { return "" }
	return outlineOf(state, kernelArgArea{}.settings(unordered, none, none)...)
}

func outlineOf(state v1alpha1.NodeState, more ...assignment) *changes.Outline {
	all := append(assignments(state), more...)
	entries := make([]changes.Entry, len(all))
	inputs := givenInputs(&state, etcd)
	for i, a := range all {
		isInput := a.Area == fileArea && slices.Contains(inputs, a.Name)
		entries[i] = changes.Entry{Change: a.change(), Etcd: isInput || a.restartsEtcd()}
	}
	return changes.NewOutline(entries)
}

// restartsEtcd reports whether a change of the setting can restart etcd, as a static pod or as a unit.
func (a assignment) restartsEtcd() bool {
	switch a.Area {
	case "kubecerts":
		return true
	case "controlplane", "service", "unit", "package":
		owner, _, _ := strings.Cut(a.Name, " ")
		return isEtcd(owner)
	case fileArea:
		return a.file.OnChange != nil && slices.ContainsFunc(a.file.OnChange.Restart, isEtcd) || isFileOfEtcd(a.Name)
	default:
		return false
	}
}

// isEtcd takes the name of a component, a unit or a manifest.
func isEtcd[T ~string](name T) bool {
	stem, _, _ := strings.Cut(string(name), ".")
	return stem == "etcd" || stem == "etcd-member" || stem == "etcd-server"
}

func isFileOfEtcd(file string) bool {
	for _, dir := range UnitDirs {
		if unit, ok := UnitOf(dir, file); ok {
			return isEtcd(unit)
		}
	}
	if path.Dir(file) == "/etc/kubernetes/manifests" {
		return isEtcd(path.Base(file))
	}
	return strings.HasPrefix(file, "/etc/kubernetes/pki/etcd/")
}

// Assignments returns what each source's objects assign, for the history of changes.
func (f *Fleet) Assignments() map[string][]changes.Assignment {
	bySource := map[string][]changes.Assignment{}
	layers := f.fileLayers()
	for _, s := range f.scopes {
		selector := s.selector.String()
		for _, o := range s.objects {
			for _, a := range o.asInAState() {
				bySource[o.source] = append(bySource[o.source], changes.Assignment{
					Change: f.withCopies(a).change(), Selector: selector, Priority: o.priority,
					Layer: layers.letsThrough(a, o.priority), OnRemove: a.onRemove(),
				})
			}
		}
	}
	return bySource
}

// asInAState returns the object's settings with each kernel argument's place in its value, as it is
// where no other object has an argument of the same family.
func (o *object) asInAState() []assignment {
	var area kernelArgArea
	var args v1alpha1.NodeState
	var others []assignment
	for _, a := range o.settings {
		if a.Area == area.name() {
			a.addTo(&args)
		} else {
			others = append(others, a)
		}
	}
	area.sort(&args)
	return append(others, area.split(&args)...)
}

// withCopies returns an assignment as a state has it, with the names of its Secrets' copies.
func (f *Fleet) withCopies(a assignment) assignment {
	if f.copier == nil || a.Area != fileArea && a.Area != registryArea {
		return a
	}
	var state v1alpha1.NodeState
	a.addTo(&state)
	if len(Secrets(state)) == 0 || nameCopies(&state, f.copier) != nil {
		return a // the nodes of a Secret that is missing are frozen
	}
	return assignments(state)[0]
}

// Seen returns a node's labels as selectors see them, with its group among them.
func (n Node) Seen(group string) labels.Labels { return grouped{n.Labels, group} }

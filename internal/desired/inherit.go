package desired

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// fileGiven says which fields a file's entry gives. Its state cannot tell, as "onchange: {}",
// "onremove: restore" and a Secret's "0600" look like the defaults there.
type fileGiven struct{ mode, onChange, onRemove bool }

func givenBy(f v1alpha1.File) fileGiven {
	return fileGiven{mode: f.Mode != "", onChange: f.OnChange != nil, onRemove: f.OnRemove != ""}
}

// with joins what two equal entries give.
func (g fileGiven) with(other fileGiven) fileGiven {
	return fileGiven{g.mode || other.mode, g.onChange || other.onChange, g.onRemove || other.onRemove}
}

// sameType reports whether two entries are both files, directories, links or removals. An entry
// with only a mode or an owner has the default type, which is file.
func sameType(a, b v1alpha1.FileKind) bool {
	isFile := func(kind v1alpha1.FileKind) bool {
		return kind == v1alpha1.FileContent || kind == v1alpha1.FileAttributes
	}
	if isFile(a) {
		return isFile(b)
	}
	return a == b
}

// inherit returns an entry's state with the fields that it leaves out taken from the one below it.
func inherit(top assignment, below v1alpha1.FileState) v1alpha1.FileState {
	f := *top.file
	if f.Kind == v1alpha1.FileAttributes {
		f = below
	}
	f.Mode = inheritMode(top, below)
	if top.given.mode {
		f.InheritedMode = false
	} else if top.file.URL != "" { // only the node sees what a download holds
		f.InheritedMode = f.Mode != "" && !PrivateFile(v1alpha1.FileState{Mode: f.Mode})
	}
	f.Owner, f.Group = cmp.Or(top.file.Owner, below.Owner), cmp.Or(top.file.Group, below.Group)
	f.OnChange, f.Keep = below.OnChange, below.Keep
	if top.given.onChange {
		f.OnChange = top.file.OnChange
	}
	if top.given.onRemove {
		f.Keep = top.file.Keep
	}
	return f
}

func inheritMode(top assignment, below v1alpha1.FileState) string {
	switch {
	case top.given.mode || below.Mode == "":
		return top.file.Mode
	case PrivateFile(v1alpha1.FileState{Mode: below.Mode}):
		return below.Mode
	case top.file.Secret != nil || HoldsCredential(top.file.Content):
		return top.file.Mode // a mode that others can read was chosen for other content
	default:
		return below.Mode
	}
}

// A settledFile is what a path's entries come to, and the objects that have a part in it.
type settledFile struct {
	assignment
	owners []Ref
}

// settleFile merges the entries for one path, the lowest priority first.
func settleFile(entries []*winner) settledFile {
	var settled []settledFile
	for _, w := range entries {
		next := settledFile{w.assignment, w.owners}
		if lower, ok := lender(settled, w); ok {
			if merged := assignFile(inherit(w.assignment, *lower.file)); merged.value != w.value {
				next = settledFile{merged, slices.Concat(lower.owners, w.owners)}
			}
		}
		settled = append(settled, next)
	}
	return settled[len(settled)-1]
}

// lender returns the entry from which w takes what it leaves out.
func lender(below []settledFile, w *winner) (settledFile, bool) {
	if w.file.Kind == v1alpha1.FileAttributes {
		if !w.liesOnBelow() {
			return settledFile{}, false
		}
		return below[len(below)-1], true
	}
	for _, lower := range slices.Backward(below) {
		if sameType(lower.file.Kind, w.file.Kind) {
			return lower, true
		}
	}
	return settledFile{}, false
}

// A layer is a file's entry without its content.
type layer struct {
	priority int32
	file     v1alpha1.FileState
}

// fileLayers holds the distinct layers of each path. They are few, even with an object for each host.
type fileLayers map[string][]layer

func (f *Fleet) fileLayers() fileLayers {
	layers := fileLayers{}
	for _, o := range objectsOf(f.scopes) {
		for _, a := range o.settings {
			if a.file == nil {
				continue
			}
			l := layer{o.priority, v1alpha1.FileState{
				Kind: a.file.Kind, Mode: a.file.Mode, Owner: a.file.Owner, Group: a.file.Group, OnChange: a.file.OnChange, Keep: a.file.Keep,
			}}
			if !slices.ContainsFunc(layers[a.Name], func(known layer) bool { return reflect.DeepEqual(known, l) }) {
				layers[a.Name] = append(layers[a.Name], l)
			}
		}
	}
	return layers
}

// letsThrough reports whether, on some node, entries below this one may have a part in the setting's value.
func (l fileLayers) letsThrough(a assignment, priority int32) bool {
	if a.file == nil {
		return false
	}
	if a.file.Kind == v1alpha1.FileAttributes {
		return true
	}
	return slices.ContainsFunc(l[a.Name], func(lower layer) bool {
		if lower.priority >= priority {
			return false
		}
		if sameType(lower.file.Kind, a.file.Kind) {
			return !reflect.DeepEqual(inherit(a, lower.file), *a.file)
		}
		return slices.ContainsFunc(l[a.Name], func(higher layer) bool {
			return higher.priority > priority && sameType(higher.file.Kind, lower.file.Kind)
		})
	})
}

package keyfile

import (
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// ConfigVersion returns the version of one of containerd's files, or 0 if that is no number. An
// empty file is one yet to be written, and gets version 2, which every containerd since 1.3 reads.
func (d Doc) ConfigVersion() int64 {
	switch version := d["version"].(type) {
	case int64:
		return max(version, 1)
	case nil:
		if len(d) == 0 {
			return 2
		}
		return 1
	default:
		return 0
	}
}

// followMigration returns an original and the keys that were set on it, moved to where they are in a
// file that has since been given another version, as by "containerd config migrate".
func followMigration(now, original Doc, keys []v1alpha1.KeyState) (Doc, []v1alpha1.KeyState) {
	version := now.ConfigVersion()
	if version == original.ConfigVersion() {
		return original, keys
	}
	was := Doc{}
	for _, key := range original.Keys() {
		for _, moved := range spellings(version, key) {
			if value, err := decode(moved); err == nil {
				was.put(moved.Path, value)
			}
		}
	}
	var all []v1alpha1.KeyState
	for _, key := range keys {
		moved := spellings(version, key)
		if runtime, ok := addedRuntime(now, was, moved[0]); ok {
			all = append(all, runtime)
		}
		all = append(append(all, moved...), key)
	}
	return was, all
}

// spellings returns what a migration to a version may make of a key.
func spellings(version int64, key v1alpha1.KeyState) []v1alpha1.KeyState {
	path, _ := desired.ContainerdKeyIn(version, key.Path)
	value, err := desired.ContainerdValueIn(version, key)
	if err != nil {
		value = key.Value
	}
	all := []v1alpha1.KeyState{{Path: path, Value: value}}
	if slices.Equal(path, desired.BinDirKey) && value != `""` { // from containerd 2.1 it becomes a list
		all = append(all, v1alpha1.KeyState{Path: desired.BinDirsKey, Value: "[" + value + "]"})
	}
	return all
}

// addedRuntime returns a runtime's whole table as one key, if key is its type and the original has
// no such runtime. A migration fills the table with defaults, which would stay as a runtime with no type.
func addedRuntime(now, was Doc, key v1alpha1.KeyState) (v1alpha1.KeyState, bool) {
	table, name := key.Path[:len(key.Path)-1], key.Path[len(key.Path)-1]
	if name != "runtime_type" || slices.Contains(table, "runc") || !now.Has(key) || was.Get(table...) != nil {
		return v1alpha1.KeyState{}, false
	}
	return Key(now.Get(table...), table...), true
}

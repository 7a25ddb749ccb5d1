package containerd

import (
	"context"
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

const (
	runcType = "io.containerd.runc.v2"
	// removed is the value of a key that the file must not have.
	removed = "null"
)

// An edit gathers the keys to set in a Config: the wanted ones, and those that they need beside them.
type edit struct {
	Config
	keys []v1alpha1.KeyState
	// planned are the settings with the keys over them.
	planned keyfile.Doc
	// needsOldRuntimes says that a key counts only if the table of the file's own version has runtimes.
	needsOldRuntimes bool
}

func newEdit(c Config, want v1alpha1.NodeState) (*edit, error) {
	if c.version() > desired.NewestContainerdVersion {
		return nil, fmt.Errorf("%s has version %d, and the newest that is known is %d", c.File, c.version(), desired.NewestContainerdVersion)
	}
	e := &edit{Config: c, planned: keyfile.Doc{}}
	merge(e.planned, c.settings)
	for _, key := range want.Containerd {
		key = asTaken(key, want)
		value, err := desired.ContainerdValueIn(c.version(), key)
		if err != nil {
			return nil, fmt.Errorf("%s has version %d, where %w", c.File, c.version(), err)
		}
		e.add(v1alpha1.KeyState{Path: key.Path, Value: value})
	}
	if len(want.Registries) > 0 && registryDirs(e.planned)[0] == "" {
		e.add(keyfile.Key(desired.RegistryDir, desired.ConfigPathKey...))
	}
	return e, nil
}

// add sets a key, unless the edit has it already.
func (e *edit) add(key v1alpha1.KeyState) {
	if keyfile.HasPath(e.keys, key.Path) {
		return
	}
	e.keys = append(e.keys, key)
	put(e.planned, key.Path, keyfile.Value(key))
}

// complete adds the keys without which the wanted ones would not work.
func (e *edit) complete(ctx context.Context, d *draft.Draft) error {
	// Only a live host's containerd can show that it is new enough, which it does before the file is written.
	if keyfile.HasPath(e.keys, desired.BinDirsKey) && e.version() < 3 && !e.mixed() && !d.Live {
		return e.noKeyFor(desired.BinDirsKey)
	}
	e.oneCNIKey()
	for _, name := range e.namedRuntimes() {
		e.keepRunc(name)
		e.shareCgroupDriver(name)
	}
	e.needsOldRuntimes = slices.ContainsFunc(e.keys, e.staysBehind) && !e.olderThan(ctx, d, "2.0")
	return nil
}

func (e *edit) staysBehind(key v1alpha1.KeyState) bool {
	return e.leftBehind(key.Path) && !slices.Equal(e.places(key.Path)[0], key.Path)
}

// oneCNIKey removes the host's bin_dir for a wanted bin_dirs, or the other way round.
func (e *edit) oneCNIKey() {
	switch {
	case keyfile.HasPath(e.keys, desired.BinDirsKey) && !isEmpty(e.planned.Get(desired.BinDirsKey...)) && e.planned.Text(desired.BinDirKey...) != "":
		e.add(keyfile.Key(nil, desired.BinDirKey...))
	case keyfile.HasPath(e.keys, desired.BinDirKey) && bothCNIKeys(e.planned):
		e.add(keyfile.Key(nil, desired.BinDirsKey...))
	}
}

func (e *edit) namedRuntimes() (names []string) {
	for _, key := range e.keys {
		if below(key.Path, desired.RuntimesKey) {
			names = append(names, key.Path[len(desired.RuntimesKey)])
		}
	}
	return slices.Compact(names)
}

// keepRunc gives runc its type. A table in the file replaces the built-in one, and before version 3 all built-in ones.
func (e *edit) keepRunc(named string) {
	runtimes := e.settings.Table(desired.RuntimesKey...)
	replacesBuiltIn := named == "runc" || e.version() < 3 && len(runtimes) == 0
	if replacesBuiltIn && runtimes.Get("runc", "runtime_type") == nil {
		e.add(keyfile.Key(runcType, within(desired.RuntimesKey, "runc", "runtime_type")...))
	}
}

// shareCgroupDriver gives a further runtime of runc's type the driver of the default one, or else
// of runc. Each has its own SystemdCgroup, and its pods die unless that agrees with the kubelet.
func (e *edit) shareCgroupDriver(name string) {
	runtimes := e.planned.Table(desired.RuntimesKey...)
	systemdCgroup := func(name string) any { return runtimes.Get(name, "options", "SystemdCgroup") }
	if name == "runc" || !likeRunc(name, runtimes.Table(name)) || systemdCgroup(name) != nil {
		return
	}
	if name == defaultRuntimeName(e.settings) {
		return // the host's pods run with what it has
	}
	for _, other := range []string{defaultRuntimeName(e.planned), defaultRuntimeName(e.settings), "runc"} {
		if on, given := systemdCgroup(other).(bool); given {
			if on {
				e.add(keyfile.Key(true, within(desired.RuntimesKey, name, "options", "SystemdCgroup")...))
			}
			return
		}
	}
}

// placed returns the keys at their paths in the main file.
func (e *edit) placed() (keys []v1alpha1.KeyState, _ error) {
	for _, key := range e.keys {
		places := e.places(key.Path)
		if len(places) == 0 {
			return nil, e.noKeyFor(key.Path)
		}
		if key.Value == removed {
			places = [][]string{keyIn(e.version(), key.Path), key.Path}
		}
		for _, path := range places {
			if !keyfile.HasPath(keys, path) {
				keys = append(keys, v1alpha1.KeyState{Path: path, Value: key.Value})
			}
		}
	}
	if path := keyIn(e.version(), within(desired.RuntimesKey, "runc", "runtime_type")); e.needsOldRuntimes && !keyfile.HasPath(keys, path) {
		keys = append(keys, keyfile.Key(runcType, path...))
	}
	return keys, nil
}

func (c Config) noKeyFor(key []string) error {
	return fmt.Errorf("%s has version %d, which has no key for %s of version 3", c.File, c.version(), desired.ShortContainerdKey(keyfile.Name(key)))
}

// isEmpty reports whether a value is its type's zero, which containerd treats as no value.
func isEmpty(value any) bool {
	return slices.Contains([]string{removed, `""`, "false", "0", "[]", "{}"}, keyfile.Key(value).Value)
}

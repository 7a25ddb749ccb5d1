package containerd

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// reliedOn returns a state's keys, with the folder that its registries' files are in.
func (c Config) reliedOn(state v1alpha1.NodeState) (keys []v1alpha1.KeyState) {
	for _, key := range state.Containerd {
		keys = append(keys, asTaken(key, state))
	}
	if len(state.Registries) > 0 && !keyfile.HasPath(keys, desired.ConfigPathKey) {
		dir := cmp.Or(registryDirs(c.settings)[0], desired.RegistryDir)
		keys = append(keys, keyfile.Key(dir, desired.ConfigPathKey...))
	}
	return keys
}

// asTaken returns one of a state's keys as the host's file gets it, at its path of version 3.
func asTaken(key v1alpha1.KeyState, state v1alpha1.NodeState) v1alpha1.KeyState {
	if len(state.Registries) > 0 && slices.Equal(key.Path, desired.ConfigPathKey) && key.Value == `""` {
		// So "containerd config default" prints it, and no hosts.toml would be read.
		return keyfile.Key(desired.RegistryDir, key.Path...)
	}
	return v1alpha1.KeyState{Path: keyIn(3, key.Path), Value: key.Value}
}

// lookUp returns a key's value in a dump. containerd reads the name of a field in any case, and turns bin_dir into bin_dirs.
func lookUp(dump keyfile.Doc, path []string) any {
	value, _ := descend(dump, path, strings.EqualFold)
	if slices.Equal(path, desired.BinDirKey) && isEmpty(value) {
		return onlyItem(dump.Get(desired.BinDirsKey...))
	}
	return value
}

func onlyItem(value any) any {
	if list, _ := value.([]any); len(list) == 1 {
		return list[0]
	}
	return value
}

// descend follows a path by its exact names where it can, and else by those that are alike.
// It also returns how many of the names it has found.
func descend(doc keyfile.Doc, path []string, alike func(a, b string) bool) (value any, depth int) {
	value = map[string]any(doc)
	for depth, name := range path {
		table, _ := value.(map[string]any)
		if _, exact := table[name]; !exact {
			names := slices.Sorted(maps.Keys(table))
			i := slices.IndexFunc(names, func(other string) bool { return alike(name, other) })
			if i < 0 {
				return nil, depth
			}
			name = names[i]
		}
		value = table[name]
	}
	return value, len(path)
}

// untold reports whether no release prints a key as it was given.
func untold(key []string) bool {
	return slices.Contains([]string{"imports", "plugins.io.containerd.runtime.v2.task.sched_core"}, keyfile.Name(key))
}

// takes reports whether the value that containerd has for a key is the wanted one.
func (c Config) takes(key v1alpha1.KeyState, found any) bool {
	wanted := keyfile.Value(key)
	switch name := keyfile.Name(key.Path); {
	case untold(key.Path), alike(wanted, keyfile.Value(keyfile.Key(found))):
		return true
	case name == "disabled_plugins", name == "required_plugins":
		return hasPlugins(found, wanted)
	case slices.Equal(key.Path, desired.ConfigPathKey) && wanted != "":
		dirs, _ := found.(string)
		first, _, _ := strings.Cut(dirs, ":")
		return first == wanted
	}
	// An empty text stands for the default, and so does any zero outside a plugin's table, unless an import has a value.
	asksForDefault := wanted == ""
	if key.Path[0] != "plugins" {
		asksForDefault = isEmpty(wanted)
	}
	return asksForDefault && isEmpty(c.settings.Get(key.Path...))
}

// hasPlugins goes by full names. containerd adds up the lists of all its files, so only an empty list rules others out.
func hasPlugins(found, wanted any) bool {
	have := texts(found)
	for i, name := range have {
		have[i] = desired.FullPluginName(name)
	}
	names := texts(wanted)
	isMissing := func(name string) bool { return !slices.Contains(have, desired.FullPluginName(name)) }
	return len(names) > 0 && !slices.ContainsFunc(names, isMissing)
}

// alike reports whether two values of JSON mean the same to containerd, which leaves out some empty
// values, fills in the fields of a list's tables, and spells some durations in its own way.
func alike(wanted, found any) bool {
	if isEmpty(wanted) && isEmpty(found) {
		return true
	}
	switch wanted := wanted.(type) {
	case map[string]any:
		fields, _ := found.(map[string]any)
		for name, value := range wanted {
			if !alike(value, lookUp(fields, []string{name})) {
				return false
			}
		}
		return true
	case []any:
		items, _ := found.([]any)
		return slices.EqualFunc(wanted, items, alike)
	case string:
		text, isText := found.(string)
		a, errA := time.ParseDuration(wanted)
		b, errB := time.ParseDuration(text)
		if errA == nil && errB == nil {
			return a == b
		}
		return isText && wanted == text
	}
	return wanted == found
}

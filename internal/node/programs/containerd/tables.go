package containerd

import (
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// readings returns what containerd makes of the files, in the tables of version 3. Where their
// versions differ, so do its releases. Unless the host's is known, a key must be in the reading of each.
func (c Config) readings() []keyfile.Doc {
	// Up to 2.2 the files are merged, and then migrated from the version of the last. Later, each is migrated first.
	merged, eachMigrated := keyfile.Doc{}, keyfile.Doc{}
	for _, f := range c.files() {
		merge(merged, withFullNames(f.doc))
		merge(eachMigrated, f.settings())
	}
	merged = migrate(merged, c.lastVersioned().doc.ConfigVersion())
	switch {
	case c.version() > 3 || c.atLeast("2.3"):
		return []keyfile.Doc{eachMigrated}
	case c.release != nil:
		return []keyfile.Doc{merged}
	default:
		return []keyfile.Doc{merged, eachMigrated}
	}
}

// settings returns the keys of one file in the tables of version 3.
func (f configFile) settings() keyfile.Doc {
	return migrate(withFullNames(f.doc), f.doc.ConfigVersion())
}

// lastVersioned returns the last import that states a version, or else the main file.
func (c Config) lastVersioned() configFile {
	for _, i := range slices.Backward(c.imports) {
		if i.doc.Get("version") != nil {
			return i
		}
	}
	return configFile{c.File, c.main}
}

// withFullNames returns a file of version 1 with its plugins named as in version 2. Of two tables
// for one plugin, that with the short name counts, as it does for containerd 1.
func withFullNames(doc keyfile.Doc) keyfile.Doc {
	if doc.ConfigVersion() != 1 || doc.Table("plugins") == nil {
		return doc
	}
	plugins := map[string]any{}
	for name, table := range doc.Table("plugins") {
		if full := desired.FullPluginName(name); full != name || plugins[full] == nil {
			plugins[full] = table
		}
	}
	doc = maps.Clone(doc)
	doc["plugins"] = plugins
	return doc
}

// migrate returns a file's keys in the tables of version 3. If it has both those and the tables of
// its own version, the runtime plugin keeps its new parts, and elsewhere the file's version wins.
func migrate(doc keyfile.Doc, version int64) keyfile.Doc {
	stay, moved := keyfile.Doc{}, keyfile.Doc{}
	walk(doc, nil, func(path []string, value any) {
		switch key := keyIn(3, path); {
		case slices.Equal(key, path):
			put(stay, key, value)
		case slices.Equal(keyIn(max(version, 2), key), path):
			put(moved, key, value)
		}
	})
	if moved.Get(desired.RegistryKey...) != nil {
		delete(stay.Table(desired.CRIImagesKey...), "registry")
	}
	all := keyfile.Doc{}
	merge(all, stay)
	walk(moved, nil, func(key []string, value any) {
		if !below(key, desired.CRIRuntimeKey) || stay.Get(partOf(key)...) == nil {
			put(all, key, value)
		}
	})
	return all
}

// partOf returns what a migration moves as one piece with a key: its table, or the key alone.
func partOf(key []string) []string {
	for _, table := range [][]string{desired.RuntimesKey, desired.RegistryKey} {
		if below(key, table) {
			return table
		}
	}
	return key
}

// mixed reports whether a file from before version 3 has that version's tables for CRI, as on AKS.
func (c Config) mixed() bool {
	return c.version() < 3 && slices.ContainsFunc(c.files(), func(f configFile) bool {
		return f.doc.Get(desired.CRIImagesKey...) != nil || f.doc.Get(desired.CRIRuntimeKey...) != nil
	})
}

// withoutPlugins returns the configuration less the tables of the plugins that are ignored.
func (c Config) withoutPlugins(ignored func(name string) bool) Config {
	without := func(doc keyfile.Doc) keyfile.Doc {
		rest := keyfile.Doc{}
		merge(rest, doc)
		maps.DeleteFunc(rest.Table("plugins"), func(name string, _ any) bool { return ignored(name) })
		return rest
	}
	c.main, c.imports = without(c.main), slices.Clone(c.imports)
	for i := range c.imports {
		c.imports[i].doc = without(c.imports[i].doc)
	}
	c.settings = c.readings()[0]
	return c
}

// places returns the paths at which the main file must have a key of version 3, or none if it cannot.
func (c Config) places(key []string) [][]string {
	own, ok := desired.ContainerdKeyIn(c.version(), key)
	ofRuntime := below(key, desired.CRIRuntimeKey)
	if !c.mixed() || !ofRuntime && !below(key, desired.CRIImagesKey) {
		if !ok {
			return nil
		}
		return [][]string{own}
	}
	written, part := c.written(), partOf(key)
	inNew, inOld := written.Get(part...) != nil, written.Get(keyIn(c.version(), part)...) != nil
	switch {
	case !ok, !inOld && c.leftBehind(key):
		return [][]string{key}
	case inNew && inOld && ofRuntime:
		return [][]string{own, key}
	case inNew && !inOld && (ofRuntime || below(key, desired.RegistryKey)):
		return [][]string{key}
	default:
		return [][]string{own}
	}
}

// leftBehind reports whether containerd 2 would not migrate a key. It takes the snapshotter and its
// like from the old "containerd" table only if that has runtimes too.
func (c Config) leftBehind(key []string) bool {
	runtimes := keyIn(c.version(), desired.RuntimesKey)
	beside := below(keyIn(c.version(), key), runtimes[:len(runtimes)-1])
	return c.version() < 3 && below(key, desired.CRIImagesKey) && beside && c.written().Get(runtimes...) == nil
}

// replacing returns the import whose table for a key's plugin is the only one that counts.
// containerd 1.x, which may be what reads a file before version 3, does not merge those tables.
func (c Config) replacing(key []string) (configFile, bool) {
	if c.version() < 3 && below(key, []string{"plugins"}) && !c.mixed() && !c.atLeast("2.0") {
		plugin := keyIn(c.version(), key)[:2]
		for _, i := range slices.Backward(c.imports) {
			if i.doc.Get(plugin...) != nil {
				return i, true
			}
		}
	}
	return configFile{}, false
}

func keyIn(version int64, key []string) []string {
	key, _ = desired.ContainerdKeyIn(version, key)
	return key
}

func below(key, table []string) bool {
	return len(key) > len(table) && slices.Equal(key[:len(table)], table)
}

func within(table []string, names ...string) []string { return slices.Concat(table, names) }

// walk visits every value and every empty table, since to containerd a mirror or runtime with no keys is still one.
func walk(table keyfile.Doc, at []string, visit func(path []string, value any)) {
	for name, value := range table {
		switch inner, isTable := value.(map[string]any); {
		case !isTable:
			visit(within(at, name), value)
		case len(inner) == 0:
			visit(within(at, name), map[string]any{})
		default:
			walk(inner, within(at, name), visit)
		}
	}
}

func put(doc keyfile.Doc, path []string, value any) {
	for _, name := range slices.Backward(path[1:]) {
		value = map[string]any{name: value}
	}
	doc.Merge(keyfile.Doc{path[0]: value})
}

// merge lays from over into, which then shares no table with it.
func merge(into, from keyfile.Doc) {
	walk(from, nil, func(path []string, value any) { put(into, path, value) })
}

package containerd

import (
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// usable returns an error if containerd would ignore one of the keys, or lose its CRI plugin or
// another setting to it. before is the configuration without the keys.
func (c Config) usable(before Config, keys []v1alpha1.KeyState) error {
	readings := c.readings()
	for _, key := range keys {
		read := c.asRead(key)
		if slices.ContainsFunc(readings, func(r keyfile.Doc) bool { return !r.Has(read) }) {
			return c.overridden(read.Path)
		}
	}
	for _, key := range keys {
		if err := c.cancelled(key); err != nil {
			return err
		}
		if err := c.breaksCRI(key.Path); err != nil {
			return err
		}
	}
	return c.keeps(before, keys)
}

// asRead returns a key as the readings have it. In version 1, a plugin that is not known keeps its short name.
func (c Config) asRead(key v1alpha1.KeyState) v1alpha1.KeyState {
	if own, ok := desired.ContainerdKeyIn(c.version(), key.Path); ok {
		key.Path = keyIn(3, own)
	}
	return key
}

// keeps returns an error if a new table in the main file hides one of an import of another version.
func (c Config) keeps(before Config, keys []v1alpha1.KeyState) error {
	for _, i := range c.imports {
		for _, key := range i.settings().Keys() {
			lost := before.settings.Get(key.Path...) != nil && c.settings.Get(key.Path...) == nil
			if lost && !hasKey(keys, key.Path) {
				return fmt.Errorf("containerd would lose %s of %s, since it does not merge the tables of two versions; give that file those of %s",
					c.name(key.Path), i.path, c.File)
			}
		}
	}
	return nil
}

// rival returns the last import that sets a key or its part, or else the file whose version counts.
func (c Config) rival(key []string) configFile {
	for _, path := range [][]string{key, partOf(key)} {
		for _, i := range slices.Backward(c.imports) {
			if i.settings().Get(path...) != nil {
				return i
			}
		}
	}
	return c.lastVersioned()
}

func (c Config) overridden(key []string) error {
	switch rival := c.rival(key); {
	case rival.path == c.File:
		return fmt.Errorf("%s mixes the tables of two versions, and containerd would not take %s from it; keep those of one", c.File, c.name(key))
	case rival.doc.ConfigVersion() != c.version():
		return fmt.Errorf("%s, which containerd imports, overrides %s: it has version %d, and %s has %d",
			rival.path, c.name(key), rival.doc.ConfigVersion(), c.File, c.version())
	default:
		return fmt.Errorf("%s, which containerd imports, overrides %s", rival.path, c.name(key))
	}
}

// cancelled returns an error if containerd 1.x would not look at the table that holds a key.
func (c Config) cancelled(key v1alpha1.KeyState) error {
	own := v1alpha1.KeyState{Path: keyIn(c.version(), key.Path), Value: key.Value}
	if i, ok := c.replacing(key.Path); ok && !i.doc.Has(own) {
		return fmt.Errorf("%s, which containerd imports, cancels %s: containerd 1.x takes all of the plugin %s from that file; move its keys to %s",
			i.path, c.name(key.Path), own.Path[1], c.File)
	}
	last := c.lastVersioned()
	if version := last.doc.ConfigVersion(); own.Path[0] == "plugins" && version != c.version() && max(version, c.version()) < 3 {
		return fmt.Errorf("%s, which containerd imports, cancels %s: containerd 1.x reads all files by its version, %d; give %s the same",
			last.path, c.name(key.Path), version, c.File)
	}
	return nil
}

// breaksCRI returns an error if a key is for a CRI plugin that would not load, or a runtime that would not run.
func (c Config) breaksCRI(key []string) error {
	if len(key) < 3 || key[0] != "plugins" || !desired.IsCRIPlugin(key[1]) {
		return nil
	}
	if err := c.criDisabled(); err != nil {
		return fmt.Errorf("%s would have no effect: %w", c.name(key), err)
	}
	runtimes := c.settings.Table(desired.RuntimesKey...)
	switch {
	case below(key, desired.RegistryKey), slices.Equal(key, desired.BinDirKey), slices.Equal(key, desired.BinDirsKey):
		return c.conflict()
	case slices.Equal(key, desired.DefaultRuntimeKey):
		if name := defaultRuntimeName(c.settings); name != "runc" && runtimes.Table(name) == nil {
			return fmt.Errorf("containerd's default runtime %s is not defined in %s", name, c.File)
		}
	case below(key, desired.RuntimesKey):
		if name := key[len(desired.RuntimesKey)]; runtimes.Text(name, "runtime_type") == "" {
			return fmt.Errorf("containerd's runtime %s needs a type, since %s gives it none", name, c.File)
		}
	}
	return nil
}

// criDisabled looks at every file, since containerd adds their lists up.
func (c Config) criDisabled() error {
	for _, f := range c.files() {
		names, _ := f.doc.Get("disabled_plugins").([]any)
		for _, name := range names {
			if desired.IsCRIPlugin(fmt.Sprint(name)) {
				return fmt.Errorf("disabled_plugins in %s switches containerd's CRI plugin off; take %s out of that list", f.path, name)
			}
		}
	}
	return nil
}

// conflict returns an error for two keys with which containerd starts without its CRI plugin.
func (c Config) conflict() error {
	if old := oldRegistryKey(c.settings); old != "" && registryDirs(c.settings)[0] != "" {
		return fmt.Errorf("%s has %s beside the config_path that hosts.toml files need, and containerd refuses that; keep one of them", c.File, old)
	}
	if bothCNIKeys(c.settings) {
		return fmt.Errorf("%s has cni.bin_dir beside cni.bin_dirs, and containerd refuses that; keep one of them", c.File)
	}
	return nil
}

// oldRegistryKey names a key that containerd refuses beside config_path, if there is one.
func oldRegistryKey(settings keyfile.Doc) string {
	registry := settings.Table(desired.RegistryKey...)
	if len(registry.Table("mirrors")) > 0 {
		return "registry.mirrors"
	}
	for name := range registry.Table("configs") {
		if registry.Get("configs", name, "tls") != nil {
			return "registry.configs.*.tls"
		}
	}
	return ""
}

// bothCNIKeys does not count a bin_dirs with its default value, which gives way to bin_dir.
func bothCNIKeys(settings keyfile.Doc) bool {
	isDefault := settings.Has(keyfile.Key([]string{"/opt/cni/bin"}, desired.BinDirsKey...))
	return settings.Text(desired.BinDirKey...) != "" && !isEmpty(settings.Get(desired.BinDirsKey...)) && !isDefault
}

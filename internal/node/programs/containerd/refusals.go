package containerd

import (
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// inForce returns an error if, going by the files alone, another one would take the place of one of the keys.
func (c Config) inForce(keys []v1alpha1.KeyState) error {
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
	}
	return nil
}

// neverRead returns an error for a key that containerd's dump may show although it has no effect.
func (c Config) neverRead(keys []v1alpha1.KeyState) error {
	for _, key := range keys {
		if own := keyIn(c.version(), key.Path); c.version() == 1 && below(own, []string{"plugins"}) {
			if full := desired.FullPluginName(own[1]); full != own[1] && c.main.Get("plugins", full) != nil {
				return fmt.Errorf("%s has version 1 and a table for %s, which containerd 2 may read in place of %s; give the file version 2",
					c.File, full, c.name(key.Path))
			}
		}
		if err := c.criDisabled(); err != nil && forCRI(key.Path) {
			return fmt.Errorf("%s would have no effect: %w", c.name(key.Path), err)
		}
	}
	return nil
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
			if lost && !keyfile.HasPath(keys, key.Path) {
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

// cancelled returns an error if containerd would not look at the table that holds a key.
func (c Config) cancelled(key v1alpha1.KeyState) error {
	own := v1alpha1.KeyState{Path: keyIn(c.version(), key.Path), Value: key.Value}
	if i, ok := c.replacing(key.Path); ok && !i.doc.Has(own) {
		return fmt.Errorf("%s, which containerd imports, cancels %s: containerd 1.x takes all of the plugin %s from that file; move its keys to %s",
			i.path, c.name(key.Path), own.Path[1], c.File)
	}
	last := c.lastVersioned()
	version := last.doc.ConfigVersion()
	mixesOldVersions := version != c.version() && max(version, c.version()) < 3
	if own.Path[0] == "plugins" && mixesOldVersions {
		return fmt.Errorf("%s, which containerd imports, cancels %s: containerd 1.x reads all files by its version, %d; give %s the same",
			last.path, c.name(key.Path), version, c.File)
	}
	return nil
}

func forCRI(key []string) bool {
	return len(key) > 2 && key[0] == "plugins" && desired.IsCRIPlugin(key[1])
}

// breaksCRI returns an error if one of the keys is for a CRI plugin that would not load, or a runtime that would not run.
func (c Config) breaksCRI(now Config, keys []v1alpha1.KeyState) error {
	runtimes := c.settings.Table(desired.RuntimesKey...)
	for _, k := range keys {
		switch key := k.Path; {
		case below(key, desired.RegistryKey), slices.Equal(key, desired.BinDirKey), slices.Equal(key, desired.BinDirsKey):
			if err := c.newConflict(now); err != nil {
				return err
			}
		case slices.Equal(key, desired.DefaultRuntimeKey):
			if name := defaultRuntimeName(c.settings); name != "runc" && runtimes.Table(name) == nil {
				return fmt.Errorf("containerd's default runtime %s is not defined in %s", name, c.File)
			}
		case below(key, desired.RuntimesKey):
			if name := key[len(desired.RuntimesKey)]; runtimes.Text(name, "runtime_type") == "" {
				return fmt.Errorf("containerd's runtime %s needs a type, since %s gives it none", name, c.File)
			}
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

// newConflict returns an error for two keys with which containerd starts without its CRI plugin. It
// passes those that the host has now, since some releases take them: containerd 2 ignores "tls".
func (c Config) newConflict(now Config) error {
	if old := oldRegistryKey(c.settings); old != "" && old != oldRegistryKey(now.settings) {
		return fmt.Errorf("%s has %s beside the config_path that hosts.toml files need, and containerd refuses that; keep one of them", c.File, old)
	}
	// Before version 3, bin_dir takes the place of bin_dirs, which is no loss if they agree.
	agree := c.version() < 3 && c.settings.Has(keyfile.Key([]string{c.settings.Text(desired.BinDirKey...)}, desired.BinDirsKey...))
	if bothCNIKeys(c.settings) && !bothCNIKeys(now.settings) && (!agree || c.mixed()) {
		return fmt.Errorf("%s has cni.bin_dir beside cni.bin_dirs, and containerd refuses that; keep one of them", c.File)
	}
	return nil
}

// oldRegistryKey names a key that containerd refuses beside config_path, if there are both.
func oldRegistryKey(settings keyfile.Doc) string {
	if registryDirs(settings)[0] == "" {
		return ""
	}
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

// Package containerd is the kind of setting for keys of config.toml and for hosts.toml files. It
// also says what any change of containerd's files needs, whichever kind made it.
package containerd

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets NodeState.Containerd and NodeState.Registries.
var Kind = draft.Kind{Claim: claim, React: react, Check: checkFile, Probes: probes}

const runcType = "io.containerd.runc.v2"

func claim(_ context.Context, d *draft.Draft) error {
	if len(d.Want.Containerd)+len(d.Want.Registries) == 0 {
		return nil
	}
	if err := d.Regenerated("containerd"); err != nil {
		return err
	}
	if d.Live && systemd.Gone(d.View, systemd.Containerd) && !d.Provisional() {
		return fmt.Errorf("the host has no %s to configure", systemd.Containerd)
	}
	c, err := Read(d.View)
	if err != nil {
		return err
	}
	keys, err := c.keysFor(d.Want)
	if err != nil {
		return err
	}
	keys = append(keys, c.oneRegistryDir(d)...)
	if len(keys) > 0 {
		if len(c.main) == 0 && d.Exists(c.File) { // an empty file gets no seed
			keys = slices.Insert(keys, 0, keyfile.Key(c.version, "version"))
		}
		if err := d.OwnKeys(c.File, keyfile.TOML, fmt.Sprintf("version = %d\n", c.version), keys); err != nil {
			return err
		}
		if c, err = Read(d.View); err != nil {
			return err
		}
		if err := c.usable(keys); err != nil {
			return err
		}
	}
	if len(d.Want.Registries) > 0 {
		keys = append(keys, keyfile.Key(c.Doc.Text(c.at(desired.ConfigPathKey)...), c.at(desired.ConfigPathKey)...))
	}
	if err := c.inForce(keys); err != nil {
		return err
	}
	return claimRegistries(d, c)
}

func claimRegistries(d *draft.Draft, c Config) error {
	for _, r := range d.Want.Registries {
		text, known, err := d.HostsTOML(r)
		if err != nil {
			return err
		} else if !known {
			continue
		}
		file := draft.File(text)
		if r.Private {
			file.Mode = 0o600
		}
		if err := d.Own(path.Join(registryFolder(d, c.registryDir(), r.Name), "hosts.toml"), file); err != nil {
			return err
		}
	}
	return nil
}

// oneRegistryDir returns the key that cuts a config_path down to its first folder, if nothing is lost
// by that. From 2.2 containerd's default is a list, in which its transfer service finds no hosts.toml.
func (c Config) oneRegistryDir(d *draft.Draft) []v1alpha1.KeyState {
	list := c.Doc.Text(desired.ConfigPathKey...)
	dirs := strings.Split(list, ":")
	if len(d.Want.Registries) == 0 || c.version < 3 || len(dirs) == 1 || dirs[0] == "" || wants(d, desired.ConfigPathKey) {
		return nil
	}
	inUse := func(dir string) bool { names, err := d.List(dir); return err != nil || len(names) > 0 }
	if slices.ContainsFunc(dirs[1:], inUse) || c.main.Text(desired.ConfigPathKey...) != list {
		d.Warn("containerd's config_path is the list %s, so pulls through its transfer service may use no hosts.toml; set registry.configPath", list)
		return nil
	}
	return []v1alpha1.KeyState{keyfile.Key(dirs[0], desired.ConfigPathKey...)}
}

func wants(d *draft.Draft, key []string) bool {
	return slices.ContainsFunc(d.Want.Containerd, func(k v1alpha1.KeyState) bool { return slices.Equal(k.Path, key) })
}

// registryFolder returns name:port, unless the host has name_port_, which containerd reads instead.
func registryFolder(d *draft.Draft, dir, name string) string {
	if colon := strings.LastIndex(name, ":"); colon > 0 {
		if preferred := path.Join(dir, name[:colon]+"_"+name[colon+1:]+"_"); d.Exists(preferred) {
			return preferred
		}
	}
	return path.Join(dir, name)
}

// keysFor returns the wanted keys in the file's version, with those that they need beside them.
func (c Config) keysFor(want v1alpha1.NodeState) ([]v1alpha1.KeyState, error) {
	if c.version > desired.NewestContainerdVersion {
		return nil, fmt.Errorf("%s has version %d, and the newest that is known is %d", c.File, c.version, desired.NewestContainerdVersion)
	}
	var keys []v1alpha1.KeyState
	add := func(value any, path []string) {
		if !slices.ContainsFunc(keys, func(k v1alpha1.KeyState) bool { return slices.Equal(k.Path, path) }) {
			keys = append(keys, keyfile.Key(value, path...))
		}
	}
	for _, key := range want.Containerd {
		path, ok := desired.ContainerdKeyIn(c.version, key.Path)
		if !ok {
			return nil, fmt.Errorf("%s has version %d, which has no key for %s of version 3", c.File, c.version, shortName(key.Path))
		}
		if len(want.Registries) > 0 && slices.Equal(key.Path, desired.ConfigPathKey) && key.Value == `""` {
			key = keyfile.Key(desired.RegistryDir) // as "containerd config default" prints it, and no hosts.toml would be read
		}
		keys = append(keys, v1alpha1.KeyState{Path: path, Value: key.Value})
	}
	for _, key := range want.Containerd {
		if len(key.Path) <= len(desired.RuntimesKey) || !slices.Equal(key.Path[:len(desired.RuntimesKey)], desired.RuntimesKey) {
			continue
		}
		// A table in the file replaces the built-in one, and before version 3 all built-in ones.
		runcNamed := key.Path[len(desired.RuntimesKey)] == "runc"
		if (runcNamed || c.version < 3 && len(c.Doc.Table(c.at(desired.RuntimesKey)...)) == 0) && c.Doc.Get(c.at(desired.RuntimesKey, "runc", "runtime_type")...) == nil {
			add(runcType, c.at(desired.RuntimesKey, "runc", "runtime_type"))
		}
	}
	if len(want.Registries) > 0 && c.registryDir() == "" {
		add(desired.RegistryDir, c.at(desired.ConfigPathKey))
	}
	return keys, nil
}

// usable returns an error if containerd would ignore one of the keys, or lose its CRI plugin to it.
func (c Config) usable(keys []v1alpha1.KeyState) error {
	runtimes := c.at(desired.RuntimesKey)
	for _, key := range keys {
		for _, i := range c.imports {
			if i.doc.Get(key.Path...) != nil && !c.Doc.Has(key) {
				return fmt.Errorf("%s, which containerd imports, overrides %s", i.path, shortName(key.Path))
			}
		}
		switch name := c.Doc.Text(c.at(desired.DefaultRuntimeKey)...); {
		case slices.Equal(key.Path, c.at(desired.ConfigPathKey)) && c.registryDir() != "" && c.oldRegistryKey() != "":
			return fmt.Errorf("%s has %s, which containerd refuses beside the config_path that hosts.toml files need; remove it first", c.File, c.oldRegistryKey())
		case slices.Equal(key.Path, c.at(desired.DefaultRuntimeKey)) && name != "runc" && name != "" && c.Doc.Table(runtimes...).Table(name) == nil:
			return fmt.Errorf("containerd's default runtime %s is not defined in %s", name, c.File)
		case len(key.Path) > len(runtimes) && slices.Equal(key.Path[:len(runtimes)], runtimes):
			if name := key.Path[len(runtimes)]; c.Doc.Table(runtimes...).Text(name, "runtime_type") == "" {
				return fmt.Errorf("containerd's runtime %s needs a type, since %s gives it none", name, c.File)
			}
		}
	}
	return nil
}

// inForce returns an error if an import takes the place of the table that holds one of the keys.
func (c Config) inForce(keys []v1alpha1.KeyState) error {
	for _, key := range keys {
		if i, ok := c.replacing(key.Path); ok && !i.doc.Has(key) {
			return fmt.Errorf("%s, which containerd imports, cancels %s: containerd 1.x takes all of the plugin %s from that file; move its keys to %s",
				i.path, shortName(key.Path), key.Path[1], c.File)
		}
	}
	return nil
}

func shortName(key []string) string { return desired.ShortContainerdKey(keyfile.Name(key)) }

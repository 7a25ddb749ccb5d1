package containerd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// A Config is how containerd is set up in one view of a host.
type Config struct {
	Flags systemd.CommandLine
	File  string
	// Doc is File with its imports over it.
	Doc keyfile.Doc

	version int64
	main    keyfile.Doc
	imports []imported
}

type imported struct {
	path string
	doc  keyfile.Doc
}

// Read returns containerd's configuration. Beside an error it holds what could be read.
func Read(v draft.View) (Config, error) {
	// Version 2 is for a file yet to be written: every containerd since 1.3 reads it.
	c := Config{Flags: systemd.ExecStart(v, systemd.Containerd), Doc: keyfile.Doc{}, version: 2}
	file, _ := c.Flags.Flag("--config", "-c")
	c.File = cmp.Or(file, desired.ContainerdConfigPath)
	var err error
	if c.main, err = v.Parse(keyfile.TOML, c.File); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	if version, ok := c.main.Get("version").(int64); ok {
		c.version = version
	} else if len(c.main) > 0 {
		c.version = 1
	}
	whole, _ := v.Parse(keyfile.TOML, c.File) // a copy to merge into
	c.Doc.Merge(whole)
	return c, c.readImports(v, c.File, c.main)
}

func (c *Config) readImports(v draft.View, from string, doc keyfile.Doc) error {
	patterns, _ := doc.Get("imports").([]any)
	for _, pattern := range patterns {
		dir, glob := path.Split(fmt.Sprint(pattern))
		if !path.IsAbs(dir) {
			dir = path.Join(path.Dir(from), dir)
		}
		names, err := v.List(dir)
		if err != nil {
			return err
		}
		for _, name := range names {
			file := path.Join(dir, name)
			seen := file == c.File || slices.ContainsFunc(c.imports, func(i imported) bool { return i.path == file })
			if match, _ := path.Match(glob, name); !match || seen {
				continue
			}
			doc, err := v.Parse(keyfile.TOML, file)
			if err != nil {
				return err
			}
			c.imports = append(c.imports, imported{file, doc})
			c.Doc.Merge(doc)
			if err := c.readImports(v, file, doc); err != nil {
				return err
			}
		}
	}
	return nil
}

// at translates a path of version 3 to the file's own version.
func (c Config) at(key []string, more ...string) []string {
	key, _ = desired.ContainerdKeyIn(c.version, slices.Concat(key, more))
	return key
}

// replacing returns the import whose table for a key's plugin is the only one that counts.
// containerd 1.x, which may be what reads a file before version 3, does not merge those tables.
func (c Config) replacing(key []string) (imported, bool) {
	if c.version < 3 && len(key) > 1 && key[0] == "plugins" {
		for _, i := range slices.Backward(c.imports) {
			if i.doc.Get(key[:2]...) != nil {
				return i, true
			}
		}
	}
	return imported{}, false
}

// A Runtime is one of the CRI plugin's runtimes.
type Runtime struct {
	Name string
	// File is where its options belong.
	File string
	// CgroupDriver is empty unless the runtime is of runc's type.
	CgroupDriver string

	binary string
}

// DefaultRuntime returns the runtime of pods that name none.
func (c Config) DefaultRuntime() Runtime {
	from, replaced := c.replacing(c.at(desired.RuntimesKey))
	if !replaced {
		from = imported{c.File, c.Doc}
	}
	r := Runtime{Name: cmp.Or(from.doc.Text(c.at(desired.DefaultRuntimeKey)...), "runc"), File: from.path}
	table := from.doc.Table(c.at(desired.RuntimesKey, r.Name)...)
	if kind := table.Text("runtime_type"); strings.HasPrefix(kind, "io.containerd.runc.") || kind == "" && r.Name == "runc" {
		r.CgroupDriver = "cgroupfs"
		if table.Get("options", "SystemdCgroup") == true {
			r.CgroupDriver = "systemd"
		}
	}
	r.binary = table.Text("options", "BinaryName")
	return r
}

// Socket returns where containerd listens.
func (c Config) Socket() string {
	address, _ := c.Flags.Flag("--address", "-a")
	return cmp.Or(address, c.Doc.Text(c.at([]string{"grpc", "address"})...), "/run/containerd/containerd.sock")
}

// registryDir returns the first folder of config_path, or "".
func (c Config) registryDir() string {
	dir, _, _ := strings.Cut(c.Doc.Text(c.at(desired.ConfigPathKey)...), ":")
	return dir
}

// oldRegistryKey names a key that containerd refuses beside config_path, if the file has one.
func (c Config) oldRegistryKey() string {
	registry := c.Doc.Table(c.at(desired.RegistryKey)...)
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

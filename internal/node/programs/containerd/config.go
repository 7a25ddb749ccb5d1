package containerd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// A Config is how containerd is set up in one view of a host.
type Config struct {
	Flags systemd.CommandLine
	File  string

	main keyfile.Doc
	// imports are in the order in which containerd reads them.
	imports []configFile
	// settings are what the files come to, in the tables of version 3.
	settings keyfile.Doc
	// release is that of the host's containerd, where it is known and bears on how the files are read.
	release *version.Version
}

type configFile struct {
	path string
	doc  keyfile.Doc
}

// Read returns containerd's configuration. Beside an error it holds what could be read.
func Read(v draft.View) (Config, error) {
	return readFiles(v, systemd.ExecStart(v, systemd.Containerd))
}

// ReadAsHost is Read for the host's own release, which is asked for where releases merge the files in different ways.
func ReadAsHost(ctx context.Context, m *draft.Machine, v draft.View) (Config, error) {
	c, err := Read(v)
	if err == nil && len(c.imports) > 0 && c.program() != "" {
		c.release = c.askProgram(ctx, m)
		c.settings = c.readings()[0]
	}
	return c, err
}

// readFiles returns the configuration of a containerd that has a command line.
func readFiles(v draft.View, flags systemd.CommandLine) (Config, error) {
	c := Config{Flags: flags}
	file, _ := c.Flags.Flag("--config", "-c")
	c.File = cmp.Or(file, desired.ContainerdConfigPath)
	var err error
	if c.main, err = parse(v, c.File); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	err = c.readImports(v)
	c.settings = c.readings()[0]
	return c, err
}

func parse(v draft.View, name string) (keyfile.Doc, error) {
	doc, err := v.Parse(keyfile.TOML, name)
	if err == nil && doc.ConfigVersion() == 0 {
		return nil, fmt.Errorf("%s: containerd takes only a whole number with no quotes as version, as in version = 2", name)
	}
	return doc, err
}

// readImports reads all that one file imports before what those import in turn.
func (c *Config) readImports(v draft.View) error {
	for next := 0; next <= len(c.imports); next++ {
		for _, name := range importsOf(v, c.files()[next]) {
			if slices.ContainsFunc(c.files(), func(f configFile) bool { return f.path == name }) {
				continue
			}
			doc, err := parse(v, name)
			if err != nil {
				return err
			}
			c.imports = append(c.imports, configFile{name, doc})
		}
	}
	return nil
}

func importsOf(v draft.View, from configFile) (files []string) {
	patterns, _ := from.doc.Get("imports").([]any)
	for _, entry := range patterns {
		pattern := fmt.Sprint(entry)
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(from.path), pattern)
		}
		if dir, last := path.Split(pattern); strings.HasPrefix(last, "*") {
			files = append(files, v.Glob(dir+"."+last)...) // unlike a shell, containerd takes hidden files too
		}
		files = append(files, v.Glob(pattern)...)
	}
	return files
}

func (c Config) files() []configFile { return append([]configFile{{c.File, c.main}}, c.imports...) }

func (c Config) version() int64 { return c.main.ConfigVersion() }

// written returns File with its imports over it, in whatever tables they use.
func (c Config) written() keyfile.Doc {
	all := keyfile.Doc{}
	for _, f := range c.files() {
		merge(all, f.doc)
	}
	return all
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

// Runtimes returns all runtimes. The first is that of pods that name none.
func (c Config) Runtimes() []Runtime {
	from := configFile{c.File, c.settings}
	if i, ok := c.replacing(desired.RuntimesKey); ok {
		from = configFile{i.path, migrate(withFullNames(i.doc), c.version())}
	}
	byDefault, tables := defaultRuntimeName(from.doc), from.doc.Table(desired.RuntimesKey...)
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(tables)), func(name string) bool { return name == byDefault })
	var all []Runtime
	for _, name := range append([]string{byDefault}, others...) {
		table := tables.Table(name)
		r := Runtime{Name: name, File: from.path, binary: table.Text("options", "BinaryName")}
		if likeRunc(name, table) {
			r.CgroupDriver = "cgroupfs"
			if table.Get("options", "SystemdCgroup") == true {
				r.CgroupDriver = "systemd"
			}
		}
		all = append(all, r)
	}
	return all
}

// DefaultRuntime returns the runtime of pods that name none.
func (c Config) DefaultRuntime() Runtime { return c.Runtimes()[0] }

func defaultRuntimeName(settings keyfile.Doc) string {
	return cmp.Or(settings.Text(desired.DefaultRuntimeKey...), "runc")
}

// likeRunc reports whether a runtime takes runc's options.
func likeRunc(name string, table keyfile.Doc) bool {
	kind := table.Text("runtime_type")
	return strings.HasPrefix(kind, "io.containerd.runc.") || kind == "" && name == "runc"
}

// DefaultSocket is where containerd listens, and the kubelet looks for it, unless they are told otherwise.
const DefaultSocket = "/run/containerd/containerd.sock"

// Socket returns where containerd listens.
func (c Config) Socket() string {
	address, _ := c.Flags.Flag("--address", "-a")
	return cmp.Or(address, c.settings.Text("grpc", "address"), DefaultSocket)
}

// registryDirs returns the folders of config_path. With none, the first is "".
func registryDirs(settings keyfile.Doc) []string {
	return strings.Split(settings.Text(desired.ConfigPathKey...), ":")
}

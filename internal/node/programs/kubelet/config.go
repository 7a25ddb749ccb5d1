package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// usualFiles are tried where no unit says which file the kubelet reads.
var usualFiles = []string{
	desired.KubeletConfigPath, "/etc/kubernetes/kubelet-config.yaml", "/etc/kubernetes/kubelet/config.json",
	"/home/kubernetes/kubelet-config.yaml",
}

// A Config is how the kubelet is set up in one view of a host.
type Config struct {
	Flags systemd.CommandLine
	// File is empty if the kubelet runs on flags alone.
	File      string
	DropInDir string
	// Doc is File with the drop-ins over it. Flags are not in it.
	Doc keyfile.Doc

	dropIns []dropIn
}

type dropIn struct {
	path string
	doc  keyfile.Doc
}

// Read returns the kubelet's configuration. Beside an error it holds what could be read.
func Read(ctx context.Context, m *draft.Machine, v draft.View) (Config, error) {
	flags := systemd.ExecStart(v, systemd.Kubelet)
	if _, ok := flags.Flag("--config"); !ok && len(flags) > 0 && path.Base(flags[0]) != "kubelet" {
		if running, ok := systemd.Find(ctx, m, systemd.Kubelet, "kubelet"); ok {
			flags = running.Line // the unit starts a script
		} else if line := systemd.MainProcess(ctx, m, systemd.Kubelet); len(line) > 0 {
			flags = line // the kubelet goes by another name
		}
	}
	return readFiles(v, flags)
}

// readFiles returns the configuration of a kubelet that has a command line.
func readFiles(v draft.View, flags systemd.CommandLine) (Config, error) {
	c := Config{Flags: flags, Doc: keyfile.Doc{}}
	c.File, _ = c.Flags.Flag("--config")
	c.DropInDir, _ = c.Flags.Flag("--config-dir")
	if len(c.Flags) == 0 || c.File == "" && path.Base(c.Flags[0]) != "kubelet" {
		c.File = usualFiles[max(0, slices.IndexFunc(usualFiles, v.Exists))]
	}
	if c.File != "" {
		doc, err := v.Parse(keyfile.YAML, c.File)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return c, err
		}
		c.Doc.Merge(doc)
	}
	if c.DropInDir == "" {
		return c, nil
	}
	return c, c.readDropIns(v, c.DropInDir)
}

func (c *Config) readDropIns(v draft.View, dir string) error {
	names, err := v.List(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		name = path.Join(dir, name)
		if e, err := v.Lstat(name); err == nil && e.Type == hostfs.Directory {
			if err := c.readDropIns(v, name); err != nil {
				return err
			}
		} else if strings.HasSuffix(name, ".conf") {
			doc, err := v.Parse(keyfile.YAML, name)
			if err != nil {
				return err
			}
			c.dropIns = append(c.dropIns, dropIn{name, doc})
			c.Doc.Merge(doc)
		}
	}
	return nil
}

// files returns the paths that Doc comes from.
func (c Config) files() []string {
	all := []string{c.File}
	for _, d := range c.dropIns {
		all = append(all, d.path)
	}
	return all
}

// Setting returns the value in force of a top-level field, as text, or "" for the default.
func (c Config) Setting(field string) string {
	if value, ok := c.Flags.Flag(flagFor([]string{field})); ok {
		return value
	}
	if value := c.Doc.Get(field); value != nil {
		return fmt.Sprint(value)
	}
	return ""
}

// keysInForce returns the keys, with the flags that could need a drain over them.
func (c Config) keysInForce() []v1alpha1.KeyState {
	return desired.WithKubeletFlags(c.Doc.Keys(), func(name string) (string, bool) { return c.Flags.Flag("--" + name) })
}

// FailsOnSwap reports whether the kubelet will not start while swap is on.
func (c Config) FailsOnSwap() bool {
	fails, err := strconv.ParseBool(c.Setting("failSwapOn"))
	return fails || err != nil // the default
}

// ManagerStates returns the files in which the CPU and memory managers record what containers hold.
func (c Config) ManagerStates() []string {
	return []string{path.Join(c.rootDir(), desired.CPUManagerState), path.Join(c.rootDir(), desired.MemoryManagerState)}
}

// rootDir holds the kubelet's state files.
func (c Config) rootDir() string {
	dir, _ := c.Flags.Flag("--root-dir")
	return cmp.Or(dir, "/var/lib/kubelet")
}

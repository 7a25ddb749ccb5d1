package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// program returns the containerd that the unit starts, or "" if it starts something else, such as a wrapper.
func (c Config) program() string {
	if len(c.Flags) == 0 || path.Base(c.Flags[0]) != "containerd" {
		return ""
	}
	return c.Flags[0]
}

var releaseNumber = regexp.MustCompile(`\sv?(\d+\.\d+\.\d+)`)

// askRelease returns the release that the host's containerd says it is, or nil. In a folder none is asked.
func (c Config) askRelease(ctx context.Context, d *draft.Draft) *version.Version {
	if !d.Live || c.program() == "" {
		return nil
	}
	d.Watch(c.program())
	out, _ := d.Run(ctx, c.program(), "--version")
	match := releaseNumber.FindStringSubmatch(out)
	if match == nil {
		return nil
	}
	have, _ := version.ParseGeneric(match[1])
	return have
}

// olderThan reports whether the host's containerd says that it is from before a release.
func (c Config) olderThan(ctx context.Context, d *draft.Draft, release string) bool {
	have := c.askRelease(ctx, d)
	return have != nil && have.LessThan(version.MustParseGeneric(release))
}

// atLeast reports whether the files are known to be read by a release or a later one.
func (c Config) atLeast(release string) bool {
	return c.release != nil && c.release.AtLeast(version.MustParseGeneric(release))
}

func check(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	if err := checkFile(ctx, m, p); err != nil {
		return err
	}
	return checkPasswords(ctx, m, p)
}

// checkFile has the host's own containerd read the new file before it is put in place.
func checkFile(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	c, _ := Read(m.Disk())
	for _, e := range p.Expected(fileTopic) {
		for _, f := range p.Files {
			// Imports that the plan has yet to write would be missed, or read as they are now.
			if f.Path != e.Name || f.After.Type != hostfs.File || c.program() == "" ||
				!m.FS.Exists(path.Dir(f.Path)) || len(p.Files) > 1 && strings.Contains(string(f.After.Content), "imports") {
				continue
			}
			return m.FS.Trial(path.Dir(f.Path), f.After.Content, func(trial string) error {
				dump, err := m.Run(ctx, c.program(), "--config", trial, "config", "dump")
				if err != nil {
					return fmt.Errorf("containerd refuses the new %s: %s", f.Path, strings.ReplaceAll(err.Error(), trial, f.Path))
				}
				return c.checkKnown(ctx, m, dump, p.Expected(keyTopic))
			})
		}
	}
	return nil
}

// mayQuestion reports whether a plan may be refused for a setting that does no good and no harm. Only
// a new state may, and not while its packages may yet bring another containerd.
func mayQuestion(d *draft.Draft) bool {
	return d.Live && !d.Provisional() && d.IsNew()
}

// dumpsUnmigrated reports whether the dump leaves out the CRI keys of a file before version 3, as that of 2.0.0 to 2.0.5 does.
func (c Config) dumpsUnmigrated(ctx context.Context, d *draft.Draft) bool {
	return c.version() < 3 && c.olderThan(ctx, d, "2.0.6") && !c.olderThan(ctx, d, "2.0")
}

// expectKnown has containerd asked about each wanted key that the host does not have yet.
func expectKnown(ctx context.Context, d *draft.Draft, before, after Config) {
	// The trial of a file that imports itself would read the one that it is to replace.
	if !mayQuestion(d) || after.importsItself || after.dumpsUnmigrated(ctx, d) {
		return
	}
	for _, key := range d.Want.Containerd {
		key.Path = keyIn(3, key.Path)
		// An empty value is no wish to lose, and containerd prints some keys only if they have another.
		if !before.settings.Has(key) && !isEmpty(after.settings.Get(key.Path...)) {
			d.Expect(keyTopic, keyfile.Key(key.Path).Value, "")
		}
	}
}

// checkKnown refuses the keys that containerd would ignore. Its dump has only those that it knows,
// but for the table of an unknown plugin, which containerd 2 copies.
func (c Config) checkKnown(ctx context.Context, m *draft.Machine, dump string, keys []draft.Expectation) error {
	known := printedSettings(dump)
	if len(keys) == 0 || known.Table("plugins") == nil {
		return nil
	}
	defaults, _ := m.Run(ctx, c.program(), "config", "default") // without them, every plugin counts as known
	plugins := printedSettings(defaults).Table("plugins")
	var unknown []string
	for _, e := range keys {
		var key []string
		if err := json.Unmarshal([]byte(e.Name), &key); err != nil {
			return err
		}
		noPlugin := below(key, []string{"plugins"}) && plugins != nil && plugins[key[1]] == nil
		if noPlugin || known.Get(key...) == nil && !migratedAway(key) {
			unknown = append(unknown, c.name(key))
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("the host's containerd would ignore %s in a file of version %d; mend the spelling, or select only nodes that have the key",
			strings.Join(unknown, ", "), c.version())
	}
	return nil
}

// migratedAway reports whether containerd 2 turns a key into another before it prints it.
func migratedAway(key []string) bool {
	return slices.Equal(key, desired.BinDirKey) || slices.Equal(key, []string{"plugins", "io.containerd.runtime.v2.task", "sched_core"})
}

// printedSettings reads what "containerd config" prints. Any other text has no settings.
func printedSettings(text string) keyfile.Doc {
	doc, _ := keyfile.TOML.Parse([]byte(text))
	return migrate(doc, doc.ConfigVersion())
}

package containerd

import (
	"context"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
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
	return c.askProgram(ctx, d.Machine)
}

func (c Config) askProgram(ctx context.Context, m *draft.Machine) *version.Version {
	out, _ := m.Run(ctx, c.Flags[0], "--version")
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

// canJudge reports whether the host's containerd can be asked what it makes of the files.
// The dump of 2.0.0 to 2.0.5 leaves out the CRI keys of a file before version 3.
func (c Config) canJudge(ctx context.Context, d *draft.Draft) bool {
	c.release = c.askRelease(ctx, d)
	return c.release != nil && !c.dumpsUnmigrated()
}

func (c Config) dumpsUnmigrated() bool {
	return c.version() < 3 && c.atLeast("2.0") && !c.atLeast("2.0.6")
}

// dump returns what the program makes of a file and its imports, in the tables of version 3.
// It is nil if the program prints something else, or leaves keys out.
func (c Config) dump(ctx context.Context, m *draft.Machine, file string) (keyfile.Doc, error) {
	text, err := m.Run(ctx, c.Flags[0], "--config", file, "config", "dump")
	if err != nil {
		return nil, err
	}
	printed := printedSettings(text)
	if printed.Table("plugins") == nil {
		return nil, nil
	}
	if c.version() < 3 && strings.Contains(text, desired.CRIRuntimeKey[1]) {
		if c.release = c.askProgram(ctx, m); c.dumpsUnmigrated() {
			return nil, nil
		}
	}
	return printed, nil
}

// printedSettings reads what "containerd config" prints. Any other text has no settings.
func printedSettings(text string) keyfile.Doc {
	doc, _ := keyfile.TOML.Parse([]byte(text))
	return migrate(doc, doc.ConfigVersion())
}

package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

func check(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	if err := checkFiles(ctx, m, p); err != nil {
		return err
	}
	return checkPasswords(ctx, m, p)
}

// mayQuestion reports whether a plan may be refused for a setting that does no good and no harm. Only
// a new state may, and not while its packages may yet bring another containerd.
func mayQuestion(d *draft.Draft) bool {
	return d.Live && !d.Provisional() && d.IsNew()
}

// expectKeys has containerd asked about each key that a new state relies on.
func expectKeys(d *draft.Draft) {
	if !mayQuestion(d) {
		return
	}
	c, _ := Read(d.View) // a file that cannot be read is refused as such
	had := c.reliedOn(d.Base.State)
	for _, key := range c.reliedOn(d.Want) {
		age := isNew
		isSame := func(old v1alpha1.KeyState) bool { return slices.Equal(old.Path, key.Path) && old.Value == key.Value }
		if slices.ContainsFunc(had, isSame) {
			age = ""
		}
		d.Expect(keyTopic, keyfile.Key(key).Value, age)
	}
}

// checkFiles has the host's own containerd read the new files before they are put in place.
func checkFiles(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	if len(p.Expected(fileTopic))+len(p.Expected(keyTopic)) == 0 {
		return nil
	}
	after := m.After(p)
	c, err := Read(after)
	if err != nil || c.program() == "" || !after.Exists(c.File) || !m.FS.Exists(c.program()) {
		return nil //nolint:nilerr // react refuses files that the plan breaks
	}
	copies, err := c.copies(after)
	if err != nil {
		return err
	}
	return m.WithCopies(copies, func() error {
		dump, err := c.dump(ctx, m, path.Join(draft.ScratchDir, c.File))
		if err != nil {
			return fmt.Errorf("containerd refuses the new %s: %s", c.File, strings.ReplaceAll(err.Error(), draft.ScratchDir, ""))
		}
		return c.checkKeys(ctx, m, dump, p.Expected(keyTopic))
	})
}

// copies returns the files as they must be in order to import one another below draft.ScratchDir.
func (c Config) copies(v draft.View) (map[string][]byte, error) {
	all := map[string][]byte{}
	for _, f := range c.files() {
		text, err := v.ReadFile(f.path)
		if err != nil {
			return nil, err
		}
		if patterns, _ := f.doc.Get("imports").([]any); len(patterns) > 0 {
			patterns = slices.Clone(patterns)
			for i, pattern := range patterns {
				if pattern, _ := pattern.(string); path.IsAbs(pattern) {
					patterns[i] = path.Join(draft.ScratchDir, pattern)
				}
			}
			if text, err = keyfile.TOML.Set(text, []v1alpha1.KeyState{keyfile.Key(patterns, "imports")}); err != nil {
				return nil, fmt.Errorf("%s: %w", f.path, err)
			}
		}
		all[f.path] = text
	}
	return all, nil
}

// checkKeys refuses the keys that containerd would ignore, or take from elsewhere. Its dump has only
// those that it knows, but for the table of an unknown plugin, which containerd 2 copies.
func (c Config) checkKeys(ctx context.Context, m *draft.Machine, dump keyfile.Doc, expected []draft.Expectation) error {
	if dump == nil || len(expected) == 0 {
		return nil
	}
	defaults, _ := m.Run(ctx, c.program(), "config", "default") // without them, every plugin counts as known
	plugins := printedSettings(defaults).Table("plugins")
	var unknown []string
	for _, e := range expected {
		var key v1alpha1.KeyState
		if err := json.Unmarshal([]byte(e.Name), &key); err != nil {
			return err
		}
		found := lookUp(dump, key.Path)
		noPlugin := below(key.Path, []string{"plugins"}) && plugins != nil && plugins[key.Path[1]] == nil
		if noPlugin && !isEmpty(keyfile.Value(key)) {
			found = nil
		}
		if c.takes(key, found) {
			continue
		}
		isOld := e.Value != isNew
		if isOld && noPlugin {
			continue
		}
		if isOld && !hasNow(ctx, m, key) {
			continue
		}
		if err := c.inForce([]v1alpha1.KeyState{key}); err != nil {
			return err // it names the file
		}
		unknown = append(unknown, c.name(key.Path))
	}
	if len(unknown) > 0 {
		return fmt.Errorf("the host's containerd would ignore %s in a file of version %d; "+
			"mend the spelling, or select only nodes that have the key",
			strings.Join(unknown, ", "), c.version())
	}
	return nil
}

// hasNow reports whether containerd takes a key from the files as they are. One that it ignores already blocks no other change.
func hasNow(ctx context.Context, m *draft.Machine, key v1alpha1.KeyState) bool {
	c, err := Read(m.Disk())
	if err != nil || c.program() == "" {
		return false
	}
	dump, _ := c.dump(ctx, m, c.File) // files that it refuses have no keys
	return c.takes(key, lookUp(dump, key.Path))
}

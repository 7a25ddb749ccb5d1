// Package containerd is the kind of setting for keys of config.toml and for hosts.toml files. It
// also says what any change of containerd's files needs, whichever kind made it.
//
// A key has its path of version 3 throughout, until it is placed in the host's file.
package containerd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets NodeState.Containerd and NodeState.Registries.
var Kind = draft.Kind{Claim: claim, React: react, Check: check, Probes: probes}

func claim(ctx context.Context, d *draft.Draft) error {
	if len(d.Want.Containerd)+len(d.Want.Registries) == 0 {
		return nil
	}
	if err := d.Regenerated("containerd"); err != nil {
		return err
	}
	if d.Live && systemd.Gone(d.View, systemd.Containerd) && !d.Provisional() {
		return fmt.Errorf("the host has no %s to configure", systemd.Containerd)
	}
	before, err := readInForce(ctx, d)
	if err != nil {
		return err
	}
	e, err := newEdit(before, d.Want)
	if err != nil {
		return err
	}
	e.oneRegistryDir(ctx, d)
	if err := e.complete(ctx, d); err != nil {
		return err
	}
	if err := claimKeys(d, e); err != nil {
		return err
	}
	after, err := readInForce(ctx, d)
	if err != nil {
		return err
	}
	relied := e.keys
	if len(d.Want.Registries) > 0 {
		relied = append(relied, keyfile.Key(e.planned.Text(desired.ConfigPathKey...), desired.ConfigPathKey...))
	}
	if err := refuseIdleKeys(ctx, d, before, after, relied); err != nil {
		return err
	}
	now, _ := Read(d.Host)
	if err := after.breaksCRI(now, relied); err != nil {
		return err
	}
	return claimRegistries(d, after)
}

// refuseIdleKeys refuses a new state whose keys would have no effect, and marks any other as unmet.
func refuseIdleKeys(ctx context.Context, d *draft.Draft, before, after Config, keys []v1alpha1.KeyState) error {
	// Unlike a key with no effect, this does harm, so a node that joins refuses it too.
	lost := after.keeps(before, keys)
	if lost != nil && d.GoesForward() {
		return lost
	}
	overridden := after.inForce(keys)
	if overridden != nil && after.canJudge(ctx, d) {
		overridden = nil // releases merge their files in different ways, so the host's own has the word
		expectKeys(d)
	}
	err := cmp.Or(overridden, after.neverRead(keys), lost)
	if err != nil && !d.IsNew() {
		d.Unmet(err.Error())
		return nil
	}
	return err
}

// readInForce is Read as the host's own containerd does it, which may be too old for some tables.
func readInForce(ctx context.Context, d *draft.Draft) (Config, error) {
	c, err := Read(d.View)
	if err != nil || len(c.imports) == 0 && c.version() > 1 && !c.mixed() {
		return c, err
	}
	c.release = c.askRelease(ctx, d)
	isOld := c.release != nil && !c.atLeast("2.0")
	return c.withoutPlugins(func(name string) bool {
		if c.version() == 1 && !c.atLeast("2.0") {
			return strings.Contains(name, ".") // containerd 1 reads only short names there
		}
		return isOld && (name == desired.CRIImagesKey[1] || name == desired.CRIRuntimeKey[1])
	}), nil
}

func claimKeys(d *draft.Draft, e *edit) error {
	keys, err := e.placed()
	if err != nil || len(keys) == 0 {
		return err
	}
	if len(e.main) == 0 && d.Exists(e.File) { // an empty file gets no seed
		keys = slices.Insert(keys, 0, keyfile.Key(e.version(), "version"))
	}
	return d.OwnKeys(e.File, keyfile.TOML, fmt.Sprintf("version = %d\n", e.version()), keys)
}

// name returns a key as messages show it, with the name that it has in the file's version.
func (c Config) name(key []string) string {
	return desired.ShortContainerdKey(keyfile.Name(keyIn(c.version(), key)))
}

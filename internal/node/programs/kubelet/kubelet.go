// Package kubelet is the kind of setting for keys of the KubeletConfiguration. It also says what
// any change of the kubelet's files needs, whichever kind made it.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/substitute"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets NodeState.Kubelet.
var Kind = draft.Kind{Claim: claim, React: react, Check: check, Probes: probes}

const (
	header     = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	dropInName = "99-zz-nodeseal.conf"
)

// defaultThresholds hold while a file has no evictionHard. Naming one there switches off the rest.
var defaultThresholds = [][2]string{
	{"imagefs.available", "15%"}, {"imagefs.inodesFree", "5%"}, {"memory.available", "100Mi"},
	{"nodefs.available", "10%"}, {"nodefs.inodesFree", "5%"},
}

func claim(ctx context.Context, d *draft.Draft) error {
	keys, err := substitute.KubeletKeys(d)
	if err != nil || len(keys) == 0 {
		return err
	}
	if err := d.Regenerated("kubelet"); err != nil {
		return err
	}
	c, err := Read(ctx, d.Machine, d.View)
	if err != nil {
		return err
	}
	// Only the first keys are refused, since a later change may be the cure for a kubelet that is down.
	areFirst := len(d.Base.State.Kubelet) == 0 && !d.GoesBack
	if _, inScript := c.Flags.Script(); inScript && areFirst && !d.Provisional() {
		return errors.New("the kubelet's ExecStart is a shell's script of more than one plain command, so its file and flags cannot be told; " +
			"start the kubelet directly, or on a running node with exec")
	}
	for _, key := range keys {
		if err := overridden(c.Flags, key); err != nil {
			return err
		}
	}
	switch {
	case c.DropInDir != "":
		return claimDropIn(d, c, keys)
	case c.File == "":
		return errors.New("the kubelet runs with neither --config nor --config-dir, so no file can configure it")
	case d.Live && !d.Exists(c.File) && !d.Provisional():
		return fmt.Errorf("the kubelet's configuration %s does not exist", c.File)
	}
	sets := func(path ...string) bool {
		return slices.ContainsFunc(keys, func(k v1alpha1.KeyState) bool {
			return len(k.Path) >= len(path) && slices.Equal(k.Path[:len(path)], path)
		})
	}
	if sets("evictionHard") && c.Doc.Get("evictionHard") == nil {
		for _, threshold := range defaultThresholds {
			if !sets("evictionHard", threshold[0]) {
				keys = append(slices.Clip(keys), keyfile.Key(threshold[1], "evictionHard", threshold[0]))
			}
		}
	}
	if err := claimPatch(ctx, d, c, keys); err != nil {
		return err
	}
	return d.OwnKeys(c.File, keyfile.YAML, header, keys)
}

func claimDropIn(d *draft.Draft, c Config, keys []v1alpha1.KeyState) error {
	name, missing := path.Join(c.DropInDir, dropInName), false
	for _, key := range keys {
		missing = missing || !c.Doc.Has(key)
		for _, later := range c.dropIns {
			if later.path > name && later.doc.Get(key.Path...) != nil && !later.doc.Has(key) {
				return fmt.Errorf("the kubelet's drop-in %s overrides %s", later.path, keyfile.Name(key.Path))
			}
		}
	}
	if !missing && !d.Host.Exists(name) {
		return nil
	}
	text, err := keyfile.YAML.Set([]byte(header), keys)
	if err != nil {
		return err
	}
	return d.Own(name, draft.File(text))
}

func react(ctx context.Context, d *draft.Draft) error {
	if len(d.Plan().Files) == 0 {
		return nil
	}
	if d.Live && managersRun(ctx, d.Machine) {
		d.Expect(managersTopic, "", "")
	}
	before, wasBroken := Read(ctx, d.Machine, d.Host)
	after, broken := Read(ctx, d.Machine, d.View)
	if broken != nil && wasBroken == nil {
		return fmt.Errorf("the kubelet could not read its configuration: %w", broken)
	}
	impact := desired.KubeletImpact(before.keysInForce(), after.keysInForce())
	cause := "kubelet " + impact.Key
	if impact.Disruption == v1alpha1.NoDisruption {
		if slices.Equal(before.Flags, after.Flags) {
			return nil
		}
		cause = "the kubelet's flags"
	}
	for _, key := range impact.Changed {
		if key != "apiVersion" && key != "kind" {
			d.NameKey(after.File, "kubelet "+key)
		}
	}
	for _, e := range expectations(before, after) {
		d.Expect(e.Topic, e.Name, e.Value)
	}
	expectVerdict(d)
	if d.IsNew() && startsPodsAlike(before, after) {
		d.Expect(samePodsTopic, "", "")
	}

	status, err := systemd.Show(ctx, d.Machine, systemd.Kubelet)
	restart := draft.Restart{Unit: systemd.Kubelet, WasRunning: status.Running()}
	for _, file := range impact.StateFiles {
		restart.Clear = append(restart.Clear, path.Join(after.rootDir(), file))
	}
	d.Need(impact.Disruption, cause)
	d.Restart(restart, cause)
	return err
}

func check(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	if err := checkThresholds(ctx, m, p); err != nil {
		return err
	}
	return checkVerdict(ctx, m, p)
}

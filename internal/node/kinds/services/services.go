// Package services is the kind of setting for how the kubelet and containerd are started: the
// lines of their units, the kubelet's flags, and the commands and scripts that go with them.
package services

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/substitute"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets NodeState.Directives and NodeState.KubeletArgs, and runs the commands of NodeState.KubeletRuns.
var Kind = draft.Kind{Claim: claim, React: react, Check: check, Actions: []*draft.Action{command}}

const (
	// kubeletDropIn must follow kubeadm's, which has an ExecStart of its own.
	kubeletDropIn = desired.UnitDir + "/kubelet.service.d/99-zz-nodeseal.conf"
	// containerdDropIn is where BKE puts the same lines.
	containerdDropIn = desired.UnitDir + "/containerd.service.d/10-override.conf"
)

func claim(ctx context.Context, d *draft.Draft) error {
	lines, err := wanted(d, systemd.Containerd)
	if err == nil {
		err = claimDropIn(d, systemd.Containerd, containerdDropIn, lines)
	}
	if err == nil {
		lines, err = wanted(d, systemd.Kubelet)
	}
	if err == nil {
		lines, err = withFlags(ctx, d, lines)
	}
	if err == nil {
		err = claimDropIn(d, systemd.Kubelet, kubeletDropIn, lines)
	}
	if err != nil {
		return err
	}
	return claimCommands(d)
}

// wanted returns a unit's directives as they stand in a file, less those whose values are not known yet.
func wanted(d *draft.Draft, unit string) (lines []v1alpha1.DirectiveState, _ error) {
	for _, directive := range d.Want.Directives {
		if directive.Unit != unit {
			continue
		}
		var values []string
		for _, text := range directive.Values {
			known, err := true, error(nil)
			if unit == systemd.Kubelet {
				text, known, err = substitute.Line(d, unit+" "+directive.Name, text, desired.QuoteFor(directive.Name))
			}
			if err != nil {
				return nil, err
			} else if known {
				values = append(values, escapePercent(text))
			}
		}
		if len(values) == len(directive.Values) {
			directive.Values = values
			lines = append(lines, directive)
		}
	}
	return lines, nil
}

// claimDropIn writes nothing if the host's own files say it all. It keeps what they have at name.
func claimDropIn(d *draft.Draft, unit, name string, lines []v1alpha1.DirectiveState) error {
	if len(lines) == 0 {
		return nil
	}
	if err := d.Regenerated(unit); err != nil {
		return err
	}
	gone := systemd.Gone(d.View, unit)
	if gone && d.Live && !d.Provisional() {
		return fmt.Errorf("the host has no %s to configure", unit)
	}
	if err := claimLinks(d, unit, lines); err != nil {
		return err
	}
	lines = slices.DeleteFunc(slices.Clone(lines), func(l v1alpha1.DirectiveState) bool { return l.Section == "Install" })
	if firstMissing(d.View, unit, lines) == "" {
		return nil
	}
	theirs, _ := d.ReadFile(name) // Own reports what cannot be read
	text, err := dropIn(string(theirs), lines, systemd.Options(d.View, unit))
	if err != nil {
		return fmt.Errorf("%s: %w", unit, err)
	}
	if err := d.Own(name, draft.File([]byte(text))); err != nil {
		return err
	}
	if missing := firstMissing(d.View, unit, lines); missing != "" && !gone {
		return fmt.Errorf("a drop-in that sorts after %s overrides %s; \"systemctl cat %s\" shows it", name, missing, unit)
	}
	return nil
}

// claimLinks does what "systemctl enable" would for the lines of [Install].
func claimLinks(d *draft.Draft, unit string, lines []v1alpha1.DirectiveState) error {
	dir := slices.IndexFunc(desired.UnitDirs, func(dir string) bool { return d.Exists(path.Join(dir, unit)) })
	for _, l := range lines {
		if l.Section != "Install" {
			continue
		}
		suffix := map[string]string{"WantedBy": ".wants", "RequiredBy": ".requires"}[l.Name]
		for _, by := range l.Values {
			link := path.Join(desired.UnitDir, by+suffix, unit)
			if e, err := d.Lstat(link); err != nil {
				return err
			} else if dir < 0 && !d.Live {
				d.LeaveOut("%s, since there is no %s", link, unit)
			} else if dir >= 0 && e.Type == hostfs.Absent {
				if err := d.Own(link, draft.Link(path.Join(desired.UnitDirs[dir], unit))); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// react leaves the restarts to the kind for units, which sees the drop-ins change.
func react(_ context.Context, d *draft.Draft) error {
	if !d.IsNew() || d.Provisional() {
		return nil
	}
	if d.Changed(containerdDropIn) {
		expectVerdict(d, systemd.Containerd)
	}
	if d.Changed(kubeletDropIn) {
		expectVerdict(d, systemd.Kubelet)
	}
	return nil
}

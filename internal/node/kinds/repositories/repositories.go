// Package repositories is the kind of setting for the sources of apt and dnf. Each is a file, with
// another for its key.
package repositories

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/packages"
)

// Kind sets NodeState.Repositories.
var Kind = draft.Kind{Claim: claim, React: dropKeys, Probes: probes, Actions: []*draft.Action{keyAction}}

// A layout is how a package system keeps repositories. Its paths have a verb for the name.
type layout struct {
	source, key string
	text        func(r v1alpha1.Repository, keyFile string) (string, error)
}

const aptSources = "/etc/apt/sources.list.d/"

var layouts = map[packages.System]layout{
	packages.Apt: {aptSources + "nodeseal-%s.sources", "/etc/apt/keyrings/nodeseal-%s.asc", deb822},
	packages.DNF: {"/etc/yum.repos.d/nodeseal-%s.repo", "/etc/pki/rpm-gpg/nodeseal-%s.asc", repoFile},
}

func claim(ctx context.Context, d *draft.Draft) error {
	if len(d.Want.Repositories)+len(d.Base.State.Repositories) == 0 {
		return nil
	}
	l, known := layouts[packages.SystemOf(d.FS.Exists)]
	for _, r := range d.Want.Repositories {
		var err error
		switch {
		case known:
			err = l.own(d, r)
		case d.Live:
			err = packages.ErrNoSystem
		default:
			d.LeaveOut("repository %s: %v", r.Name, packages.ErrNoSystem)
		}
		if err != nil {
			return fmt.Errorf("repository %s: %w", r.Name, err)
		}
	}
	if known {
		// One that goes must be gone before a package looks for the version that it had.
		for _, r := range slices.Concat(d.Want.Repositories, d.Base.State.Repositories) {
			d.PutFirst(fmt.Sprintf(l.source, r.Name))
			d.PutFirst(fmt.Sprintf(l.key, r.Name))
		}
	}
	if tracksKeys(d) {
		return noteKeys(ctx, d)
	}
	return nil
}

func (l layout) own(d *draft.Draft, r v1alpha1.Repository) error {
	keyFile := ""
	if r.Key != "" {
		keyFile = fmt.Sprintf(l.key, r.Name)
		key := draft.File([]byte(r.Key))
		key.Mode = 0o644 // apt checks signatures as a user of its own
		if err := d.Own(keyFile, key); err != nil {
			return err
		}
	}
	text, err := l.text(r, keyFile)
	if err != nil {
		return err
	}
	return d.Own(fmt.Sprintf(l.source, r.Name), draft.File([]byte("# Written by Nodeseal.\n"+text)))
}

func deb822(r v1alpha1.Repository, keyFile string) (string, error) {
	suites, components := desired.AptSuites(r)
	text := fmt.Sprintf("Types: deb\nURIs: %s\nSuites: %s\n", r.URL, suites)
	if components != "" {
		text += "Components: " + components + "\n"
	}
	if keyFile != "" {
		text += "Signed-By: " + keyFile + "\n"
	}
	return text, nil
}

func repoFile(r v1alpha1.Repository, keyFile string) (string, error) {
	if len(r.Suites) > 0 {
		return "", fmt.Errorf("suites are apt's, and the host has %s; select its nodes by label", packages.DNF)
	}
	text := fmt.Sprintf("[nodeseal-%s]\nname=%[1]s\nbaseurl=%s\nenabled=1\ngpgcheck=1\n", r.Name, r.URL)
	if keyFile != "" {
		text += "gpgkey=file://" + keyFile + "\n"
	}
	return text, nil
}

// probes asks apt, with no network, to read its sources. It reads none at all once two of them
// give one repository different keys.
func probes(m *draft.Machine, t draft.Trial) []draft.Probe {
	if !slices.ContainsFunc(t.Plan.Files, func(f draft.FileChange) bool { return strings.HasPrefix(f.Path, aptSources) }) {
		return nil
	}
	return []draft.Probe{{Name: "apt sources", Check: func(ctx context.Context) error {
		if err := packages.ReadSources(ctx, m); err != nil {
			return draft.Hopeless{Err: err}
		}
		return nil
	}}}
}

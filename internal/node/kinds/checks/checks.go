// Package checks is the kind of setting for the health checks that users write.
package checks

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// Kind runs NodeState.Checks.
var Kind = draft.Kind{Claim: claim, Probes: probes}

// newCheck is the topic of checks that must pass whatever they did before. An old one that was
// failing already cannot block a change, which may be its cure or a revert.
const newCheck = "new check"

// formerTopic notes, by name, what a check was before it was last changed.
const formerTopic = "former check"

func claim(_ context.Context, d *draft.Draft) error {
	for _, c := range d.Want.Checks {
		if !d.Live {
			d.LeaveOut("check %s", c.Name)
			continue
		}
		i := slices.IndexFunc(d.Base.State.Checks, func(old v1alpha1.CheckState) bool { return old.Name == c.Name })
		if i < 0 {
			d.Expect(newCheck, c.Name, "")
			continue
		}
		old, former := d.Base.State.Checks[i], draft.Recall[v1alpha1.CheckState](d.Noted(formerTopic), c.Name)
		// One that returns to what it was is not new, or it could bar the way back from its own failure.
		if c != old && c != former {
			d.Expect(newCheck, c.Name, "")
		}
		if c != old {
			former = old
		}
		if former.Name != "" {
			d.Plan().Remember(formerTopic, c.Name, former)
		}
	}
	return nil
}

// ProbeName is the name of a check's probe.
func ProbeName(c v1alpha1.CheckState) string { return "check " + c.Name }

func probes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	for _, c := range t.State.Checks {
		all = append(all, draft.Probe{
			Name:     ProbeName(c),
			Required: t.Changed && slices.Contains(t.Plan.Expectations, draft.Expectation{Topic: newCheck, Name: c.Name}),
			Timeout:  c.Timeout.Or(desired.DefaultCheckTimeout),
			Last:     true,
			Check:    func(ctx context.Context) error { return Run(ctx, m, c) },
		})
	}
	return all
}

// Run runs a check once.
func Run(ctx context.Context, m *draft.Machine, c v1alpha1.CheckState) (err error) {
	if c.HTTP != "" {
		err = reach.GetTrusting(ctx, c.HTTP, roots(m, c.HTTP))
	} else {
		_, err = m.Run(ctx, "sh", "-c", c.Command)
	}
	if err != nil {
		return fmt.Errorf("check %s fails: %w", c.Name, err)
	}
	return nil
}

// bundles are where Debian, Red Hat, SUSE and Alpine keep the CAs that the host trusts.
var bundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// roots returns the host's CAs, which are not those of the agent's image. Nil stands for this process's own.
func roots(m *draft.Machine, url string) *x509.CertPool {
	if !strings.HasPrefix(url, "https:") {
		return nil
	}
	for _, name := range bundles {
		pool := x509.NewCertPool()
		if text, _ := m.FS.ReadFile(name); pool.AppendCertsFromPEM(text) {
			return pool
		}
	}
	return nil
}

// Package kubecerts is the kind of setting that has kubeadm renew its certificates when they are due.
package kubecerts

import (
	"context"
	"path"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
)

// Kind carries out NodeState.KubeCerts. It must react after staticpods.Kind.
var Kind = draft.Kind{React: react, Probes: probes, Actions: []*draft.Action{renew}}

// The note of when the last renewal was.
const (
	topic       = "kubecerts"
	renewedNote = "renewed"
)

// dueAt returns when to renew a certificate. After a renewal, half of what it gained must pass before
// the next, or a margin longer than the lifetime would renew without end. The certificate's own
// NotBefore cannot tell its age: older kubeadms copy that of the CA.
func dueAt(expires time.Time, margin time.Duration, renewed time.Time) time.Time {
	due := expires.Add(-margin)
	if halfway := renewed.Add(expires.Sub(renewed) / 2); !renewed.IsZero() && halfway.After(due) && halfway.Before(expires) {
		return halfway
	}
	return due
}

func react(ctx context.Context, d *draft.Draft) error {
	if d.Want.KubeCerts == nil {
		return nil
	}
	renewed, err := time.Parse(time.RFC3339, d.Noted(topic)[renewedNote])
	if err == nil {
		d.Note(topic, renewedNote, renewed.Format(time.RFC3339))
	}
	components := map[string]staticpods.Component{}
	for _, name := range desired.Components {
		if c, err := staticpods.Find(ctx, d, name); err != nil {
			d.Warn("certificates are not renewed: %v", err)
			return nil
		} else if c.Pod != nil {
			components[name] = c
		}
	}
	if len(components) == 0 {
		return nil
	}
	margin, dir := d.Want.KubeCerts.RenewBefore.Or(0), certificatesDir(components)
	renewable, first := survey(d, dir, margin)
	if len(renewable) == 0 || !reached(d, dueAt(first, margin, renewed)) {
		return nil
	}
	name := "kubeadm's certificates (the first expires on " + first.Format(time.DateOnly) + ")"
	switch p := d.Plan(); {
	case d.Live && !d.Has("kubeadm"):
		d.Warn("%s are due, but the host has no kubeadm", name)
	case d.Live && (staticpods.Changed(p) || p.Needs == v1alpha1.Reboot || !p.Empty() && desired.Digest(d.Want) != desired.Digest(d.Base.State)):
		// Neither should be undone for the other's failure, and kubeadm reads its settings from the API server.
		d.Warn("%s are due, and will be renewed after the other changes", name)
	default:
		return plan(ctx, d, name, renewal{Dir: dir, Certificates: renewable}, components)
	}
	return nil
}

// reached reports whether a time has come, and otherwise has the host planned again when it does.
func reached(d *draft.Draft, t time.Time) bool {
	if time.Now().Before(t) {
		d.Until(t)
		return false
	}
	return true
}

// certificatesDir finds kubeadm's folder by flags that people have no reason to change.
func certificatesDir(components map[string]staticpods.Component) string {
	if file := components[staticpods.APIServer].Flag("kubelet-client-certificate"); path.IsAbs(file) {
		return path.Dir(file)
	}
	if file := components[staticpods.Etcd].Flag("peer-cert-file"); path.IsAbs(file) {
		return path.Dir(path.Dir(file))
	}
	return path.Join(staticpods.KubernetesDir, "pki")
}

// survey returns the certificates that kubeadm can renew here, and when the first of them expires.
// It warns of the rest once they are within the margin.
func survey(d *draft.Draft, dir string, margin time.Duration) (renewable []certificate, first time.Time) {
	var foreign, authorities []string
	for _, c := range known(dir) {
		cert, err := read(d.View, c.File)
		if err != nil {
			d.Warn("a certificate is not renewed: %v", err)
		}
		if cert == nil {
			continue
		}
		ca, _ := read(d.View, c.ca+".crt") // without it, the certificate is another's to renew
		if ca == nil || !d.Exists(c.ca+".key") || cert.CheckSignatureFrom(ca) != nil || setByFiles(d, c) {
			if reached(d, cert.NotAfter.Add(-margin)) {
				foreign = append(foreign, c.Name+" on "+cert.NotAfter.Format(time.DateOnly))
			}
			continue
		}
		if !slices.Contains(authorities, c.ca) && reached(d, ca.NotAfter.Add(-margin)) {
			authorities = append(authorities, c.ca)
			d.Warn("the CA %s.crt expires on %s, and kubeadm renews no CA", c.ca, ca.NotAfter.Format(time.DateOnly))
		}
		if renewable = append(renewable, c); first.IsZero() || cert.NotAfter.Before(first) {
			first = cert.NotAfter
		}
	}
	if len(foreign) > 0 {
		d.Warn("certificates of an external CA, or set by files, expire and must be renewed by hand: %s", d.Few("the certificates to renew by hand", foreign))
	}
	return renewable, first
}

// setByFiles reports whether the revision gives a certificate's content, and so would undo a renewal.
func setByFiles(d *draft.Draft, c certificate) bool {
	return slices.ContainsFunc(c.files(), func(file string) bool {
		resolved, _ := d.Resolve(file)
		_, owned := d.Plan().Owned.Paths[resolved]
		return owned
	})
}

func plan(ctx context.Context, d *draft.Draft, name string, r renewal, components map[string]staticpods.Component) error {
	for _, component := range desired.Components {
		if !slices.ContainsFunc(r.Certificates, func(c certificate) bool { return c.user == component }) {
			continue
		}
		c := components[component]
		pod, err := staticpods.ExpectRestart(ctx, d, c)
		if err != nil {
			return err
		} else if pod == nil {
			continue
		}
		r.Pods = append(r.Pods, *pod)
		for _, cert := range r.Certificates {
			if slices.Contains([]string{c.Flag("tls-cert-file"), c.Flag("cert-file")}, cert.File) && c.Address() != "" {
				d.Expect(servedTopic, c.Address(), cert.File)
			}
		}
	}
	if err := r.backUp(d); err != nil {
		return err
	}
	d.Note(topic, renewedNote, time.Now().UTC().Format(time.RFC3339))
	return d.Step(renew, draft.Step{Verb: "renew", Name: name, Lasting: true}, r, v1alpha1.Restart)
}

// Package certificates is the kind of setting for the system's trust store. It lays the ground for
// packages, whose repository may need one of its certificates.
package certificates

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets NodeState.Certificates.
var Kind = draft.Kind{Claim: claim, React: react, Actions: []*draft.Action{fetchAction, rebuildAction}}

// topic holds, by source, what has been fetched.
const topic = "fetched certificates"

var (
	fetchAction   = &draft.Action{Name: topic, Stage: draft.Ground, Do: draft.With(fetchToStore), Rehearse: draft.Dry(fetchAhead)}
	rebuildAction = &draft.Action{
		Name: "trust store", Stage: draft.Ground, Do: draft.With(rebuild), Undo: draft.With(rebuildAsBefore),
		Brings: draft.Brings{Trust: true},
	}
)

// A store is a folder of certificates, and the program that makes a bundle of them.
type store struct {
	anchors, bundle, program string
	// add is the program's argument when certificates only come, and remove when some go.
	add, remove []string
}

var stores = []store{
	{"/usr/local/share/ca-certificates", "/etc/ssl/certs/ca-certificates.crt", "update-ca-certificates", nil, []string{"--fresh"}},
	{"/etc/pki/ca-trust/source/anchors", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "update-ca-trust", []string{"extract"}, []string{"extract"}},
}

var errNoStore = errors.New("the host has no trust store of Debian's or Red Hat's kind; it needs the package ca-certificates")

func storeOf(m *draft.Machine) (store, error) {
	for _, s := range stores {
		if m.Has(s.program) || !m.Live && m.FS.Exists(s.anchors) {
			return s, nil
		}
	}
	return store{}, errNoStore
}

func (s store) file(c v1alpha1.CertificateState) string { return path.Join(s.anchors, c.Name) }

func source(c v1alpha1.CertificateState) string { return strings.TrimSpace(c.URL + " " + c.SHA256) }

// unfetched is what a file holds between the first plan's writing and its fetch. Claiming it puts
// the file's original in the journal.
func unfetched(c v1alpha1.CertificateState) string { return "# To be fetched from " + source(c) + "\n" }

func claim(ctx context.Context, d *draft.Draft) error {
	if len(d.Want.Certificates)+len(d.Base.State.Certificates) == 0 {
		return nil
	}
	s, err := storeOf(d.Machine)
	if err != nil {
		for _, c := range d.Want.Certificates {
			if !d.Live {
				d.LeaveOut("certificate %s: the folder has no trust store", c.Name)
			}
		}
		return nil // only react knows whether packages are about to bring one
	}
	// What a pin gave stays known, since a revert may come when the server has only its successor.
	for from, text := range d.Noted(topic) {
		if _, _, pinned := strings.Cut(from, " "); pinned {
			d.Note(topic, from, text)
		}
	}
	d.PutFirst(s.anchors)
	for _, c := range d.Want.Certificates {
		if err := s.own(ctx, d, c); err != nil {
			return err
		}
	}
	// The step is asked for now, and not in react, to come before those of packages.
	work := s.work(d)
	if len(work.Trust) == 0 && !work.Removes {
		return nil
	}
	return d.Step(rebuildAction, draft.Step{Verb: "rebuild", Name: "the trust store"}, work, v1alpha1.Restart)
}

func (s store) own(ctx context.Context, d *draft.Draft, c v1alpha1.CertificateState) (err error) {
	if c.Absent {
		return d.Own(s.file(c), hostfs.Entry{})
	}
	text := c.PEM
	if c.URL != "" {
		text = s.fetched(d, c)
	}
	switch {
	case text != "":
	case d.Live:
		text, err = unfetched(c), d.Step(fetchAction, draft.Step{Verb: "fetch", Name: "certificate " + c.Name}, c, v1alpha1.Restart)
	case c.SHA256 == "":
		d.LeaveOut("certificate %s: %s has no sha256", c.Name, c.URL)
		return nil
	default:
		text, err = fetch(ctx, c, nil)
	}
	if err != nil {
		return err
	}
	if c.URL != "" && text != unfetched(c) {
		d.Note(topic, source(c), text)
	}
	file := draft.File([]byte(text))
	file.Mode = 0o644
	return d.Own(s.file(c), file)
}

// fetched returns what a certificate's URL gives, if that is known without asking it.
func (s store) fetched(d *draft.Draft, c v1alpha1.CertificateState) string {
	if text := d.Noted(topic)[source(c)]; text != "" || c.SHA256 == "" {
		return text
	}
	have, _ := d.Host.ReadFile(s.file(c))
	certs, err := desired.ParseCertificates(have)
	pinned := err == nil && (sum(have) == c.SHA256 || len(certs) == 1 && desired.Fingerprint(certs[0]) == c.SHA256)
	// A folder keeps no notes.
	if pinned || err == nil && !d.Live && slices.Contains(d.Base.State.Certificates, c) {
		return string(have)
	}
	return ""
}

// A work is one rebuilding of the bundle.
type work struct {
	// Trust lists the files whose certificates it must bring in.
	Trust   []string `json:"trust,omitempty"`
	Removes bool     `json:"removes,omitempty"`
}

func (s store) work(d *draft.Draft) (w work) {
	bundle, _ := d.Host.ReadFile(s.bundle)
	for _, c := range slices.Concat(d.Want.Certificates, d.Base.State.Certificates) {
		before, _ := d.Host.ReadFile(s.file(c))
		after, _ := d.ReadFile(s.file(c))
		changed := !bytes.Equal(before, after)
		w.Removes = w.Removes || changed && len(before) > 0
		wanted := !c.Absent && slices.Contains(d.Want.Certificates, c)
		if wanted && (changed || untrusted(bundle, after) != "") && !slices.Contains(w.Trust, s.file(c)) {
			w.Trust = append(w.Trust, s.file(c))
		}
	}
	return w
}

// untrusted returns the subject of a certificate in file that the bundle lacks, or "".
func untrusted(bundle, file []byte) string {
	certs, _ := desired.ParseCertificates(file)
	joined := strings.Join(strings.Fields(string(bundle)), "")
	for _, cert := range certs {
		if !strings.Contains(joined, base64.StdEncoding.EncodeToString(cert.Raw)) {
			return fmt.Sprintf("%q", cert.Subject)
		}
	}
	return ""
}

// react restarts containerd, which reads the bundle once. A fetch that finds what the host has
// restarts nothing, so that waits for the second plan.
func react(ctx context.Context, d *draft.Draft) error {
	if len(d.Want.Certificates)+len(d.Base.State.Certificates) == 0 {
		return nil
	}
	s, err := storeOf(d.Machine)
	if err != nil {
		if !d.Live || len(d.Want.Certificates) == 0 || d.Provisional() && len(d.Want.Packages) > 0 {
			return nil // in the last case, the next plan may find a store
		}
		return fmt.Errorf("certificate %s: %w", d.Want.Certificates[0].Name, err)
	}
	if !d.Grounded() && slices.ContainsFunc(d.Plan().Steps, func(s draft.Step) bool { return s.Action == topic }) {
		return nil
	}
	if w := s.work(d); len(w.Trust) == 0 && !w.Removes {
		return nil
	}
	status, err := systemd.Show(ctx, d.Machine, systemd.Containerd)
	if err == nil && (!d.Live || status.Running()) {
		d.Restart(draft.Restart{Unit: systemd.Containerd, WasRunning: true}, "the trust store")
	}
	return err
}

func fetchAhead(ctx context.Context, m *draft.Machine, r *draft.Rehearsal, c v1alpha1.CertificateState) error {
	s, err := storeOf(m)
	if err != nil {
		return err
	}
	bundle, _ := m.FS.ReadFile(s.bundle)
	text, err := fetch(ctx, c, bundle)
	if err == nil {
		r.Keep(topic, source(c), text)
	}
	return err
}

func fetchToStore(ctx context.Context, m *draft.Machine, p *draft.Plan, c v1alpha1.CertificateState) error {
	s, err := storeOf(m)
	if err != nil {
		return err
	}
	bundle, _ := m.FS.ReadFile(s.bundle)
	text, err := fetch(ctx, c, bundle)
	if err != nil {
		return err
	}
	p.Note(topic, source(c), text)
	file, err := m.FS.Resolve(s.file(c))
	if err != nil {
		return err
	}
	return m.FS.Write(file, 0o644, strings.NewReader(text))
}

func rebuild(ctx context.Context, m *draft.Machine, _ *draft.Plan, w work) error {
	s, err := storeOf(m)
	if err != nil {
		return err
	}
	args := s.add
	if w.Removes {
		args = s.remove
	}
	if _, err := m.Run(ctx, s.program, args...); err != nil {
		return fmt.Errorf("%s: %w", s.program, err)
	}
	bundle, err := m.FS.ReadFile(s.bundle)
	for _, name := range w.Trust {
		file, _ := m.FS.ReadFile(name)
		if subject := untrusted(bundle, file); subject != "" {
			return fmt.Errorf("%s left %s of %s out of %s; it may not be a CA", s.program, subject, path.Base(name), s.bundle)
		}
	}
	return err
}

func rebuildAsBefore(ctx context.Context, m *draft.Machine, p *draft.Plan, _ work) error {
	return rebuild(ctx, m, p, work{Removes: true})
}

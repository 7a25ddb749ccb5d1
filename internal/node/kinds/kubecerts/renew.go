package kubecerts

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// renew includes the restarts, which on the way back must also follow the files.
var renew = &draft.Action{Name: "renew certificates", Stage: draft.AfterRestarts, Do: draft.With(do), Undo: draft.With(undo)}

type renewal struct {
	Dir          string           `json:"dir"`
	Certificates []certificate    `json:"certificates"`
	Pods         []staticpods.Pod `json:"pods"`
	// Old holds the files by resolved path. Kubeadm writes a key and its certificate one after the other.
	Old map[string]hostfs.Entry `json:"old"`
}

func (r *renewal) backUp(d *draft.Draft) error {
	r.Old = map[string]hostfs.Entry{}
	for _, c := range r.Certificates {
		for _, file := range c.files() {
			resolved, err := d.Resolve(file)
			if err == nil {
				r.Old[resolved], err = d.FS.Read(resolved)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func do(ctx context.Context, m *draft.Machine, _ *draft.Plan, r renewal) error {
	for _, c := range r.Certificates {
		old, err := read(m.Disk(), c.File)
		if err != nil {
			return err
		}
		if _, err := m.Run(ctx, "kubeadm", "certs", "renew", c.Name, "--cert-dir="+r.Dir); err != nil {
			return fmt.Errorf("kubeadm certs renew %s: %w", c.Name, err)
		}
		// Kubeadm succeeds also where it finds nothing to renew.
		if cert, err := read(m.Disk(), c.File); err != nil {
			return err
		} else if cert == nil || cert.Equal(old) {
			return fmt.Errorf("kubeadm certs renew %s left %s as it was", c.Name, c.File)
		}
	}
	return r.restart(ctx, m)
}

func undo(ctx context.Context, m *draft.Machine, _ *draft.Plan, r renewal) (err error) {
	for file, entry := range r.Old {
		err = errors.Join(err, m.FS.Put(file, entry))
	}
	return errors.Join(err, r.restart(ctx, m))
}

func (r renewal) restart(ctx context.Context, m *draft.Machine) error {
	for _, pod := range r.Pods {
		if err := pod.Restart(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// servedTopic has an address, and the file of the certificate that is served there.
const servedTopic = "served certificate"

func probes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	for _, e := range t.Plan.Expected(servedTopic) {
		all = append(all, draft.Probe{Name: "certificate at " + e.Name, Required: t.Changed, Timeout: staticpods.Timeout, Check: func(ctx context.Context) error {
			want, err := read(m.Disk(), e.Value)
			if err != nil {
				return err
			}
			have, err := served(ctx, e.Name)
			if have == nil {
				return fmt.Errorf("ask %s for its certificate: %w", e.Name, err)
			} else if !have.Equal(want) {
				return fmt.Errorf("%s does not serve the certificate in %s", e.Name, e.Value)
			}
			return nil
		}})
	}
	return all
}

// served returns a server's certificate, even if the server then refuses a client that has none.
func served(ctx context.Context, address string) (cert *x509.Certificate, err error) {
	conn, err := reach.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		cert = s.PeerCertificates[0]
		return nil
	}}).HandshakeContext(ctx)
	return cert, err
}

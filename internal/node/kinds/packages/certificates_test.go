package packages_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"os"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestACertificateComesWithThePackageThatBringsTheTrustStore(t *testing.T) {
	const anchor, bundle = "/etc/pki/ca-trust/source/anchors/a.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
	h, containerd := newDNF(t, "5"), &hosttest.Unit{Active: true}
	h.Units["containerd.service"] = containerd
	h.scriptlets = func() { // here the store is part of the package tool
		if h.have["tool"] == "" {
			h.Must(os.RemoveAll(h.At("/usr/bin/update-ca-trust")))
			return
		}
		h.Install("update-ca-trust", func(...string) (string, error) {
			h.Write(bundle, h.Read(anchor))
			return "", nil
		})
	}
	public, private, _ := ed25519.GenerateKey(nil)
	der, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), public, private)
	h.Must(err)
	ca := desired.EncodeCertificates([]*x509.Certificate{{Raw: der}})
	with := func(packages ...pkg) v1alpha1.NodeState {
		s := state(packages...)
		s.Certificates = []v1alpha1.CertificateState{{Name: "a.crt", PEM: ca}}
		return s
	}

	const lack = "it needs the package ca-certificates"
	h.fails(with(), transaction.Refused, lack)
	h.fails(with(pkg{Name: "socat"}), transaction.Refused, lack)
	h.fails(with(pkg{Name: "socat", Version: "2.0"}), transaction.RolledBack, lack)

	bad := with(pkg{Name: "tool"})
	bad.Files = []v1alpha1.FileState{{Path: "/a", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Command: "false"}}}
	if h.fails(bad, transaction.RolledBack, "the command of"); h.Read(anchor)+h.Read(bundle)+h.have["tool"] != "" {
		t.Errorf("a rollback left the packages %v and the bundle %q", h.have, h.Read(bundle))
	}

	if h.Apply(with(pkg{Name: "tool"})); !strings.Contains(h.Read(bundle), ca) || containerd.Starts != 1 {
		t.Errorf("%d restarts, and the bundle is %q", containerd.Starts, h.Read(bundle))
	}
	if h.Apply(state()); h.Read(anchor)+h.Read(bundle)+h.have["tool"] != "" || containerd.Starts != 2 {
		t.Errorf("%d restarts; a revert left the packages %v and the bundle %q", containerd.Starts, h.have, h.Read(bundle))
	}
}

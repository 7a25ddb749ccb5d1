package kubecerts

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/staticpods"
	"github.com/nodeseal/nodeseal/internal/node/system/kubeconfig"
)

// A certificate is one of those that "kubeadm certs renew" knows.
type certificate struct {
	// Name is kubeadm's name for it.
	Name string `json:"name"`
	// File holds it. That of a certificate in a kubeconfig ends in ".conf".
	File string `json:"file"`

	// ca is its authority's path less ".crt", and user the component that reads it, if one does.
	ca, user string
}

func known(dir string) []certificate {
	const api, etcd = staticpods.APIServer, staticpods.Etcd
	file := func(name, base, ca, user string) certificate {
		return certificate{Name: name, File: path.Join(dir, base+".crt"), ca: path.Join(dir, ca), user: user}
	}
	kubeconfig := func(name, user string) certificate {
		return certificate{Name: name, File: path.Join(staticpods.KubernetesDir, name), ca: path.Join(dir, "ca"), user: user}
	}
	return []certificate{
		file("apiserver", "apiserver", "ca", api),
		file("apiserver-kubelet-client", "apiserver-kubelet-client", "ca", api),
		file("apiserver-etcd-client", "apiserver-etcd-client", "etcd/ca", api),
		file("front-proxy-client", "front-proxy-client", "front-proxy-ca", api),
		file("etcd-server", "etcd/server", "etcd/ca", etcd),
		file("etcd-peer", "etcd/peer", "etcd/ca", etcd),
		file("etcd-healthcheck-client", "etcd/healthcheck-client", "etcd/ca", ""),
		kubeconfig("controller-manager.conf", "kube-controller-manager"),
		kubeconfig("scheduler.conf", "kube-scheduler"),
		kubeconfig("super-admin.conf", ""),
		kubeconfig("admin.conf", ""), // last, since kubeadm connects with it
	}
}

// files returns what a renewal rewrites.
func (c certificate) files() []string {
	if base, ok := strings.CutSuffix(c.File, ".crt"); ok {
		return []string{c.File, base + ".key"}
	}
	return []string{c.File}
}

// read returns the first certificate in a PEM file or a kubeconfig, and nil if the host has none there.
func read(v draft.View, file string) (*x509.Certificate, error) {
	text, err := v.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if path.Ext(file) == ".conf" {
		_, user, err := kubeconfig.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		} else if text = user.ClientCertificateData; len(text) == 0 {
			return nil, nil
		}
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, fmt.Errorf("%s holds no certificate", file)
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return cert, nil
}

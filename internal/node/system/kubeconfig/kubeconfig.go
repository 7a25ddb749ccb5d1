// Package kubeconfig reads the credentials of a host's own clients of the API server.
package kubeconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"

	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// Parse returns the cluster and the user of a kubeconfig's current context. Its error holds none of the text.
func Parse(text []byte) (clientcmd.Cluster, clientcmd.AuthInfo, error) {
	var c clientcmd.Config
	if yaml.Unmarshal(text, &c) == nil {
		for _, current := range c.Contexts {
			cluster := slices.IndexFunc(c.Clusters, func(n clientcmd.NamedCluster) bool { return n.Name == current.Context.Cluster })
			user := slices.IndexFunc(c.AuthInfos, func(n clientcmd.NamedAuthInfo) bool { return n.Name == current.Context.AuthInfo })
			if current.Name == c.CurrentContext && cluster >= 0 && user >= 0 {
				return c.Clusters[cluster].Cluster, c.AuthInfos[user].AuthInfo, nil
			}
		}
	}
	return clientcmd.Cluster{}, clientcmd.AuthInfo{}, errors.New("not a kubeconfig with a current context")
}

// TLS returns how a kubeconfig's user connects, which includes the name that it expects of the server.
func TLS(disk draft.View, kubeconfig string) (*tls.Config, error) {
	text, err := disk.ReadFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster, user, err := Parse(text)
	server, urlErr := url.Parse(cluster.Server)
	if err = cmp.Or(err, urlErr); err != nil {
		return nil, fmt.Errorf("%s: %w", kubeconfig, err)
	}
	orFile := func(data []byte, file string) []byte {
		if len(data) == 0 && file != "" {
			data, _ = disk.ReadFile(file) // what is missing fails below
		}
		return data
	}
	pair, err := tls.X509KeyPair(orFile(user.ClientCertificateData, user.ClientCertificate), orFile(user.ClientKeyData, user.ClientKey))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kubeconfig, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool(), ServerName: cmp.Or(cluster.TLSServerName, server.Hostname())}
	config.RootCAs.AppendCertsFromPEM(orFile(cluster.CertificateAuthorityData, cluster.CertificateAuthority))
	return config, nil
}

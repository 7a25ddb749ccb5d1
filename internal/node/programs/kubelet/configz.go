package kubelet

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/kubeconfig"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// configzTimeout is short, since a kubelet that has to ask an API server which is down keeps trying for long.
const configzTimeout = 3 * time.Second

// configz returns the configuration that the running kubelet serves, or nil if it will not tell.
//
// It is asked with the node's own certificate. With AlwaysAllow that is enough. With Webhook the kubelet
// asks the API server, where Nodeseal's manifests let nodes get nodes/configz and no more.
func (c Config) configz(ctx context.Context, m *draft.Machine) (keyfile.Doc, error) {
	if c.Setting("enableServer") == "false" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, configzTimeout)
	defer cancel()
	address := c.Setting("address")
	if ip := net.ParseIP(address); ip == nil || ip.IsUnspecified() {
		address = "127.0.0.1"
	}
	port := c.Setting("port")
	if port == "" || port == "0" {
		port = "10250"
	}
	url := "https://" + net.JoinHostPort(address, port) + "/configz"
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	// A kubelet's certificate is mostly signed by itself. The address is the host's own, and the request holds no token.
	config := &tls.Config{InsecureSkipVerify: true, Certificates: c.clientCertificates(m.Disk())}
	conn, err := reach.Dial(ctx, "tcp", req.URL.Host)
	if err != nil {
		return nil, fmt.Errorf("the kubelet does not answer: %w", err)
	}
	defer conn.Close()
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	return served(&http.Transport{DialContext: dial, DisableKeepAlives: true, TLSClientConfig: config}, req), nil
}

// served returns nil for any failure. A kubelet that listens and does not tell waits for its certificate or for the
// API server, or does not let the node in, and none of those says anything against its settings.
func served(transport *http.Transport, req *http.Request) keyfile.Doc {
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	var answer struct {
		Config keyfile.Doc `json:"kubeletconfig"`
	}
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&answer) != nil || len(answer.Config) == 0 {
		return nil
	}
	return answer.Config
}

// clientCertificates returns that of the kubelet's kubeconfig, or else the one that it has been issued, or none.
func (c Config) clientCertificates(v draft.View) []tls.Certificate {
	file, _ := c.Flags.Flag("--kubeconfig")
	if client, err := kubeconfig.TLS(v, file); err == nil {
		return client.Certificates
	}
	dir, _ := c.Flags.Flag("--cert-dir")
	pem, _ := v.ReadFile(path.Join(cmp.Or(dir, "/var/lib/kubelet/pki"), "kubelet-client-current.pem")) // a missing one is no pair
	if pair, err := tls.X509KeyPair(pem, pem); err == nil {
		return []tls.Certificate{pair}
	}
	return nil
}

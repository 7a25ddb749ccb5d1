package certificates

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

const (
	fetchTimeout = 30 * time.Second
	maxDownload  = 256 << 10
)

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// fetch returns, as PEM, what a certificate's URL gives. trusted is the host's bundle.
func fetch(ctx context.Context, c v1alpha1.CertificateState, trusted []byte) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	get := download
	if !strings.Contains(c.URL, "://") {
		get = presented
	}
	certs, err := get(ctx, c, trusted)
	if err != nil {
		return "", fmt.Errorf("%s: %w", c.URL, err)
	}
	return desired.EncodeCertificates(certs), nil
}

// presented returns the pinned certificate of a TLS server's chain, or else its last.
func presented(ctx context.Context, c v1alpha1.CertificateState, _ []byte) ([]*x509.Certificate, error) {
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // it is not trusted yet, and nothing is sent
	conn, err := dialer.DialContext(ctx, "tcp", c.URL)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	chain := conn.(*tls.Conn).ConnectionState().PeerCertificates
	last := chain[len(chain)-1:]
	if c.SHA256 == "" {
		return last, nil
	}
	if pinned := withFingerprint(chain, c.SHA256); pinned != nil {
		return pinned, nil
	}
	return nil, fmt.Errorf("no certificate of the server has the sha256 %s; its last has %s", c.SHA256, desired.Fingerprint(last[0]))
}

func download(ctx context.Context, c v1alpha1.CertificateState, trusted []byte) ([]*x509.Certificate, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusted)
	// A pin proves more than TLS does, and the server may well use the CA that it hands out.
	config := &tls.Config{RootCAs: roots, InsecureSkipVerify: c.SHA256 != ""} //nolint:gosec // see above
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}}
	if c.SHA256 == "" && strings.HasPrefix(c.URL, "https://") {
		client.CheckRedirect = onlyToHTTPS
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDownload+1))
	if err != nil {
		return nil, err
	} else if len(body) > maxDownload {
		return nil, fmt.Errorf("it is larger than %d KiB", maxDownload>>10)
	}
	certs, err := desired.ParseCertificates(body)
	if err != nil || c.SHA256 == "" || c.SHA256 == sum(body) {
		return certs, err
	}
	if pinned := withFingerprint(certs, c.SHA256); pinned != nil {
		return pinned, nil
	}
	return nil, fmt.Errorf("its sha256 is %s, not %s", sum(body), c.SHA256)
}

// onlyToHTTPS keeps a download with no pin on servers that are verified.
func onlyToHTTPS(next *http.Request, via []*http.Request) error {
	const mostRedirects = 10
	if next.URL.Scheme != "https" {
		return errors.New("the server redirects to plain HTTP, where anyone may answer; give sha256")
	}
	if len(via) >= mostRedirects {
		return errors.New("the server redirects too often")
	}
	return nil
}

func withFingerprint(certs []*x509.Certificate, fingerprint string) []*x509.Certificate {
	for i, cert := range certs {
		if desired.Fingerprint(cert) == fingerprint {
			return certs[i : i+1]
		}
	}
	return nil
}

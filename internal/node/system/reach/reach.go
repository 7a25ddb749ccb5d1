// Package reach opens the TCP connections of health probes.
package reach

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
)

// A Dialer connects to an address as a host's own programs would.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

type dialerKey struct{}

// Through returns a context for a host whose network is not that of this process.
func Through(ctx context.Context, dial Dialer) context.Context {
	return context.WithValue(ctx, dialerKey{}, dial)
}

// Dial connects to an address of the context's host.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if dial, ok := ctx.Value(dialerKey{}).(Dialer); ok {
		return dial(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Get returns an error unless a URL answers with a 2xx status.
func Get(ctx context.Context, url string) error { return GetTrusting(ctx, url, nil) }

// GetTrusting is Get with other CAs than this process's own, unless roots is nil.
func GetTrusting(ctx context.Context, url string, roots *x509.CertPool) error {
	// It makes a new connection each time, since an old one may outlive what a change has broken.
	client := &http.Client{Transport: &http.Transport{DialContext: Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("%s answers %s", req.URL.Redacted(), resp.Status)
	}
	return nil
}

package source

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/nodeseal/nodeseal/source/internal/remote"
)

// CleartextError says that credentials would go to a host by plain HTTP.
type CleartextError struct{ Host string }

func (e *CleartextError) Error() string {
	return fmt.Sprintf("credentials would go to %s by plain HTTP, where anyone on the way can read them; "+
		"use https://, or set insecureHTTP: true in the GitSource ('nodeseal install --insecure-http')", e.Host)
}

// CheckCleartext fails for a URL to which credentials would cross a network unencrypted.
func CheckCleartext(address string) error {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "http" || isLoopback(u.Hostname()) {
		return nil //nolint:nilerr // nothing is sent to what is no URL
	}
	return &CleartextError{u.Host}
}

// isLoopback knows just the hosts for which Go uses no proxy.
func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}

// CheckCleartext fails if the request would send credentials in the clear, without leave to.
func (req Request) CheckCleartext() error {
	server, err := remote.New(req.URL, req.Credentials, "")
	if err != nil || req.InsecureHTTP || !server.HasHTTPCredentials() {
		return nil //nolint:nilerr // Resolve refuses such a URL
	}
	return CheckCleartext(req.URL)
}

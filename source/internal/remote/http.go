package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

type httpConn struct {
	remote *Remote
	client *http.Client
	base   *url.URL // the repository, after any redirect
	body   io.ReadCloser
}

func (r *Remote) dialHTTP(ctx context.Context) (conn, error) {
	if r.secret("bearerToken") != "" && r.secret("password") != "" {
		return nil, fmt.Errorf("%w: the Secret has both bearerToken and password", ErrCredentials)
	}
	config, err := r.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCredentials, err)
	}
	proxy := httpproxy.FromEnvironment().ProxyFunc()
	base := *r.url
	base.User = nil
	c := &httpConn{remote: r, base: &base}
	c.client = &http.Client{
		CheckRedirect: c.redirect,
		Transport: &http.Transport{
			TLSClientConfig: config, ForceAttemptHTTP2: true,
			Proxy: func(req *http.Request) (*url.URL, error) { return proxy(req.URL) },
		},
	}
	if err := c.discover(ctx); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func (c *httpConn) discover(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base.JoinPath("info/refs").String()+"?service=git-upload-pack", nil)
	if err != nil {
		return ErrURL
	}
	final, err := c.do(req, "application/x-git-upload-pack-advertisement")
	if err != nil {
		return err
	}
	c.base = &url.URL{Scheme: final.Scheme, Host: final.Host, Path: strings.TrimSuffix(final.Path, "/info/refs"), RawPath: strings.TrimSuffix(final.RawPath, "/info/refs")}
	return nil
}

func (r *Remote) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	for _, key := range []string{"ca.crt", "caFile"} {
		pem, ok := r.credentials[key]
		if !ok {
			continue
		}
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", key)
		}
		break
	}
	if cert, key := r.credentials["tls.crt"], r.credentials["tls.key"]; len(cert)+len(key) > 0 {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("tls.crt and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (r *Remote) basicToken() string {
	user, password := cmp.Or(r.secret("username"), r.url.User.Username()), r.secret("password")
	if user == "" && password == "" {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(cmp.Or(user, "git") + ":" + password))
}

// HasHTTPCredentials reports whether requests over HTTP would carry a token, a password or a user's name.
func (r *Remote) HasHTTPCredentials() bool {
	return r.secret("bearerToken") != "" || r.basicToken() != ""
}

// authorize sends the credentials to the host and port of the URL, and nowhere else.
func (r *Remote) authorize(req *http.Request) {
	req.Header.Del("Authorization")
	switch {
	case !strings.EqualFold(req.URL.Host, r.url.Host):
	case r.secret("bearerToken") != "":
		req.Header.Set("Authorization", "Bearer "+r.secret("bearerToken"))
	case r.basicToken() != "":
		req.Header.Set("Authorization", "Basic "+r.basicToken())
	}
}

func (c *httpConn) redirect(req *http.Request, via []*http.Request) error {
	switch {
	case via[0].Method != http.MethodGet || len(via) > 5:
		return http.ErrUseLastResponse
	case via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https":
		return fmt.Errorf("%w: it redirects from https to http", ErrIdentity)
	}
	c.remote.authorize(req)
	return nil
}

// do leaves the answer in c.body, and returns the URL that gave it.
func (c *httpConn) do(req *http.Request, contentType string) (*url.URL, error) {
	// Some forges speak the smart protocol only to agents named like this.
	req.Header.Set("User-Agent", "git/2.0 (nodeseal)")
	c.remote.authorize(req)
	resp, err := c.client.Do(req) //nolint:bodyclose // kept in c.body, which Close closes
	if err != nil {
		if wrapped := new(url.Error); errors.As(err, &wrapped) {
			err = wrapped.Err
		}
		if errors.As(err, new(*tls.CertificateVerificationError)) {
			return nil, fmt.Errorf("%w: %w; a private CA goes in the Secret's ca.crt", ErrIdentity, err)
		}
		return nil, err
	}
	c.body = resp.Body
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		if resp.Request.Header.Get("Authorization") == "" {
			return nil, fmt.Errorf("%w (HTTP %d): %s wants credentials and was sent none; the Secret takes username and password, or bearerToken", ErrDenied, status, resp.Request.URL.Host)
		}
		return nil, fmt.Errorf("%w (HTTP %d): check the Secret's username and password, or its bearerToken", ErrDenied, status)
	case status == http.StatusNotFound:
		return nil, fmt.Errorf("%w (HTTP 404): check the URL, and that the credentials may read it", ErrNotFound)
	case status >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("HTTP %d %s", status, http.StatusText(status))
	case !strings.HasPrefix(resp.Header.Get("Content-Type"), contentType):
		return nil, fmt.Errorf("%w: the answer is not Git's smart HTTP, and may be a sign-in page; check the URL and the credentials", ErrNotFound)
	}
	return resp.Request.URL, nil
}

func (c *httpConn) advertisement() io.Reader { return bufio.NewReader(c.body) }

func (c *httpConn) exchange(ctx context.Context, request []byte) (io.Reader, error) {
	_ = c.body.Close()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base.JoinPath("git-upload-pack").String(), bytes.NewReader(request))
	if err != nil {
		return nil, ErrURL
	}
	const result = "application/x-git-upload-pack-result"
	req.Header.Set("Content-Type", "application/x-git-upload-pack-request")
	req.Header.Set("Accept", result)
	_, err = c.do(req, result)
	return c.body, err
}

func (c *httpConn) Close() error {
	defer c.client.CloseIdleConnections()
	if c.body == nil {
		return nil
	}
	return c.body.Close()
}

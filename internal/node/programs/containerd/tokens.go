package containerd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// A login is an endpoint of a hosts.toml that is sent a password.
type login struct {
	url    *url.URL
	header string
	table  keyfile.Doc
}

func logins(hosts keyfile.Doc) (all []login) {
	for _, address := range slices.Sorted(maps.Keys(hosts.Table("host"))) {
		table := hosts.Table("host", address)
		u, err := url.Parse(address)
		for name, value := range table.Table("header") {
			for _, header := range texts(value) {
				if err == nil && strings.EqualFold(name, "Authorization") && strings.HasPrefix(header, "Basic ") {
					all = append(all, login{u, header, table})
				}
			}
		}
	}
	return all
}

// texts returns a string, or those in a list or in lists of lists.
func texts(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	}
	return all
}

// expectPasswords has the passwords of a changed hosts.toml tried, if the host's containerd is from
// before 2.1. That sends the header to the registry, but not to the server that gives out its tokens.
func expectPasswords(ctx context.Context, d *draft.Draft, c Config, file string, hosts keyfile.Doc) {
	if !mayQuestion(d) {
		return
	}
	all := slices.DeleteFunc(logins(hosts), func(l login) bool {
		return c.settings.Get(within(desired.RegistryKey, "configs", l.url.Host, "auth")...) != nil
	})
	if len(all) > 0 && c.olderThan(ctx, d, "2.1") {
		for _, l := range all {
			d.Expect(passwordTopic, file, l.url.Host)
		}
	}
}

// checkPasswords refuses a password for a registry that takes only tokens.
func checkPasswords(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	for _, e := range p.Expected(passwordTopic) {
		hosts, _ := keyfile.TOML.Parse(planned(m, p, e.Name))
		read := func(name string) []byte {
			if !path.IsAbs(name) {
				name = path.Join(path.Dir(e.Name), name)
			}
			return planned(m, p, name)
		}
		for _, l := range logins(hosts) {
			if l.url.Host == e.Value && l.wantsToken(ctx, l.tlsConfig(read)) {
				return fmt.Errorf("%s answers the password in %s by asking for a token, which containerd before 2.1 fetches with no password; "+
					"use imagePullSecrets for it, or upgrade containerd", l.url.Host, e.Name)
			}
		}
	}
	return nil
}

// planned returns what a file holds once the plan is carried out, or nothing.
func planned(m *draft.Machine, p *draft.Plan, name string) []byte {
	content, _ := m.After(p).ReadFile(name)
	return content
}

// tlsConfig trusts what containerd would, so that the password goes to no one else.
func (l login) tlsConfig(read func(name string) []byte) *tls.Config {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, name := range texts(l.table.Get("ca")) {
		roots.AppendCertsFromPEM(read(name))
	}
	config := &tls.Config{RootCAs: roots, InsecureSkipVerify: l.table.Get("skip_verify") == true} //nolint:gosec // as the endpoint says
	var client []byte
	for _, name := range texts(l.table.Get("client")) {
		client = slices.Concat(client, read(name), []byte("\n"))
	}
	if pair, err := tls.X509KeyPair(client, client); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

// wantsToken asks the endpoint as a pull would. One that does not answer must not hold up a change.
func (l login) wantsToken(ctx context.Context, config *tls.Config) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	api := strings.TrimSuffix(l.url.String(), "/")
	if l.table.Get("override_path") != true {
		api = strings.TrimSuffix(api, "/v2") + "/v2"
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, api+"/", nil)
	if err != nil {
		return false
	}
	req.Header.Set("Authorization", l.header)
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: reach.Dial, DisableKeepAlives: true, TLSClientConfig: config}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	challenge := strings.ToLower(resp.Header.Get("WWW-Authenticate"))
	return resp.StatusCode == http.StatusUnauthorized && strings.HasPrefix(challenge, "bearer ")
}

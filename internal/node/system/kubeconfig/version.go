package kubeconfig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
	clientcmd "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// ServerVersion asks the API server of a kubeconfig for its version, as that file's user.
func ServerVersion(ctx context.Context, m *draft.Machine, kubeconfig string) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	text, err := m.FS.ReadFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster, user, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kubeconfig, err)
	}
	orFile := func(data []byte, file string) []byte {
		if len(data) > 0 || file == "" {
			return data
		}
		if !path.IsAbs(file) {
			file = path.Join(path.Dir(kubeconfig), file)
		}
		data, _ = m.FS.ReadFile(file) // most servers tell their version to anyone
		return data
	}
	config := &tls.Config{ServerName: cluster.TLSServerName}
	if ca := orFile(cluster.CertificateAuthorityData, cluster.CertificateAuthority); len(ca) > 0 {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(ca)
	}
	certificate, key := orFile(user.ClientCertificateData, user.ClientCertificate), orFile(user.ClientKeyData, user.ClientKey)
	if pair, err := tls.X509KeyPair(certificate, key); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	token := string(orFile([]byte(user.Token), user.TokenFile))
	if user.Exec != nil {
		token = pluginToken(ctx, m, user.Exec)
	}
	return getVersion(ctx, cluster.Server, config, strings.TrimSpace(token))
}

// pluginToken returns what a credential plugin gives, as on EKS and GKE, or "". Its output is never recorded.
func pluginToken(ctx context.Context, m *draft.Machine, plugin *clientcmd.ExecConfig) string {
	const request = `KUBERNETES_EXEC_INFO={"kind":"ExecCredential","apiVersion":%q,"spec":{"interactive":false}}`
	env := []string{fmt.Sprintf(request, plugin.APIVersion)}
	for _, variable := range plugin.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	out, _ := m.Ask(ctx, "env", slices.Concat(env, []string{plugin.Command}, plugin.Args)...)
	var credential struct{ Status struct{ Token string } }
	_ = json.Unmarshal([]byte(out), &credential) // with none, the server may still answer
	return credential.Status.Token
}

func getVersion(ctx context.Context, server string, config *tls.Config, token string) (*version.Version, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(server, "/")+"/version", nil)
	if err != nil {
		return nil, err
	}
	if token != "" && req.URL.Scheme == "https" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := (&http.Transport{DialContext: reach.Dial, DisableKeepAlives: true, TLSClientConfig: config}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", req.URL.Redacted(), resp.Status)
	}
	var answer struct{ GitVersion string }
	if err := json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(&answer); err != nil {
		return nil, fmt.Errorf("%s: %w", req.URL.Redacted(), err)
	}
	return version.ParseGeneric(answer.GitVersion)
}

package staticpods

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/kubeconfig"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// clients are kubeadm's kubeconfigs, each with something that its user may read.
var clients = [][2]string{
	{"admin.conf", "/api/v1/namespaces/kube-system"},
	{"kubelet.conf", "/api/v1/services?limit=1"},
	{"controller-manager.conf", "/api/v1/namespaces?limit=1"},
	{"scheduler.conf", "/api/v1/services?limit=1"},
}

// refusalLimit is how long a ready API server may turn a client away, as it does while its caches fill.
const refusalLimit = 10 * time.Second

// accessProbes ask this node's API server on behalf of its clients. Being ready does not show that
// it lets anyone in, and another node's server may be the one that answers the agent.
func accessProbes(m *draft.Machine, address string, changed bool) (all []draft.Probe) {
	for _, client := range clients {
		var refusedSince time.Time
		name := client[0]
		all = append(all, draft.Probe{Name: "API access with " + name, Timeout: Timeout, Check: func(ctx context.Context) error {
			config, err := kubeconfig.TLS(m.Disk(), path.Join(KubernetesDir, name))
			if err != nil {
				return err
			}
			code, err := get(ctx, config, address, client[1])
			if code == http.StatusOK {
				refusedSince = time.Time{}
				return nil
			}
			refused := code == http.StatusUnauthorized || code == http.StatusForbidden || errors.As(err, new(*tls.CertificateVerificationError))
			if err == nil {
				err = errors.New(http.StatusText(code))
			}
			if !refused {
				return fmt.Errorf("the API server does not answer the user of %s: %w", name, err)
			}
			err = fmt.Errorf("the API server locks out the user of %s: %w", name, err)
			if ready, _ := get(ctx, transport.TLSClientConfig, address, "/readyz"); !changed || ready != http.StatusOK && code != http.StatusUnauthorized {
				return err
			} else if refusedSince = cmp.Or(refusedSince, time.Now()); time.Since(refusedSince) > refusalLimit {
				return draft.Hopeless{Err: err}
			}
			return err
		}})
	}
	return all
}

func get(ctx context.Context, config *tls.Config, address, resource string) (code int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+resource, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("User-Agent", "nodeseal-health")
	resp, err := (&http.Transport{DialContext: reach.Dial, DisableKeepAlives: true, TLSClientConfig: config}).RoundTrip(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	return resp.StatusCode, nil
}

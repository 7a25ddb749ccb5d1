package staticpods

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

type httpGet struct {
	Scheme, Host, Path string
	Port               intstr.IntOrString
	HTTPHeaders        []struct{ Name, Value string }
}

type container struct {
	Name  string
	Ports []struct {
		Name          string
		ContainerPort int32
	}
	ReadinessProbe, StartupProbe, LivenessProbe struct{ HTTPGet *httpGet }
}

// requests returns the HTTP probe of each container, if the pod is on the host's network.
func requests(topic string, pod keyfile.Doc, nodeIP string) (all []draft.Expectation) {
	var containers []container
	text, _ := json.Marshal(pod.Get("spec", "containers"))
	if pod.Get("spec", "hostNetwork") != true || json.Unmarshal(text, &containers) != nil {
		return nil // the kubelet starts no pod from a manifest with wrong types
	}
	nodeIP, _, _ = strings.Cut(nodeIP, ",")
	for _, c := range containers {
		get := cmp.Or(c.ReadinessProbe.HTTPGet, c.StartupProbe.HTTPGet, c.LivenessProbe.HTTPGet)
		if get == nil {
			continue
		}
		for _, port := range c.Ports {
			if get.Port.Type == intstr.String && port.Name == get.Port.StrVal {
				get.Port = intstr.FromInt32(port.ContainerPort)
			}
		}
		if ip := net.ParseIP(nodeIP); ip != nil && !ip.IsUnspecified() {
			get.Host = cmp.Or(get.Host, nodeIP)
		}
		value, _ := json.Marshal(get)
		name := fmt.Sprintf("container %s of the static pod %s", c.Name, pod.Text("metadata", "name"))
		all = append(all, draft.Expectation{Topic: topic, Name: name, Value: string(value)})
	}
	return all
}

// readyProbes asks the pods themselves. The cluster cannot tell: another node's API server answers
// for a broken one.
func readyProbes(t draft.Trial) (all []draft.Probe) {
	for _, e := range t.Plan.Expected(sideOf(t).probe) {
		var get httpGet
		_ = json.Unmarshal([]byte(e.Value), &get) // requests wrote it
		all = append(all, draft.Probe{
			// With no host, the node's address is a guess, which counts only if it was right before.
			Name: e.Name, Required: t.Changed && get.Host != "", Timeout: Timeout,
			Check: func(ctx context.Context) error {
				if err := get.do(ctx); err != nil {
					return fmt.Errorf("%s is not ready: %w", e.Name, err)
				}
				return nil
			},
		})
	}
	return all
}

// transport is like the kubelet's for probes: no proxy, no reuse and no check of the certificate.
var transport = &http.Transport{DialContext: reach.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}

func (g httpGet) do(ctx context.Context) error {
	if g.Host == "" {
		ip, err := utilnet.ChooseHostInterface()
		if err != nil {
			return err
		}
		g.Host = ip.String()
	}
	target, err := url.Parse(g.Path)
	if err != nil {
		target = &url.URL{Path: g.Path}
	}
	target.Scheme, target.Host = strings.ToLower(cmp.Or(g.Scheme, "http")), net.JoinHostPort(g.Host, strconv.Itoa(g.Port.IntValue()))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return err
	}
	for _, header := range g.HTTPHeaders {
		req.Header.Add(header.Name, header.Value)
	}
	req.Host = req.Header.Get("Host")
	req.Header.Set("User-Agent", cmp.Or(req.Header.Get("User-Agent"), "kube-probe/nodeseal"))
	req.Header.Set("Accept", cmp.Or(req.Header.Get("Accept"), "*/*"))
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s on %s answers %s", target.Path, target.Host, resp.Status)
	}
	return nil
}

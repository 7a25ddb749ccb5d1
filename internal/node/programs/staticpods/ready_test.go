package staticpods

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

func TestAChangedPodMustAnswerItsOwnProbe(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/livez" && r.Host != "named" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	probesOf := func(hostNetwork bool, nodeIP, fields string) []draft.Probe {
		pod, err := keyfile.YAML.Parse(fmt.Appendf(nil, "{metadata: {name: api}, spec: {hostNetwork: %t, containers: [{name: c, ports: [{name: p, containerPort: %d}], %s}]}}",
			hostNetwork, server.Listener.Addr().(*net.TCPAddr).Port, fields))
		if err != nil {
			t.Fatal(err)
		}
		return probes(nil, draft.Trial{Changed: true, Plan: &draft.Plan{Expectations: requests(newSide.probe, pod, nodeIP)}})
	}
	const live = "livenessProbe: {httpGet: {scheme: HTTPS, port: p, path: '/livez?exclude=etcd'}}"
	for fields, want := range map[string]string{
		live: "<nil>",
		live + ", readinessProbe: {httpGet: {scheme: HTTPS, host: 127.0.0.1, port: p, path: /readyz}}": "static pod api is not ready: /readyz on",
		"startupProbe: {httpGet: {scheme: HTTPS, port: p, httpHeaders: [{name: host, value: named}]}}": "<nil>",
	} {
		all := probesOf(true, "127.0.0.1,::1", fields)
		if len(all) != 1 || !all[0].Required {
			t.Fatalf("%s gives %+v", fields, all)
		}
		if got := fmt.Sprint(all[0].Check(t.Context())); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", fields, got, want)
		}
	}
	if len(probesOf(false, "127.0.0.1", live))+len(probesOf(true, "127.0.0.1", "readinessProbe: {exec: {}}")) > 0 {
		t.Error("a probe that the node cannot make is made")
	}
	if probesOf(true, "", live)[0].Required {
		t.Error("a probe of a guessed address is required")
	}
}

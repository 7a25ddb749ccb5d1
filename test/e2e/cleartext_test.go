package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestATokenGoesByPlainHTTPOnlyWithLeave(t *testing.T) {
	f := newFleetWithNoController(t)
	// The controller reaches git.invalid through this proxy, which is someone on the way.
	var tokensSeen atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "" {
			tokensSeen.Add(1)
		}
		f.remote.ServeHTTP(w, req)
	}))
	t.Cleanup(proxy.Close)
	env := []string{"POD_NAMESPACE=" + namespace, "POD_NAME=controller", "HTTP_PROXY=" + proxy.URL, "NO_PROXY=localhost"}
	f.controller = f.start(f.token("nodeseal-controller"), env, "controller", "--cache-dir", t.TempDir())
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()
	f.motd("two")
	f.rollOut()

	f.setForgeSecret("token")
	const url = "http://git.invalid/fleet.git"
	f.patchSource(fmt.Sprintf(`{"url":%q,"secretRef":{"name":"forge"}}`, url))
	f.await(ready, "InvalidRequest", "git.invalid", "insecureHTTP")
	f.patchSource(`{"url":"http://git.invalid/team/fleet.git","commitStatus":{"provider":"Gitea","secretRef":{"name":"forge"}}}`)
	f.await(v1alpha1.ReportedCondition, "InvalidTarget", "git.invalid", "insecureHTTP")
	f.patchSource(fmt.Sprintf(`{"url":%q,"commitStatus":null}`, url))

	// The nodes keep what they have, and can go back.
	f.wantMOTD("two", "w1")
	f.lever("rollback")
	f.awaitMOTD("one", "w1")

	f.exits(2, "install --no-wait --skip-checks --image example.com/nodeseal:v2", "--insecure-http")
	if out := f.kubectl("", "get", "deployments", "-n", namespace, "-o", "wide"); containsAll(out, "nodeseal:v2") {
		t.Errorf("install went on:\n%s", out)
	}
	if seen := tokensSeen.Load(); seen > 0 {
		t.Fatalf("the token was sent %d times", seen)
	}

	f.exits(0, "install --no-wait --skip-checks --image example.com/nodeseal:v2 --insecure-http")
	f.motd("three")
	f.rollOut()
	if tokensSeen.Load() == 0 {
		t.Error("with insecureHTTP, no token was sent")
	}
}

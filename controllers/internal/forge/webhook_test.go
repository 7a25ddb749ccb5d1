package forge

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// The example in GitHub's guide to validating deliveries.
const (
	exampleSecret    = "It's a Secret to Everybody"
	exampleBody      = "Hello, World!"
	exampleSignature = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
)

// hookCache holds the sources "fleet", "blank", whose secret is empty, and "plain", which takes no webhook.
type hookCache struct{ client.Reader }

func (hookCache) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	secret, hooked := map[string]string{"fleet": exampleSecret + "\n", "blank": "\n"}[key.Name]
	if !hooked && key.Name != "plain" {
		return apierrors.NewNotFound(corev1.Resource("any"), key.Name)
	}
	if src, ok := obj.(*v1alpha1.GitSource); ok && hooked {
		src.Spec.Webhook = &v1alpha1.Webhook{SecretRef: v1alpha1.SecretRef{Name: key.Name}}
	} else if s, ok := obj.(*corev1.Secret); ok {
		s.Data = map[string][]byte{v1alpha1.WebhookSecretKey: []byte(secret)}
	}
	return nil
}

type hook struct {
	*testing.T
	server *httptest.Server
	polls  atomic.Int32
}

func newHook(t *testing.T) *hook {
	h := &hook{T: t, server: httptest.NewUnstartedServer(nil)}
	h.server.Config = newServer(secrets{Reader: hookCache{}}, func(string) { h.polls.Add(1) }, logr.Discard())
	h.server.Start()
	t.Cleanup(h.server.Close)
	return h
}

func (h *hook) deliver(source, header, value, body string) int {
	h.Helper()
	req, _ := http.NewRequestWithContext(h.Context(), http.MethodPost, h.server.URL+"/hooks/"+source, strings.NewReader(body))
	req.Header.Set(header, value)
	resp, err := h.server.Client().Do(req)
	if err != nil {
		h.Fatal(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func sign(secret, body string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return "sha256=" + hex.EncodeToString(mac.Sum(nil))
}

func TestOnlyTheSecretStartsAPoll(t *testing.T) {
	const github, gitlab, gitea = "X-Hub-Signature-256", "X-Gitlab-Token", "X-Gitea-Signature"
	h, large := newHook(t), strings.Repeat("x", 4*freePayload)
	for name, c := range map[string]struct {
		source, header, value, body string
		want                        int
	}{
		"GitHub":         {"fleet", github, "sha256=" + exampleSignature, exampleBody, 202},
		"Gitea":          {"fleet", gitea, exampleSignature, exampleBody, 202},
		"GitLab":         {"fleet", gitlab, exampleSecret, "{}", 202},
		"a large push":   {"fleet", github, sign(exampleSecret, large), large, 202},
		"another body":   {"fleet", github, "sha256=" + exampleSignature, "{}", 401},
		"another secret": {"fleet", github, sign("other", "{}"), "{}", 401},
		"half a digest":  {"fleet", gitea, exampleSignature[:32], exampleBody, 401},
		"half a token":   {"fleet", gitlab, exampleSecret[:10], "{}", 401},
		"no secret":      {"fleet", gitlab, "", "{}", 401},
		"empty secret":   {"blank", github, sign("", "{}"), "{}", 401},
		"no webhook":     {"plain", gitlab, exampleSecret, "{}", 401},
		"no source":      {"nobody", gitlab, exampleSecret, "{}", 401},
	} {
		before := h.polls.Load()
		if got := h.deliver(c.source, c.header, c.value, c.body); got != c.want || (h.polls.Load() > before) != (c.want == 202) {
			t.Errorf("%s: HTTP %d and %d polls, want HTTP %d", name, got, h.polls.Load()-before, c.want)
		}
	}
}

func TestABodyPastTheLimitIsRefused(t *testing.T) {
	h, body := newHook(t), strings.Repeat("x", maxPayload+1)
	for _, length := range []int64{maxPayload + 1, -1} {
		reader := strings.NewReader(body)
		req, answer := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/hooks/fleet", reader), httptest.NewRecorder()
		req.ContentLength = length
		req.Header.Set("X-Gitlab-Token", exampleSecret)
		h.server.Config.Handler.ServeHTTP(answer, req)
		if answer.Code != 413 || h.polls.Load() > 0 || length > 0 && reader.Len() < len(body) {
			t.Errorf("length %d: HTTP %d after reading %d bytes", length, answer.Code, len(body)-reader.Len())
		}
	}
}

func TestBadRequestsDoNotStarveGoodOnes(t *testing.T) {
	h := newHook(t)
	for tries := 0; h.deliver("fleet", "X-Gitlab-Token", "wrong", "{}") != 429; tries++ {
		if tries > 1000 {
			t.Fatal("bad requests are never limited")
		}
	}
	var stalled []net.Conn
	for range maxConnections + 10 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", h.server.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /hooks/fleet HTTP/1.1\r\nHost: x\r\nX-Gitea-Signature: %s\r\nContent-Length: 99\r\n\r\n", exampleSignature)
		stalled = append(stalled, conn)
	}
	if got := h.deliver("fleet", "X-Gitea-Signature", exampleSignature, exampleBody); got != 202 {
		t.Errorf("a good delivery got HTTP %d", got)
	}
	// One that merely timed out would have been answered.
	if said, _ := io.ReadAll(stalled[0]); len(said) > 0 {
		t.Errorf("the oldest connection was kept until it was told %q", said)
	}
}

// patches notes when a GitSource was patched, and fails the first time.
type patches struct {
	client.Writer
	at []time.Time
}

func (p *patches) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	if p.at = append(p.at, time.Now()); len(p.at) == 1 {
		return apierrors.NewServiceUnavailable("restarting")
	}
	return nil
}

func TestPollsAreMergedAndNeverDropped(t *testing.T) {
	for _, deliveries := range []int{1, 1000} {
		synctest.Test(t, func(t *testing.T) {
			made := &patches{}
			r := newRequester(made, logr.Discard())
			go func() { _ = r.Start(t.Context()) }()
			var last time.Time
			for range deliveries {
				time.Sleep(10 * time.Millisecond)
				last = time.Now()
				r.queue.Add("fleet")
			}
			time.Sleep(time.Minute)
			synctest.Wait()
			if n := len(made.at); n < 2 || n > pollBurst+12 || made.at[n-1].Before(last) {
				t.Errorf("%d deliveries, the last at %v, gave patches at %v", deliveries, last, made.at)
			}
		})
	}
}

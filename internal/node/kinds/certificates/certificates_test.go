package certificates_test

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

type cert = v1alpha1.CertificateState

func state(c ...cert) v1alpha1.NodeState {
	return v1alpha1.NodeState{Format: desired.Format, SoftwareState: v1alpha1.SoftwareState{Certificates: c}}
}

const (
	anchors = "/etc/pki/ca-trust/source/anchors/"
	bundle  = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
)

func redHat(t *testing.T) (*hosttest.Host, *hosttest.Unit) {
	h, containerd := hosttest.New(t, bundle, "", anchors+".keep", ""), &hosttest.Unit{Active: true}
	h.Units["containerd.service"] = containerd
	h.Install("update-ca-trust", func(...string) (string, error) {
		files, err := filepath.Glob(h.At(anchors + "*.crt"))
		text := ""
		for _, file := range files {
			text += h.Read(anchors + filepath.Base(file))
		}
		h.Write(bundle, text)
		return "", err
	})
	return h, containerd
}

// A server hands out its own certificate, and counts connections.
type server struct {
	*httptest.Server
	pem, fingerprint string
	connections      atomic.Int32
}

func newServer(t *testing.T) *server {
	s := new(server)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{"/ca": s.pem, "/der": string(s.Certificate().Raw), "/key": s.pem + "-----BEGIN PRIVATE KEY-----\n"}[r.URL.Path])
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.StartTLS()
	t.Cleanup(s.Close)
	s.pem, s.fingerprint = desired.EncodeCertificates([]*x509.Certificate{s.Certificate()}), desired.Fingerprint(s.Certificate())
	return s
}

func TestACARestartsContainerdOnceEachWayAndAStaleBundleIsDrift(t *testing.T) {
	h, containerd := redHat(t)
	ca := newServer(t).pem
	wanted := state(cert{Name: "a.crt", PEM: ca}, cert{Name: "b.crt", Absent: true})
	h.Write(anchors+"b.crt", "theirs\n")
	for i, step := range []struct {
		state v1alpha1.NodeState
		want  string
	}{{wanted, ca}, {wanted, ca}, {state(), "theirs\n"}} {
		h.Write(bundle, "")
		if h.Apply(step.state); h.Read(bundle) != step.want || containerd.Starts != i+1 {
			t.Errorf("step %d: %d restarts, and the bundle is %q", i, containerd.Starts, h.Read(bundle))
		}
	}
}

func TestAnUnpinnedCertificateIsFetchedOnceAndNeverByAPlan(t *testing.T) {
	h, containerd := redHat(t)
	s := newServer(t)
	wanted := state(cert{Name: "a.crt", URL: s.Listener.Addr().String()})
	if _, err := h.Plan(wanted); err != nil || s.connections.Load() != 0 {
		t.Fatalf("a plan made %d connections: %v", s.connections.Load(), err)
	}
	h.Apply(wanted)
	h.Must(os.Remove(h.At(anchors + "a.crt")))
	h.Apply(wanted)
	if s.connections.Load() != 1 || h.Read(bundle) != s.pem || containerd.Starts != 2 {
		t.Errorf("%d connections, %d restarts, and the bundle is %q", s.connections.Load(), containerd.Starts, h.Read(bundle))
	}
}

func TestARevertToAPinnedCertificateNeedsNoServer(t *testing.T) {
	h, _ := redHat(t)
	s := newServer(t)
	pinned := state(cert{Name: "a.crt", URL: s.URL + "/ca", SHA256: s.fingerprint})
	h.Apply(pinned)
	h.Apply(state(cert{Name: "a.crt", Absent: true}))
	s.Close()
	if h.Apply(pinned); h.Read(bundle) != s.pem {
		t.Errorf("the bundle is %q", h.Read(bundle))
	}
}

func TestAFetchThatFindsWhatTheHostTrustsRestartsNothing(t *testing.T) {
	h, containerd := redHat(t)
	s := newServer(t)
	h.Write(anchors+"a.crt", s.pem)
	h.Write(bundle, s.pem)
	h.Apply(state(cert{Name: "a.crt", URL: s.Listener.Addr().String()}))
	if h.Apply(state()); containerd.Starts != 0 || h.Read(anchors+"a.crt") != s.pem {
		t.Errorf("%d restarts, and the file is %q", containerd.Starts, h.Read(anchors+"a.crt"))
	}
}

func TestOnlyWhatAURLProvesIsTrusted(t *testing.T) {
	s := newServer(t)
	address, wrong := s.Listener.Addr().String(), strings.Repeat("0", 64)
	for _, c := range []struct{ url, pin, cause string }{
		{address, s.fingerprint, ""},
		{s.URL + "/ca", s.fingerprint, ""},
		{s.URL + "/ca", fmt.Sprintf("%x", sha256.Sum256([]byte(s.pem))), ""},
		{s.URL + "/der", s.fingerprint, ""},
		{address, wrong, "its last has " + s.fingerprint},
		{s.URL + "/ca", wrong, "not " + wrong},
		{s.URL + "/ca", "", "unknown authority"},
		{s.URL + "/key", s.fingerprint, "private key"},
		{s.URL + "/empty", s.fingerprint, "holds no certificate"},
	} {
		h, _ := redHat(t)
		r := h.Try(state(cert{Name: "a.crt", URL: c.url, SHA256: c.pin}), v1alpha1.Restart)
		outcome, want := transaction.RolledBack, ""
		if c.cause == "" {
			outcome, want = transaction.Committed, s.pem
		}
		if r.Outcome != outcome || !strings.Contains(r.Message, c.cause) || h.Read(anchors+"a.crt") != want || h.Read(bundle) != want {
			t.Errorf("%v: %s: %s; the file is %q", c, r.Outcome, r.Message, h.Read(anchors+"a.crt"))
		}
	}
}

func TestAnUnpinnedDownloadFollowsNoRedirectToPlainHTTP(t *testing.T) {
	s := newServer(t)
	plain := httptest.NewServer(s.Config.Handler)
	defer plain.Close()
	redirecting := httptest.NewTLSServer(http.RedirectHandler(plain.URL+"/ca", http.StatusFound))
	defer redirecting.Close()
	h, _ := redHat(t)
	h.Write(bundle, desired.EncodeCertificates([]*x509.Certificate{redirecting.Certificate()}))
	r := h.Try(state(cert{Name: "a.crt", URL: redirecting.URL}), v1alpha1.Restart)
	if !strings.Contains(r.Message, "redirects to plain HTTP") || h.Read(anchors+"a.crt") != "" {
		t.Errorf("%s: %s; the file is %q", r.Outcome, r.Message, h.Read(anchors+"a.crt"))
	}
}

func TestAFolderDownloadsOnlyWhatIsPinned(t *testing.T) {
	h, _ := redHat(t)
	pinned, unpinned := newServer(t), newServer(t)
	folder, err := transaction.OpenFolder(h.Root)
	h.Must(err)
	defer folder.Close()
	wanted := state(cert{Name: "a.crt", URL: pinned.URL + "/ca", SHA256: pinned.fingerprint}, cert{Name: "b.crt", URL: unpinned.URL + "/ca"})
	for _, id := range []string{"first", "second"} {
		r, err := folder.Apply(t.Context(), transaction.Request{ID: id, State: wanted})
		if h.Must(err); r.Outcome != transaction.Committed || !strings.Contains(strings.Join(r.LeftOut, "\n"), "/ca has no sha256") {
			t.Errorf("%s: %s, leaving out %q", r.Outcome, r.Message, r.LeftOut)
		}
	}
	if h.Read(anchors+"a.crt") != pinned.pem || pinned.connections.Load() != 1 || unpinned.connections.Load() != 0 {
		t.Errorf("%d and %d connections gave %q", pinned.connections.Load(), unpinned.connections.Load(), h.Read(anchors+"a.crt"))
	}
}

func TestACAIsFetchedOnceAndBeforeTheDrain(t *testing.T) {
	h, _ := redHat(t)
	server := newServer(t)
	draining := func(pin string) v1alpha1.NodeState {
		s := state(cert{Name: "corp.crt", URL: server.URL + "/ca", SHA256: pin})
		s.Files = []v1alpha1.FileState{{Path: "/etc/a", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Drain: true}}}
		return s
	}
	if r := h.Try(draining(strings.Repeat("0", 64)), v1alpha1.Restart); r.Outcome != transaction.Refused {
		t.Errorf("with a wrong pin: %+v", r)
	}
	if r := h.Try(draining(server.fingerprint), v1alpha1.Restart); r.Outcome != transaction.NeedsMore || h.Read(anchors+"corp.crt") != "" {
		t.Errorf("with the right one: %+v", r)
	}
	server.Close()
	if h.Apply(draining(server.fingerprint)); h.Read(bundle) != server.pem {
		t.Errorf("the bundle is %q", h.Read(bundle))
	}
}

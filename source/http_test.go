package source_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodeseal/nodeseal/source"
)

// front puts a server before the site's remote.
func (s *site) front(handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	s.t.Cleanup(server.Close)
	s.req.URL = server.URL + "/fleet.git"
	return server
}

func (s *site) credentials(pairs ...string) {
	s.req.Credentials = map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		s.req.Credentials[pairs[i]] = []byte(pairs[i+1])
	}
}

func TestHTTPAuthentication(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	s.front(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != "bot:right" && r.Header.Get("Authorization") != "Bearer right" {
			http.Error(w, "you sent "+password+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		s.remote.ServeHTTP(w, r)
	})
	s.req.NotBefore = time.Now()
	for _, right := range [][]string{{"username", "bot\n", "password", "right\n"}, {"bearerToken", "right"}} {
		s.credentials(right...)
		s.wantConf("one")
	}
	// What others fetched is in the cache, and is not for these.
	for _, wrong := range [][]string{{"username", "bot", "password", "s3cret"}, {"bearerToken", "s3cret"}, {"token", "s3cret"}} {
		s.credentials(wrong...)
		if message := s.wantError(source.ReasonAuthenticationFailed, "bearerToken"); strings.Contains(message, "s3cret") {
			t.Errorf("the message holds the secret: %s", message)
		}
	}
	s.credentials("password", "right", "bearerToken", "right")
	s.wantError(source.ReasonInvalidCredentials, "both")
	s.credentials("password", "right")
	s.req.URL = strings.Replace(s.req.URL, "//", "//bot@", 1)
	s.wantConf("one")
}

func TestUnusableURLs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	host := strings.TrimPrefix(s.remote.URL, "http://")
	for _, url := range []string{"", s.remote.Dir, "file://" + s.remote.Dir, "git://" + host, host, "http://bot:s3cret@" + host, "http://bot:s3cret%@" + host, "http://" + host + "?token=s3cret"} {
		s.req.URL = url
		if message := s.wantError(source.ReasonInvalidRequest, "unusable URL"); strings.Contains(message, "s3cret") {
			t.Errorf("the message holds the secret: %s", message)
		}
	}
	if got := s.remote.Requests(); got != 0 {
		t.Errorf("the server saw %d requests", got)
	}
}

func TestServerFaults(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	s.wantConf("one")
	s.remote.Stop()
	s.wantError(source.ReasonUnreachable, "fetch from 127.0.0.1")
	s.remote.Start()
	s.wantConf("one")
	s.req.URL = strings.Replace(s.req.URL, "fleet", "flet", 1)
	s.wantError(source.ReasonRepositoryNotFound, "check the URL")

	s.front(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in") })
	s.wantError(source.ReasonRepositoryNotFound, "sign-in page")
	s.front(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	s.wantError(source.ReasonUnreachable, "HTTP 502")

	s.credentials("bearerToken", "s3cret")
	s.front(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		text := "ERR expired:\n" + r.Header.Get("Authorization")
		fmt.Fprintf(w, "%04x%s", len(text)+4, text)
	})
	s.wantError(source.ReasonUnreachable, "expired: Bearer ***")

	var cut atomic.Bool
	s.front(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		s.remote.ServeHTTP(answer, r)
		if r.Method == http.MethodPost && !cut.Swap(true) {
			answer.Body.Truncate(answer.Body.Len() / 2)
		}
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_, _ = io.Copy(w, answer.Body)
	})
	s.wantError(source.ReasonUnreachable, "pack")
	s.wantConf("one")
}

func TestAPackThatLacksWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	first := s.publish("one")
	second := s.publish("two")
	var honest atomic.Bool
	s.front(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); honest.Load() {
			r.Body = io.NopCloser(bytes.NewReader(body))
		} else {
			r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), second, first, 1)))
		}
		s.remote.ServeHTTP(w, r)
	})
	s.wantError(source.ReasonDamaged, second)
	honest.Store(true)
	s.wantConf("two")
}

func TestPrivateCA(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/plain") {
			http.Redirect(w, r, s.remote.URL+"/info/refs?"+r.URL.RawQuery, http.StatusFound)
			return
		}
		s.remote.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	s.req.URL = server.URL + "/fleet.git/"
	s.wantError(source.ReasonServerNotTrusted, "ca.crt")
	s.credentials("ca.crt", "not a certificate")
	s.wantError(source.ReasonInvalidCredentials, "ca.crt")
	for _, key := range []string{"ca.crt", "caFile"} {
		s.credentials(key, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
		s.wantConf("one")
	}
	s.req.URL = server.URL + "/plain"
	s.wantError(source.ReasonServerNotTrusted, "from https to http")
}

func TestClientCertificate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	server := httptest.NewUnstartedServer(s.remote)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	cert := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.req.URL = server.URL + "/fleet.git"
	s.credentials("ca.crt", cert)
	s.wantError(source.ReasonUnreachable, "")
	s.credentials("ca.crt", cert, "tls.crt", cert)
	s.wantError(source.ReasonInvalidCredentials, "tls.key")
	s.credentials("ca.crt", cert, "tls.crt", cert, "tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.wantConf("one")
}

func TestRedirectsAreFollowedWithoutTheCredentials(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	moved := s.front(func(w http.ResponseWriter, r *http.Request) {
		if header := r.Header.Get("Authorization"); header != "" {
			t.Errorf("another server was sent %q", header)
		}
		s.remote.ServeHTTP(w, r)
	})
	s.front(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, moved.URL+r.URL.RequestURI(), http.StatusMovedPermanently)
	})
	s.credentials("bearerToken", "s3cret")
	s.wantConf("one")
}

func TestProxyVariables(t *testing.T) {
	s := newSite(t)
	s.publish("one")
	proxy := s.front(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != "git.invalid" {
			t.Errorf("the proxy was asked for %s", r.URL)
		}
		s.remote.ServeHTTP(w, r)
	})
	for name, value := range map[string]string{"HTTP_PROXY": proxy.URL, "http_proxy": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		t.Setenv(name, value)
	}
	s.req.URL = "http://git.invalid/fleet.git"
	s.wantConf("one")
}

// The server here is git behind a filter that, like Azure DevOps, turns away clients without multi_ack.
func TestAServerThatDemandsMultiAck(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.front(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack")) {
			http.Error(w, "clients must support multi-ack", http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		s.remote.ServeHTTP(w, r)
	})
	for i := range 4 {
		s.publish(fmt.Sprint(i))
		s.wantConf(fmt.Sprint(i))
	}
	if got := s.remote.Requests(); got != 8 {
		t.Errorf("four fetches took %d requests, want 8", got)
	}
}

// listen hands each connection on a loopback port to serve, and returns the address.
func listen(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l.Addr().String()
}

func TestASilentServerEndsInATimeout(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.restart(source.Options{Timeout: 300 * time.Millisecond})
	address := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	s.sshCredentials(s.ana, address, s.ana)
	for _, scheme := range []string{"http", "https", "ssh"} {
		s.req.URL = scheme + "://" + address + "/fleet.git"
		s.wantError(source.ReasonTimeout, "--git-timeout")
	}
}

func TestASilentServerHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.publish("one")
	accepted, hangUp, ended := make(chan struct{}), make(chan struct{}), make(chan error)
	silent := s.req
	silent.URL = "http://" + listen(t, func(net.Conn) { close(accepted); <-hangUp }) + "/fleet.git"
	go func() {
		_, err := s.store.Resolve(t.Context(), silent)
		ended <- err
	}()
	<-accepted
	s.wantConf("one")
	s.store.Retain(nil)
	select {
	case err := <-ended:
		t.Fatalf("the other source had to wait for this: %v", err)
	default:
	}
	close(hangUp)
	if <-ended == nil {
		t.Error("a server that said nothing gave a result")
	}
}

package kubecerts

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"testing"
)

func TestAServerThatWantsAClientCertificateStillShowsItsOwn(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if cert, err := served(t.Context(), server.Listener.Addr().String()); !server.Certificate().Equal(cert) {
		t.Errorf("got another certificate, or none: %v", err)
	}
}

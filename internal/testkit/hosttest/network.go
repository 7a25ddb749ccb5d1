package hosttest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/nodeseal/nodeseal/internal/node/system/reach"
)

// Context is the test's, with the host's own network: probes reach what Serve has put there, and
// nothing on this machine.
func (h *Host) Context() context.Context { return reach.Through(h.TB.Context(), h.dial) }

// Serve has a handler answer plain HTTP at one of the host's addresses, such as 127.0.0.1:10248.
func (h *Host) Serve(address string, handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	h.Cleanup(server.Close)
	h.servers.Store(address, server.Listener.Addr().String())
}

func (h *Host) dial(ctx context.Context, network, address string) (net.Conn, error) {
	server, ok := h.servers.Load(address)
	if !ok {
		return nil, fmt.Errorf("nothing on the host listens at %s", address)
	}
	return new(net.Dialer).DialContext(ctx, network, server.(string))
}

package forge

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxConnections = 512

// connections bounds a server's connections by closing the oldest. Making the newest wait would let
// a few silent clients shut out the forge, whose requests are over in moments.
type connections struct {
	mu   sync.Mutex
	open []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateClosed:
		c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	case http.StateNew:
		c.open = append(c.open, conn)
	default:
	}
	if len(c.open) > maxConnections {
		_ = c.open[0].Close()
		c.open = slices.Delete(c.open, 0, 1)
	}
}

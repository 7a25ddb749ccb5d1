package hosttest

// Program returns one of the host's programs, for a test that installs another around it.
func (h *Host) Program(name string) Program {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.programs[name]
}

// Expose lets the host reach a server that the test has started, at its own address.
func (h *Host) Expose(address string) { h.servers.Store(address, address) }

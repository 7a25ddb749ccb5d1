package hosttest

import (
	"context"
	"crypto/rand"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// A CRI is a container runtime that is always ready. Set its functions before the first transaction.
type CRI struct {
	cri.UnimplementedRuntimeServiceServer

	// Info returns the entries of the verbose status.
	Info func() map[string]string
	// Refuse returns why a sandbox does not start, or nil.
	Refuse func(*cri.RunPodSandboxRequest) error

	mu        sync.Mutex
	sandboxes map[string]*cri.PodSandbox
	tried     []*cri.RunPodSandboxRequest
}

// ServeCRI puts a runtime at containerd's usual socket. The test's name must be short enough for a socket's path.
func (h *Host) ServeCRI() *CRI {
	c := &CRI{
		Info:      func() map[string]string { return nil },
		Refuse:    func(*cri.RunPodSandboxRequest) error { return nil },
		sandboxes: map[string]*cri.PodSandbox{},
	}
	socket := h.At("/run/containerd/containerd.sock")
	h.Must(os.MkdirAll(filepath.Dir(socket), 0o755))
	listener, err := new(net.ListenConfig).Listen(h.Context(), "unix", socket)
	h.Must(err)
	server := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(server, c)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	h.Cleanup(server.Stop)
	return c
}

// Tried returns the requests for sandboxes since the last call of it.
func (c *CRI) Tried() []*cri.RunPodSandboxRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	tried := c.tried
	c.tried = nil
	return tried
}

// Sandboxes returns the names of the pods whose sandboxes are there.
func (c *CRI) Sandboxes() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, sandbox := range c.sandboxes {
		names = append(names, sandbox.GetMetadata().GetName())
	}
	return names
}

// Status is part of CRI.
func (c *CRI) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	return &cri.StatusResponse{Info: c.Info()}, nil
}

// RunPodSandbox is part of CRI.
func (c *CRI) RunPodSandbox(_ context.Context, r *cri.RunPodSandboxRequest) (*cri.RunPodSandboxResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tried = append(c.tried, r)
	if err := c.Refuse(r); err != nil {
		return nil, err
	}
	id := rand.Text()
	c.sandboxes[id] = &cri.PodSandbox{Id: id, Metadata: r.GetConfig().GetMetadata(), Labels: r.GetConfig().GetLabels()}
	return &cri.RunPodSandboxResponse{PodSandboxId: id}, nil
}

// ListPodSandbox is part of CRI. It filters by labels alone.
func (c *CRI) ListPodSandbox(_ context.Context, r *cri.ListPodSandboxRequest) (*cri.ListPodSandboxResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := slices.Collect(maps.Values(c.sandboxes))
	for name, value := range r.GetFilter().GetLabelSelector() {
		all = slices.DeleteFunc(all, func(s *cri.PodSandbox) bool { return s.GetLabels()[name] != value })
	}
	return &cri.ListPodSandboxResponse{Items: all}, nil
}

// RemovePodSandbox is part of CRI.
func (c *CRI) RemovePodSandbox(_ context.Context, r *cri.RemovePodSandboxRequest) (*cri.RemovePodSandboxResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sandboxes, r.GetPodSandboxId())
	return &cri.RemovePodSandboxResponse{}, nil
}

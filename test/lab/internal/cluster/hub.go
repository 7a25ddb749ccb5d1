//go:build linux

package cluster

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeseal/nodeseal/test/internal/rig"
)

// HubIP is where nodes and pods reach what listens in the hub.
const HubIP = "10.77.0.1"

// Listen listens on a TCP port of HubIP; "0" picks one.
func (c *Cluster) Listen(port string) (net.Listener, error) {
	return inHub(c, func() (net.Listener, error) { return net.Listen("tcp4", net.JoinHostPort(HubIP, port)) })
}

// Dial connects from the hub. The address must hold an IP: a name would be looked up, and dialled, from another thread.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, &net.AddrError{Err: "the lab has no names, only IP addresses", Addr: address}
	}
	return inHub(c, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}

// inHub calls open on a thread that is in the hub's network namespace. A socket stays where it was made.
func inHub[Socket any](c *Cluster, open func() (Socket, error)) (socket Socket, err error) {
	pid, err := os.ReadFile(c.Path("hub.pid"))
	if err != nil {
		return socket, err
	}
	hub, err := os.Open("/proc/" + strings.TrimSpace(string(pid)) + "/ns/net")
	if err != nil {
		return socket, err
	}
	defer hub.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return socket, err
	}
	defer home.Close()
	if err := unix.Setns(int(hub.Fd()), unix.CLONE_NEWNET); err != nil {
		return socket, os.NewSyscallError("setns", err)
	}
	socket, err = open()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		panic("cannot leave the hub's network namespace: " + err.Error())
	}
	return socket, err
}

// Config returns an administrator's configuration that dials from the hub.
func (c *Cluster) Config() (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", c.Path("kubeconfig"))
	if err != nil {
		return nil, err
	}
	config.Dial = c.Dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.QPS, config.Timeout = -1, Patience
	return config, nil
}

// InHub returns a command that runs one of this machine's programs on the lab's network, with KUBECONFIG set.
func (c *Cluster) InHub(ctx context.Context, command ...string) *exec.Cmd {
	return exec.CommandContext(ctx, c.Path("scripts", "in-hub.sh"), command...)
}

// Kubectl runs kubectl as an administrator and returns its output.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience+time.Minute) // its own --timeout says more
	defer cancel()
	cmd := c.InHub(ctx, append([]string{c.Path("programs", "usr/bin/kubectl")}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return rig.Output(cmd)
}

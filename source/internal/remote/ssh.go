package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

type sshConn struct {
	socket  net.Conn
	unwatch func() bool
	session *ssh.Session
	stdin   io.WriteCloser
	stdout  io.Reader
	stderr  head
	asked   bool
}

func (r *Remote) dialSSH(ctx context.Context) (conn, error) {
	address := net.JoinHostPort(r.url.Hostname(), cmp.Or(r.url.Port(), "22"))
	config, err := r.sshConfig(address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCredentials, err)
	}
	socket, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	// Nothing in package ssh takes a context; closing the socket ends whatever waits.
	c := &sshConn{socket: socket, unwatch: context.AfterFunc(ctx, func() { _ = socket.Close() })}
	if err := c.start(address, config, r.url.Path); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// dial goes through ALL_PROXY, except to the hosts in NO_PROXY, which is read as for HTTP.
func dial(ctx context.Context, address string) (net.Conn, error) {
	config := httpproxy.FromEnvironment()
	config.HTTPSProxy = cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	via, err := config.ProxyFunc()(&url.URL{Scheme: "https", Host: address})
	if err != nil || via == nil {
		return proxy.Direct.DialContext(ctx, "tcp", address)
	}
	dialer, err := proxy.FromURL(via, proxy.Direct)
	socks, ok := dialer.(proxy.ContextDialer)
	if err != nil || !ok {
		return nil, fmt.Errorf("SSH through an ALL_PROXY other than socks5:// is %w", ErrUnsupported)
	}
	return socks.DialContext(ctx, "tcp", address)
}

func (r *Remote) sshConfig(address string) (*ssh.ClientConfig, error) {
	if len(r.credentials["identity"]) == 0 || len(r.credentials["known_hosts"]) == 0 {
		return nil, errors.New("SSH needs a Secret with identity (the private key) and known_hosts")
	}
	signer, err := ssh.ParsePrivateKey(r.credentials["identity"])
	if errors.As(err, new(*ssh.PassphraseMissingError)) && r.secret("password") != "" {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(r.credentials["identity"], []byte(r.secret("password")))
	}
	if err != nil {
		return nil, fmt.Errorf("identity (a passphrase goes in password): %w", err)
	}
	hosts, err := r.knownHosts()
	if err != nil {
		return nil, fmt.Errorf("known_hosts: %w", err)
	}
	return &ssh.ClientConfig{
		User: cmp.Or(r.url.User.Username(), r.secret("username"), "git"),
		Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		// Or a host that is pinned by one type of key might offer another.
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(address),
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			if hosts.HostKeyCallback()(host, remote, key) != nil {
				return fmt.Errorf("%w: known_hosts does not list its key %s for %s", ErrIdentity, ssh.FingerprintSHA256(key), knownhosts.Normalize(host))
			}
			return nil
		},
	}, nil
}

// knownHosts goes through a file, as the library reads nothing else.
func (r *Remote) knownHosts() (*knownhosts.HostKeyDB, error) {
	if err := os.MkdirAll(r.scratch, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(r.scratch, "known_hosts-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(r.credentials["known_hosts"])
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	hosts, err := knownhosts.NewDB(file.Name())
	if err != nil {
		// The name is random, and would make each poll's message differ.
		return nil, errors.New(strings.ReplaceAll(err.Error(), file.Name()+":", "line "))
	}
	return hosts, nil
}

func (c *sshConn) start(address string, config *ssh.ClientConfig, path string) error {
	transport, channels, requests, err := ssh.NewClientConn(c.socket, address, config)
	var mismatch *ssh.AlgorithmNegotiationError
	switch {
	case errors.As(err, &mismatch) && mismatch.What == "host key":
		return fmt.Errorf("%w: it has no key of a type that known_hosts lists for it", ErrIdentity)
	case err != nil && strings.Contains(err.Error(), "unable to authenticate"):
		return fmt.Errorf("%w: the server does not accept the Secret's identity for the user %q", ErrDenied, config.User)
	case err != nil:
		return err
	}
	if c.session, err = ssh.NewClient(transport, channels, requests).NewSession(); err != nil {
		return err
	}
	c.session.Stderr = &c.stderr
	if c.stdin, err = c.session.StdinPipe(); err != nil {
		return err
	}
	stdout, err := c.session.StdoutPipe()
	if err != nil {
		return err
	}
	c.stdout = bufio.NewReader(stdout)
	return c.session.Start("git-upload-pack '" + strings.ReplaceAll(path, "'", `'\''`) + "'")
}

// complaint explains a command that ended without a word on standard output.
func (c *sshConn) complaint(r *Remote) error {
	if err := c.session.Wait(); !errors.As(err, new(*ssh.ExitError)) {
		return errors.New("the server hung up")
	}
	return fmt.Errorf("%w: the server says: %s", ErrNotFound, r.quote(string(c.stderr.data)))
}

func (c *sshConn) advertisement() io.Reader { return c.stdout }

func (c *sshConn) exchange(_ context.Context, request []byte) (io.Reader, error) {
	c.asked = true
	_, err := c.stdin.Write(request)
	return c.stdout, err
}

func (c *sshConn) Close() error {
	defer c.unwatch()
	if c.stdin != nil && !c.asked {
		// A flush says that nothing is wanted. Without it the server logs every poll as a failure.
		_, _ = io.WriteString(c.stdin, "0000")
	}
	return c.socket.Close()
}

package source_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/source"
)

func (s *site) sshCredentials(identity *gittest.Signer, address string, host *gittest.Signer, more ...string) {
	s.t.Helper()
	private, err := os.ReadFile(identity.KeyFile)
	if err != nil {
		s.t.Fatal(err)
	}
	s.credentials(append(more, "identity", string(private), "known_hosts", knownhosts.Normalize(address)+" "+string(host.Public))...)
}

// startSSHD runs OpenSSH's server, once per connection as inetd would, and returns its address.
func startSSHD(t *testing.T, client *gittest.Signer, hostKeys ...*gittest.Signer) string {
	t.Helper()
	sshd, err := exec.LookPath("sshd")
	if err != nil {
		sshd = "/usr/sbin/sshd"
	}
	args := []string{sshd, "-f", os.DevNull, "-e"}
	for _, option := range []string{"AuthorizedKeysFile " + client.KeyFile + ".pub", "StrictModes no", "PasswordAuthentication no", "KbdInteractiveAuthentication no", "PermitUserRC no", "DisableForwarding yes"} {
		args = append(args, "-o", option)
	}
	for _, key := range hostKeys {
		args = append(args, "-h", key.KeyFile)
	}
	// As root, sshd needs /run/sshd. If no service has made that, it gets a /run of its own.
	if _, err := os.Stat("/run/sshd"); err != nil && os.Geteuid() == 0 {
		args = append([]string{"unshare", "--mount", "sh", "-c", `mount -n -t tmpfs -o mode=755 run /run && mkdir /run/sshd && exec "$@"`, "sh"}, args...)
	}
	if out, err := exec.Command(args[0], append(args[1:], "-t")...).CombinedOutput(); err != nil {
		t.Skipf("OpenSSH's sshd cannot run here: %v: %s", err, out)
	}
	return listen(t, func(conn net.Conn) {
		socket, err := conn.(*net.TCPConn).File()
		if err != nil {
			return
		}
		defer socket.Close()
		cmd := exec.Command(args[0], append(args[1:], "-i")...)
		cmd.Stdin, cmd.Stdout = socket, socket
		_ = cmd.Run() // it ends with the connection, and the client reports any fault
	})
}

func TestOpenSSH(t *testing.T) {
	s := newSite(t)
	client := gittest.NewSSHSigner(t, "deploy", "-N", "open sesame")
	ed25519, rsa := gittest.NewSSHSigner(t, "host"), gittest.NewSSHSigner(t, "host", "-t", "rsa", "-b", "2048")
	address := startSSHD(t, client, ed25519, rsa)
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	awkward := filepath.Join(t.TempDir(), "it's $HOME.git")
	if err := os.Symlink(s.remote.Dir, awkward); err != nil {
		t.Fatal(err)
	}
	s.req.URL = "ssh://" + me.Username + "@" + address + strings.ReplaceAll(awkward, " ", "%20")
	for i, pinned := range []*gittest.Signer{ed25519, rsa} {
		s.sshCredentials(client, address, pinned, "password", "open sesame")
		s.publish(fmt.Sprint(i))
		s.wantConf(fmt.Sprint(i))
	}
	s.wantConf("1")

	s.sshCredentials(client, address, s.ana, "password", "open sesame")
	s.wantError(source.ReasonServerNotTrusted, ed25519.Fingerprint)
	s.sshCredentials(client, "127.0.0.1:1", ed25519, "password", "open sesame")
	s.wantError(source.ReasonServerNotTrusted, "known_hosts")
	s.sshCredentials(client, address, gittest.NewSSHSigner(t, "host", "-t", "ecdsa"), "password", "open sesame")
	s.wantError(source.ReasonServerNotTrusted, "no key of a type")
	s.sshCredentials(s.ana, address, ed25519)
	s.wantError(source.ReasonAuthenticationFailed, "identity")
	s.sshCredentials(client, address, ed25519)
	s.wantError(source.ReasonInvalidCredentials, "passphrase")
	s.credentials("identity", "x")
	s.wantError(source.ReasonInvalidCredentials, "known_hosts")
	s.sshCredentials(client, address, ed25519, "password", "open sesame")
	url := s.req.URL
	s.req.URL += "-typo"
	s.wantError(source.ReasonRepositoryNotFound, "does not appear to be a git repository")
	s.req.URL = url

	// The short form has no port, so it goes by way of a SOCKS proxy that knows where the server is.
	proxy := "socks5://" + listen(t, func(conn net.Conn) { socksTo(t, conn, address) })
	for name, value := range map[string]string{"ALL_PROXY": proxy, "all_proxy": proxy, "NO_PROXY": "", "no_proxy": ""} {
		t.Setenv(name, value)
	}
	s.req.URL = me.Username + "@git.invalid:" + awkward
	s.sshCredentials(client, "git.invalid:22", ed25519, "password", "open sesame")
	s.wantConf("1")
}

// socksTo answers a SOCKS5 request for git.invalid:22 by connecting to address.
func socksTo(t *testing.T, client net.Conn, address string) {
	for _, turn := range [][2]string{{"\x05\x01\x00", "\x05\x00"}, {"\x05\x01\x00\x03\x0bgit.invalid\x00\x16", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"}} {
		got := make([]byte, len(turn[0]))
		if _, err := io.ReadFull(client, got); err != nil || string(got) != turn[0] {
			t.Errorf("the proxy got %q, %v", got, err)
			return
		}
		_, _ = io.WriteString(client, turn[1])
	}
	server, err := net.Dial("tcp", address)
	if err != nil {
		t.Error(err)
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}

//go:build lab

package lab

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/ssh"
)

func TestPackageIsInstalledPinnedDowngradedAndRemoved(t *testing.T) {
	l := Use(t)
	n, repo := l.Workers[0], newAptRepository(l)
	old, lib := deb{name: "tool", version: "1.0-1"}, deb{name: "toollib", version: "1"}
	current := deb{name: "tool", version: "2.0-1", depends: "toollib"}
	repo.publish(old, current, lib, deb{name: "tool", version: "3.0-1", postinst: "exit 7"})
	item := func(version, more string) Files {
		return nodeScenario(nodeItem(onN2 + fmt.Sprintf(`repositories: [{name: lab, url: %q, key: %q}]
packages:
- {name: tool, version: %q, setlock: true, onchange: {command: "echo changed >>/run/tool"},
   adhoccmd: {preinstall: "exit 1", preinstallmustsucceed: false, postinstall: "cat /opt/tool >>/run/tool"}}
%s`, repo.URL, repo.Key, version, more)))
	}
	const state = `dpkg-query -W -f '${Status} ${Version}' tool`
	t.Cleanup(func() { n.Run("dpkg --purge slow toollib; rm -f /run/tool /run/slow*; apt-get clean") })

	// Another dpkg holds the lock, and is then killed in the middle of its work.
	n.WriteFile("/run/slow.deb", string(repo.build(deb{name: "slow", version: "1", postinst: "[ -e /run/slow ] || { touch /run/slow; sleep 600; }"})), 0o644)
	n.Run("systemd-run --collect --unit=slow dpkg --install /run/slow.deb")
	n.await("test -e /run/slow")
	commit := l.Commit("Install the tool", item("2.0", ""))
	n.await("journalctl -u nodeseal-transaction | grep 'does=.*package tool' && sleep 2")
	n.Run("systemctl kill --signal=KILL slow")
	l.WaitRolledOut(commit)
	n.expect(state+"; dpkg --audit", "hold ok installed 2.0-1")

	n.Run("apt-mark unhold tool")
	n.await("apt-mark showhold | grep tool && ! systemctl is-active nodeseal-transaction")

	l.RollOut("Downgrade it", item("1.0-1", ""))
	n.expect(state, "hold ok installed 1.0-1")
	n.expect("cat /run/tool", "2.0-1changed\n1.0-1changed")

	for _, bad := range []struct {
		files Files
		cause string
	}{
		{item("3.0", ""), "post-installation script"},
		{item("2.0", "- {name: runc, state: absent}"), "it would also remove containerd"},
		{item("2.1", ""), "no repository has that version, only 3.0-1, 2.0-1, 1.0-1"},
	} {
		l.Commit("Break it", bad.files)
		n.awaitStatus(bad.cause)
		n.awaitStatus("RolledBack")
		n.expect(state+"; dpkg --audit", "hold ok installed 1.0-1")
	}

	// The old version leaves the repository. apt's cache serves the way back once, and then nothing does.
	repo.publish(current, lib)
	l.RollOut("Upgrade it", item("2.0", ""))
	l.RollOut("Go back", item("1.0-1", ""))
	n.expect(state, "hold ok installed 1.0-1")
	upgrade := l.RollOut("Upgrade it again", item("2.0", ""))
	n.Run("apt-get clean")
	l.WaitRolledOut(l.Revert(upgrade))
	n.expect(state, "hold ok installed 2.0-1")
	n.awaitStatus("package tool stays 2.0-1")

	l.RollOut("Delete the lines", Files{"scenario.yaml": ""})
	n.expect("apt-mark showhold; find /opt/ /etc/apt -name tool -o -name 'nodeseal*'", "")
}

func TestKubeletFromAPackageRunsAndTheUnpackagedOneReturns(t *testing.T) {
	l := Use(t)
	n, repo := l.Workers[0], newAptRepository(l)
	const running = "cksum </proc/$(systemctl show --value --property=MainPID kubelet)/exe"
	own, version := n.Run(running), n.Run("kubelet --version | cut -dv -f2")
	repo.publish(
		deb{name: "kubelet", version: version + "-1", depends: "helper", program: n.ReadFile("/usr/bin/kubelet") + "packaged"},
		deb{name: "kubelet", version: version + "-2", conflicts: "helper", postinst: "echo first words; seq 20; exit 7"},
		deb{name: "helper", version: "1"},
	)
	item := func(version string) Files {
		const spec = onN2 + "repositories: [{name: lab, url: %q, key: %q}]\npackages: [{name: kubelet, version: %q}]"
		return nodeScenario(nodeItem(fmt.Sprintf(spec, repo.URL+"/$(ARCH)", repo.Key, version)))
	}
	t.Cleanup(func() { n.Run("dpkg --purge helper; apt-get clean") })

	l.Commit("Take a kubelet from the future", item("1.99.0"))
	n.awaitStatus("may not be newer than the API server, which is " + version)

	l.RollOut("Take the kubelet from a package", item(version+"-1"))
	packaged := n.Run("cksum </usr/bin/kubelet")
	if n.expect(running, packaged); packaged == own {
		t.Error("the package has not replaced the kubelet")
	}

	// This version has no program, so the unpackaged one is back for a moment. It also ousts the first one's dependency.
	l.Commit("Break it", item(version+"-2"))
	n.awaitStatus("post-installation script")
	n.awaitStatus("RolledBack")
	n.expect(running+"; cat /opt/helper", packaged+"\n1")
	n.await("journalctl -u nodeseal-transaction | grep 'first words'")

	l.RollOut("Delete the lines", Files{"scenario.yaml": ""})
	n.expect(running+"; cksum </usr/bin/kubelet", own+"\n"+own)
}

func TestUserOwnsAFileAndGoesWithoutTheHome(t *testing.T) {
	l := Use(t)
	n := l.Workers[0]
	public, _, err := ed25519.GenerateKey(nil)
	l.check(err)
	sshKey, err := ssh.NewPublicKey(public)
	l.check(err)
	key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(sshKey)))
	n.Run(`useradd -m -s /bin/sh -G adm bob; useradd -m -c 'Carol C' -e 2040-01-01 -G adm carol; echo carol:secret | chpasswd`)
	t.Cleanup(func() { n.Run("userdel -r bob; userdel -r carol; rm -r /home/alice") })
	const accounts = "sort /etc/passwd /etc/shadow; id bob; id carol; cut -d: -f1,3 /etc/group | sort"
	before := n.Run(accounts)

	spec := onN2 + `users:
- {username: etcd, shell: /sbin/nologin, group: etcd}
- {username: alice, groups: [adm, deploy], sshkeys: ["` + key + `"]}
- {username: bob, shell: /bin/bash, groups: [deploy]}
- {username: carol, exist: false}
files: [{path: /srv/etcd, content: mine, owner: etcd, group: etcd, mode: "0600"}]
`
	l.Commit("Add users, and fail", nodeScenario(nodeItem(spec+"checks: [{name: never, command: 'false', timeout: 1s}]")))
	n.awaitStatus("RolledBack")
	n.expect(accounts, before)

	l.RollOut("Add users", nodeScenario(nodeItem(spec)))
	n.expect("stat -c %U:%G /srv/etcd /home/alice /home/alice/.ssh/authorized_keys", "etcd:etcd\nalice:alice\nalice:alice")
	n.expect("cat /home/alice/.ssh/authorized_keys; id -Gn alice; id -Gn bob; getent passwd bob carol | cut -d: -f7; ls /home",
		key+"\nalice adm deploy\nbob adm deploy\n/bin/bash\nalice\nbob\ncarol")

	n.Run("usermod -s /bin/sh bob; : >/home/alice/.ssh/authorized_keys")
	n.await("test -s /home/alice/.ssh/authorized_keys && grep '^bob:.*/bash' /etc/passwd && ! systemctl is-active nodeseal-transaction")

	// A user with a process goes all the same.
	n.Run("systemd-run --collect --unit=session --uid=alice sleep 600")
	t.Cleanup(func() { n.Run("systemctl stop session") })
	l.RollOut("Delete the lines", Files{"scenario.yaml": ""})
	n.expect(accounts, before)
	n.expect("find /srv /home/alice/.ssh -type f", "")
}

// serveWithPrivateCA serves TLS in the hub with a certificate from a new CA, which it sends along.
func serveWithPrivateCA(l *Lab, handler http.Handler) (address string, fingerprint [sha256.Size]byte) {
	issue := func(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		l.check(err)
		if template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour); parentKey == nil {
			parentKey = key
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
		l.check(err)
		return der, key
	}
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "lab CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	caDER, caKey := issue(ca, ca, nil)
	der, key := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "mirror"}, IPAddresses: []net.IP{net.ParseIP(HubIP)}}, ca, caKey)
	listener := tls.NewListener(l.Listen(), &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der, caDER}, PrivateKey: key}}})
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	l.t.Cleanup(func() { server.Close() })
	return listener.Addr().String(), sha256.Sum256(caDER)
}

func TestCAMakesATLSMirrorWithCredentialsWork(t *testing.T) {
	l := Use(t)
	n, images := l.Workers[0], registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	image, err := random.Image(64, 1)
	l.check(err)
	ref, err := name.ParseReference(l.Serve(images)+"/private:1", name.Insecure)
	l.check(err)
	l.check(remote.Write(ref, image, remote.WithTransport(l.Transport())))
	password := rand.Text()
	address, fingerprint := serveWithPrivateCA(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, given, _ := r.BasicAuth(); user != "alice" || given != password {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	l.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: mirror, namespace: %s}, stringData: {username: alice, password: %s}}", Namespace, password))
	const store = "cksum /etc/ssl/certs/ca-certificates.crt; ls /etc/ssl/certs /usr/local/share/ca-certificates | cksum"
	trusted := "curl --silent --output /dev/null https://" + address + " && echo yes || echo no"
	before, starts, boot := n.Run(store), n.starts("containerd.service"), n.BootID()
	n.expect(trusted, "no")

	l.RollOut("Use a private mirror", nodeScenario(
		nodeItem(onN2+fmt.Sprintf(`certificates: [{name: mirror, url: %q, sha256: "%x"}]
files: [{path: /etc/mirror-password, mode: "0600", from: {secret: {name: mirror, key: password}}}]`, address, fingerprint)),
		nodeObject("ContainerdConfig", onN2+fmt.Sprintf(`registry: {configs: {registry.invalid: {host: %q, auth: {secretRef: {name: mirror}}}}}`, address))))
	if got := n.starts("containerd.service") - starts; got != 1 || n.BootID() != boot {
		t.Errorf("containerd restarted %d times, or the node rebooted", got)
	}
	n.expect(trusted, "yes")
	n.expect("cat /etc/mirror-password", password)
	t.Cleanup(func() { n.Run("ctr -n k8s.io images rm registry.invalid/private:1") })
	l.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: private}, spec: {nodeName: %s, terminationGracePeriodSeconds: 0,
  automountServiceAccountToken: false, containers: [{name: c, image: "registry.invalid/private:1", command: [/none]}]}}`, n.Name))
	n.await("ctr -n k8s.io images ls -q | grep registry.invalid/private:1")

	l.RollOut("Delete the lines", Files{"scenario.yaml": ""})
	n.expect(store, before)
	n.expect(trusted, "no")
	n.expect("find /etc -name mirror-password -o -name registry.invalid", "")
	if got := n.starts("containerd.service") - starts; got != 2 {
		t.Errorf("containerd restarted %d times in all, want 2", got)
	}
}

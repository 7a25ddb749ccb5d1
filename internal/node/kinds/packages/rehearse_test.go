package packages_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const stage = "/run/nodeseal-rehearsal"

var drains = &v1alpha1.OnChange{Drain: true}

func TestDNFRefusesBeforeTheDrain(t *testing.T) {
	bothDNFs(t, func(t *testing.T, h *dnfHost) {
		h.fails(state(pkg{Name: "socat", Absent: true, OnChange: drains}), transaction.Refused, "it would also remove kubelet")
		h.fails(state(pkg{Name: "kubelet", Version: "3.0", OnChange: drains}), transaction.Refused, "No match")
		h.Calls()
		h.fails(state(pkg{Name: "kubelet", Version: "2.0", OnChange: drains}), transaction.NeedsMore, "needs a drain")
		if calls := strings.Join(h.Calls(), "\n"); !strings.Contains(calls, "--downloadonly") {
			t.Errorf("nothing was downloaded:\n%s", calls)
		}
		h.lock("kubelet", true)
		h.fails(state(pkg{Name: "kubelet", Version: "2.0", OnChange: drains}), transaction.NeedsMore, "needs a drain")
		h.did()
	})
}

// newAptHost runs this machine's apt on a folder that has tool 1, on hold, and lib 1. It installs nothing.
func newAptHost(t *testing.T) *hosttest.Host {
	if _, err := exec.LookPath("apt-get"); err != nil {
		t.Skip("no apt")
	}
	const entry = "Package: %s\nStatus: %s ok installed\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n\n"
	h := hosttest.New(t, "/var/lib/dpkg/status", fmt.Sprintf(entry, "tool", "hold")+fmt.Sprintf(entry, "lib", "install"))
	for _, dir := range []string{"/etc/apt/apt.conf.d", "/etc/apt/preferences.d", "/etc/apt/sources.list.d", "/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial"} {
		h.Must(os.MkdirAll(h.At(dir), 0o755))
	}
	h.Write("/apt.conf", fmt.Sprintf("Dir %q;\nDir::State::status %q;\nAPT::Sandbox::User \"root\";\n", h.Root, h.At("/var/lib/dpkg/status")))
	run := func(args ...string) (string, error) {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "APT_CONFIG=" + h.At("/apt.conf")}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	h.Install("dpkg", func(...string) (string, error) { return run("dpkg", "--print-architecture") })
	h.Install("dpkg-query", func(args ...string) (string, error) {
		return run(append([]string{"dpkg-query", "--admindir=" + h.At("/var/lib/dpkg")}, args...)...)
	})
	h.Install("sh", func(args ...string) (string, error) {
		args = args[slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "apt-") || arg == "dpkg" }):]
		harmless := func(arg string) bool {
			return slices.Contains([]string{"update", "madison", "--simulate", "--download-only"}, arg)
		}
		if !slices.ContainsFunc(args, harmless) {
			t.Fatalf("%q would change the host", args)
		}
		// There is no chroot, so the stage's paths must be this machine's.
		sources, _ := filepath.Glob(h.At(stage + "/sources/*"))
		for _, file := range sources {
			name := strings.TrimPrefix(file, h.Root)
			h.Write(name, strings.ReplaceAll(h.Read(name), " "+stage, " "+h.At(stage)))
		}
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], stage, h.At(stage))
		}
		return run(args...)
	})
	return h
}

// serveRepository offers tool 2, and tool 3, which needs lib 2.
func serveRepository(h *hosttest.Host) v1alpha1.Repository {
	files := map[string][]byte{}
	for _, p := range [][3]string{{"tool", "2", "lib"}, {"tool", "3", "lib (>= 2)"}, {"lib", "2", ""}} {
		name := p[0] + "_" + p[1] + "_all.deb"
		files[name] = []byte(name)
		files["Packages"] = fmt.Appendf(files["Packages"], "Package: %s\nVersion: %s\nDepends: %s\nArchitecture: all\nFilename: %s\nSize: %d\nSHA256: %x\n\n",
			p[0], p[1], p[2], name, len(name), sha256.Sum256(files[name]))
	}
	signer, err := openpgp.NewEntity("test", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	h.Must(err)
	var key, release bytes.Buffer
	w, err := armor.Encode(&key, openpgp.PublicKeyType, nil)
	h.Must(err)
	h.Must(signer.Serialize(w))
	h.Must(w.Close())
	w, err = clearsign.Encode(&release, signer.PrivateKey, nil)
	h.Must(err)
	fmt.Fprintf(w, "Date: %s\nSHA256:\n %x %d Packages\n", time.Now().UTC().Format(time.RFC1123), sha256.Sum256(files["Packages"]), len(files["Packages"]))
	h.Must(w.Close())
	files["InRelease"] = append(release.Bytes(), '\n')
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := files[path.Base(r.URL.Path)]; ok {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		} else {
			http.NotFound(w, r)
		}
	}))
	h.Cleanup(server.Close)
	return v1alpha1.Repository{Name: "new", URL: server.URL, Key: key.String() + "\n"}
}

func TestAptRehearsesAHeldPackageFromANewRepositoryBeforeTheDrain(t *testing.T) {
	h := newAptHost(t)
	repository, status := serveRepository(h), h.Read("/var/lib/dpkg/status")
	for _, c := range []struct {
		version string
		outcome transaction.Outcome
		message string
	}{
		{"3", transaction.Refused, "it would also change the version of lib"},
		{"4", transaction.Refused, "no repository has that version, only 3, 2"},
		{"2", transaction.NeedsMore, "package tool needs a drain"},
	} {
		s := state(pkg{Name: "tool", Version: c.version, OnChange: drains})
		s.Repositories = []v1alpha1.Repository{repository}
		if r := h.Try(s, v1alpha1.Restart); r.Outcome != c.outcome || !strings.Contains(r.Message, c.message) {
			t.Errorf("version %s: got %s: %s", c.version, r.Outcome, r.Message)
		}
	}
	if h.Read("/var/cache/apt/archives/tool_2_all.deb") == "" {
		t.Error("the package was not downloaded")
	}
	written, _ := filepath.Glob(h.At("/etc/apt/*/*"))
	if _, err := os.Stat(h.At(stage)); err == nil || len(written) > 0 || h.Read("/var/lib/dpkg/status") != status {
		t.Errorf("the host has changed: the stage gives %v, and /etc/apt has %q", err, written)
	}
}

package repositories_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// An rpmHost has an rpm, and a dnf that imports the keys of Nodeseal's repositories when it installs.
type rpmHost struct {
	*hosttest.Host
	rpm  hosttest.Program
	keys map[string]*openpgp.Entity
}

// bothRPMs runs a test with a stand-in, and with the real rpm on a database of its own.
func bothRPMs(t *testing.T, test func(t *testing.T, h *rpmHost)) {
	t.Run("stand-in", func(t *testing.T) { test(t, newRPMHost(t, standInRPM())) })
	t.Run("real", func(t *testing.T) {
		if _, err := exec.LookPath("rpm"); err != nil {
			t.Skip("it takes rpm")
		}
		database := t.TempDir()
		test(t, newRPMHost(t, func(args ...string) (string, error) {
			out, err := exec.Command("rpm", append([]string{"--dbpath", database}, args...)...).Output()
			return string(out), err
		}))
	})
}

func standInRPM() hosttest.Program {
	entries := map[string]string{}
	return func(args ...string) (string, error) {
		switch last := args[len(args)-1]; args[0] {
		case "--import":
			text, _ := os.ReadFile(last)
			keys, err := openpgp.ReadArmoredKeyRing(strings.NewReader(string(text)))
			for _, key := range keys {
				if name := fmt.Sprintf("gpg-pubkey-%08x-1", uint32(key.PrimaryKey.KeyId)); entries[name] == "" {
					entries[name] = fmt.Sprintf("\n@@ %s %d\n%s", name, time.Now().Unix(), armored(key))
				}
			}
			return "", err
		case "--erase":
			delete(entries, last)
		}
		return strings.Join(slices.Collect(maps.Values(entries)), ""), nil
	}
}

func armored(keys ...*openpgp.Entity) string {
	var text strings.Builder
	w, _ := armor.Encode(&text, openpgp.PublicKeyType, nil) // a Builder cannot fail
	for _, key := range keys {
		_ = key.Serialize(w)
	}
	_ = w.Close()
	return text.String() + "\n"
}

func newRPMHost(t *testing.T, rpm hosttest.Program) *rpmHost {
	h := &rpmHost{Host: hosttest.New(t, "/etc/dnf/dnf.conf", ""), rpm: rpm, keys: map[string]*openpgp.Entity{}}
	tool := ""
	h.Install("rpm", func(args ...string) (string, error) {
		if !slices.Contains(args, "gpg-pubkey") {
			return tool, nil
		}
		return rpm(args...)
	})
	h.Install("sh", func(args ...string) (string, error) {
		last := args[len(args)-1]
		switch {
		case last == "false":
			return "", os.ErrInvalid
		case slices.Contains(args, "--import"):
			return rpm("--import", h.At(last))
		case slices.Contains(args, "rpm"):
			return rpm(args[slices.Index(args, "rpm")+1:]...)
		case slices.Contains(args, "remove") && slices.Contains(args, "--assumeyes"):
			tool = ""
		case slices.Contains(args, "install") && slices.Contains(args, "--assumeno"):
			return "Installing:\n tool noarch 1-1 repo 1 k\n", nil
		case slices.Contains(args, "install") && !slices.Contains(args, "--downloadonly"):
			tool = "tool 0:1-1\n"
			h.trust(h.Read("/etc/pki/rpm-gpg/nodeseal-corp.asc"))
		}
		return "", nil
	})
	return h
}

// key returns the named keys in one block.
func (h *rpmHost) key(names ...string) string {
	var keys []*openpgp.Entity
	for _, name := range names {
		if h.keys[name] == nil {
			key, err := openpgp.NewEntity(name, "", "", &packet.Config{RSABits: 2048})
			h.Must(err)
			h.keys[name] = key
		}
		keys = append(keys, h.keys[name])
	}
	return armored(keys...)
}

func (h *rpmHost) trust(key string) {
	h.Write("/tmp/key", key)
	_, err := h.rpm("--import", h.At("/tmp/key"))
	h.Must(err)
}

func (h *rpmHost) trusts(want ...string) {
	h.Helper()
	out, err := h.rpm("--query", "--all", "gpg-pubkey")
	h.Must(err)
	var got []string
	for _, name := range slices.Sorted(maps.Keys(h.keys)) {
		if strings.Contains(out, fmt.Sprintf("%08x-", uint32(h.keys[name].PrimaryKey.KeyId))) {
			got = append(got, name)
		}
	}
	if !slices.Equal(got, want) {
		h.Errorf("rpm trusts %q, want %q", got, want)
	}
}

// installing returns a state with a package from a repository that has the named keys.
func (h *rpmHost) installing(keys ...string) v1alpha1.NodeState {
	s := state(v1alpha1.Repository{Name: "corp", URL: "https://example.com/rpm", Key: h.key(keys...)})
	s.Packages = []v1alpha1.PackageState{{Name: "tool"}}
	return s
}

func (h *rpmHost) fail(s v1alpha1.NodeState) {
	h.Helper()
	s.Files = []v1alpha1.FileState{{Path: "/etc/motd", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Command: "false"}}}
	if r := h.Try(s, v1alpha1.Restart); r.Outcome != transaction.RolledBack {
		h.Fatalf("%s: %s", r.Outcome, r.Message)
	}
}

func TestRPMLosesTheKeysThatOnlyADeletedRepositoryBrought(t *testing.T) {
	bothRPMs(t, func(_ *testing.T, h *rpmHost) {
		h.trust(h.key("before"))
		h.Apply(h.installing("before", "named", "ours", "shared"))
		h.trusts("before", "named", "ours", "shared")
		h.Write("/etc/pki/vendor-9.asc", h.key("named"))
		h.Write("/etc/pki/ours.asc", h.key("ours"))
		h.Write("/etc/yum.repos.d/vendor.repo", "[vendor]\n#gpgkey=file:///etc/pki/ours.asc\ngpgkey=https://example.com/key\n  file:///etc/pki/vendor-$releasever.asc\n")
		h.Apply(state(v1alpha1.Repository{Name: "other", URL: "https://example.com/other", Key: h.key("shared")}))
		h.trusts("before", "named", "shared")
		h.Apply(state())
		h.trusts("before", "named")
	})
}

func TestRPMLosesAKeyThatIsReplaced(t *testing.T) {
	bothRPMs(t, func(_ *testing.T, h *rpmHost) {
		h.Apply(h.installing("kept", "leaked"))
		h.Apply(h.installing("kept", "new"))
		h.trusts("kept")
	})
}

func TestARollbackLeavesRPMTheKeysThatItHad(t *testing.T) {
	bothRPMs(t, func(_ *testing.T, h *rpmHost) {
		h.trust(h.key("before"))
		h.fail(h.installing("before", "ours"))
		h.trusts("before")
		h.Apply(h.installing("before", "ours"))
		h.fail(state(v1alpha1.Repository{Name: "corp", URL: "https://example.com/rpm", Key: h.key("before")}))
		h.trusts("before", "ours")
		h.Apply(state())
		h.trusts("before")
	})
}

func TestAKeyThatTheJournalDoesNotKnowGoesIfItCameAfterItsFile(t *testing.T) {
	for written, want := range map[time.Duration][]string{-time.Hour: nil, time.Hour: {"key"}} {
		bothRPMs(t, func(t *testing.T, h *rpmHost) {
			h.Apply(h.installing("key"))
			var journal map[string]any
			const file = desired.StateDir + "/journal.json"
			h.Must(json.Unmarshal([]byte(h.Read(file)), &journal))
			delete(journal["base"].(map[string]any)["owned"].(map[string]any)["notes"].(map[string]any), "rpm keys")
			journal["format"] = 1 // which has no checksum
			delete(journal, "sha256")
			text, err := json.Marshal(journal)
			h.Must(err)
			h.Write(file, string(text))
			h.Must(os.Chtimes(h.At("/etc/pki/rpm-gpg/nodeseal-corp.asc"), time.Time{}, time.Now().Add(written)))

			if p, err := h.Plan(h.installing("key")); err != nil || !p.Empty() {
				t.Errorf("the host has drifted: %s, %v", p.Summary(), err)
			}
			h.Apply(state())
			h.trusts(want...)
		})
	}
}

package formats

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	journal     = desired.StateDir + "/journal.json"
	journalCopy = desired.StateDir + "/journal.copy.json"
	store       = desired.StateDir + "/store/"
)

// A machine is a host whose packages and accounts are in its files, so that an archive holds it all.
type machine struct {
	*hosttest.Host
	fixture fixture
	// onCommand runs late in a transaction, when its files and values are set.
	onCommand func()
}

func (f fixture) load(archive []byte) *machine {
	m := &machine{hosttest.New(f.T), f, func() {}}
	m.Install("rpm", func(...string) (string, error) { return m.Read("/var/lib/rpm/Packages"), nil })
	m.Install("dnf", m.dnf)
	m.Install("usermod", func(args ...string) (string, error) {
		fields := strings.Split(m.Read("/etc/passwd"), ":")
		m.Write("/etc/passwd", strings.Join(fields[:6], ":")+":"+args[1]+"\n")
		return "", nil
	})
	m.Install("sh", m.sh)
	for _, file := range txtar.Parse(archive).Files {
		name, mode := file.Name, fs.FileMode(0o644)
		_, _ = fmt.Sscanf(file.Name, "%s %o", &name, &mode) // most have no mode
		if content := string(file.Data); strings.HasPrefix(content, "-> ") {
			m.Write(name, strings.TrimSpace(content))
		} else {
			m.Write(name, content)
			f.must(os.Chmod(m.At(name), mode))
		}
	}
	return m
}

func (m *machine) sh(args ...string) (string, error) {
	if at := slices.Index(args, "dnf"); at >= 0 {
		return m.dnf(args[at+1:]...)
	} else if args[1] == "reload-app" {
		m.onCommand()
	}
	return "8\n", nil
}

func (m *machine) dnf(args ...string) (string, error) {
	version, ok := strings.CutPrefix(args[len(args)-1], "tool-")
	if version = strings.TrimSuffix(version, "-1"); ok && args[0] == "--assumeyes" && !slices.Contains(args, "--downloadonly") {
		m.Write("/var/lib/rpm/Packages", "tool 0:"+version+"-1\n")
	} else if ok && args[0] == "--assumeno" {
		return "Upgrading:\n tool x86_64 " + version + "-1 repo 1 k\n\nTransaction Summary\n\nOperation aborted.\n", errors.New("exit status 1")
	}
	return "", nil
}

func (m *machine) open() *transaction.Host {
	if m.fixture.live {
		return m.Open()
	}
	h, err := transaction.OpenFolder(m.Root)
	m.Must(err)
	m.Cleanup(func() { h.Close() })
	return h
}

func (m *machine) apply(state v1alpha1.NodeState) {
	request := transaction.Request{ID: rand.Text(), State: state, Secrets: secrets, Allow: v1alpha1.Reboot}
	result, err := m.open().Apply(m.Context(), request)
	if m.Must(err); result.Outcome != transaction.Committed {
		m.Fatalf("%s: %s", result.Outcome, result.Message)
	}
}

// save returns the host's files, less the programs and what else every test's host has.
func (m *machine) save(withJournal bool) []byte {
	var archive txtar.Archive
	m.Must(filepath.Walk(m.Root, func(path string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(path, m.Root)
		common := strings.Contains(name, "nodeseal-boot") || slices.ContainsFunc([]string{"/usr/bin/", "/run/", "/proc/sys/kernel/random/", desired.StateDir},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if name == journal || name == journalCopy || strings.HasPrefix(name, store) {
			common = !withJournal
		}
		if err != nil || info.IsDir() || common {
			return err
		}
		content := m.Read(name)
		if target, err := os.Readlink(path); err == nil {
			content = "-> " + target
		} else if info.Mode() != 0o644 {
			name = fmt.Sprintf("%s %o", name, info.Mode())
		}
		archive.Files = append(archive.Files, txtar.File{Name: name, Data: []byte(content)})
		return nil
	}))
	return txtar.Format(&archive)
}

func (m *machine) isAsInstalled() {
	m.Helper()
	installed := m.fixture.load(m.fixture.read("installed.txtar", nil))
	if diff := cmp.Diff(string(installed.save(false)), string(m.save(false))); diff != "" {
		m.Errorf("the host differs from how it was installed (-want +got):\n%s", diff)
	}
}

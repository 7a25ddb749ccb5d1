package transaction_test

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

func privateKey(body string) string {
	return "-----BEGIN EC PRIVATE KEY-----\n" + body + "\n-----END EC PRIVATE KEY-----\n"
}

func (f folder) hasMode(path string, want fs.FileMode) {
	f.Helper()
	info, err := os.Lstat(f.at(path))
	if f.must(err); info.Mode() != want {
		f.Errorf("%s has the mode %v, want %v", path, info.Mode(), want)
	}
}

func TestAFileInPlaceOfALinkIsNoWiderThanWhatThatLedTo(t *testing.T) {
	for target, want := range map[fs.FileMode]fs.FileMode{0o600: 0o600, 0o640: 0o640, 0o400: 0o400, 0o666: 0o644, 0o750 | fs.ModeSetuid: 0o640} {
		f := newFolder(t, "/etc/app.conf", "-> between", "/etc/between", "-> /srv/app.conf", "/srv/app.conf", "old")
		f.must(os.Chmod(f.at("/srv/app.conf"), target))
		before := f.tree()
		f.apply(state{Files: files{file("/etc/app.conf", "new")}})
		f.hasMode("/etc/app.conf", want)
		f.apply(state{})
		f.is(before)
	}
}

func TestALinkToNoRegularFileGivesTheDefaultMode(t *testing.T) {
	f := newFolder(t, "/etc/dangling", "-> nowhere", "/etc/loop", "-> loop", "/etc/folder", "-> /srv", "/srv/a", "")
	f.must(os.Chmod(f.at("/srv"), 0o700))
	for _, path := range []string{"/etc/dangling", "/etc/loop", "/etc/folder"} {
		f.apply(state{Files: files{file(path, "new")}})
		f.hasMode(path, 0o644)
	}
}

func TestAFileInPlaceOfALinkKeepsItsOwnerAndModeWhenTheTargetGoes(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	f := newFolder(t, "/etc/app.conf", "-> /run/app.conf", "/run/app.conf", "old")
	f.must(os.Chmod(f.at("/run/app.conf"), 0o600))
	f.must(os.Chown(f.at("/run/app.conf"), 101, 102))
	f.apply(state{Files: files{file("/etc/app.conf", "new")}})
	f.must(os.Remove(f.at("/run/app.conf")))
	f.apply(state{Files: files{file("/etc/app.conf", "newer")}})
	f.hasMode("/etc/app.conf", 0o600)
	info, err := os.Stat(f.at("/etc/app.conf"))
	f.must(err)
	if ids := info.Sys().(*syscall.Stat_t); ids.Uid != 101 || ids.Gid != 102 {
		t.Errorf("it belongs to %d:%d", ids.Uid, ids.Gid)
	}
}

func TestAFileThatGainsAPrivateKeyIsClosedToOthers(t *testing.T) {
	wanted := privateKey("MHcCAQEEnew")
	for name, c := range map[string]struct {
		had           string
		hadMode, want fs.FileMode
		given         string
	}{
		"a new file":                       {want: 0o600},
		"a file with no key":               {had: "none", hadMode: 0o640, want: 0o600},
		"another key that all could read":  {had: privateKey("MHcCAQEEold"), hadMode: 0o644, want: 0o600},
		"another key that its group reads": {had: privateKey("MHcCAQEEold"), hadMode: 0o640, want: 0o640},
		"the same key":                     {had: wanted, hadMode: 0o644, want: 0o644},
		"a mode is given":                  {given: "0644", want: 0o644},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFolder(t, "/etc/other", "")
			if c.had != "" {
				f.write("/etc/tls.key", c.had)
				f.must(os.Chmod(f.at("/etc/tls.key"), c.hadMode))
			}
			before := f.tree()
			entry := file("/etc/tls.key", wanted)
			entry.Mode = c.given
			f.apply(state{Files: files{entry}})
			f.hasMode("/etc/tls.key", c.want)
			f.apply(state{})
			f.is(before)
		})
	}
}

func TestAPrivateKeyIsClosedWhenItsModeIsDeletedOrDrifts(t *testing.T) {
	for _, mode := range []string{"0600", "0644"} {
		f := newFolder(t)
		entry := file("/etc/tls.key", privateKey("MHcCAQEE"))
		withMode := entry
		withMode.Mode = mode
		f.apply(state{Files: files{withMode}})
		f.apply(state{Files: files{entry}})
		f.hasMode("/etc/tls.key", 0o600)
		f.must(os.Chmod(f.at("/etc/tls.key"), 0o644))
		f.apply(state{Files: files{entry}})
		f.hasMode("/etc/tls.key", 0o600)
	}
}

func TestADownloadedPrivateKeyIsClosedToOthers(t *testing.T) {
	const path = "/etc/tls.key"
	at, _ := downloads(t, privateKey("MHcCAQEEone"), privateKey("MHcCAQEEtwo"), "no key")
	f := newFolder(t, "/etc/other", "")
	before := f.tree()
	for i, want := range []fs.FileMode{0o600, 0o600, 0o644} {
		f.apply(at(path, i))
		f.hasMode(path, want)
		if changes := f.apply(at(path, i)).Changes; len(changes) > 0 {
			t.Errorf("download %d is not settled: %+v", i, changes)
		}
		f.must(os.Remove(f.at(path)))
		f.apply(at(path, i))
		f.hasMode(path, want)
	}

	withMode := at(path, 0)
	withMode.Files[0].Mode = "0644"
	f.apply(withMode)
	f.hasMode(path, 0o644)
	f.apply(at(path, 0))
	f.hasMode(path, 0o600)
	f.apply(state{})
	f.is(before)
}

func TestAnInheritedModeOpensNoDownloadedKey(t *testing.T) {
	const path = "/etc/tls.pem"
	at, _ := downloads(t, "no key", privateKey("MHcCAQEE"))
	f := newFolder(t, "/etc/other", "")
	for i, want := range []fs.FileMode{0o444, 0o600} {
		wanted := at(path, i)
		wanted.Files[0].Mode, wanted.Files[0].InheritedMode = "0444", true
		f.apply(wanted)
		f.hasMode(path, want)
		if changes := f.apply(wanted).Changes; len(changes) > 0 {
			t.Errorf("download %d is not settled: %+v", i, changes)
		}
	}
}

func TestADownloadKeepsTheModeOfAProgramOrOfTheSameKey(t *testing.T) {
	key := privateKey("MHcCAQEE")
	at, _ := downloads(t, "\x7fELF\x00"+key, key)
	f := newFolder(t, "/bin/tool", "old", "/etc/tls.key", key)
	f.must(os.Chmod(f.at("/bin/tool"), 0o755))
	f.apply(state{Files: slices.Concat(at("/bin/tool", 0).Files, at("/etc/tls.key", 1).Files)})
	f.hasMode("/bin/tool", 0o755)
	f.hasMode("/etc/tls.key", 0o644)
}

func TestAnUpgradeClosesAReplacedLinkThatLeaksAndChangesNothingElse(t *testing.T) {
	f := newFolder(t, "/etc/closed", "-> /srv/closed", "/srv/closed", "old", "/etc/open", "-> /srv/open", "/srv/open", "old")
	f.must(os.Chmod(f.at("/srv/closed"), 0o600))
	f.must(os.Chmod(f.at("/srv/open"), 0o444))
	wanted := state{Files: files{file("/etc/closed", "new"), file("/etc/open", "new"), file("/etc/tls.key", privateKey("MHcCAQEEold"))}}
	f.apply(wanted)

	// An earlier version wrote all three as 0644, and its journal has neither record.
	const journal = "/var/lib/nodeseal/journal.json"
	f.write(journal, strings.NewReplacer(`"fromLinks"`, `"a"`, `"private"`, `"b"`, `{"sha256"`, `{"c"`, `"format":2`, `"format":1`).Replace(f.read(journal)))
	for _, entry := range wanted.Files {
		f.must(os.Chmod(f.at(entry.Path), 0o644))
	}
	if changes := f.apply(wanted).Changes; len(changes) != 1 {
		t.Errorf("it changes %+v", changes)
	}
	f.hasMode("/etc/closed", 0o600)

	wanted.Files[2] = file("/etc/tls.key", privateKey("MHcCAQEEnew"))
	f.apply(wanted)
	f.hasMode("/etc/tls.key", 0o600)
}

func TestContainerdsFileIsClosedToOthersWhileItHasOurPassword(t *testing.T) {
	const path = desired.ContainerdConfigPath
	password := keys{{Path: slices.Concat(desired.RegistryKey, []string{"configs", "r.example", "auth", "password"}), Value: `"hunter22"`}}
	pause := keys{{Path: desired.SandboxImageKey, Value: `"pause:3"`}}
	f := newFolder(t, path, "version = 2\n")
	before := f.tree()

	f.apply(state{Containerd: slices.Concat(pause, password)})
	f.hasMode(path, 0o600)
	f.apply(state{Containerd: pause})
	f.hasMode(path, 0o644)
	f.apply(state{Containerd: password, Files: files{{Path: path, Kind: v1alpha1.FileAttributes, Mode: "0640"}}})
	f.hasMode(path, 0o640)
	f.apply(state{Containerd: password, Files: files{file(path, "version = 3\n")}})
	f.hasMode(path, 0o600)
	f.apply(state{})
	f.is(before)
}

package packages_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// An aptHost has this machine's apt and dpkg install into its folder. Its packages have no scripts.
type aptHost struct {
	*hosttest.Host
	log bytes.Buffer
}

func newDpkgHost(t *testing.T) *aptHost {
	if _, err := exec.LookPath("apt-get"); err != nil {
		t.Skip("no apt")
	}
	t.Parallel()
	h := &aptHost{Host: hosttest.New(t, "/var/lib/dpkg/status", "", "/repo/Packages", "", "/bin", "-> usr/bin")}
	h.Log = slog.New(slog.NewTextHandler(&h.log, nil))
	for dir := range strings.FieldsSeq(`/etc/apt/apt.conf.d /etc/apt/preferences.d /etc/apt/sources.list.d /var/log/apt
		/var/lib/apt/lists/partial /var/cache/apt/archives/partial /var/lib/dpkg/info /var/lib/dpkg/updates`) {
		h.Must(os.MkdirAll(h.At(dir), 0o755))
	}
	h.Write("/etc/apt/sources.list", "deb [trusted=yes] copy:"+h.At("/repo")+" /\n")
	config := fmt.Sprintf("Dir %q;\nDir::State::status %q;\nAPT::Sandbox::User \"root\";\n", h.Root, h.At("/var/lib/dpkg/status"))
	for _, option := range h.dpkgOptions() {
		config += fmt.Sprintf("DPkg::Options:: %q;\n", option)
	}
	h.Write("/apt.conf", config)
	h.Install("dpkg", func(args ...string) (string, error) { return h.run("dpkg", args...) })
	h.Install("dpkg-query", func(args ...string) (string, error) { return h.run("dpkg-query", args...) })
	h.Install("sh", func(args ...string) (string, error) {
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "apt-") || arg == "dpkg" }); i >= 0 {
			return h.run(args[i], args[i+1:]...)
		}
		return h.run("sh", args...)
	})
	return h
}

func (h *aptHost) dpkgOptions() []string {
	return []string{"--root=" + h.Root, "--log=" + h.At("/dpkg.log"), "--force-not-root", "--force-bad-path", "--force-unsafe-io"}
}

func (h *aptHost) run(program string, args ...string) (string, error) {
	switch program {
	case "dpkg":
		args = append(h.dpkgOptions(), args...)
	case "dpkg-query":
		args = append([]string{"--admindir=" + h.At("/var/lib/dpkg")}, args...)
	}
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "APT_CONFIG=" + h.At("/apt.conf")}
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return string(out), err
}

// offer adds a package to the repository, and returns its file. Each of its files holds its name and version.
func (h *aptHost) offer(name, version, relations string, files ...string) string {
	h.Helper()
	dir, file := "/build/"+name+version, "/repo/"+name+"_"+version+"_all.deb"
	control := fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: test\nDescription: test\n", name, version)
	control = strings.TrimSpace(control+relations) + "\n"
	h.Write(dir+"/DEBIAN/control", control)
	for _, f := range files {
		h.Write(dir+f, name+" "+version)
	}
	_, err := h.run("dpkg-deb", "-Znone", "--root-owner-group", "--build", h.At(dir), h.At(file))
	h.Must(err)
	const entry = "%sFilename: %s\nSize: %d\nSHA256: %x\n\n"
	deb := []byte(h.Read(file))
	index := h.Read("/repo/Packages") + fmt.Sprintf(entry, control, filepath.Base(file), len(deb), sha256.Sum256(deb))
	h.Write("/repo/Packages", index)
	return h.At(file)
}

// byHand installs packages as the host's own.
func (h *aptHost) byHand(files ...string) {
	h.Helper()
	_, err := h.run("dpkg", append([]string{"--install"}, files...)...)
	h.Must(err)
}

func (h *aptHost) has(want string) {
	h.Helper()
	out, _ := h.run("dpkg-query", "--show", "--showformat=${Package}=${Version} ")
	if got := strings.TrimSpace(out); got != want {
		h.Errorf("the host has %s, want %s", got, want)
	}
}

func (h *aptHost) rollsBack(s v1alpha1.NodeState, cause string) {
	h.Helper()
	if r := h.Try(s, v1alpha1.Reboot); r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, cause) {
		h.Errorf("got %s: %s\nwant a rollback: %s", r.Outcome, r.Message, cause)
	}
}

func failing(p pkg) pkg {
	p.PostInstall.Command = "false"
	return p
}

func TestWhatCameAsADependencyMayGoAgain(t *testing.T) {
	h := newDpkgHost(t)
	h.byHand(h.offer("driver", "565", ""))
	h.offer("driver", "580", "Depends: firmware-580")
	h.offer("firmware-580", "1", "Conflicts: driver (<< 580)")
	old, next := pkg{Name: "driver", Version: "565"}, pkg{Name: "driver", Version: "580"}

	h.rollsBack(state(failing(next)), "postinstall")
	h.has("driver=565")
	h.Apply(state(next))
	h.has("driver=580 firmware-580=1")
	h.Apply(state(old))
	h.has("driver=565")
}

func TestADependencyThatIsListedOrThatOthersNeedStays(t *testing.T) {
	h := newDpkgHost(t)
	h.offer("driver", "565", "")
	h.offer("driver", "580", "Depends: firmware-580")
	h.offer("firmware-580", "1", "Conflicts: driver (<< 580)")
	h.Apply(state(pkg{Name: "driver", Version: "580"}))
	h.rollsBack(state(pkg{Name: "driver", Version: "565"}, pkg{Name: "firmware-580"}), "it would also remove firmware-580")
	h.byHand(h.offer("theirs", "1", "Depends: firmware-580"))
	h.rollsBack(state(pkg{Name: "driver", Version: "565"}), "it would also remove theirs;")
}

func TestAFileOfNoPackageIsBackAfterThePackageThatReplacedIt(t *testing.T) {
	h := newDpkgHost(t)
	h.byHand(h.offer("base", "1", "", "/etc/base", "/usr/bin/base", "/var/base"))
	h.offer("tool", "1", "Depends: lib", "/usr/bin/tool", "/opt/tool/a [1]*", "/usr/bin/link")
	h.offer("lib", "1", "", "/opt/lib")
	h.Write("/usr/bin/tool", "by hand")
	h.Must(os.Chmod(h.At("/usr/bin/tool"), 0o750))
	h.Write("/opt/tool/a [1]*", "by hand too")
	h.Write("/usr/bin/link", "-> tool")
	h.Write("/opt/lib", "a library by hand")
	isBack := func() {
		t.Helper()
		info, err := os.Stat(h.At("/usr/bin/tool"))
		h.Must(err)
		target, _ := os.Readlink(h.At("/usr/bin/link"))
		got := fmt.Sprintf("%s, %s, %s, %s", h.Read("/usr/bin/tool"), info.Mode(), target, h.Read("/opt/tool/a [1]*"))
		if want := "by hand, -rwxr-x---, tool, by hand too"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	h.rollsBack(state(failing(pkg{Name: "tool"})), "postinstall")
	isBack()
	if h.Apply(state(pkg{Name: "tool"})); h.Read("/usr/bin/tool") != "tool 1" {
		t.Errorf("the package has left %q", h.Read("/usr/bin/tool"))
	}
	h.Apply(state(pkg{Name: "lib", Absent: true}))
	isBack()
	if _, err := os.Stat(h.At(desired.StateDir + "/packages")); err == nil || h.Read("/opt/lib") != "a library by hand" {
		t.Errorf("copies are left, or the dependency's path holds %q", h.Read("/opt/lib"))
	}
}

func TestAFileThatMovesIntoUsrIsStillItsPackages(t *testing.T) {
	h := newDpkgHost(t)
	h.byHand(h.offer("base", "1", "", "/bin/base"), h.offer("tool", "1", "", "/bin/tool"))
	h.offer("tool", "2", "", "/usr/bin/tool")
	h.Apply(state(pkg{Name: "tool", Version: "2"}))
	if _, err := os.Stat(h.At(desired.StateDir + "/packages")); err == nil {
		t.Error("the old version's file was kept as one of no package")
	}
}

func (h *aptHost) offerKernel(n string) []string {
	return []string{h.offer("linux-image-"+n, n, ""), h.offer("linux-image-amd64", n, "Depends: linux-image-"+n)}
}

func TestGoingBackRemovesTheKernelsThatCameSince(t *testing.T) {
	h := newDpkgHost(t)
	h.byHand(h.offerKernel("1")...)
	h.offerKernel("2")
	h.offerKernel("3")
	meta := func(version string) pkg { return pkg{Name: "linux-image-amd64", Version: version} }

	if r := h.Try(state(meta("2")), v1alpha1.Drain); r.Needs != v1alpha1.Reboot {
		t.Errorf("got %s: %s", r.Outcome, r.Message)
	}
	h.Apply(state(meta("2")))
	h.rollsBack(state(failing(meta("3"))), "postinstall")
	h.has("linux-image-1=1 linux-image-2=2 linux-image-amd64=2")
	h.Apply(state(meta("3")))
	h.Apply(state())
	h.has("linux-image-1=1 linux-image-amd64=1")
}

func TestTheLogHasAllThatAptSaidAndEveryPackageThatItNamed(t *testing.T) {
	h := newDpkgHost(t)
	files, users := []string{h.offer("lib", "1", "")}, []string{"user-a", "user-b", "user-c", "user-d", "user-e", "user-f"}
	for _, name := range users {
		files = append(files, h.offer(name, "1", "Depends: lib"))
	}
	h.byHand(files...)
	h.offer("tool", "1", "Depends: gone-a, gone-b, gone-c, gone-d, gone-e, gone-f")

	h.rollsBack(state(pkg{Name: "lib", Absent: true}), "it would also remove user-a, remove user-b and 4 more")
	h.rollsBack(state(pkg{Name: "tool"}), "Depends: gone-a")
	for _, name := range append(users, "gone-b", "gone-f") {
		if !strings.Contains(h.log.String(), name) {
			t.Fatalf("%s is not in the log:\n%s", name, &h.log)
		}
	}
}

func TestAptExpandsTheArchitectureInARepository(t *testing.T) {
	h := newDpkgHost(t)
	s := state()
	s.Repositories = []v1alpha1.Repository{
		{Name: "a", URL: "file:/a/$(ARCH)"},
		{Name: "b", URL: "file:/b", Suites: []v1alpha1.RepositoryPart{"$(ARCH)/"}},
		{Name: "c", URL: "file:/c/$(ARCH)", Suites: []v1alpha1.RepositoryPart{"stable"}, Components: []v1alpha1.RepositoryPart{"main"}},
	}
	h.Apply(s)
	arch, _ := h.run("dpkg", "--print-architecture")
	targets, err := h.run("apt-get", "indextargets", "--no-release-info", "--format=$(URI)")
	h.Must(err)
	for _, r := range s.Repositories {
		if want := "file:/" + r.Name + "/" + strings.TrimSpace(arch) + "/"; !strings.Contains(targets, want) {
			t.Errorf("apt does not read %s, but\n%s", want, targets)
		}
	}
}

func TestADamagedLedgerBlocksNoRevertAndCostsNoCopy(t *testing.T) {
	h := newDpkgHost(t)
	h.offer("tool", "1", "", "/opt/tool")
	h.Write("/opt/tool", "by hand")
	h.Apply(state(pkg{Name: "tool"}))
	h.Write(desired.StateDir+"/packages/ledger.json", `{"displaced": {"/opt`)
	if r := h.Apply(state(pkg{Name: "tool"})); !strings.Contains(fmt.Sprint(r.Warnings), "ledger.json is damaged") {
		t.Errorf("the warnings are %q", r.Warnings)
	}
	if r := h.Apply(state()); !strings.Contains(r.Message, "packages.damaged-") {
		t.Errorf("the revert says %q", r.Message)
	}
	h.has("")
	copies, _ := filepath.Glob(h.At(desired.StateDir) + "/packages.damaged-*/files/*")
	if len(copies) != 1 || h.Read(strings.TrimPrefix(copies[0], h.Root)) != "by hand" {
		t.Errorf("the copies are %q", copies)
	}
}

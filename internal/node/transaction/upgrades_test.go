package transaction_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	toolProgram = "/usr/bin/tool"
	toolConfig  = "/etc/tool.conf"
)

// A packagedHost has one package, with a program and a configuration file that hold its version.
type packagedHost struct {
	folder
	host *hosttest.Host
	// install takes "" to remove the package.
	install func(version string)
}

// withDpkg runs the real dpkg on the host's folder.
func withDpkg(t *testing.T) packagedHost {
	if _, err := exec.LookPath("dpkg-deb"); err != nil {
		t.Skip("no dpkg")
	}
	h := hosttest.New(t, "/var/lib/dpkg/status", "", "/var/lib/dpkg/updates/.keep", "", "/var/lib/dpkg/info/.keep", "")
	h.Write("/bin", "-> usr/bin")
	run := func(dir string, args ...string) {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args, err, out)
		}
	}
	dpkg := []string{"dpkg", "--root=" + h.Root, "--log=/dev/null", "--force-not-root,confold,confdef,unsafe-io"}
	return packagedHost{folder{t, h.Root}, h, func(version string) {
		if version == "" {
			run("/", append(dpkg, "--remove", "tool")...)
			return
		}
		source := folder{t, t.TempDir()}
		source.write("/p/DEBIAN/control", "Package: tool\nVersion: "+version+"\nArchitecture: all\nMaintainer: a\nDescription: a\n")
		source.write("/p/DEBIAN/conffiles", toolConfig+"\n")
		source.write("/p/bin/tool", "program "+version) // by the name that it had before /bin became a link
		source.write("/p"+toolConfig, "config "+version)
		run(source.root, "dpkg-deb", "--root-owner-group", "-Znone", "--build", "p", "tool.deb")
		run(source.root, append(dpkg, "--install", "tool.deb")...)
	}}
}

// withRPM has an rpm that treats the configuration file as %config(noreplace).
func withRPM(t *testing.T) packagedHost {
	h, installed := hosttest.New(t, "/var/lib/rpm/rpmdb.sqlite", ""), ""
	h.Install("rpm", func(args ...string) (string, error) {
		if installed == "" {
			return "file " + args[len(args)-1] + " is not owned by any package\n", os.ErrInvalid
		}
		return fmt.Sprintf("%x %s\n /usr/share/tool\n%x %s\n",
			sha256.Sum256([]byte("config "+installed)), toolConfig, sha256.Sum256([]byte("program "+installed)), toolProgram), nil
	})
	return packagedHost{folder{t, h.Root}, h, func(version string) {
		switch have := h.Read(toolConfig); {
		case version == "":
			h.Must(os.Remove(h.At(toolProgram)))
		case have == "" || have == "config "+installed:
			h.Write(toolProgram, "program "+version)
			h.Write(toolConfig, "config "+version)
		default:
			h.Write(toolProgram, "program "+version)
			h.Write(toolConfig+".rpmnew", "config "+version)
		}
		installed = version
	}}
}

func TestThePackagesPresentFileReturns(t *testing.T) {
	ours := state{Files: files{file(toolConfig, "our config"), file(toolProgram, "our program")}}
	ours.Files[0].Mode = "0600"
	for name, c := range map[string]struct {
		// steps are versions to install, or else what happens.
		steps           string
		program, config string
	}{
		"after an upgrade":                        {"1 claim 2", "program 2", "config 2"},
		"after upgrades and repairs":              {"1 claim 2 claim 3 claim", "program 3", "config 3"},
		"after an upgrade, a repair and drift":    {"1 claim 2 claim drift tidy claim", "program 2", "config 2"},
		"of a package that came later":            {"claim 1 claim", "program 1", "config 1"},
		"not after mere drift":                    {"1 claim drift claim drift", "program 1", "config 1"},
		"not in place of a person's own":          {"1 drift claim 2", "program 2", "edited"},
		"not from an upgrade before our time":     {"1 drift 2 drift claim", "edited", "edited"},
		"and no program once the package is gone": {"1 claim remove claim", "", "config 1"},
	} {
		for manager, newHost := range map[string]func(*testing.T) packagedHost{"dpkg": withDpkg, "rpm": withRPM} {
			t.Run(name+" with "+manager, func(t *testing.T) {
				p := newHost(t)
				for step := range strings.FieldsSeq(c.steps) {
					switch step {
					case "claim":
						p.host.Apply(ours)
					case "drift":
						p.write(toolProgram, "edited")
						p.write(toolConfig, "edited")
					case "tidy":
						aside, _ := filepath.Glob(p.at(toolConfig + ".*"))
						p.must(os.Remove(aside[0]))
					case "remove":
						p.install("")
					default:
						p.install(step)
					}
				}
				p.host.Apply(state{})
				if program, config := p.host.Read(toolProgram), p.host.Read(toolConfig); program != c.program || config != c.config {
					t.Errorf("the host has %q and %q", program, config)
				}
			})
		}
	}
}

func TestAPackageThatCameToShipOurFileKeepsIt(t *testing.T) {
	p := withDpkg(t)
	p.install("1")
	p.apply(state{Files: files{file(toolProgram, "program 2")}})
	p.install("2")
	p.apply(state{})
	p.has(toolProgram, "program 2")
}

func TestAMigrationTakesOurCopyOfAPackagesFileForNoUpgrade(t *testing.T) {
	p, stock := withDpkg(t), state{Files: files{file(toolConfig, "config 1")}}
	p.install("1")
	p.write(toolConfig, "a person's own")
	p.apply(stock)

	var j map[string]any
	p.must(json.Unmarshal([]byte(p.read(journalFile)), &j))
	j["format"] = 1
	delete(j, "sha256")
	delete(j["base"].(map[string]any)["owned"].(map[string]any), "traces")
	old, err := json.Marshal(j)
	p.must(errors.Join(err, os.Remove(p.at(journalCopy))))
	p.write(journalFile, string(old))

	p.must(p.open().Upkeep(t.Context()))
	p.apply(state{})
	p.has(toolConfig, "a person's own")
}

func TestAReturningConffileHasItsOwnMode(t *testing.T) {
	p, closed := withDpkg(t), file(toolConfig, "ours")
	closed.Mode = "0600"
	p.install("1")
	p.apply(state{Files: files{closed}})
	p.install("2")
	p.apply(state{})
	p.has(toolConfig, "config 2")
	p.hasMode(toolConfig, 0o644)
}

func TestAnUpgradeWhileARebootIsStagedIsKept(t *testing.T) {
	for _, reboots := range []bool{false, true} {
		p := withDpkg(t)
		p.install("1")
		stageWithReboot(p.host, state{Files: files{file(toolProgram, "ours")}})
		if p.install("2"); reboots {
			p.host.Reboot()
			p.has(toolProgram, "ours")
		}
		p.host.Apply(state{})
		p.has(toolProgram, "program 2")
	}
}

func TestAnUpgradeWhileTheOriginalsReturnIsStagedIsKept(t *testing.T) {
	p := withDpkg(t)
	p.install("1")
	p.host.Apply(state{Files: files{file(toolProgram, "ours")}})
	stageWithReboot(p.host, state{})
	p.install("2")
	p.host.Reboot()
	p.has(toolProgram, "program 2")
}

const toolSpec = `Name: tool
Version: %{v}
Release: 1
Summary: a
License: a
BuildArch: noarch
%description
%install
mkdir -p %{buildroot}/etc %{buildroot}/usr/bin
printf 'config %{v}' >%{buildroot}/etc/tool.conf
printf 'program %{v}' >%{buildroot}/usr/bin/tool
%files
%config(noreplace) /etc/tool.conf
/usr/bin/tool
`

func TestTheRealRPMTellsOfAnUpgrade(t *testing.T) {
	if _, err := exec.LookPath("rpmbuild"); err != nil || os.Geteuid() != 0 {
		t.Skip("it takes rpmbuild, and root")
	}
	h, build := hosttest.New(t, "/etc/unpackaged", "old"), folder{t, t.TempDir()}
	rpm := func(args ...string) (string, error) {
		out, err := exec.Command("rpm", append([]string{"--root", h.Root, "--dbpath", "/var/lib/rpm"}, args...)...).CombinedOutput()
		return string(out), err
	}
	h.Install("rpm", rpm)
	build.write("/tool.spec", toolSpec)
	install := func(version string) {
		h.Must(exec.Command("rpmbuild", "-bb", "-D", "v "+version, "-D", "_topdir "+build.root, "-D", "_dbpath "+build.at("/db"),
			"-D", "__os_install_post %{nil}", build.at("/tool.spec")).Run())
		if out, err := rpm("--upgrade", "--nodeps", build.at("/RPMS/noarch/tool-"+version+"-1.noarch.rpm")); err != nil {
			t.Fatal(out)
		}
	}
	ours := state{Files: files{file(toolConfig, "ours"), file("/etc/unpackaged", "ours"), file(toolProgram, "ours")}}
	install("1")
	h.Apply(ours)
	install("2")
	h.Apply(ours)
	h.Apply(state{})
	f := folder{t, h.Root}
	f.has(toolConfig, "config 2")
	f.has(toolProgram, "program 2")
	f.has("/etc/unpackaged", "old")
}

func TestAnIdleHostAsksNoPackageManager(t *testing.T) {
	p, ours := withRPM(t), state{Files: files{file(toolProgram, "ours")}}
	p.install("1")
	p.host.Apply(ours)
	p.host.Calls()
	if _, err := p.host.Plan(ours); err != nil || len(p.host.Calls()) > 0 {
		t.Errorf("the drift check runs a program, or fails with %v", err)
	}
}

package modules_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

type module = v1alpha1.ModuleState

const bridged = "/proc/sys/net/bridge/bridge-nf-call-iptables"

func with(modules ...module) (state v1alpha1.NodeState) {
	state.Modules = modules
	return state
}

// A kernel loads any module but "missing", by the rules in the host's modprobe.d.
type kernel struct{ *hosttest.Host }

func newKernel(t *testing.T, atBoot ...string) kernel {
	k := kernel{hosttest.New(t, "/proc/sys/kernel/osrelease", "6.1.0\n", "/lib/modules/6.1.0/modules.builtin", "kernel/drivers/md/dm-mod.ko\n")}
	k.Install("modprobe", func(args ...string) (string, error) {
		if args[0] == "--dry-run" {
			return "", k.find(args[len(args)-1])
		}
		return "", k.load(args[len(args)-1])
	})
	k.Install("rmmod", func(args ...string) (string, error) { return "", os.RemoveAll(k.At("/sys/module/" + args[1])) })
	k.Install("update-initramfs", func(...string) (string, error) { return "", nil })
	k.OnBoot = func() {
		k.Must(os.RemoveAll(k.At("/sys/module")))
		for _, name := range slices.Concat(atBoot, strings.Split(k.Read("/etc/modules-load.d/nodeseal.conf"), "\n")) {
			if name != "" && name[0] != '#' {
				k.Must(k.load(name))
			}
		}
	}
	k.OnBoot()
	return k
}

func (kernel) find(name string) error {
	if name == "missing" {
		return errors.New("FATAL: Module missing not found")
	}
	return nil
}

func (k kernel) load(name string) error {
	var config string
	files, _ := filepath.Glob(k.At("/etc/modprobe.d/*.conf"))
	for _, file := range files {
		config += k.Read(strings.TrimPrefix(file, k.Root))
	}
	if err := k.find(name); err != nil {
		return err
	} else if strings.Contains(config, "blacklist "+name+"\n") {
		return nil
	}
	dir := "/sys/module/" + name
	k.Write(dir+"/initstate", "live\n")
	k.Write(dir+"/refcnt", "0\n")
	k.Write(dir+"/parameters/nested", map[bool]string{true: "Y\n", false: "N\n"}[strings.Contains(config, "options "+name+" nested=1")])
	if name == "br_netfilter" {
		k.Write(bridged, "0\n")
	}
	return nil
}

func (k kernel) has(name string) bool { return k.Read("/sys/module/"+name+"/initstate") != "" }

func (k kernel) ran(want ...string) {
	k.Helper()
	got := slices.DeleteFunc(k.Calls(), func(call string) bool { return strings.HasPrefix(call, "systemctl") && call != "systemctl reboot --" })
	if !slices.Equal(got, want) {
		k.Errorf("ran %q, want %q", got, want)
	}
}

func TestAModuleIsLoadedWithItsOptionsBeforeItsSysctlIsSet(t *testing.T) {
	k := newKernel(t)
	state := with(module{Name: "br_netfilter", Autoload: true, Options: []string{"nested=1", "unreadable=2"}}, module{Name: "dm_mod", Autoload: true})
	state.Sysctl = map[string]string{"net.bridge.bridge-nf-call-iptables": "1"}
	if r := k.Try(state, v1alpha1.NoDisruption); r.Outcome != transaction.Committed {
		t.Fatalf("%s: %s", r.Outcome, r.Message)
	}
	k.Apply(state)
	k.ran("modprobe --use-blacklist -- br_netfilter")
	if k.Read(bridged) != "1\n" || k.Read("/sys/module/br_netfilter/parameters/nested") != "Y\n" {
		t.Errorf("the sysctl is %q, or the option was not used", k.Read(bridged))
	}
	if k.Reboot(); !k.has("br_netfilter") {
		t.Error("it is not loaded at boot")
	}
}

func TestRemovingAutoloadPullsNothingFromUnderPods(t *testing.T) {
	k := newKernel(t)
	k.Apply(with(module{Name: "vxlan", Autoload: true}))
	k.Apply(with())
	k.ran("modprobe --use-blacklist -- vxlan")
	if k.Reboot(); k.has("vxlan") {
		t.Error("it is still loaded at boot")
	}
}

func TestAModuleThatDoesNotLoadUndoesTheOthers(t *testing.T) {
	k := newKernel(t, "sctp")
	k.Write("/etc/modprobe.d/host.conf", "blacklist tipc\n")
	for name, want := range map[string]string{"missing": "not found", "tipc": "the host blacklists it"} {
		r := k.Try(with(module{Name: "a", Autoload: true}, module{Name: "sctp", Blacklist: true}, module{Name: name, Autoload: true}), v1alpha1.Restart)
		if r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, want) || k.has("a") || !k.has("sctp") {
			t.Errorf("%s: %s; a is loaded: %t, sctp: %t", r.Outcome, r.Message, k.has("a"), k.has("sctp"))
		}
	}
}

func TestIdleModulesAreUnloadedFromTheTopAndComeBack(t *testing.T) {
	k := newKernel(t, "sctp", "sctp_diag")
	k.Write("/sys/module/sctp/holders/sctp_diag", "-> ../../sctp_diag")
	k.Write("/sys/module/sctp/refcnt", "1\n")
	state := with(module{Name: "dccp", Blacklist: true}, module{Name: "sctp", Blacklist: true}, module{Name: "sctp_diag", Blacklist: true})
	k.Apply(state)
	k.Apply(state)
	k.ran("rmmod -- sctp_diag", "rmmod -- sctp")
	k.Apply(with())
	k.ran("modprobe --use-blacklist -- sctp", "modprobe --use-blacklist -- sctp_diag")
}

func TestAModuleInUseNeedsAReboot(t *testing.T) {
	for path, content := range map[string]string{"refcnt": "3\n", "drivers/pci:nouveau/0000:01:00.0": "-> ../../../../devices/gpu"} {
		k := newKernel(t, "nouveau")
		k.Write("/sys/module/nouveau/"+path, content)
		k.Apply(with(module{Name: "nouveau", Blacklist: true}))
		k.ran("update-initramfs -u", "systemctl reboot --")
	}
}

func TestAModuleThatOutlastsTheRebootFailsTheChange(t *testing.T) {
	k := newKernel(t, "nouveau")
	k.Write("/sys/module/nouveau/refcnt", "1\n")
	k.OnBoot = nil
	if r := k.Try(with(module{Name: "nouveau", Blacklist: true}), v1alpha1.Reboot); r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, "in spite of") {
		t.Errorf("%s: %s", r.Outcome, r.Message)
	}
	k.ran("update-initramfs -u", "systemctl reboot --", "update-initramfs -u", "systemctl reboot --")
}

func TestOptionsOfALoadedModuleTakeEffectBothWays(t *testing.T) {
	k := newKernel(t, "kvm_intel")
	k.Apply(with(module{Name: "kvm_intel", Options: []string{"nested=0"}}))
	k.Apply(with())
	k.ran()
	for _, step := range []struct {
		state v1alpha1.NodeState
		want  string
	}{{with(module{Name: "kvm_intel", Options: []string{"nested=1"}}), "Y\n"}, {with(), "N\n"}} {
		k.Apply(step.state)
		k.ran("update-initramfs -u", "systemctl reboot --")
		if got := k.Read("/sys/module/kvm_intel/parameters/nested"); got != step.want {
			t.Errorf("nested = %q, want %q", got, step.want)
		}
	}
	k.OnBoot = nil
	if r := k.Try(with(module{Name: "kvm_intel", Options: []string{"nested=1"}}), v1alpha1.Reboot); !strings.Contains(r.Message, "still has N") {
		t.Errorf("with an option that does not take: %s: %s", r.Outcome, r.Message)
	}
}

func TestABuiltInModuleCannotBeForbiddenOrGivenOptions(t *testing.T) {
	for want, m := range map[string]module{"initcall_blacklist": {Name: "dm_mod", Blacklist: true}, "dm_mod.a=1": {Name: "dm_mod", Options: []string{"a=1"}}} {
		if r := newKernel(t).Try(with(m), v1alpha1.Reboot); r.Outcome != transaction.Refused || !strings.Contains(r.Message, want) {
			t.Errorf("%s: %s, want %q", r.Outcome, r.Message, want)
		}
	}
}

// With --show-depends, modprobe only prints what it would do.
func TestTheRealModprobeWillNotLoadAForbiddenName(t *testing.T) {
	if _, err := exec.LookPath("modprobe"); err != nil {
		t.Skip("no modprobe")
	}
	k := newKernel(t)
	k.Write("/etc/modprobe.d/modules.conf", "softdep cifs pre: other\ninstall other /bin/true\ninstall cifs /bin/true\noptions kvm_intel nested=0\n")
	k.Apply(with(module{Name: "cifs", Blacklist: true}, module{Name: "kvm_intel", Options: []string{"nested=1", "a=5%"}}))
	ask := func(args ...string) string {
		out, err := exec.Command("modprobe", append([]string{"--config", k.At("/etc/modprobe.d"), "--dirname", k.Root}, args...)...).CombinedOutput()
		k.Must(err)
		return strings.TrimSpace(string(out))
	}
	if got := ask("--show-depends", "cifs"); got != "install /bin/false" {
		t.Errorf("modprobe would do %q", got)
	}
	if got := ask("--showconfig"); !strings.Contains(got, "options kvm_intel nested=0\noptions kvm_intel nested=1 a=5%\n") {
		t.Errorf("our options are not the last:\n%s", got)
	}
}

func TestAMissingModuleIsRefusedBeforeTheDrain(t *testing.T) {
	for name, want := range map[string]transaction.Outcome{"missing": transaction.Refused, "nbd": transaction.NeedsMore} {
		k, s := newKernel(t), with(module{Name: name, Autoload: true})
		s.Files = []v1alpha1.FileState{{Path: "/etc/a", Kind: v1alpha1.FileContent, OnChange: &v1alpha1.OnChange{Drain: true}}}
		if r := k.Try(s, v1alpha1.Restart); r.Outcome != want || k.has(name) {
			t.Errorf("%s: got %s: %s", name, r.Outcome, r.Message)
		}
	}
}

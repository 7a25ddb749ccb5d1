package kernelargs_test

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	defaults = "/etc/default/grub"
	dropIn   = "/etc/default/grub.d/zz-nodeseal.cfg"
	pages    = "default_hugepagesz=1G hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=4"
)

func args(text string) (state v1alpha1.NodeState) {
	state.KernelArgs = strings.Fields(text)
	return state
}

// A machine boots with what its boot loader has, and counts its boots.
type machine struct {
	*hosttest.Host
	next  string
	boots int
}

func newMachine(t *testing.T, pairs ...string) *machine {
	m := &machine{Host: hosttest.New(t, pairs...)}
	m.OnBoot = func() {
		m.boots++
		m.Write("/proc/cmdline", "BOOT_IMAGE=/vmlinuz root=/dev/sda1 "+m.next+"\n")
	}
	return m
}

// grub makes its menu as grub-mkconfig does: a real shell reads the files.
func grub(t *testing.T, program, own string) *machine {
	m := newMachine(t, defaults, own)
	menu, sources := "/boot/grub2/grub.cfg", `"$1"/etc/default/grub`
	if program == "update-grub" {
		menu, sources = "/boot/grub/grub.cfg", sources+` "$1"/etc/default/grub.d/*.cfg`
	}
	generate := func(...string) (string, error) {
		out, err := exec.Command("sh", "-ec", `for f in `+sources+`; do if [ -e "$f" ]; then . "$f"; fi; done
			printf %s "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"`, "sh", m.Root).Output()
		m.next = strings.Join(strings.Fields(string(out)), " ")
		m.Write(menu, "menuentry 'Linux' {\n\tlinux\t/vmlinuz root=/dev/sda1 "+m.next+"\n}\n")
		return "", err
	}
	m.Install(program, generate)
	_, err := generate()
	m.Must(err)
	m.OnBoot()
	m.boots = 0
	return m
}

// grubby removes the names that it is given or is to add, and then appends.
func grubby(t *testing.T, own string) *machine {
	m := newMachine(t, "/boot/loader/entries/a.conf", "")
	m.next = own
	m.Install("grubby", func(flags ...string) (string, error) {
		if flags[0] == "--info=DEFAULT" {
			return "index=0\nkernel=\"/boot/vmlinuz\"\nargs=\"" + m.next + "\"\nroot=\"/dev/sda1\"\n", nil
		}
		have, add := strings.Fields(m.next), []string(nil)
		for _, flag := range flags[1:] {
			option, list, _ := strings.Cut(flag, "=")
			for _, arg := range strings.Fields(list) {
				name, _, _ := strings.Cut(arg, "=")
				have = slices.DeleteFunc(have, func(old string) bool { return old == name || strings.HasPrefix(old, name+"=") })
				if option == "--args" {
					add = append(add, arg)
				}
			}
		}
		m.next = strings.Join(append(have, add...), " ")
		return "", nil
	})
	m.OnBoot()
	m.boots = 0
	return m
}

func eachLoader(t *testing.T, own string, test func(*testing.T, *machine)) {
	file := "GRUB_TIMEOUT=5\nGRUB_CMDLINE_LINUX='" + own + "'"
	t.Run("update-grub", func(t *testing.T) { test(t, grub(t, "update-grub", file)) })
	t.Run("grub2-mkconfig", func(t *testing.T) { test(t, grub(t, "grub2-mkconfig", file)) })
	t.Run("grubby", func(t *testing.T) { test(t, grubby(t, own)) })
}

func (m *machine) expect(next string, boots int) {
	m.Helper()
	if m.next != next || m.boots != boots {
		m.Fatalf("after %d boots the loader has %q, want %q after %d", m.boots, m.next, next, boots)
	}
}

func TestArgumentsReplaceTheHostsOwnWhichComeBack(t *testing.T) {
	const own = "ro hugepagesz=1G hugepages=1 transparent-hugepage=always"
	eachLoader(t, own, func(t *testing.T, m *machine) {
		file := m.Read(defaults)
		if r := m.Try(args(pages), v1alpha1.Drain); r.Outcome != transaction.NeedsMore || r.Needs != v1alpha1.Reboot || m.next != own {
			t.Fatalf("with no reboot allowed: %+v, and %q", r, m.next)
		}
		m.Apply(args(pages + " transparent_hugepage=never"))
		m.expect("ro "+pages+" transparent_hugepage=never", 1)
		m.Apply(args("hugepagesz=1G hugepages=8 transparent_hugepage=never"))
		m.expect("ro hugepagesz=1G hugepages=8 transparent_hugepage=never", 2)
		m.Apply(args(""))
		m.expect(own, 3)
		if m.Read(defaults) != file || m.Read(dropIn) != "" {
			t.Errorf("left behind:\n%s\n%s", m.Read(defaults), m.Read(dropIn))
		}
	})
}

func TestArgumentsThatAddUpKeepTheHostsOwn(t *testing.T) {
	const own = "ro rd.lvm.lv=vg/root console=tty0"
	eachLoader(t, own, func(_ *testing.T, m *machine) {
		m.Apply(args("rd.lvm.lv=vg/data console=ttyS0,115200 a=100%!"))
		m.expect(own+" rd.lvm.lv=vg/data console=ttyS0,115200 a=100%!", 1)
		m.Apply(args(""))
		m.expect(own, 2)
	})
}

func TestAHostThatBootsWithThemIsAdoptedAndKeepsThem(t *testing.T) {
	eachLoader(t, "ro "+pages+" quiet", func(t *testing.T, m *machine) {
		for _, text := range []string{pages, ""} {
			if r := m.Apply(args(text)); len(r.Changes) > 0 {
				t.Errorf("%q changed %v", text, r.Changes)
			}
			m.expect("ro "+pages+" quiet", 0)
		}
	})
}

func TestArgumentsTypedAtBootAreMadeToLastWithNoReboot(t *testing.T) {
	eachLoader(t, "ro", func(_ *testing.T, m *machine) {
		m.Write("/proc/cmdline", "ro nosmt\n")
		m.Apply(args("nosmt"))
		m.expect("ro nosmt", 0)
	})
}

func TestPairsInAnotherOrderAreNotTheSame(t *testing.T) {
	eachLoader(t, "hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=8", func(_ *testing.T, m *machine) {
		m.Apply(args("hugepagesz=1G hugepages=8 hugepagesz=2M hugepages=2"))
		m.expect("hugepagesz=1G hugepages=8 hugepagesz=2M hugepages=2", 1)
	})
}

func TestAKernelThatDidNotGetThemIsRolledBack(t *testing.T) {
	eachLoader(t, "ro iommu=off", func(t *testing.T, m *machine) {
		m.OnBoot = func() { m.boots++ }
		r := m.Try(args("iommu=pt"), v1alpha1.Reboot)
		if r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, `/proc/cmdline has "iommu=off", not "iommu=pt"`) {
			t.Errorf("%s: %s", r.Outcome, r.Message)
		}
		m.expect("ro iommu=off", 2)
	})
}

func TestALaterFileThatOverridesOursCostsNoReboot(t *testing.T) {
	m := grub(t, "update-grub", "")
	m.Write("/etc/default/grub.d/zzz.cfg", "GRUB_CMDLINE_LINUX_DEFAULT=quiet\n")
	if r := m.Try(args("nosmt"), v1alpha1.Reboot); r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, "something else decides") {
		t.Errorf("%s: %s", r.Outcome, r.Message)
	}
	m.expect("quiet", 0)
}

func TestAnEditByOthersOutlastsUsAndBlocksNoRevert(t *testing.T) {
	m := grub(t, "grub2-mkconfig", "GRUB_CMDLINE_LINUX='iommu=off acpi_osi=\"Windows 2020\"'\n")
	m.Apply(args("iommu=pt"))
	m.expect(`acpi_osi="Windows 2020" iommu=pt`, 1)
	m.Write(defaults, strings.Replace(m.Read(defaults), "iommu=off", "quiet", 1))
	m.Apply(args(""))
	m.expect(`quiet acpi_osi="Windows 2020"`, 2)
}

func TestANewKernelsEntryGetsThemWithNoReboot(t *testing.T) {
	m := grubby(t, "ro")
	m.Apply(args("nosmt"))
	plan, _ := m.Plan(args("nosmt"))
	m.next = "ro"
	m.Write("/boot/loader/entries/b.conf", "")
	m.Write("/boot/grub2/grubenv", "saved_entry=b\n")
	if !plan.Stale() {
		t.Error("the new entry went unnoticed")
	}
	m.Calls()
	m.Apply(args("nosmt"))
	m.expect("ro nosmt", 1)
	if calls := m.Calls(); !slices.Contains(calls, "grubby --update-kernel=ALL --remove-args=nosmt --args=nosmt") {
		t.Errorf("calls = %q", calls)
	}
}

func TestWhatCannotBeDoneIsRefused(t *testing.T) {
	bare, broken := newMachine(t, "/proc/cmdline", "ro nosmt -- quiet\n"), grubby(t, "ro")
	bare.Apply(args("nosmt"))
	broken.Install("grubby", func(...string) (string, error) { return "", errors.New("no grubenv") })
	for want, m := range map[string]*machine{
		"neither GRUB": bare, "no grubenv": broken, "could not put back": grubby(t, `memmap=1G\$4G`),
	} {
		if r := m.Try(args("quiet memmap=2G!8G"), v1alpha1.Reboot); r.Outcome != transaction.Refused || !strings.Contains(r.Message, want) {
			t.Errorf("%s: %s, want %q", r.Outcome, r.Message, want)
		}
	}
}

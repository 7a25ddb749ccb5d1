package grub_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/node/system/grub"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const readsCustom = "source ${config_directory}/custom.cfg\n"

const ubuntu = `if [ "${next_entry}" ] ; then
   set default="${next_entry}"
else
   set default="CHOICE"
fi
function savedefault {
  save_env saved_entry
}
menuentry 'Ubuntu' --class os $menuentry_id_option 'simple' {
	recordfail
	savedefault
	if [ "${initrdfail}" = 1 ]; then
		linux	/boot/vmlinuz-3 root=/dev/sda1 acpi_osi="Windows 2020" -- single
		initrd	/boot/microcode.img /boot/initrd.img-3
	else
		linux	/boot/vmlinuz-3 root=/dev/sda1 panic=-1
	fi
	initrdfail
}
submenu 'Advanced' $menuentry_id_option 'advanced' {
	menuentry 'Ann'\''s kernel' --unrestricted $menuentry_id_option 'two' {
		linux	/boot/vmlinuz-2 root=/dev/sda1
	}
	menuentry 'One' $menuentry_id_option 'one' {
		linux	/boot/vmlinuz-1 root=/dev/sda1
	}
}
menuentry 'Windows' {
	chainloader +1
}
` + readsCustom

func host(t *testing.T, probe, format string, pairs ...string) *hosttest.Host {
	running := []string{"/proc/cmdline", "BOOT_IMAGE=/vmlinuz-1\n", "/proc/sys/kernel/osrelease", "1\n"}
	h := hosttest.New(t, append(running, pairs...)...)
	h.Install(probe, func(args ...string) (string, error) {
		return map[string]string{"--target=fs": format + "\n"}[args[0]], nil
	})
	return h
}

// offer returns the old entry and the trial, which the real GRUB checks where it is installed.
func offer(h *hosttest.Host, dir string, change func()) (old, trial string) {
	m := h.Open().Machine
	h.Must(grub.Obstacle(h.Context(), m))
	h.Must(grub.Find(m).Hold(h.Context(), false))
	change()
	h.Must(grub.Find(m).Offer(h.Context()))
	if check, err := exec.LookPath("grub-script-check"); err == nil {
		for _, file := range []string{"custom.cfg", "nodeseal-old.cfg", "nodeseal-trial.cfg"} {
			if out, err := exec.Command(check, h.At(dir+file)).CombinedOutput(); err != nil {
				h.Errorf("%s: %s", file, out)
			}
		}
	}
	return h.Read(dir + "nodeseal-old.cfg"), h.Read(dir + "nodeseal-trial.cfg")
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing in:\n%s", part, text)
		}
	}
}

func TestTheTrialIsTheEntryThatGRUBWouldChoose(t *testing.T) {
	for choice, kernel := range map[string]string{
		"0": "3", "gone": "3", "1>1": "1", "advanced>two": "2", "Advanced>Ann's kernel": "2", "${saved_entry}": "1", "mine": "4",
	} {
		h := host(t, "grub-probe", "ext2", "/boot/grub/grub.cfg", strings.Replace(ubuntu, "CHOICE", choice, 1),
			"/boot/grub/grubenv", "saved_entry=advanced>one\n",
			"/boot/grub/custom.cfg", "menuentry Mine --id=mine {\nlinux /boot/vmlinuz-4\n}\n")
		old, trial := offer(h, "/boot/grub/", func() {})
		wantAll(t, old, "linux /boot/vmlinuz-1 root=/dev/sda1 nodeseal.boot=old\n")
		wantAll(t, trial, "linux /boot/vmlinuz-"+kernel+" ")
	}
}

func TestACopyBootsAsItsEntryDoesAndSavesNothing(t *testing.T) {
	h := host(t, "grub-probe", "ext2", "/boot/grub/grub.cfg", ubuntu, "/proc/sys/kernel/osrelease", "3\n",
		"/boot/vmlinuz-3", "kernel", "/boot/.vmlinuz-3.hmac", "sum", "/boot/initrd.img-3", "initramfs", "/boot/microcode.img", "")
	old, trial := offer(h, "/boot/grub/", func() {})
	wantAll(t, old, "set initrdfail=1\n", "initrd /boot/nodeseal/microcode.img /boot/nodeseal/initrd.img-3\n",
		`linux /boot/nodeseal/vmlinuz-3 root=/dev/sda1 acpi_osi="Windows 2020" nodeseal.boot=old -- single`)
	wantAll(t, h.Read("/boot/nodeseal/vmlinuz-3")+h.Read("/boot/nodeseal/.vmlinuz-3.hmac"), "kernelsum")
	if strings.Contains(old+trial, "savedefault") || strings.Contains(old+trial, "recordfail") {
		t.Errorf("a copy writes to GRUB's environment:\n%s%s", old, trial)
	}
}

func TestEntryFilesAreTriedWithWhatGrubbySaysOfThem(t *testing.T) {
	h := host(t, "grub2-probe", "xfs", "/boot/grub2/grub.cfg", "insmod blscfg\nblscfg\n"+readsCustom, "/boot/vmlinuz-1", "kernel",
		"/boot/loader/entries/id-1.conf", "linux /vmlinuz-1\ninitrd /initramfs-1.img $tuned_initrd\noptions $kernelopts\n",
		"/boot/loader/entries/id-2.conf", "linux /vmlinuz-2\ninitrd /initramfs-2.img\noptions $kernelopts\n")
	args := "ro $tuned_params"
	h.Install("grubby", func(flags ...string) (string, error) {
		id := map[string]string{"--info=DEFAULT": "id-2", "--info=/boot/vmlinuz-1": "id-1"}[flags[0]]
		return "args=\"" + args + "\"\nroot=\"/dev/sda1\"\nid=\"" + id + "\"\n", nil
	})
	old, trial := offer(h, "/boot/grub2/", func() { args += " nosmt" })
	wantAll(t, old, "linux /nodeseal/vmlinuz-1 root=/dev/sda1 ro $tuned_params nodeseal.boot=old\n",
		"initrd /initramfs-1.img $tuned_initrd\n")
	wantAll(t, trial, "linux /vmlinuz-2 root=/dev/sda1 ro $tuned_params nosmt nodeseal.boot=trial panic=-1",
		"rd.shell=0 rd.emergency=reboot")
}

func TestWhatKeepsGRUBFromATrialIsNamed(t *testing.T) {
	const menu = "/boot/grub/grub.cfg"
	for want, h := range map[string]*hosttest.Host{
		"no GRUB that reads":  host(t, "grub-probe", "ext2", menu, strings.Replace(ubuntu, readsCustom, "", 1)),
		"on btrfs":            host(t, "grub-probe", "btrfs", menu, ubuntu),
		"on zfs":              host(t, "grub-probe", "zfs", menu, ubuntu),
		"not started by GRUB": host(t, "grub-probe", "ext2", menu, ubuntu, "/proc/cmdline", "root=/dev/vda\n"),
		"no Linux kernel":     host(t, "grub-probe", "ext2", menu, strings.Replace(ubuntu, "CHOICE", "Windows", 1)),
	} {
		if err := grub.Obstacle(t.Context(), h.Open().Machine); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

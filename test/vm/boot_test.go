//go:build vm

package vm

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// trialLeft prints what a trial boot has left behind.
const trialLeft = "find /boot /etc/systemd/system /etc/nodeseal-guard -name '*nodeseal*' " +
	"! -name nodeseal-boot.service 2>/dev/null || true"

func wantHalted(t *testing.T, f *Fleet, spec, cause string) {
	t.Helper()
	c := f.WaitHalted(f.Commit("Stop the boot", Files{"bad.yaml": Item(spec)}))
	if c.Reason != v1alpha1.RolledBackReason || !strings.Contains(c.Message, cause) {
		t.Errorf("the node says %s: %s", c.Reason, c.Message)
	}
	f.Want(trialLeft, "")
}

func wantEnd(t *testing.T, g *Guest, outcome, cause string) {
	t.Helper()
	if got, message := g.Outcome(); got != outcome || !strings.Contains(message, cause) {
		t.Fatalf("%s: %s; want %s: %s", got, message, outcome, cause)
	}
	g.Want(trialLeft, "")
}

func TestASysctlThatKillsTheMachineIsUndone(t *testing.T) {
	f := StartFleet(t)
	boot := f.BootID()
	wantHalted(t, f, `{sysctl: {param: {vm.min_free_kbytes: 2000000}}}`, "went down")
	if f.BootID() == boot {
		t.Error("the value did not kill the machine")
	}
	f.Want("grep -rl min_free_kbytes /etc/sysctl.d || true; test $(cat /proc/sys/vm/min_free_kbytes) -lt 100000", "")
}

func TestABrokenFstabIsUndone(t *testing.T) {
	f := StartFleet(t)
	fstab := f.Run("cat /etc/fstab")
	// The first line keeps the root read-only, and the last ends the boot in emergency mode.
	const broken = `"/dev/vda3 / ext4 defalts 0 0\n/dev/vda1 /boot ext4 defaults 0 0\ntmpfs /mnt tmpfs sise=1G 0 0\n"`
	wantHalted(t, f, `{files: [{path: /etc/fstab, content: `+broken+`, onchange: {reboot: true}}]}`, "emergency mode")
	f.Want("cat /etc/fstab", fstab)
}

func TestAKernelArgumentThatDoesNotBootIsUndone(t *testing.T) {
	f := StartFleet(t)
	wantHalted(t, f, `{kernelargs: [init=/bin/false, panic=0]}`, "GRUB went back")
	f.WaitConsole("Attempted to kill init") // the argument is what stopped it
	f.Want("grep -l init=/bin/false /proc/cmdline /boot/grub/grub.cfg /etc/default/grub.d/* || true", "")
}

func TestAGoodKernelArgumentBecomesTheDefault(t *testing.T) {
	const own = "echo The host has a custom.cfg"
	f := StartFleet(t)
	f.WriteFile("/boot/grub/custom.cfg", own+"\n")
	if why := f.NodeConfig().Status.NoTrialBoot; why != "" {
		t.Errorf("the agent sees no trial boot: %s", why)
	}
	f.RollOut("Tune the kernel", Files{"kernel.yaml": Item(`{
  kernelargs: [transparent_hugepage=never], sysctl: {param: {net.netfilter.nf_conntrack_max: 123456}}}`)})
	f.Want("grep -c 'transparent_hugepage=never nodeseal.boot=trial' /proc/cmdline", "1")
	f.Want("cat /proc/sys/net/netfilter/nf_conntrack_max /proc/sys/kernel/panic /boot/grub/custom.cfg", "123456\n10\n"+own)
	f.Want(trialLeft, "")

	f.CutPower() // the confirmation must be on the disk, where GRUB can see it
	f.PowerOn()
	f.WaitBoot("")
	f.Want("grep -o 'transparent_hugepage.*' /proc/cmdline", "transparent_hugepage=never")
}

func TestPowerCutsAfterUpdateGrubAndAfterACommand(t *testing.T) {
	g := StartHost(t)
	g.BeginApply(Item(`{kernelargs: [transparent_hugepage=never], files: [{path: /etc/slow, content: x,
  onchange: {command: "test ! -e /etc/slow || { sync; echo waiting for the cut >/dev/console; sleep 3000; }"}}]}`),
		"--allow=Reboot")
	g.WaitConsole("waiting for the cut")
	g.CutPower()
	g.PowerOn()
	wantEnd(t, g, "RolledBack", "went down")
	g.Want("grep -l transparent_hugepage /proc/cmdline /boot/grub/grub.cfg || true", "")

	g.Apply(Item(`{files: [{path: /etc/app.in, content: "setting\n", onchange: {command: "cp /etc/app.in /etc/app.conf"}}]}`))
	g.CutPower()
	g.PowerOn()
	g.WaitBoot("")
	g.Want("cat /etc/app.conf", "setting")
}

// brokenKernel serves a package whose kernel is the newest, and has no initramfs to find the root with.
const brokenKernel = `mkdir -p /srv/repo /tmp/p/DEBIAN /tmp/p/boot; cd /tmp/p
cp /boot/vmlinuz-$(uname -r) boot/vmlinuz-99.0-broken
printf 'Package: linux-image-99.0-broken\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: broken\n' >DEBIAN/control
printf '#!/bin/sh\nexec update-grub\n' | tee DEBIAN/postinst >DEBIAN/postrm; chmod +x DEBIAN/post*
dpkg-deb -Znone --build . /srv/repo/kernel.deb; cd /srv/repo
apt-ftparchive packages . >Packages
echo 'deb [trusted=yes] file:/srv/repo ./' >/etc/apt/sources.list; sync`

func TestAKernelPackageThatDoesNotBootIsUndone(t *testing.T) {
	g := StartHost(t)
	release := g.Run("uname -r")
	g.Run(brokenKernel)
	g.BeginApply(Item(`{packages: [{name: linux-image-99.0-broken}]}`), "--allow=Reboot")
	wantEnd(t, g, "RolledBack", "GRUB went back")
	g.WaitConsole("Loading Linux 99.0-broken")
	g.Want("grep -o 'BOOT_IMAGE=[^ ]*' /proc/cmdline", "BOOT_IMAGE=/vmlinuz-"+release)
	g.Want("grep -l broken /boot/grub/grub.cfg || true", "")
}

func TestABootThatNeverFinishesIsUndoneAtTheDeadline(t *testing.T) {
	const unit = `"[Unit]\nBefore=basic.target\nDefaultDependencies=no\n[Service]\nType=oneshot\nExecStart=sleep infinity\n` +
		`[Install]\nWantedBy=basic.target\n"`
	for name, spec := range map[string]string{
		"unit": `{files: [{path: /etc/systemd/system/hang.service, content: ` + unit + `, onchange: {reboot: true}}],
  systemdunits: [{name: hang.service, enabled: true}]}`,
		"root": `{files: [{path: /etc/fstab, content: "/dev/vda3 / ext4 defalts 0 0\n/dev/vda1 /boot ext4 defaults 0 0\n",
  onchange: {reboot: true}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			g := StartHost(t)
			g.BeginApply(Item(spec), "--allow=Reboot")
			g.WaitConsole("Putting the old files back")
			wantEnd(t, g, "RolledBack", "did not finish")
			g.Want("find /etc/systemd/system -name hang.service; grep defalts /etc/fstab || true", "")
		})
	}
}

func TestAnFstabCommittedWithNoRebootIsUndoneAtTheNext(t *testing.T) {
	g := StartHost(t)
	fstab := g.Run("cat /etc/fstab")
	broken := Item(`{files: [{path: /etc/fstab, content: "/dev/vda3 / ext4 defaults 0 0\ntmpfs /mnt tmpfs sise=1G 0 0\n"}]}`)
	g.Apply(broken)
	_, _ = g.Try("systemctl reboot") // the shutdown may kill it first
	g.WaitConsole("Putting the old files back")
	g.Eventually(func() error {
		_, err := g.Try("test ! -e /etc/nodeseal-guard-next")
		return err
	})
	g.WaitBoot("")
	g.Want("cat /etc/fstab", fstab)
	g.Want(trialLeft, "")
	if out, _ := g.TryApply(broken); !strings.Contains(out, "with which a boot failed") {
		t.Errorf("the file came back with no trial: %s", out)
	}
}

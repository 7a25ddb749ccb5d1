package transaction_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

const (
	customMenu = "/boot/grub/custom.cfg"
	firstLine  = "BOOT_IMAGE=/vmlinuz-1.0 root=/dev/sda1 ro"
	oldLine    = "BOOT_IMAGE=/nodeseal/vmlinuz-1.0 root=/dev/sda1 ro nodeseal.boot=old"
)

// withGRUB returns a host whose kernel does not boot with an argument that holds "bad".
func withGRUB(t *testing.T, pairs ...string) *hosttest.GRUB {
	g := hosttest.New(t, append([]string{"/etc/default/grub", "GRUB_CMDLINE_LINUX=ro\n"}, pairs...)...).InstallGRUB()
	g.Fails = func(line string) bool { return strings.Contains(line, "bad") }
	return g
}

func arguments(text string) (s state) {
	s.KernelArgs = strings.Fields(text)
	return s
}

// wantDefault checks how many boots there were, and then shows by one more what the default is.
func wantDefault(g *hosttest.GRUB, boots int, line string) {
	g.Helper()
	wantNoTrialLeft(g.Host)
	if g.Reboot(); len(g.Boots) != boots+1 || g.Boots[boots] != line {
		g.Errorf("the boots were:\n%s\nwant %d and then %s", strings.Join(g.Boots, "\n"), boots, line)
	}
}

func TestAGoodArgumentBecomesTheDefault(t *testing.T) {
	const own = "# the host's own, with no line break"
	for text, timeout := range map[string]string{"nosmt": "0", "panic=0": "0", "panic=60": "60", "panic=-1": "-1"} {
		g := withGRUB(t, customMenu, own)
		r := g.Apply(arguments(text))
		if slices.ContainsFunc(r.Changes, func(c transaction.Change) bool { return c.Detail == "cannot be undone" }) {
			t.Errorf("%s is marked as lasting: %v", text, r.Changes)
		}
		if got := g.Read("/proc/sys/kernel/panic"); got != timeout+"\n" || g.Read(customMenu) != own {
			t.Errorf("%s leaves kernel.panic = %s and custom.cfg %q", text, got, g.Read(customMenu))
		}
		wantDefault(g, 1, firstLine+" "+text)
	}
}

func TestAnArgumentThatDoesNotBootGetsOneTrial(t *testing.T) {
	for _, text := range []string{"init=/bad", "root=bad", "bad panic=0", "bad panic=30"} {
		g := withGRUB(t)
		wantOutcome(t, g.Try(arguments(text), v1alpha1.Reboot), transaction.RolledBack, "GRUB went back")
		wantDefault(g, 2, firstLine)
	}
}

func TestATrialAfterATrialGoesBackToTheFirst(t *testing.T) {
	g := withGRUB(t)
	g.Apply(arguments("nosmt"))
	wantOutcome(t, g.Try(arguments("nosmt bad"), v1alpha1.Reboot), transaction.RolledBack, "GRUB went back")
	wantDefault(g, 3, firstLine+" nosmt")
}

func TestAPersonsRebootIsTheTrialOfWhatIsStaged(t *testing.T) {
	g := withGRUB(t)
	stage(g.Host, arguments("bad"))
	_, err := g.Update() // as any package may
	g.Must(err)
	g.Reboot()
	wantOutcome(t, lastResult(g.Host), transaction.RolledBack, "GRUB went back")
	wantDefault(g, 2, firstLine)

	stage(g.Host, arguments("bad"))
	g.Apply(state{})
	wantDefault(g, 3, firstLine)
}

func TestGRUBsOwnFilesAreTriedToo(t *testing.T) {
	g := withGRUB(t)
	g.Install("sh", func(...string) (string, error) { return g.Update() })
	on := v1alpha1.OnChange{Command: "update-grub", Reboot: true}
	defaults := withOnChange(file("/etc/default/grub", "GRUB_CMDLINE_LINUX=bad\n"), on)
	s := state{Files: files{file(customMenu, "# mine\n"), defaults}}
	wantOutcome(t, g.Try(s, v1alpha1.Reboot), transaction.RolledBack, "GRUB went back")
	wantDefault(g, 3, firstLine)

	s.Files[1].Content = []byte("GRUB_CMDLINE_LINUX=rw\n")
	g.Apply(s)
	wantDefault(g, 5, "BOOT_IMAGE=/vmlinuz-1.0 root=/dev/sda1 rw")
}

func TestAPowerCutAfterUpdateGrubIsRolledBackWithNoArgumentLive(t *testing.T) {
	for layers, first := range map[string]string{"": oldLine, "lvm": firstLine + " nosmt"} {
		g := withGRUB(t)
		g.Layers = layers
		g.Install("update-grub", func(args ...string) (string, error) {
			if len(g.Boots) > 0 {
				return g.Update(args...)
			}
			_, err := g.Update()
			g.CutPower()
			return "", errors.Join(err, errors.New("killed"))
		})
		wantOutcome(t, g.Try(arguments("nosmt"), v1alpha1.Reboot), transaction.RolledBack, "went down")
		if g.Boots[0] != first || strings.Contains(g.Read("/proc/cmdline"), "nosmt") {
			t.Errorf("on %q the boots were %q", layers, g.Boots)
		}
		wantDefault(g, len(g.Boots), firstLine)
	}
}

func TestAMenuThatWasHalfMadeIsNeverTheHosts(t *testing.T) {
	g := withGRUB(t)
	g.Install("update-grub", func(args ...string) (string, error) {
		if len(g.Boots) > 0 {
			return g.Update(args...)
		}
		g.Write(slices.Concat([]string{"/boot/grub/grub.cfg"}, args)[len(args)], "")
		g.CutPower()
		return "", errors.New("killed")
	})
	wantOutcome(t, g.Try(arguments("nosmt"), v1alpha1.Reboot), transaction.RolledBack, "went down")
	wantDefault(g, 1, firstLine)
}

func TestAPowerCutInTheConfirmationLeavesAHostThatRollsBack(t *testing.T) {
	g := withGRUB(t)
	g.Install("sync", func(...string) (string, error) {
		if len(g.Boots) == 1 && g.Read("/boot/grub/nodeseal-old.cfg") == "" {
			g.CutPower()
			g.Must(os.Rename(g.At("/var/lib/nodeseal"), g.At("/var/lib/unreachable"))) // a process that has ended writes nothing
		}
		return "", nil
	})
	g.OnBoot = func() {
		if len(g.Boots) == 1 {
			g.Must(os.RemoveAll(g.At("/var/lib/nodeseal")))
			g.Must(os.Rename(g.At("/var/lib/unreachable"), g.At("/var/lib/nodeseal")))
		}
		g.Boot()
	}
	wantOutcome(t, g.Try(arguments("nosmt"), v1alpha1.Reboot), transaction.RolledBack, "went down")
	wantDefault(g, 3, firstLine)
}

func TestWhereGRUBCannotWriteTheChangeIsLasting(t *testing.T) {
	g := withGRUB(t)
	g.Layers = "diskfilter\nmdraid1x"
	r := g.Apply(arguments("nosmt"))
	if !slices.ContainsFunc(r.Changes, func(c transaction.Change) bool { return c.Detail == "cannot be undone" }) {
		t.Errorf("nothing is marked as lasting: %v", r.Changes)
	}
	wantDefault(g, 1, firstLine+" nosmt")
}

func TestATrialThatGRUBCannotStrikeOffNeverStarts(t *testing.T) {
	g := withGRUB(t)
	g.ReadOnly = true
	wantOutcome(t, g.Try(arguments("bad"), v1alpha1.Reboot), transaction.RolledBack, "cannot write")
	wantDefault(g, 1, firstLine)
}

func TestTheTrialIsOfTheHostsDefaultAndTheWayBackIsTheKernelThatRuns(t *testing.T) {
	g := withGRUB(t)
	g.AddKernel("2.0", "kernel")
	g.AddKernel("3.0", "kernel")
	g.Write("/etc/default/grub", "GRUB_CMDLINE_LINUX=ro\nGRUB_DEFAULT=1\n")
	g.Try(arguments("bad"), v1alpha1.Reboot)
	if !strings.HasPrefix(g.Boots[0], "BOOT_IMAGE=/vmlinuz-2.0 ") || g.Boots[1] != oldLine {
		t.Errorf("the boots were %q", g.Boots)
	}
}

func TestAKernelThatIsReplacedUnderItsOwnNameIsKeptForTheWayBack(t *testing.T) {
	g := withGRUB(t)
	g.Install("sh", func(...string) (string, error) {
		g.AddKernel("1.0", map[bool]string{true: "kernel", false: "rubbish"}[g.Read("/etc/a") == ""])
		return "", nil
	})
	s := state{Files: files{withOnChange(file("/etc/a", "a"), v1alpha1.OnChange{Command: "build", Reboot: true})}}
	wantOutcome(t, g.Try(s, v1alpha1.Reboot), transaction.RolledBack, "GRUB went back")
	wantDefault(g, 3, firstLine)
}

func TestATrialTooBrokenToUndoItselfIsUndoneFromTheOldEntry(t *testing.T) {
	for mended, outcome := range map[bool]transaction.Outcome{true: transaction.RolledBack, false: transaction.RollbackFailed} {
		g := withGRUB(t)
		starved := func() bool { return strings.Contains(g.Read("/proc/cmdline"), "mem=") }
		g.Install("update-grub", func(args ...string) (string, error) {
			broken := !mended && len(g.Boots) > 0
			if starved() || broken {
				return "", errors.New("out of memory")
			}
			return g.Update(args...)
		})
		g.OnBoot = func() {
			if g.Boot(); starved() {
				g.Write("/proc/cmdline", strings.Replace(g.Read("/proc/cmdline"), "nosmt", "", 1)) // so that the proof fails
			}
		}
		wantOutcome(t, g.Try(arguments("mem=200M nosmt"), v1alpha1.Reboot), outcome, "did not get its arguments")
		if mended {
			wantDefault(g, 2, firstLine)
		} else if g.Reboot(); g.Boots[2] != oldLine {
			t.Errorf("the boots were %q", g.Boots)
		}
	}
}

func TestAnFstabThatLosesBootIsNotConfirmed(t *testing.T) {
	g := withGRUB(t, "/etc/fstab", "with /boot")
	g.OnBoot = func() {
		_ = os.Rename(g.At("/unmounted"), g.At("/boot")) // GRUB reads the disk itself
		if g.Boot(); g.Read("/etc/fstab") == "without" {
			g.Must(os.Rename(g.At("/boot"), g.At("/unmounted")))
		}
	}
	r := g.Try(state{Files: files{needsReboot("/etc/fstab", "without")}}, v1alpha1.Reboot)
	wantOutcome(t, r, transaction.RolledBack, "/boot")
	wantDefault(g, 2, firstLine)
}

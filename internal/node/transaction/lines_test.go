package transaction_test

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// amendedFiles are the files of which only lines are ours, with what they hold at first.
var amendedFiles = map[string]string{
	"/etc/fstab":        "UUID=1 / ext4 defaults 0 1\n/dev/sda2 none swap sw 0 0\n",
	"/etc/chrony.conf":  "pool pool.example iburst\nmakestep 1 3\n",
	"/etc/default/grub": "GRUB_CMDLINE_LINUX_DEFAULT=quiet\n",
}

const theirLine = "# a line of theirs\n"

// editedWhileStaged returns a host with a staged change of each such file, and the files as it left them.
func editedWhileStaged(t *testing.T, edit func(string) string) (h *hosttest.Host, staged map[string]string) {
	h = hosttest.New(t, "/proc/swaps", "Filename\n", "/proc/cmdline", "quiet\n")
	h.Write("/usr/lib/systemd/system/chronyd.service", "[Service]\n")
	h.Units["chronyd.service"], h.Units["swap.target"] = &hosttest.Unit{Active: true}, &hosttest.Unit{}
	for name, text := range amendedFiles {
		h.Write(name, text)
	}
	arguments := func() string {
		if strings.Contains(h.Read("/etc/default/grub"), "nosmt") {
			return "quiet nosmt\n"
		}
		return "quiet\n"
	}
	generate := func(...string) (string, error) {
		h.Write("/boot/grub2/grub.cfg", "linux /vmlinuz "+arguments())
		return "", nil
	}
	h.Install("grub2-mkconfig", generate)
	_, _ = generate()
	h.OnBoot = func() { h.Write("/proc/cmdline", arguments()) }

	var wanted state
	wanted.Swap, wanted.TimeServers, wanted.KernelArgs = new(false), &[]string{"a.example"}, []string{"nosmt"}
	stageWithReboot(h, wanted)
	staged = map[string]string{}
	for name, text := range amendedFiles {
		if staged[name] = h.Read(name); staged[name] == text {
			t.Fatalf("%s is not staged", name)
		}
		h.Write(name, edit(staged[name]))
	}
	return h, staged
}

func prepend(text string) string { return theirLine + text }

func hasOnlyTheirEdit(t *testing.T, h *hosttest.Host) {
	t.Helper()
	for name, text := range amendedFiles {
		folder{t, h.Root}.has(name, theirLine+text)
	}
}

func TestAnEditOfLinesWhileARebootIsStagedOutlastsTheReboot(t *testing.T) {
	h, staged := editedWhileStaged(t, prepend)
	h.Reboot()
	if status, _ := h.Open().Status(); status.Last.Outcome != transaction.Committed {
		t.Fatalf("the reboot ends with %+v", status.Last)
	}
	for name, text := range staged {
		folder{t, h.Root}.has(name, theirLine+text)
	}
	h.Apply(state{})
	hasOnlyTheirEdit(t, h)
}

func TestAnEditOfLinesOutlastsTheDroppingOfWhatIsStaged(t *testing.T) {
	for _, edit := range []func(string) string{
		prepend,
		func(text string) string { return prepend(strings.Replace(text, "# Nodeseal's lines end.\n", "", 1)) },
	} {
		h, _ := editedWhileStaged(t, edit)
		h.Apply(state{})
		hasOnlyTheirEdit(t, h)
	}
}

func TestAnEditOfLinesOutlastsAFailedReboot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, _ := editedWhileStaged(t, prepend)
		h.OnBoot = nil // the kernel does not get the argument
		h.Reboot()
		if status, _ := h.Open().Status(); !status.Last.Outcome.Failed() {
			t.Fatalf("the reboot ends with %+v", status.Last)
		}
		hasOnlyTheirEdit(t, h)
	})
}

func TestALineThatIsEditedWhileItIsTurnedOffStaysOff(t *testing.T) {
	renumber := func(text string) string { return strings.Replace(text, "/dev/sda2", "/dev/sdb2", 1) }
	h, staged := editedWhileStaged(t, renumber)
	h.Reboot()
	folder{t, h.Root}.has("/etc/fstab", renumber(staged["/etc/fstab"]))
	h.Apply(state{})
	folder{t, h.Root}.has("/etc/fstab", renumber(amendedFiles["/etc/fstab"]))
}

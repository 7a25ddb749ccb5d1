package grub

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// An Origin is the argument by which a kernel knows which of our entries started it. It is empty for any other.
type Origin string

// The values of Origin.
const (
	Old   Origin = "nodeseal.boot=old"
	Trial Origin = "nodeseal.boot=trial"
)

const (
	// resets has dracut and systemd reset the machine where they would wait for a person.
	resets = " rd.shell=0 rd.emergency=reboot systemd.crash_reboot"
	// resetAtOnce does so for the kernel and for initramfs-tools.
	resetAtOnce = "-1"
	panicFile   = "/proc/sys/kernel/panic"
)

var added = regexp.MustCompile(` (` + string(Old) + `|` + string(Trial) + `)(?:(?: panic=` + resetAtOnce + `)?` + resets + `)?`)

// trialArguments leaves a panic= of the host's own in force if it resets, since a kubelet may insist on its value.
func trialArguments(own []string) string {
	if panicTimeout(own) != 0 {
		return string(Trial) + resets
	}
	return string(Trial) + " panic=" + resetAtOnce + resets
}

func panicTimeout(arguments []string) (seconds int) {
	for _, argument := range arguments {
		if value, ok := strings.CutPrefix(argument, "panic="); ok {
			seconds, _ = strconv.Atoi(value)
		}
	}
	return seconds
}

// Booted returns the running kernel's command line, less what our entries add to it.
func Booted(m *draft.Machine) (string, error) {
	text, err := m.FS.ReadFile("/proc/cmdline")
	return added.ReplaceAllString(string(text), ""), err
}

// BootedFrom returns the origin of the running kernel.
func BootedFrom(m *draft.Machine) Origin {
	text, _ := m.FS.ReadFile("/proc/cmdline") // a host that does not tell was started by none of ours
	return Origin(group(added, string(text)))
}

// calm takes back the trial's panic=, unless something has set the parameter since.
func calm(m *draft.Machine) error {
	have, _ := m.FS.ReadFile(panicFile)
	line, _ := Booted(m)
	if BootedFrom(m) != Trial || strings.TrimSpace(string(have)) != resetAtOnce {
		return nil
	}
	file, err := m.FS.OpenFile(panicFile, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(strconv.Itoa(panicTimeout(strings.Fields(line))) + "\n")
	return err
}

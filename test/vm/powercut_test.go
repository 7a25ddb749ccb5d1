//go:build vm

package vm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	cutFiles   = 6
	grubConfig = "/boot/grub/grub.cfg"
)

var (
	// settingFiles are changed once, by the first transaction.
	settingFiles = []string{
		"/etc/containerd/config.toml", "/var/lib/kubelet/config.yaml", "/etc/fstab", "/etc/sysctl.d/99-zz-nodeseal.conf",
	}
	openPhase = regexp.MustCompile(`"phase":"(\w+)"`)
)

// cutText fills several blocks, so that a file can be torn.
func cutText(version string) string { return strings.Repeat(version+" ", 2500) }

// cutState has files of one version, and more fields of the item.
func cutState(version, more string) string {
	var files []string
	for i := range cutFiles {
		files = append(files, fmt.Sprintf("{path: /etc/cut/%d, content: %q}", i, cutText(version)))
	}
	item := `{files: [%s], sysctl: {param: {vm.swappiness: 10}}, swap: {enabled: false}, %s}`
	return Item(fmt.Sprintf(item, strings.Join(files, ", "), more)) +
		Object("KubeletConfig", `{kubeletConfig: {maxPods: 50}}`) +
		Object("ContainerdConfig", `{main: {metricsAddress: "127.0.0.1:1338"}}`)
}

// versions counts the files in /etc/cut by their version, which is "torn" for one that is not whole.
func (c Cut) versions() map[string]int {
	count := map[string]int{}
	for i := range cutFiles {
		content, exists := c.Files[fmt.Sprint("/etc/cut/", i)]
		version, _, _ := strings.Cut(content, " ")
		switch {
		case !exists:
			count["missing"]++
		case content == cutText(version):
			count[version]++
		default:
			count["torn"]++
		}
	}
	return count
}

func (c Cut) phase() string {
	if match := openPhase.FindStringSubmatch(c.Files[journalPath]); match != nil {
		return match[1]
	}
	return ""
}

// tornFiles names those that are neither as they were before the first transaction nor as they were after it.
func (c Cut) tornFiles(before, after Cut) (torn []string) {
	for _, name := range settingFiles {
		if c.Files[name] != before.Files[name] && c.Files[name] != after.Files[name] {
			torn = append(torn, name)
		}
	}
	for name, content := range c.Files {
		isTemporary := strings.HasPrefix(path.Base(name), ".")
		isBlank := content == "" || strings.Contains(content, "\x00")
		if isBlank && !isTemporary && content != before.Files[name] {
			torn = append(torn, name)
		}
	}
	if journal, exists := c.Files[journalPath]; exists && !json.Valid([]byte(journal)) {
		torn = append(torn, journalPath)
	}
	if !strings.HasSuffix(c.Files[grubConfig], "### END /etc/grub.d/41_custom ###\n") {
		torn = append(torn, grubConfig)
	}
	if c.versions()["torn"] > 0 {
		torn = append(torn, "/etc/cut")
	}
	return torn
}

// The guest runs two transactions, which between them pass through every phase but those of a staged change:
// one that is applied live, and one that reboots, fails its check, and reboots again.
func TestAPowerCutAtAnyMomentTearsNoFile(t *testing.T) {
	r := StartRecording(t)
	for i := range cutFiles {
		r.WriteFile(fmt.Sprint("/etc/cut/", i), cutText("own"))
	}
	r.Apply(cutState("good", ""))
	boot := r.BootID()
	r.BeginApply(cutState("bad", `kernelargs: [cut=bad], checks: [{name: never, command: "false", timeout: 1s}]`), "--allow=Reboot")
	r.WaitBoot(boot)
	if outcome, message := r.Outcome(); outcome != "RolledBack" || !strings.Contains(message, "never") {
		t.Fatalf("%s: %s", outcome, message)
	}

	paths := append([]string{
		"/etc/cut", journalPath, grubConfig, "/boot/grub/custom.cfg", "/etc/default", "/etc/systemd/system", "/etc/nodeseal-guard",
	}, settingFiles...)
	cuts := r.Cuts(paths...)
	cuts = cuts[slices.IndexFunc(cuts, func(c Cut) bool { return c.versions()["own"] == cutFiles }):]
	before, after := cuts[0], cuts[len(cuts)-1]
	phases, halfway := map[string]int{}, map[string]Cut{}
	for _, c := range cuts {
		phase, versions := c.phase(), c.versions()
		phases[cmp.Or(phase, "none")]++
		if torn := c.tornFiles(before, after); torn != nil || versions["missing"] > 0 {
			t.Errorf("flush %d, phase %q: torn are %v, and /etc/cut has %v", c.Number, phase, torn, versions)
		}
		if phase == "" {
			wantSettled(t, c, before, after)
		}
		if versions["good"] == cutFiles/2 && halfway[phase].Files == nil {
			halfway[phase] = c
		}
	}
	r.Logf("the states of the disk, by phase: %v", phases)
	for _, phase := range []string{"requested", "applying", "rebooting", "proving", "undoing", "undoReboot"} {
		if phases[phase] == 0 {
			t.Errorf("no cut fell into the phase %s", phase)
		}
	}
	if len(halfway) < 2 {
		t.Fatalf("half of the files were changed only in %v", slices.Collect(maps.Keys(halfway)))
	}
	for phase, c := range halfway {
		r.Logf("booting after a cut in the phase %s, with %v", phase, c.versions())
		r.BootAfter(c)
		old := after
		if c.versions()["own"] > 0 {
			old = before
		}
		wantBackOn(t, r, old)
	}
}

// wantSettled judges a disk with no open transaction, whose files must all be of the state that the journal names.
func wantSettled(t *testing.T, c, before, after Cut) {
	t.Helper()
	want := before
	if lastResult.MatchString(c.Files[journalPath]) {
		want = after
	}
	for name, content := range want.Files {
		isSetting := slices.Contains(settingFiles, name) || path.Dir(name) == "/etc/cut" || name == grubConfig
		if isSetting && c.Files[name] != content {
			t.Errorf("flush %d: no transaction is open, and %s is of another state than the journal", c.Number, name)
		}
	}
}

func wantBackOn(t *testing.T, r *Recording, old Cut) {
	t.Helper()
	if outcome, message := r.Outcome(); outcome != "RolledBack" {
		t.Errorf("%s: %s", outcome, message)
	}
	for name, content := range old.Files {
		if slices.Contains(settingFiles, name) || path.Dir(name) == "/etc/cut" {
			r.Want("cat "+name, strings.TrimSpace(content))
		}
	}
	r.Want("ls -A /etc/cut | wc -l", fmt.Sprint(cutFiles))
	r.Want("grep -c cut=bad /proc/cmdline || true", "0")
	r.Want("systemctl is-active containerd", "active")
}

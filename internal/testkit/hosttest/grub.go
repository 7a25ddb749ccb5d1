package hosttest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A GRUB is a Debian host's boot loader. A real shell reads its settings and, respelt, runs its scripts.
type GRUB struct {
	*Host
	// Layers is what grub-probe finds beneath /boot. With any, or with ReadOnly, GRUB's writes are lost.
	Layers   string
	ReadOnly bool
	// Boots holds the command line of each kernel that was started, and "" for each that was not one.
	Boots []string
	// Fails says whether the kernel cannot get as far as systemd with a command line.
	Fails func(line string) bool
}

const grubDir = "/boot/grub"

// InstallGRUB gives the host the kernel 1.0, and boots it with the settings in /etc/default/grub.
func (h *Host) InstallGRUB() *GRUB {
	g := &GRUB{Host: h, Fails: func(string) bool { return false }}
	h.Install("update-grub", g.Update)
	h.Install("grub-probe", func(args ...string) (string, error) {
		return map[string]string{"--target=abstraction": g.Layers, "--target=fs": "ext2"}[args[0]] + "\n", nil
	})
	g.AddKernel("1.0", "kernel")
	h.OnBoot = g.Boot
	g.Boot()
	g.Boots = nil
	return g
}

// AddKernel does what a kernel's package does. Only an image with the content "kernel" can be loaded.
func (g *GRUB) AddKernel(release, image string) {
	g.Must(os.RemoveAll(g.At("/boot/vmlinuz-" + release)))
	g.Write("/boot/vmlinuz-"+release, image)
	g.Write("/boot/initrd.img-"+release, "")
	_, err := g.Update()
	g.Must(err)
}

// Update is update-grub. The newest kernel comes first.
func (g *GRUB) Update(args ...string) (string, error) {
	out, err := exec.Command("sh", "-ec", `for f in "$1"/etc/default/grub "$1"/etc/default/grub.d/*.cfg; do
			if [ -e "$f" ]; then . "$f"; fi
		done
		echo "${GRUB_DEFAULT:-0}" $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT`, "sh", g.Root).Output()
	choice, line, _ := strings.Cut(strings.TrimSpace(string(out)), " ")
	menu := fmt.Sprintf("set default=%q\n", choice)
	images, _ := filepath.Glob(g.At("/boot/vmlinuz-*"))
	slices.Reverse(images)
	for i, image := range images {
		release := strings.TrimPrefix(path.Base(image), "vmlinuz-")
		menu += fmt.Sprintf("menuentry 'Linux %s' --id %d {\n", release, i)
		menu += fmt.Sprintf("\tlinux /vmlinuz-%s root=/dev/sda1 %s\n\tinitrd /initrd.img-%[1]s\n}\n", release, line)
	}
	name := grubDir + "/grub.cfg"
	if len(args) == 2 {
		name = args[1]
	}
	g.Write(name, menu+"if [ -f ${config_directory}/custom.cfg ]; then\n  source ${config_directory}/custom.cfg\nfi\n")
	return "", err
}

// grubShell has GRUB's commands, and prints the command line of the kernel that it starts.
const grubShell = `
config_directory=$1/boot/grub
run() { eval "$(sed -E 's/^[[:space:]]*set //; s/^([[:space:]]*)source /\1run /
	s/^menuentry .* --id (nodeseal-)?([a-z0-9]+).*/entry_\2() {/' "$1")"; }
load_env() { eval "$(grep "^$3=" "$2")"; }
save_env() { [ -n "$LOST" ] || sed -i "s/^$3=.*/$3=$(eval echo "\$$3")/" "$2"; }
linux() { [ "$(cat "$config_directory/..$1")" != kernel ] || line="BOOT_IMAGE=$*"; }
initrd() { [ -e "$config_directory/..$1" ] || line=; }
boot() { [ -z "$line" ] || { echo "$line"; exit; }; }
reboot() { exit; }
run "$config_directory/grub.cfg"
"entry_${default#nodeseal-}"
boot
echo GRUB waits at its menu >&2; exit 1
`

var (
	resetsOnPanic = regexp.MustCompile(`^-?[1-9]`)
	bootedWith    = regexp.MustCompile(`vmlinuz-(\S+)(?:.* panic=(\S+))?`)
)

// Boot runs GRUB until a kernel gets as far as systemd, and ends the test if none will.
func (g *GRUB) Boot() {
	const mostBoots = 3
	for range mostBoots {
		cmd := exec.Command("sh", "-c", grubShell, "sh", g.Root)
		cmd.Env = append(os.Environ(), "LOST="+g.Layers+map[bool]string{true: "all"}[g.ReadOnly])
		out, err := cmd.CombinedOutput()
		if err != nil {
			g.Fatalf("%v: %s", err, out)
		}
		line := strings.TrimSpace(string(out))
		if g.Boots = append(g.Boots, line); line == "" {
			continue
		}
		match := bootedWith.FindStringSubmatch(line)
		if !g.Fails(line) {
			g.Write("/proc/cmdline", line+"\n")
			g.Write("/proc/sys/kernel/osrelease", match[1]+"\n")
			g.Write("/proc/sys/kernel/panic", cmp.Or(match[2], "0")+"\n")
			return
		}
		if !resetsOnPanic.MatchString(match[2]) {
			g.Fatalf("the kernel has panicked, and waits: %s", line)
		}
	}
	g.Fatalf("the host is in a boot loop: %q", g.Boots)
}

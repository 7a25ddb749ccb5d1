package plan_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// This file makes the original hosts of the property test, and the programs that they have.

// With no health port, no probe leaves the folder.
const kubeletHeader = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nhealthzPort: 0\n"

func kubeletUnit(flags string) string {
	return "[Service]\nEnvironmentFile=-/etc/default/kubelet\nExecStart=/usr/bin/kubelet --healthz-port=0 " + flags + " $KUBELET_EXTRA_ARGS\n"
}

func staticPod(name, flag string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata:\n  name: %[1]s\n  namespace: kube-system\nspec:\n  containers:\n"+
		"  - name: %[1]s\n    image: example.com/%[1]s\n    command:\n    - %[1]s\n    - %s\n", name, flag)
}

var commonFiles = map[string]string{
	"/usr/lib/systemd/system/kubelet.service":    kubeletUnit("--config=/var/lib/kubelet/config.yaml"),
	"/usr/lib/systemd/system/containerd.service": "[Service]\nExecStart=/usr/bin/containerd\n",
	"/usr/lib/systemd/system/app.service":        "[Service]\nExecStart=/bin/app\n",
	"/usr/lib/systemd/system/other.service":      "[Service]\nExecStart=/bin/other\n",
	"/usr/lib/systemd/system/job@.service":       "[Service]\nExecStart=/bin/job\n",
	"/usr/lib/systemd/system/chrony.service":     "[Service]\nExecStart=/bin/chronyd\n",
	"/etc/chrony/chrony.conf":                    "pool pool.example\n",
	"/usr/share/zoneinfo/Europe/Berlin":          "TZif",
	"/etc/passwd":                                "root:x:0:0::/root:/bin/sh\n",
	"/etc/group":                                 "root:x:0:\n",
	"/etc/shadow":                                "root:*:1:0:99999:7:::\n",
	"/etc/fstab":                                 "/dev/sda2 none swap sw 0 0\n",
	"/etc/default/grub":                          "GRUB_CMDLINE_LINUX=\"\"\n",
	"/boot/grub/grub.cfg":                        "menuentry 'Linux' {\n\tlinux\t/vmlinuz root=/dev/sda1\n}\n",
	"/var/lib/dpkg/status":                       "",
	"/etc/apt/sources.list":                      "",
	"/etc/ssl/certs/ca-certificates.crt":         "",
	"/proc/cmdline":                              "root=/dev/sda1\n",
	"/proc/meminfo":                              "MemTotal: 4000 kB\nMemAvailable: 1000 kB\n",
	"/proc/sys/kernel/osrelease":                 "6.1.0\n",
	"/proc/sys/vm/swappiness":                    "60\n",
	"/sys/kernel/mm/ksm/run":                     "0\n",
	"/lib/modules/6.1.0/modules.builtin":         "",
	"/proc/swaps":                                swapHeading,
}

const swapHeading = "Filename\tType\tSize\tUsed\tPriority\n"

// originals are what hosts have before Nodeseal, besides commonFiles.
var originals = map[string]map[string]string{
	"kubeadm": {
		"/var/lib/kubelet/config.yaml": kubeletHeader + "cgroupDriver: systemd\nmaxPods: 110\n",
		"/etc/containerd/config.toml": "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]\n" +
			"runtime_type = 'io.containerd.runc.v2'\noptions = {SystemdCgroup = true}\n",
		"/etc/app.conf": "one",
	},
	"defaults": {"/var/lib/kubelet/config.yaml": kubeletHeader},
	"tuned": {
		"/var/lib/kubelet/config.yaml": kubeletHeader + "cpuManagerPolicy: static\nmemoryManagerPolicy: Static\nsystemCgroups: /system.slice\n" +
			"topologyManagerPolicy: restricted\nsystemReserved: {cpu: '1'}\n",
		"/etc/containerd/config.toml": "version = 3\nroot = '/data/containerd'\nimports = ['conf.d/*.toml']\n" +
			"[plugins.'io.containerd.cri.v1.images']\nsnapshotter = 'zfs'\nregistry = {config_path = '/etc/containerd/hosts'}\n" +
			"[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.gpu]\nruntime_type = 'io.containerd.runc.v2'\noptions = {SystemdCgroup = false}\n",
		"/etc/default/kubelet":      "KUBELET_EXTRA_ARGS=--cgroup-root=/pods\n",
		"/proc/swaps":               swapHeading + "/dev/sda2 partition 9000 8000 -2\n",
		"/sys/module/kvm/initstate": "live\n", "/sys/module/kvm/refcnt": "2\n", "/sys/module/kvm/parameters/nested": "N\n",
	},
	"drop-ins": {
		"/usr/lib/systemd/system/kubelet.service":    kubeletUnit("--config=/var/lib/kubelet/config.yaml --config-dir=/etc/kubernetes/kubelet.conf.d"),
		"/var/lib/kubelet/config.yaml":               kubeletHeader,
		"/etc/kubernetes/kubelet.conf.d/10-cpu.conf": kubeletHeader + "cpuManagerPolicy: static\n",
		"/etc/containerd/config.toml":                "version = 2\nimports = ['/etc/containerd/conf.d/*.toml']\n",
		"/proc/swaps":                                swapHeading + "/dev/sda2 partition 9000 0 -2\n",
	},
}

// A machine is a live host whose programs keep their state in its files, or here.
type machine struct {
	*hosttest.Host
	packages map[string]string
	held     map[string]bool
}

func newMachine(t *testing.T, own map[string]string) *machine {
	files := maps.Clone(commonFiles)
	maps.Copy(files, own)
	m := &machine{hosttest.New(t), map[string]string{"old": "1"}, map[string]bool{}}
	for name, content := range files {
		m.Write(name, content)
	}
	for _, unit := range []string{"kubelet.service", "containerd.service", "app.service", "other.service", "job@1.service", "chrony.service", "swap.target"} {
		m.Units[unit] = &hosttest.Unit{Active: true}
	}
	says := func(text string) func([]string) string { return func([]string) string { return text } }
	programs := map[string]func(args []string) string{
		"containerd": says(""), "bash": says(""), "update-initramfs": says(""), "swapoff": m.swap, "swapon": m.swap, "kubeadm": says(""),
		"update-ca-certificates": m.bundle, "update-grub": m.grub, "modprobe": m.modprobe, "rmmod": m.rmmod,
		"dpkg": says("amd64\n"), "dpkg-query": m.query, "apt-get": m.aptGet, "apt-mark": m.aptMark,
		"apt-cache": func(args []string) string {
			return fmt.Sprintf("%[1]s | 2 | x Packages\n%[1]s | 1 | x Packages\n", last(args))
		},
		"useradd": m.account, "usermod": m.account, "userdel": m.userdel, "groupadd": says(""), "groupdel": says(""),
	}
	programs["sh"] = func(args []string) string { // sh -c 'exec env "$@"' sh NAME=VALUE... PROGRAM
		if at := slices.IndexFunc(args, func(arg string) bool { return programs[arg] != nil && arg != "sh" }); at > 2 {
			return programs[args[at]](args[at+1:])
		}
		return ""
	}
	for name, program := range programs {
		m.Install(name, func(args ...string) (string, error) { return program(args), nil })
	}
	m.OnBoot = m.boot
	return m
}

func last(args []string) string { return args[len(args)-1] }

func (m *machine) all(pattern string) (text string) {
	names, _ := filepath.Glob(m.At(pattern))
	for _, name := range names {
		text += m.Read(strings.TrimPrefix(name, m.Root))
	}
	return text
}

func (m *machine) boot() {
	_, line, _ := strings.Cut(m.Read("/boot/grub/grub.cfg"), "/vmlinuz ")
	m.Write("/proc/cmdline", strings.TrimSuffix(line, "}\n"))
	loaded := m.Read("/sys/module/kvm/initstate") != "" || strings.Contains(m.all("/etc/modules-load.d/*"), "kvm")
	if m.rmmod([]string{"kvm"}); loaded {
		m.modprobe([]string{"kvm"})
	}
}

var kernelArg = regexp.MustCompile(`\b(iommu|hugepages)=\w+`)

func (m *machine) grub([]string) string {
	args := slices.Compact(kernelArg.FindAllString(m.all("/etc/default/grub.d/*"), -1))
	m.Write("/boot/grub/grub.cfg", "menuentry 'Linux' {\n\tlinux\t/vmlinuz root=/dev/sda1 "+strings.Join(args, " ")+"\n}\n")
	return ""
}

func (m *machine) modprobe(args []string) string {
	if config, dir := m.all("/etc/modprobe.d/*"), "/sys/module/"+last(args); !strings.Contains(config, "blacklist "+last(args)) {
		m.Write(dir+"/initstate", "live\n")
		m.Write(dir+"/refcnt", "0\n")
		m.Write(dir+"/parameters/nested", map[bool]string{true: "Y\n", false: "N\n"}[strings.Contains(config, "nested=1")])
	}
	return ""
}

func (m *machine) rmmod(args []string) string {
	m.Must(os.RemoveAll(m.At("/sys/module/" + last(args))))
	return ""
}

func (m *machine) swap(args []string) string {
	if m.Write("/proc/swaps", swapHeading); !slices.Equal(args, []string{"--all"}) {
		m.Write("/proc/swaps", swapHeading+"/dev/sda2 partition 9000 0 -2\n")
	}
	return ""
}

func (m *machine) bundle([]string) string {
	m.Write("/etc/ssl/certs/ca-certificates.crt", m.all("/usr/local/share/ca-certificates/*"))
	return ""
}

func (m *machine) query([]string) (out string) {
	for name, version := range m.packages {
		out += fmt.Sprintf("%s all %s ok installed %s\n", name, map[bool]string{true: "hold", false: "install"}[m.held[name]], version)
	}
	return out
}

func (m *machine) aptMark(args []string) string {
	m.held[last(args)] = args[0] == "hold"
	return ""
}

func (m *machine) aptGet(args []string) (out string) {
	at := slices.Index(args, "install")
	if at < 0 {
		return ""
	}
	packages := m.packages
	if slices.Contains(args, "--simulate") || slices.Contains(args, "--download-only") {
		packages = maps.Clone(packages)
	}
	for _, arg := range args[at+1:] {
		name, version, _ := strings.Cut(arg, "=")
		if gone, removes := strings.CutSuffix(name, "-"); removes {
			delete(packages, gone)
			out += "Remv " + gone + "\n"
		} else {
			packages[name] = cmp.Or(version, "2")
			out += "Inst " + name + "\n"
		}
	}
	return out
}

func (m *machine) account(args []string) string {
	shell := "/bin/sh"
	if strings.Contains(strings.Join(args, " "), "/bin/bash") {
		shell = "/bin/bash"
	}
	m.Write("/etc/passwd", commonFiles["/etc/passwd"]+fmt.Sprintf("%s:x:1000:1000::%s:%s\n", last(args), path.Join("/home", last(args)), shell))
	m.Write("/etc/group", commonFiles["/etc/group"]+last(args)+":x:1000:\n")
	return ""
}

func (m *machine) userdel([]string) string {
	m.Write("/etc/passwd", commonFiles["/etc/passwd"])
	m.Write("/etc/group", commonFiles["/etc/group"])
	return ""
}

package packages_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// A kernelHost has a dnf that puts versions side by side. Its repository lacks the first, 9-1.
type kernelHost struct {
	*hosttest.Host
	// installed holds names with their versions, in the order of installation.
	installed []string
}

func newKernelHost(t *testing.T, installed ...string) *kernelHost {
	h := newDNF(t, "4")
	k := &kernelHost{h.Host, installed}
	spec := regexp.MustCompile(`^(kernel.*)-(\d+-1)$`)
	h.Install("rpm", func(...string) (out string, _ error) {
		for i, full := range slices.Backward(k.installed) {
			out += fmt.Sprintf("%s %d\n", spec.ReplaceAllString(full, "$1 0:$2"), i)
		}
		return out, nil
	})
	h.Install("sh", func(args ...string) (string, error) {
		i := slices.IndexFunc(args, func(arg string) bool { return arg == "install" || arg == "remove" })
		if i < 0 || slices.Contains(args, "--downloadonly") {
			return h.sh(args...)
		}
		table, next := map[string]string{"install": "Installing:\n", "remove": "Removing:\n"}[args[i]], slices.Clone(k.installed)
		for _, full := range args[i+1:] {
			switch {
			case !spec.MatchString(full):
				continue
			case args[i] == "remove" && slices.Contains(args, "--setopt=protect_running_kernel=False"):
				next = slices.DeleteFunc(next, func(other string) bool { return other == full })
			case args[i] == "install" && !strings.HasSuffix(full, "-9-1"):
				next = append(next, full)
			default:
				return "Error: it runs, or no repository has it\n", errors.New("exit status 1")
			}
			table += spec.ReplaceAllString(full, " $1 x86_64 $2 repo 1 k\n")
		}
		if slices.Contains(args, "--assumeyes") {
			k.installed = next
		}
		return table, nil
	})
	return k
}

func (h *kernelHost) has(want ...string) {
	h.Helper()
	if !slices.Equal(h.installed, want) {
		h.Errorf("the host has %v, want %v", h.installed, want)
	}
}

func kernel(version string) pkg { return pkg{Name: "kernel", Version: version} }

func TestDNFGoesBackToAKernelByRemovingTheLaterOnes(t *testing.T) {
	h := newKernelHost(t, "kernel-9-1")
	h.Apply(state(kernel("10-1")))
	if r := h.Try(state(failing(kernel("11-1"))), v1alpha1.Reboot); r.Outcome != transaction.RolledBack {
		t.Errorf("got %s: %s", r.Outcome, r.Message)
	}
	h.has("kernel-9-1", "kernel-10-1")
	h.Apply(state(kernel("11-1")))
	h.Apply(state(kernel("10-1")))
	h.has("kernel-9-1", "kernel-10-1")
	h.Apply(state())
	h.has("kernel-9-1")
}

func TestListedModulesGoBackWithTheirKernel(t *testing.T) {
	h := newKernelHost(t, "kernel-9-1", "kernel-modules-9-1")
	h.Apply(state(kernel("10-1"), pkg{Name: "kernel-modules", Version: "10-1"}))
	h.Apply(state(kernel("9-1"), pkg{Name: "kernel-modules", Version: "9-1"}))
	h.has("kernel-9-1", "kernel-modules-9-1")
}

func TestAKernelStaysWhenAPackageThatCameWithItGoesBack(t *testing.T) {
	for _, other := range []string{"kernel-rt", "kernel-devel"} {
		h := newKernelHost(t, "kernel-9-1", other+"-9-1")
		h.Apply(state(kernel("10-1"), pkg{Name: other, Version: "10-1"}))
		h.Apply(state(kernel("10-1")))
		h.has("kernel-9-1", other+"-9-1", "kernel-10-1")
	}
}

func TestGoingBackRemovesTheLastKernelAlthoughOneBetweenHasGone(t *testing.T) {
	h := newDpkgHost(t)
	h.byHand(h.offerKernel("1")...)
	for _, version := range []string{"2", "3"} {
		h.offerKernel(version)
		h.Apply(state(pkg{Name: "linux-image-amd64", Version: version}))
	}
	_, err := h.run("dpkg", "--purge", "linux-image-2")
	h.Must(err)
	h.Apply(state())
	h.has("linux-image-1=1 linux-image-amd64=1")
}

func TestAKernelIsForecastToReboot(t *testing.T) {
	for name, want := range map[string]bool{
		"linux-image-amd64": true, "linux-image-6.8.0-31-generic": true, "linux-generic-hwe-24.04": true, "linux-aws": true,
		"kernel": true, "kernel-core": true, "kernel6.12": true, "kernel-uek": true,
		"linux-headers-amd64": false, "linux-image-amd64-dbg": false, "linux-aws-tools-6.8.0": false, "linux-firmware": false,
		"kernel-devel": false, "kernel-tools": false,
	} {
		if needs := desired.Forecast(state(), state(pkg{Name: name}))[0].Needs; (needs == v1alpha1.Reboot) != want {
			t.Errorf("%s needs %s", name, needs)
		}
	}
}

func lacks(h *hosttest.Host, s v1alpha1.NodeState, want string) {
	h.Helper()
	result := h.Apply(s)
	plan, err := h.Plan(s)
	h.Must(err)
	for _, unmet := range [][]string{result.Unmet, plan.Unmet} {
		if got := strings.Join(unmet, "; "); !strings.Contains(got, want) || (got == "") != (want == "") {
			h.Errorf("unmet is %q, want %q", got, want)
		}
	}
}

func TestAPinnedKernelIsUnmetWhileALaterOneBoots(t *testing.T) {
	h := newDpkgHost(t)
	old := h.offer("linux-image-5.15.0-91-generic", "5.15.0-91.101", "")
	h.offer("linux-generic", "5.15.0.91.88", "Depends: linux-image-5.15.0-91-generic")
	h.byHand(old, h.offer("linux-image-5.15.0-100-generic", "5.15.0-100.110", ""))
	h.Write("/proc/sys/kernel/osrelease", "5.15.0-100-generic\n")
	lacks(h.Host, state(pkg{Name: "linux-image-5.15.0-91-generic", Version: "5.15.0-91.101"}), "")
	pin := pkg{Name: "linux-generic", Version: "5.15.0.91.88"}
	lacks(h.Host, state(pin), "the later linux-image-5.15.0-100-generic")
	h.Write("/proc/sys/kernel/osrelease", "5.15.0-91-generic\n")
	lacks(h.Host, state(pin), "")
}

func TestAKernelOfDNFIsUnmetWhileALaterOneBoots(t *testing.T) {
	h := newKernelHost(t, "kernel-9-1", "kernel-10-1")
	h.Write("/proc/sys/kernel/osrelease", "10-1.x86_64\n")
	lacks(h.Host, state(kernel("10-1")), "")
	lacks(h.Host, state(kernel("9-1")), "the later kernel 10-1")
	h.Write("/proc/sys/kernel/osrelease", "9-1.x86_64\n")
	lacks(h.Host, state(kernel("9-1")), "")
}

func TestARevertToAKernelThatCannotBeHadIsUnmet(t *testing.T) {
	h := newDpkgHost(t)
	h.byHand(h.offerKernel("1")...)
	h.Write("/repo/Packages", "")
	h.offerKernel("2")
	lacks(h.Host, state(pkg{Name: "linux-image-amd64", Version: "2"}), "")
	lacks(h.Host, state(pkg{Name: "linux-image-amd64", Version: "1"}), "package linux-image-amd64 stays 2")
}

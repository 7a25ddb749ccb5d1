package packages_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

func TestDNFGoesBackToAKernelByRemovingTheLaterOnes(t *testing.T) {
	h, kernels := newDNF(t, "4"), []string{"9-1"}
	h.Install("rpm", func(...string) (out string, _ error) {
		for i, version := range slices.Backward(kernels) {
			out += fmt.Sprintf("kernel 0:%s %d\n", version, i)
		}
		return out, nil
	})
	h.Install("sh", func(args ...string) (string, error) {
		i := slices.IndexFunc(args, func(arg string) bool { return arg == "install" || arg == "remove" })
		if i < 0 || slices.Contains(args, "--downloadonly") {
			return h.sh(args...)
		}
		table, next := map[string]string{"install": "Installing:\n", "remove": "Removing:\n"}[args[i]], slices.Clone(kernels)
		for _, spec := range args[i+1:] {
			version, ok := strings.CutPrefix(spec, "kernel-")
			switch {
			case !ok:
				continue
			case args[i] == "remove" && slices.Contains(args, "--setopt=protect_running_kernel=False"):
				next = slices.DeleteFunc(next, func(v string) bool { return v == version })
			case args[i] == "install" && version != "9-1":
				next = append(next, version)
			default:
				return "Error: it runs, or no repository has it\n", errors.New("exit status 1")
			}
			table += " kernel x86_64 " + version + " repo 1 k\n"
		}
		if slices.Contains(args, "--assumeyes") {
			kernels = next
		}
		return table, nil
	})
	kernel := func(version string) pkg { return pkg{Name: "kernel", Version: version} }
	has := func(want ...string) {
		t.Helper()
		if !slices.Equal(kernels, want) {
			t.Errorf("the host has the kernels %v, want %v", kernels, want)
		}
	}

	h.Apply(state(kernel("10-1")))
	if r := h.Try(state(failing(kernel("11-1"))), v1alpha1.Reboot); r.Outcome != transaction.RolledBack {
		t.Errorf("got %s: %s", r.Outcome, r.Message)
	}
	has("9-1", "10-1")
	h.Apply(state(kernel("11-1")))
	h.Apply(state(kernel("10-1")))
	has("9-1", "10-1")
	h.Apply(state())
	has("9-1")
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

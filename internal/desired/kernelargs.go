package desired

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// KernelArgName returns an argument's name, in which the kernel takes "-" and "_" for the same.
func KernelArgName(arg string) string {
	name, _, _ := strings.Cut(arg, "=")
	return strings.ReplaceAll(name, "-", "_")
}

// KernelArgAdds reports whether each use of a name adds to the others, where most replace them.
// Dropping the host's own rd.lvm.lv for ours would leave it with no root file system.
func KernelArgAdds(name string) bool {
	return strings.HasPrefix(name, "rd.") || slices.Contains([]string{
		"acpi_osi", "bond", "bridge", "console", "ifname", "initcall_blacklist", "ip", "memmap", "modprobe.blacklist",
		"modules_load", "nameserver", "netroot", "pci", "systemd.mask", "systemd.setenv", "systemd.wants", "video", "vlan",
	}, name)
}

// KernelArgFamily names the arguments among which order matters.
func KernelArgFamily(arg string) string {
	if name := KernelArgName(arg); name != "hugepagesz" && name != "default_hugepagesz" {
		return name
	}
	return "hugepages"
}

// kernelArgKeys returns the setting that each argument belongs to. A count of huge pages is one
// with the size before it, so that no priority can part them.
func kernelArgKeys(args []string) []string {
	keys, size := make([]string, len(args)), "hugepages"
	for i, arg := range args {
		switch name := KernelArgName(arg); {
		case name == "default_hugepagesz":
			keys[i], size = name, name
		case name == "hugepagesz":
			keys[i] = name + strings.ToUpper(arg[len(name):])
			size = keys[i]
		case name == "hugepages":
			keys[i] = size
		case KernelArgAdds(name):
			keys[i] = arg
		default:
			keys[i] = name
		}
	}
	return keys
}

// kernelArgArea is a list whose order counts, so it cannot be sorted by its keys. While a state is
// being merged, each argument has its rank and rankEnd in front; sort takes them off.
type kernelArgArea struct{}

const rankEnd = "\x00"

func (kernelArgArea) name() string { return "kernelarg" }

// settings takes a list apart. An argument's mark is part of its setting's value, and its rank is not.
func (a kernelArgArea) settings(args []string, mark, rank func(i int) string) (all []assignment) {
	keys := kernelArgKeys(args)
	for first, key := range keys {
		if slices.Index(keys, key) < first {
			continue
		}
		var plain, marked, ranked []string
		for i, arg := range args {
			if keys[i] == key {
				plain, marked, ranked = append(plain, arg), append(marked, mark(i)+arg), append(ranked, rank(i)+rankEnd+arg)
			}
		}
		all = append(all, assign(a.name(), key, marked,
			func([]string) string { return strings.Join(plain, " ") },
			func(s *v1alpha1.NodeState) { s.KernelArgs = append(s.KernelArgs, ranked...) }))
	}
	return all
}

// split marks an argument with its place in its family, so that swapping two consoles is a change.
func (a kernelArgArea) split(state *v1alpha1.NodeState) []assignment {
	places, count := make([]int, len(state.KernelArgs)), map[string]int{}
	for i, arg := range state.KernelArgs {
		places[i] = count[KernelArgFamily(arg)]
		count[KernelArgFamily(arg)]++
	}
	return a.settings(state.KernelArgs, func(i int) string { return fmt.Sprint(places[i], " ") }, func(i int) string { return fmt.Sprintf("%06d", i) })
}

// readKernelArgs ranks whole lists by priority and then by their text, since an object's name must
// not reach a digest.
func (o *object) readKernelArgs(given []v1alpha1.KernelArg) {
	args := make([]string, len(given))
	for i, arg := range given {
		args[i] = string(arg)
	}
	keys, sum := kernelArgKeys(args), sha256.Sum256(encode(args))
	rank := func(i int) string {
		if keys[i] == "hugepages" { // a count with no size must not come to follow another item's size
			return fmt.Sprintf("%010d %02d", 0, i)
		}
		return fmt.Sprintf("%010d %s %x %02d", int64(o.priority)-math.MinInt32+1, args[0], sum[:8], i)
	}
	o.settings = append(o.settings, kernelArgArea{}.settings(args, func(int) string { return "" }, rank)...)
}

func (kernelArgArea) sort(state *v1alpha1.NodeState) {
	if len(state.KernelArgs) == 0 || !strings.Contains(state.KernelArgs[0], rankEnd) {
		return
	}
	slices.Sort(state.KernelArgs)
	for i, ranked := range state.KernelArgs {
		_, state.KernelArgs[i], _ = strings.Cut(ranked, rankEnd)
	}
}

func (kernelArgArea) effect(string, *v1alpha1.NodeState, *v1alpha1.NodeState) Effect {
	return Effect{Needs: v1alpha1.Reboot, TrialBoot: true}
}

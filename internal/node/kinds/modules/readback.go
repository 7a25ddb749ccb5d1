package modules

import (
	"context"
	"math/bits"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// ReadBack asks the kernel which modules it has, and with what parameters. It leaves out a module that
// is only given options and is not loaded, or does not show them.
func ReadBack(_ context.Context, m *draft.Machine, state v1alpha1.NodeState, _ draft.Owned) (all []draft.Reading, err error) {
	disk := m.Disk()
	for _, mod := range state.Modules {
		r := draft.Reading{Setting: desired.Setting{Area: "module", Name: mod.Name}, Found: presence(disk, mod.Name)}
		present, told := r.Found != notLoaded, mod.Autoload || mod.Blacklist
		r.InForce = !told || present == mod.Autoload
		for _, option := range mod.Options {
			have, readable := parameter(m, mod.Name, option)
			if !readable {
				continue
			}
			told, r.Found = true, r.Found+", "+parameterName(option)+"="+have
			if reads(option, have) {
				continue
			}
			// A rounded value, or one that is no number, may be the module's own for ours, unless another is seen to give it.
			winner := giver(disk, mod.Name, option, have)
			isOther := plain(have) && plain(valueOf(option)) && !rounds(option, have)
			if winner != "" || isOther {
				r.InForce, r.Winner = false, winner
			}
		}
		if told {
			all = append(all, r)
		}
	}
	return all, nil
}

const notLoaded = "not loaded"

func presence(v draft.View, name string) string {
	switch {
	case loaded(v, name):
		return "loaded"
	case builtIn(v, name):
		return "built in"
	default:
		return notLoaded
	}
}

func valueOf(option string) string {
	_, value, _ := strings.Cut(option, "=")
	return value
}

// plain reports whether a value is a number or a switch, which has no other spelling than reads knows.
func plain(value string) bool {
	_, err := strconv.ParseInt(value, 0, 64)
	return err == nil || slices.Contains([]string{"", "y", "n", "on", "off"}, strings.ToLower(value))
}

// rounds reports whether have is an option's size brought to a multiple of a power of two, as is done for tables and
// buffers, or a limit raised to all that its bits can count, as nbd and loop make 15 of max_part=8.
func rounds(option, have string) bool {
	const smallest, smallestLimit = 64, 4 // below that, a number is a count or a choice
	want, _ := strconv.ParseInt(valueOf(option), 0, 64)
	got, _ := strconv.ParseInt(have, 0, 64)
	if want >= smallestLimit && got == 1<<bits.Len64(uint64(want))-1 {
		return true
	}
	step := got & -got
	return want >= smallest && got < 2*want && max(got-want, want-got) < step
}

// giver returns what gives a module's parameter the value that it has, after our own line, or "".
func giver(v draft.View, module, option, have string) string {
	gives := func(other string) bool { return parameterName(other) == parameterName(option) && reads(other, have) }
	cmdline, _ := v.ReadFile("/proc/cmdline") // then the giver is not known
	for arg := range strings.FieldsSeq(string(cmdline)) {
		if name, rest, _ := strings.Cut(arg, "."); parameterName(name) == module && gives(rest) {
			return "the kernel argument " + arg
		}
	}
	for _, dir := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"} {
		for _, file := range v.Glob(dir + "/modprobe.d/*.conf") {
			if path.Base(file) <= path.Base(optionsFile) {
				continue
			}
			text, _ := v.ReadFile(file) // a mask is a link to a device
			for line := range strings.Lines(string(text)) {
				words := strings.Fields(line)
				if len(words) > 2 && words[0] == "options" && parameterName(words[1]) == module && slices.ContainsFunc(words[2:], gives) {
					return file
				}
			}
		}
	}
	return ""
}

package swap

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/desired/unitfile"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// managers are the services of distributions' packages that exist to bring swap.
var managers = []string{
	"dphys-swapfile.service", "swapspace.service", "systemd-swap.service", "zram-config.service", "zram-swap.service", "zramswap.service",
}

var (
	namedForSwap = regexp.MustCompile(`(?i)swap|zram`)
	namedAgainst = regexp.MustCompile(`(?i)off|disable|no[-_]?swap`)
	comment      = regexp.MustCompile(`(?m)(^|\s)#.*`)
	swapon       = regexp.MustCompile(`(?m)(?:^|[\s/;&|('"])swapon(?:$|[ \t;'"].*)`)
	onlyLists    = regexp.MustCompile(`swapon\s+(-s\b|--show|--summary|--noheadings|--raw)`)
)

// swapServices returns the services that exist to turn swap on at boot, which they do past swap.target.
func swapServices(d *draft.Draft) []string {
	return slices.DeleteFunc(bootServices(d), func(service string) bool { return !isForSwap(d.View, service) })
}

func isForSwap(v draft.View, service string) bool {
	if !namedForSwap.MatchString(service) || namedAgainst.MatchString(service) || !canStart(v, service) {
		return false
	}
	return slices.Contains(managers, service) || runsSwapon(v, service, true)
}

// canStart is false for a service that the host has masked, or whose link has outlived its package.
func canStart(v draft.View, service string) bool {
	link, _ := v.Lstat(path.Join(desired.UnitDir, service))
	return link.Target != "/dev/null" && !systemd.Gone(v, service)
}

// refuseOtherServices names a service that turns swap on, and cannot be masked since it may have other
// work. It reads every enabled service, which is too much for the drift check to keep watching.
func refuseOtherServices(d *draft.Draft) error {
	for _, service := range bootServices(d) {
		if !isForSwap(d.View, service) && canStart(d.View, service) && runsSwapon(d.View, service, false) {
			return fmt.Errorf("%s runs swapon at each boot, and may have other work; take that out of the service, or mask it", service)
		}
	}
	return nil
}

// switchedOff reports whether the wanted units keep a service from starting at boot.
func switchedOff(wanted []v1alpha1.UnitState, service string) bool {
	return slices.ContainsFunc(wanted, func(u v1alpha1.UnitState) bool {
		masked, disabled := u.Masked != nil && *u.Masked, u.Enabled != nil && !*u.Enabled
		return u.Name == service && (masked || disabled)
	})
}

// bootServices returns those that another unit pulls in by a link, and that the wanted state leaves on.
func bootServices(d *draft.Draft) (services []string) {
	for _, dir := range desired.UnitDirs {
		for _, pattern := range []string{"*.wants/*.service", "*.requires/*.service"} {
			for _, link := range d.Glob(path.Join(dir, pattern)) {
				services = append(services, path.Base(link))
			}
		}
	}
	slices.Sort(services)
	return slices.DeleteFunc(slices.Compact(services), func(service string) bool { return switchedOff(d.Want.Units, service) })
}

// runsSwapon looks at the commands that start a service and, if asked, into the scripts that they name.
// That is not for every service, since a path may as well be a large program.
func runsSwapon(v draft.View, service string, inScripts bool) bool {
	for _, option := range systemd.Options(v, service) {
		if !strings.HasPrefix(option.Name, "ExecStart") {
			continue
		}
		words := unitfile.Command(option.Value, nil)
		if turnsOn(strings.Join(words, " ")) {
			return true
		}
		if inScripts && slices.ContainsFunc(words, func(word string) bool { return isSwapScript(v, word) }) {
			return true
		}
	}
	return false
}

func isSwapScript(v draft.View, word string) bool {
	if !scriptPath.MatchString(word) {
		return false
	}
	text, _ := v.ReadFile(word) // what cannot be read is no script
	return !slices.Contains(text, 0) && turnsOn(string(text))
}

// scriptPath leaves out the places of swap files, which such a command names too.
var scriptPath = regexp.MustCompile(`^/(usr|s?bin|lib|etc|opt)/|^/.*\.sh$`)

func turnsOn(script string) bool {
	calls := swapon.FindAllString(comment.ReplaceAllString(script, ""), -1)
	return slices.ContainsFunc(calls, func(call string) bool { return !onlyLists.MatchString(call) })
}

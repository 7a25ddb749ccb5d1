package swap

import (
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

// swapServices returns the services that turn swap on at boot, past swap.target. Those that are
// named for it do nothing else, and so may be masked. The others may be needed.
func swapServices(v draft.View, wanted []v1alpha1.UnitState) (dedicated, others []string) {
	for _, service := range enabledServices(v) {
		named := namedForSwap.MatchString(service)
		switch {
		case switchedOff(wanted, service):
		case named && namedAgainst.MatchString(service):
		case slices.Contains(managers, service), named && runsSwapon(v, service, true):
			dedicated = append(dedicated, service)
		case runsSwapon(v, service, false):
			others = append(others, service)
		}
	}
	return dedicated, others
}

// switchedOff reports whether the wanted units keep a service from starting at boot.
func switchedOff(wanted []v1alpha1.UnitState, service string) bool {
	return slices.ContainsFunc(wanted, func(u v1alpha1.UnitState) bool {
		masked, disabled := u.Masked != nil && *u.Masked, u.Enabled != nil && !*u.Enabled
		return u.Name == service && (masked || disabled)
	})
}

// enabledServices returns those that another unit pulls in by a link.
func enabledServices(v draft.View) (services []string) {
	for _, dir := range desired.UnitDirs {
		for _, pattern := range []string{"*.wants/*.service", "*.requires/*.service"} {
			for _, link := range systemd.Glob(v, path.Join(dir, pattern)) {
				services = append(services, path.Base(link))
			}
		}
	}
	slices.Sort(services)
	return slices.Compact(services)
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

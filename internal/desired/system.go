package desired

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// The units that keep time.
const (
	ChronyDebian = "chrony.service"
	ChronyRedHat = "chronyd.service"
	Timesyncd    = "systemd-timesyncd.service"
)

// The paths that a time zone is written to, the second only on a host that has it.
const (
	LocaltimePath = "/etc/localtime"
	TimezonePath  = "/etc/timezone"
)

var timezone = Setting{"ntp", "timezone"}

var systemAreas = []area{
	listArea[v1alpha1.ModuleState]{
		Name: "module",
		In:   func(s *v1alpha1.NodeState) *[]v1alpha1.ModuleState { return &s.Modules },
		Key:  func(m v1alpha1.ModuleState) string { return m.Name },
		Show: showModule, Effect: moduleEffect,
	},
	kernelArgArea{},
	listArea[v1alpha1.SysfsState]{
		Name:   "sysfs",
		In:     func(s *v1alpha1.NodeState) *[]v1alpha1.SysfsState { return &s.Sysfs },
		Key:    func(a v1alpha1.SysfsState) string { return a.Path },
		Show:   func(a v1alpha1.SysfsState) string { return a.Value },
		Effect: func(_, _ *v1alpha1.SysfsState) Effect { return Effect{} },
	},
	valueArea[[]string]{
		Name: "ntp", Key: "servers",
		In:   func(s *v1alpha1.NodeState) **[]string { return &s.TimeServers },
		Show: func(servers []string) string { return strings.Join(servers, " ") },
		Effect: func(_, _ *[]string) Effect {
			return Effect{Needs: v1alpha1.Restart, Restarts: []string{ChronyDebian, ChronyRedHat, Timesyncd}}
		},
	},
	valueArea[string]{
		Name: timezone.Area, Key: timezone.Name,
		In:     func(s *v1alpha1.NodeState) **string { return &s.Timezone },
		Show:   strings.Clone,
		Effect: func(_, _ *string) Effect { return Effect{} },
	},
	valueArea[bool]{
		Name: "swap", Key: "enabled",
		In:     func(s *v1alpha1.NodeState) **bool { return &s.Swap },
		Show:   func(on bool) string { return string(encode(on)) },
		Effect: swapEffect,
	},
}

func showModule(m v1alpha1.ModuleState) string {
	var words []string
	if m.Autoload {
		words = append(words, "autoload")
	}
	if m.Blacklist {
		words = append(words, "blacklist")
	}
	if len(m.Options) > 0 {
		words = append(words, "options "+strings.Join(m.Options, " "))
	}
	return cmp.Or(strings.Join(words, ", "), "left to the host")
}

func moduleEffect(before, after *v1alpha1.ModuleState) Effect {
	before, after = cmp.Or(before, new(v1alpha1.ModuleState)), cmp.Or(after, new(v1alpha1.ModuleState))
	if after.Blacklist && !before.Blacklist || !slices.Equal(before.Options, after.Options) {
		return Effect{Needs: v1alpha1.Reboot, TrialBoot: true}
	}
	return Effect{}
}

// swapEffect allows for a node whose memory may not hold what is swapped out.
func swapEffect(_, after *bool) Effect {
	if after != nil && !*after {
		return Effect{Needs: v1alpha1.Drain}
	}
	return Effect{}
}

func (o *object) readSystem(spec v1alpha1.System) {
	for i, m := range spec.KernelModules {
		module := v1alpha1.ModuleState{
			Name: strings.ReplaceAll(m.Name, "-", "_"), Autoload: m.Autoload, Blacklist: m.Blacklist,
			Options: slices.Collect(strings.FieldsSeq(m.Options)),
		}
		o.set(specPath.Child("kernelmodules").Index(i), system(v1alpha1.SystemState{Modules: []v1alpha1.ModuleState{module}}))
	}
	o.readKernelArgs(spec.KernelArgs)
	if spec.Sysfs != nil {
		o.readSysfs(spec.Sysfs.Param)
	}
	if spec.NTP != nil {
		o.readNTP(*spec.NTP)
	}
	if spec.Swap != nil {
		o.set(specPath.Child("swap"), system(v1alpha1.SystemState{Swap: spec.Swap.Enabled}))
	}
}

func system(part v1alpha1.SystemState) v1alpha1.NodeState {
	return v1alpha1.NodeState{SystemState: part}
}

// sysfsPath has no part that starts with a dot, and of all that tmpfiles.d interprets only "*".
var sysfsPath = regexp.MustCompile(`^/sys/[a-z]+(/[\w*][-\w.,:+@*]*)+$`)

func (o *object) readSysfs(param map[string]v1alpha1.SysfsValue) {
	for _, key := range slices.Sorted(maps.Keys(param)) {
		at := specPath.Child("sysfs", "param").Key(key)
		attribute := v1alpha1.SysfsState{Path: key, Value: strings.Join(strings.Fields(string(param[key])), " ")}
		if !path.IsAbs(key) {
			attribute.Path = "/sys/" + key
		}
		switch sleeps, _ := path.Match(attribute.Path, "/sys/power/state"); {
		case len(key) > 512 || !sysfsPath.MatchString(attribute.Path):
			o.refuse(at, "must be a path under /sys, such as kernel/mm/transparent_hugepage/enabled, with no empty part and no ..")
		case sleeps:
			o.refuse(at, "would put the node to sleep, now and at each boot")
		case attribute.Value == "":
			o.refuse(at, "needs a value")
		case strings.ContainsAny(attribute.Value, "[]"):
			o.refuse(at, "give only the word to choose, with no brackets")
		default:
			o.set(at, system(v1alpha1.SystemState{Sysfs: []v1alpha1.SysfsState{attribute}}))
		}
	}
}

func (o *object) readNTP(ntp v1alpha1.NTP) {
	var servers []string
	for _, server := range ntp.Servers {
		if !slices.Contains(servers, string(server)) {
			servers = append(servers, string(server))
		}
	}
	if len(servers) > 0 {
		o.set(specPath.Child("ntp", "servers"), system(v1alpha1.SystemState{TimeServers: &servers}))
	}
	at := specPath.Child("ntp", "timezone")
	if _, err := time.LoadLocation(ntp.Timezone); err != nil || ntp.Timezone == "Local" {
		o.refuse(at, "%q is not an IANA time zone, such as Europe/Berlin", ntp.Timezone)
	} else if ntp.Timezone != "" {
		o.set(at, system(v1alpha1.SystemState{Timezone: &ntp.Timezone}))
	}
}

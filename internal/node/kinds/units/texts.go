package units

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/desired/unitfile"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// These directives have one value, which "systemctl show" gives under the same name: as written, or as a plain number.
var (
	plainDirectives = []string{
		"Type", "Restart", "User", "Group", "KillMode", "Slice", "WorkingDirectory", "Nice", "OOMScoreAdjust", "OOMPolicy",
		"CPUWeight", "IOWeight", "TasksMax", "LimitNOFILE", "LimitNPROC",
	}
	sizeDirectives = []string{"MemoryMin", "MemoryLow", "MemoryHigh", "MemoryMax", "MemorySwapMax", "LimitCORE", "LimitMEMLOCK"}
)

// unitTexts compares unit files and drop-ins with what systemd has loaded.
type unitTexts struct {
	disk  draft.View
	owned draft.Owned
}

func (t unitTexts) resolve(name string) string {
	resolved, _ := t.disk.Resolve(name) // a path that leads nowhere is compared as it is
	return cmp.Or(resolved, name)
}

func (t unitTexts) ours(name string) bool {
	_, ok := t.owned.Paths[t.resolve(name)]
	return ok
}

// read is not told for a file that is not written yet, whose unit is not loaded, or that another of ours hides.
func (t unitTexts) read(file string, s shown) (r draft.Reading, told bool) {
	text, err := t.disk.ReadFile(file)
	r.Setting = desired.Setting{Area: "file", Name: file}
	if err == nil && s["LoadState"] == "bad-setting" && s["NeedDaemonReload"] != "yes" {
		r.Found = "that systemd refuses the unit for a bad setting"
		return r, true
	}
	if err != nil || s["LoadState"] != "loaded" || s["FragmentPath"]+s["DropInPaths"] == "" {
		return r, false
	}
	unit := desired.LoadedUnit(file)
	loaded := append([]string{s["FragmentPath"]}, unitfile.Words(s["DropInPaths"])...)
	if at := slices.IndexFunc(loaded, func(name string) bool { return t.resolve(name) == t.resolve(file) }); at >= 0 {
		r.Found, r.Winner = t.override(unitfile.Parse(text), loaded[at+1:], s, at > 0)
	} else {
		r.Found = "that systemd has not loaded it"
		if at := slices.IndexFunc(loaded, func(name string) bool { return path.Base(name) == path.Base(file) }); at >= 0 {
			r.Winner = loaded[at]
		}
	}
	if r.Winner != "" && t.ours(r.Winner) {
		return r, false
	}
	r.InForce = r.Found == ""
	if !r.InForce && r.Winner == "" && s["NeedDaemonReload"] == "yes" {
		r.Stale = unit
	}
	return r, true
}

// override returns the first of a file's directives that the unit does not have, or "". That takes a
// later file of another's which sets it, or a systemd that has yet to read the files: any other
// difference is one of spelling.
func (t unitTexts) override(options []unitfile.Option, later []string, s shown, isDropIn bool) (found, winner string) {
	wanted := lastValues(options)
	givers := t.givers(wanted, later)
	environment := variables(s["Environment"])
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		giver := givers[name]
		if giver != "" && t.ours(giver) {
			continue
		}
		if giver == "" && s["NeedDaemonReload"] != "yes" {
			continue
		}
		value, known := asShown(name, wanted[name])
		variable, isVariable := strings.CutPrefix(name, "$")
		switch {
		case name == "ExecStart": // packages put a drop-in's command line on top of a unit's by design
			if giver != "" && isDropIn && s["Type"] != "oneshot" { // those of a oneshot service add up
				return "another ExecStart", giver
			}
		case !known:
		case isVariable && environment[variable] != value:
			return "another value of " + name, giver // it may be secret
		case !isVariable && s.has(name) && s[name] != value:
			return name + "=" + s[name], giver
		}
	}
	return "", ""
}

// givers returns the last of some files that sets each wanted value anew, unless another's file merely repeats it.
func (t unitTexts) givers(wanted map[string]string, files []string) map[string]string {
	givers := map[string]string{}
	for _, file := range files {
		text, _ := t.disk.ReadFile(file) // a mask is a link to a device
		options := unitfile.Parse(text)
		given := lastValues(options)
		resets := slices.ContainsFunc(options, func(o unitfile.Option) bool { return o.Name == "Environment" && o.Value == "" })
		for name := range wanted {
			value, sets := given[name]
			unsets := resets && strings.HasPrefix(name, "$")
			switch {
			case sets && value == wanted[name] && !t.ours(file):
				delete(givers, name)
			case sets || unsets:
				givers[name] = file
			}
		}
	}
	return givers
}

// lastValues returns what a file leaves each directive at, and each variable under "$" and its name.
func lastValues(options []unitfile.Option) map[string]string {
	values := map[string]string{}
	for _, o := range options {
		switch {
		case o.Section == "Unit" || o.Section == "Install":
		case o.Name != "Environment":
			values[o.Name] = o.Value
		case o.Value == "":
			maps.DeleteFunc(values, func(name, _ string) bool { return strings.HasPrefix(name, "$") })
		default:
			for name, value := range variables(o.Value) {
				values["$"+name] = value
			}
		}
	}
	return values
}

func variables(text string) map[string]string {
	all := map[string]string{}
	for _, word := range unitfile.Words(text) {
		name, value, _ := strings.Cut(word, "=")
		all[name] = value
	}
	return all
}

var (
	plainValue = regexp.MustCompile(`^(-?[1-9]\d*|0|[a-z/][-\w./]*)$`)
	sizeValue  = regexp.MustCompile(`^(\d+)([KMGT]?)$`)
)

// asShown returns a value as systemd would show it. It is false where that is not known, as for specifiers and percentages.
func asShown(directive, value string) (string, bool) {
	switch {
	case strings.HasPrefix(directive, "$"):
		return value, !strings.ContainsAny(value, "%\\$`")
	case slices.Contains(plainDirectives, directive):
		return value, plainValue.MatchString(value) && path.Clean(value) == value
	case !slices.Contains(sizeDirectives, directive):
		return "", false
	}
	match := sizeValue.FindStringSubmatch(value)
	if match == nil {
		return value, value == "infinity"
	}
	size, err := strconv.ParseUint(match[1], 10, 64)
	if match[2] != "" {
		size <<= 10 * (1 + strings.Index("KMGT", match[2]))
	}
	return strconv.FormatUint(size, 10), err == nil
}

package units

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// shown is what "systemctl show" says of a unit, by property.
type shown map[string]string

// has is false for a property that units of its type lack.
func (s shown) has(property string) bool {
	_, ok := s[property]
	return ok
}

var properties = slices.Concat(plainDirectives, sizeDirectives, []string{
	"ActiveState", "Result", "UnitFileState", "WantedBy", "RequiredBy", "TriggeredBy",
	"FragmentPath", "DropInPaths", "NeedDaemonReload", "Environment",
})

// ReadBack asks systemd how the units stand, and what it has made of their files.
func ReadBack(ctx context.Context, m *draft.Machine, state v1alpha1.NodeState, owned draft.Owned) ([]draft.Reading, error) {
	var all []draft.Reading
	asked := map[string]bool{}
	for _, u := range state.Units {
		if !strings.Contains(u.Name, "@.") { // systemd shows no template
			asked[u.Name] = true
		}
	}
	var files []string
	for _, f := range state.Files {
		if unit := desired.LoadedUnit(f.Path); unit != "" && f.Kind == v1alpha1.FileContent {
			asked[unit], files = true, append(files, f.Path)
		}
	}
	if len(asked) == 0 {
		return nil, nil
	}
	units, err := systemd.Properties(ctx, m, properties, slices.Sorted(maps.Keys(asked))...)
	if err != nil {
		return nil, err
	}
	for _, u := range state.Units {
		if asked[u.Name] {
			all = append(all, readState(u, units[u.Name])...)
		}
	}
	texts := unitTexts{disk: m.Disk(), owned: owned}
	for _, file := range files {
		if r, told := texts.read(file, units[desired.LoadedUnit(file)]); told {
			all = append(all, r)
		}
	}
	return all, nil
}

func readState(u v1alpha1.UnitState, s shown) (all []draft.Reading) {
	add := func(aspect string, wanted *bool, inForce func(wanted bool) bool, found, winner string) {
		if wanted == nil {
			return
		}
		r := draft.Reading{Setting: desired.Setting{Area: "unit", Name: u.Name + " " + aspect}, Found: found, Winner: winner}
		if r.InForce = inForce(*wanted); r.InForce {
			r.Found, r.Winner = strconv.FormatBool(*wanted), ""
		}
		all = append(all, r)
	}
	add("active", u.Active, s.activeAs, s["ActiveState"], "")
	add("enabled", u.Enabled, s.enabledAs, s["UnitFileState"], s.bootTarget())
	add("masked", u.Masked, s.maskedAs, s["LoadState"], s["FragmentPath"])
	return all
}

func (s shown) maskedAs(wanted bool) bool { return wanted == (s["LoadState"] == "masked") }

// activeAs takes a oneshot service that has done its work for either.
func (s shown) activeAs(wanted bool) bool {
	if s["ActiveState"] == "inactive" && s["Type"] == "oneshot" && s["Result"] == "success" {
		return true
	}
	runs := s["ActiveState"] != "inactive" && s["ActiveState"] != "failed"
	return runs == wanted
}

// enabledAs goes by what a boot does, since systemctl enables and disables a unit with no [Install] in silence.
func (s shown) enabledAs(wanted bool) bool {
	switch s["UnitFileState"] {
	case "enabled":
		return wanted
	case "enabled-runtime", "masked", "masked-runtime":
		return !wanted
	case "indirect": // its Also= names what was enabled
		return true
	}
	if wanted {
		return s["WantedBy"]+s["RequiredBy"]+s["TriggeredBy"] != ""
	}
	return s.bootTarget() == ""
}

// bootTarget returns a target of every boot that starts the unit, or "".
func (s shown) bootTarget() string {
	pulling := strings.Fields(s["WantedBy"] + " " + s["RequiredBy"])
	for _, name := range []string{"sysinit", "local-fs", "basic", "sockets", "timers", "paths", "multi-user"} {
		if slices.Contains(pulling, name+".target") {
			return name + ".target"
		}
	}
	return ""
}

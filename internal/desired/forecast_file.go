package desired

import (
	"cmp"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const manifestDir = "/etc/kubernetes/manifests"

// UnitDirs are where units are looked for. The first that has a name wins.
var UnitDirs = []string{UnitDir, "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

// UnitOf returns the unit that a path in one of the UnitDirs, dir, is the file of or a drop-in for.
func UnitOf(dir, file string) (string, bool) {
	rest, ok := strings.CutPrefix(file, dir+"/")
	name, dropIn, nested := strings.Cut(rest, "/")
	if nested && strings.HasSuffix(dropIn, ".conf") {
		name = strings.TrimSuffix(name, ".d")
	}
	return name, ok
}

// Restartable leaves out slices and targets, whose restart would take down all that they hold,
// and drop-ins for a whole class of units.
func Restartable(unit string) bool {
	suffix := path.Ext(unit)
	return slices.Contains([]string{".service", ".socket", ".timer", ".path", ".mount", ".automount", ".swap"}, suffix) &&
		!strings.HasSuffix(unit, "-"+suffix)
}

func unitOfFile(file string) string {
	for _, dir := range UnitDirs {
		if unit, ok := UnitOf(dir, file); ok && Restartable(unit) {
			return unit
		}
	}
	return ""
}

// body is what a file puts at its path, and nil where it leaves that to the host.
func body(f *v1alpha1.FileState) *v1alpha1.FileState {
	if f == nil || f.Kind == v1alpha1.FileAttributes {
		return nil
	}
	b := *f
	b.Mode, b.Owner, b.Group, b.OnChange, b.Keep = "", "", "", nil, false
	b.InheritedMode = false
	if len(b.Content) == 0 {
		b.Content = nil
	}
	return &b
}

func (f forecast) judgeFile(c *Change, before, after *v1alpha1.FileState) {
	was, is := *cmp.Or(before, &v1alpha1.FileState{}), *cmp.Or(after, &v1alpha1.FileState{})
	rewritten := !reflect.DeepEqual(body(before), body(after))
	if before != nil && after != nil && (PrivateFile(was) || PrivateFile(is)) {
		c.Before, c.After = new(showFile(private(was))), new(showFile(private(is)))
		if rewritten && *c.Before == *c.After {
			c.Details = append(c.Details, "private content changes")
		}
	}
	if after != nil {
		c.describeFile(was, is)
		c.takes(is.Secret)
	} else if c.Kept = was.Keep; c.Kept {
		return
	}

	switch on := cmp.Or(after, before).OnChange; {
	case on == nil:
	case rewritten || was.Mode != is.Mode || was.Owner != is.Owner || was.Group != is.Group:
		c.trigger(*on)
	case before != nil && after != nil && on.Command != cmp.Or(was.OnChange, &v1alpha1.OnChange{}).Command:
		c.trigger(v1alpha1.OnChange{Command: on.Command})
	}
	if !rewritten {
		return
	}
	if unit := unitOfFile(c.Name); unit != "" {
		c.restart(unit)
	}
	if name := path.Base(c.Name); path.Dir(c.Name) == manifestDir && name[0] != '.' {
		c.restart(strings.TrimSuffix(name, path.Ext(name))) // the kubelet replaces the static pod
	}
	f.judgeInput(c, before, after)
	for _, s := range services {
		f.judgeServiceFile(c, s, body(before), body(after))
	}
}

func private(f v1alpha1.FileState) v1alpha1.FileState {
	f.Mode = "0600"
	return f
}

// describeFile gives the changes that a file's text does not show.
func (c *Change) describeFile(was, is v1alpha1.FileState) {
	for _, field := range [][3]string{
		{"mode", was.Mode, is.Mode},
		{"owner", was.Owner, is.Owner},
		{"group", was.Group, is.Group},
		{"onchange", showOnChangeOf(was), showOnChangeOf(is)},
		{"onremove", showOnRemoveOf(was), showOnRemoveOf(is)},
	} {
		switch name, before, after := field[0], field[1], field[2]; before {
		case after:
		case "":
			c.Details = append(c.Details, name+" "+after)
		default:
			c.Details = append(c.Details, fmt.Sprintf("%s %s -> %s", name, before, cmp.Or(after, "unset")))
		}
	}
}

func showOnChangeOf(f v1alpha1.FileState) string {
	if f.OnChange == nil {
		return ""
	}
	return strings.NewReplacer(`\u0026`, "&", `\u003c`, "<", `\u003e`, ">").Replace(string(encode(f.OnChange)))
}

func showOnRemoveOf(f v1alpha1.FileState) string {
	if f.Keep {
		return string(v1alpha1.KeepOnRemove)
	}
	return ""
}

// trigger adds what an onchange does.
func (c *Change) trigger(on v1alpha1.OnChange) {
	for _, unit := range on.Restart {
		c.restart(string(unit))
	}
	for _, unit := range on.Reload {
		c.Reloads = append(c.Reloads, string(unit))
		c.need(v1alpha1.Restart, "")
	}
	if on.Command != "" {
		c.Lasting = append(c.Lasting, "runs "+on.Command)
		c.need(v1alpha1.Restart, "")
	}
	if on.Drain {
		c.need(v1alpha1.Drain, "")
	}
	if on.Reboot {
		c.need(v1alpha1.Reboot, "")
	}
}

// withTriggered adds the onchange of each file that changes through another setting: as a link to
// its path, or as the shared file that holds it.
func (f forecast) withTriggered(changes []Change) []Change {
	direct := len(changes)
	for _, file := range f.to.Files {
		if file.OnChange == nil {
			continue
		}
		self, target := Setting{fileArea, file.Path}, f.target(file)
		cause := slices.IndexFunc(changes[:direct], func(c Change) bool {
			return c.Setting != self && (c.writes(file.Path) || c.writes(target))
		})
		if cause < 0 {
			continue
		}
		at := slices.IndexFunc(changes, func(c Change) bool { return c.Setting == self })
		if at < 0 {
			text := showFile(file)
			at, changes = len(changes), append(changes, Change{Setting: self, Before: &text, After: &text})
		}
		c := &changes[at]
		c.Details, c.Lasting, c.Reloads = append(c.Details, "changes with "+changes[cause].String()), nil, nil
		c.trigger(*file.OnChange)
	}
	return changes
}

// target returns where a file leads through the links of the new state.
func (f forecast) target(file v1alpha1.FileState) string {
	const maxLinks = 40
	for i := 0; i < maxLinks && file.Kind == v1alpha1.FileSymlink; i++ {
		next := path.Clean(file.Target)
		if !path.IsAbs(next) {
			next = path.Join(path.Dir(file.Path), next)
		}
		file = v1alpha1.FileState{Path: next}
		if at, ok := slices.BinarySearchFunc(f.to.Files, next, func(f v1alpha1.FileState, p string) int { return cmp.Compare(f.Path, p) }); ok {
			file = f.to.Files[at]
		}
	}
	return file.Path
}

// writes reports whether the change may rewrite a file.
func (c Change) writes(file string) bool {
	switch c.Area {
	case fileArea:
		return c.Name == file
	case kubeletArea:
		return kubeletService.mainFile.MatchString(file)
	case containerdArea, registryArea:
		return slices.Contains(c.Restarts, containerdService.unit) && containerdService.mainFile.MatchString(file)
	default:
		return slices.ContainsFunc(Components, func(name string) bool {
			return slices.Contains(c.Restarts, name) && file == path.Join(manifestDir, name+".yaml")
		})
	}
}

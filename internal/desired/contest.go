package desired

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// ConflictError reports two objects that set one thing differently at one priority.
type ConflictError struct {
	// A and B are the objects, each as Kind/name. They are equal if an object contradicts itself.
	A, B     string
	What     string
	Priority int32
}

func (e *ConflictError) Error() string {
	if e.A == e.B {
		return fmt.Sprintf("%s sets %s twice; keep one", e.A, e.What)
	}
	return fmt.Sprintf("%s and %s both set %s, differently, at priority %d; give one of them a higher priority",
		e.A, e.B, e.What, e.Priority)
}

type winner struct {
	assignment
	priority int32
	owners   []Ref
	// below is the winner that this one has overridden.
	below *winner
}

// liesOnBelow reports whether the winner has only a mode or an owner, for a file or directory below it.
func (w *winner) liesOnBelow() bool {
	if w.file.Kind != v1alpha1.FileAttributes || w.below == nil {
		return false
	}
	return w.below.file.Kind != v1alpha1.FileAbsent && w.below.file.Kind != v1alpha1.FileSymlink
}

// body returns the winner that says what is at a path, or nil if that is left to the host.
func (w *winner) body() *winner {
	switch {
	case w == nil || w.file.Kind != v1alpha1.FileAttributes:
		return w
	case w.liesOnBelow():
		return w.below.body()
	default:
		return nil
	}
}

// settled returns what the winner adds to a state, and whose it is.
func (w *winner) settled() (assignment, []Ref) {
	if w.file == nil || w.below == nil {
		return w.assignment, w.owners
	}
	var entries []*winner
	for ; w != nil; w = w.below {
		entries = append(entries, w)
	}
	slices.Reverse(entries)
	file := settleFile(entries)
	return file.assignment, file.owners
}

// contest picks each setting's value. A tie is an error even beneath a higher priority, since
// removing the object that hides it must not be what breaks.
func contest(objects []*object) (map[Setting]*winner, error) {
	objects = slices.Clone(objects)
	slices.SortStableFunc(objects, func(a, b *object) int { return cmp.Compare(a.priority, b.priority) })
	winners := map[Setting]*winner{}
	for _, o := range objects {
		for _, a := range o.settings {
			switch w := winners[a.Setting]; {
			case w == nil || w.priority < o.priority:
				winners[a.Setting] = &winner{assignment: a, priority: o.priority, owners: []Ref{o.Ref}, below: w}
			case w.value == a.value:
				w.owners, w.given = append(w.owners, o.Ref), w.given.with(a.given)
			default:
				return nil, &ConflictError{w.owners[0].String(), o.String(), a.String(), o.priority}
			}
		}
	}
	return winners, cmp.Or(settleSharedFiles(winners), settleTimezone(winners))
}

// settleSharedFiles sets whole files against the settings that land in them. A file with the
// higher priority drops them; one with the lower lies beneath keys, and gives way to a registry.
func settleSharedFiles(winners map[Setting]*winner) error {
	registries := registryDir(winners)
	var inside []Setting
	for s := range maps.Keys(winners) {
		if s.Area == kubeletArea || s.Area == containerdArea || s.Area == registryArea {
			inside = append(inside, s)
		}
	}
	slices.SortFunc(inside, func(a, b Setting) int { return strings.Compare(a.String(), b.String()) })

	for _, s := range inside {
		file := Setting{fileArea, KubeletConfigPath}
		switch s.Area {
		case containerdArea:
			file.Name = ContainerdConfigPath
		case registryArea:
			file.Name = path.Join(registries, s.Name, "hosts.toml")
		}
		whole, part := winners[file].body(), winners[s]
		switch {
		case whole == nil:
		case whole.priority == part.priority:
			return overlap(whole, part)
		case whole.priority > part.priority:
			delete(winners, s)
		case s.Area == registryArea:
			delete(winners, file)
		}
	}
	return nil
}

// settleTimezone sets the time zone against whole files at the paths that it writes.
func settleTimezone(winners map[Setting]*winner) error {
	zone := winners[timezone]
	if zone == nil {
		return nil
	}
	var beneath []Setting
	for _, file := range []Setting{{fileArea, LocaltimePath}, {fileArea, TimezonePath}} {
		switch whole := winners[file].body(); {
		case whole == nil, file.Name == TimezonePath && whole.file.Kind == v1alpha1.FileAbsent:
		case whole.priority == zone.priority:
			return overlap(whole, zone)
		case whole.priority > zone.priority:
			delete(winners, timezone)
		default:
			beneath = append(beneath, file)
		}
	}
	if winners[timezone] != nil {
		for _, file := range beneath {
			delete(winners, file)
		}
	}
	return nil
}

func overlap(whole, part *winner) error {
	what := fmt.Sprintf("%s (as a whole file, and by %s)", whole.Name, part.Setting)
	return &ConflictError{whole.owners[0].String(), part.owners[0].String(), what, whole.priority}
}

func registryDir(winners map[Setting]*winner) string {
	dir := RegistryDir
	if w := winners[Setting{containerdArea, keyName(ConfigPathKey)}]; w != nil {
		var state v1alpha1.NodeState
		w.addTo(&state)
		_ = json.Unmarshal([]byte(state.Containerd[0].Value), &dir) // setContainerd encoded a string
	}
	return dir
}

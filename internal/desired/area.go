package desired

import (
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// An Effect is the most that the change of one setting does on any host.
type Effect struct {
	Needs v1alpha1.Disruption
	// If is the condition on the host under which Needs is that high, as in "the module is loaded".
	// It is empty if Needs always is.
	If string
	// Reloads names units.
	Reloads []string
	// Restarts names units, with their suffix, and control-plane components.
	Restarts []string
	// Lasting says what cannot be undone, as in "the package's scripts run".
	Lasting []string
	// TrialBoot says that the change can keep a kernel from booting, and is lasting where the boot loader cannot try it once.
	TrialBoot bool
	// Unsigned names input that no signature covers.
	Unsigned []string
	// Kept says that a setting whose line is deleted stays on the host.
	Kept bool
}

// An area is one kind of setting in a NodeState.
type area interface {
	name() string
	split(state *v1alpha1.NodeState) []assignment
	sort(state *v1alpha1.NodeState)
	// effect judges the change of one of the area's settings between two states.
	effect(setting string, from, to *v1alpha1.NodeState) Effect
}

var areas = slices.Concat(softwareAreas, systemAreas, kubeadmAreas, servicesAreas)

// A listArea is a list in NodeState, each of whose entries is a setting.
type listArea[T any] struct {
	// Name is the Area of its settings.
	Name string
	In   func(*v1alpha1.NodeState) *[]T
	// Key names an entry. The list is sorted by it.
	Key func(T) string
	// Show gives an entry as people read it, and must leave out what is secret.
	Show func(T) string
	// Keeps reports whether an entry has "onremove: keep". It is nil in an area with no such field.
	Keeps func(T) bool
	// Effect gets nil for the side that has no such entry.
	Effect func(before, after *T) Effect
}

func (a listArea[T]) name() string { return a.Name }

func (a listArea[T]) split(state *v1alpha1.NodeState) (all []assignment) {
	for _, entry := range *a.In(state) {
		one := assign(a.Name, a.Key(entry), entry, a.Show, func(s *v1alpha1.NodeState) { *a.In(s) = append(*a.In(s), entry) })
		one.keeps = a.Keeps != nil && a.Keeps(entry)
		all = append(all, one)
	}
	return all
}

func (a listArea[T]) sort(state *v1alpha1.NodeState) {
	slices.SortFunc(*a.In(state), func(x, y T) int { return strings.Compare(a.Key(x), a.Key(y)) })
}

func (a listArea[T]) addKept(kept, state *v1alpha1.NodeState, isMissed func(Setting) bool) {
	if a.Keeps == nil {
		return
	}
	for _, entry := range *a.In(state) {
		if a.Keeps(entry) || isMissed(Setting{a.Name, a.Key(entry)}) {
			*a.In(kept) = append(*a.In(kept), entry)
		}
	}
}

func (a listArea[T]) effect(setting string, from, to *v1alpha1.NodeState) Effect {
	find := func(list []T) *T {
		if i, ok := slices.BinarySearchFunc(list, setting, func(entry T, key string) int { return strings.Compare(a.Key(entry), key) }); ok {
			return &list[i]
		}
		return nil
	}
	return a.Effect(find(*a.In(from)), find(*a.In(to)))
}

// A valueArea is a pointer in NodeState that is one setting.
type valueArea[T any] struct {
	// Name and Key are the Area and Name of the setting.
	Name, Key string
	In        func(*v1alpha1.NodeState) **T
	Show      func(T) string
	Effect    func(before, after *T) Effect
}

func (a valueArea[T]) name() string { return a.Name }

func (a valueArea[T]) split(state *v1alpha1.NodeState) []assignment {
	value := *a.In(state)
	if value == nil {
		return nil
	}
	return []assignment{assign(a.Name, a.Key, *value, a.Show, func(s *v1alpha1.NodeState) { *a.In(s) = value })}
}

func (valueArea[T]) sort(*v1alpha1.NodeState) {}

func (a valueArea[T]) effect(setting string, from, to *v1alpha1.NodeState) Effect {
	if setting != a.Key {
		return Effect{}
	}
	return a.Effect(*a.In(from), *a.In(to))
}

// areaEffect is the effect of a changed setting of one of the areas. Several valueAreas may share a name.
func areaEffect(s Setting, from, to *v1alpha1.NodeState) Effect {
	for _, a := range areas {
		if a.name() != s.Area {
			continue
		}
		if e := a.effect(s.Name, from, to); e.Needs != v1alpha1.NoDisruption || e.Kept || len(e.Reloads)+len(e.Restarts)+len(e.Lasting)+len(e.Unsigned) > 0 {
			return e
		}
	}
	return Effect{}
}

package desired

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A Change is what happens to one setting, and the most that this does to a node that has not drifted.
type Change struct {
	Setting
	// Before and After are the setting as people read it, and nil where a state does not have it.
	// They are equal if what changes is private, or is only in Details.
	Before, After *string
	// Details say what else changes, as in "mode 0644 -> 0600".
	Details []string
	Effect
}

// Forecast returns the changes between two states, sorted by area and name.
func Forecast(from, to v1alpha1.NodeState) []Change {
	bySetting := map[Setting]*[2]*assignment{}
	for side, state := range []v1alpha1.NodeState{from, to} {
		for _, a := range assignments(state) {
			bySetting[a.Setting] = cmp.Or(bySetting[a.Setting], new([2]*assignment))
			bySetting[a.Setting][side] = &a
		}
	}
	f := forecast{&from, &to}
	var changes []Change
	for setting, sides := range bySetting {
		before, after := sides[0], sides[1]
		if before == nil || after == nil || before.value != after.value {
			c := Change{Setting: setting, Before: before.text(), After: after.text()}
			f.judge(&c, before, after)
			f.judgeEncryption(&c)
			changes = append(changes, c)
		}
	}
	changes = f.withTriggered(changes)
	level, condition := containerdRestart(to)
	for i, c := range changes {
		if level.Exceeds(c.Needs) && slices.Contains(c.Restarts, containerdUnit) {
			changes[i].Needs, changes[i].If = level, cmp.Or(condition, c.If)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Or(cmp.Compare(a.Area, b.Area), cmp.Compare(a.Name, b.Name)) })
	return changes
}

func (a *assignment) text() *string {
	if a == nil {
		return nil
	}
	if separator, keyed := separators[a.Area]; keyed {
		return new(a.Name + separator + a.show())
	}
	return new(a.show())
}

// separators make a line of a key and its value, as in the file that holds it.
var separators = map[string]string{"sysctl": " = ", kubeletArea: ": ", containerdArea: " = "}

// forecast holds both states, since what a setting needs may depend on those beside it.
type forecast struct{ from, to *v1alpha1.NodeState }

func (f forecast) judge(c *Change, before, after *assignment) {
	switch c.Area {
	case fileArea:
		f.judgeFile(c, cmp.Or(before, &assignment{}).file, cmp.Or(after, &assignment{}).file)
	case kubeletArea:
		f.judgeKey(c, kubeletService)
	case containerdArea:
		f.judgeKey(c, containerdService)
	case registryArea:
		f.judgeRegistry(c)
	case "unit":
		f.judgeUnit(c)
	default:
		c.Effect = areaEffect(c.Setting, f.from, f.to)
	}
}

// judgeRegistry knows that containerd reads hosts.toml at each pull, once its config_path leads there.
func (f forecast) judgeRegistry(c *Change) {
	if keyAt(f.to.Containerd, ConfigPathKey) == "" && (len(f.from.Registries) == 0 || len(f.to.Registries) == 0) {
		c.Restarts = []string{containerdService.unit}
		c.need(v1alpha1.Restart, "the node's own config.toml has no config_path, or a list of folders there")
	}
	if at, ok := slices.BinarySearchFunc(f.to.Registries, c.Name, func(r v1alpha1.RegistryState, name string) int { return cmp.Compare(r.Name, name) }); ok {
		for _, secret := range f.to.Registries[at].Secrets {
			c.takes(&secret)
		}
	}
}

func (c *Change) takes(secret *v1alpha1.SecretState) {
	if secret != nil && secret.SHA256 == "" {
		c.Unsigned = append(c.Unsigned, "the Secret "+secret.Name)
	}
}

func (f forecast) judgeUnit(c *Change) {
	switch unit, aspect, _ := strings.Cut(c.Name, " "); aspect {
	case "active":
		c.need(v1alpha1.Restart, "")
		c.Restarts = []string{unit}
	case "masked": // a mask hides the unit's flags, which say where its configuration is
		for _, s := range services {
			if s.unit == unit {
				f.judgeSwap(c, s, nil, nil)
			}
		}
	}
}

// need raises the disruption. At one level, a need with no condition wins.
func (c *Change) need(level v1alpha1.Disruption, condition string) {
	if level.Exceeds(c.Needs) || level == c.Needs && condition == "" {
		c.Needs, c.If = level, condition
	}
}

func (c *Change) restart(unit string) {
	c.need(v1alpha1.Restart, "")
	if !slices.Contains(c.Restarts, unit) {
		c.Restarts = append(c.Restarts, unit)
	}
}

// Selectors returns those of the fleet's objects and groups.
func (f *Fleet) Selectors() []labels.Selector {
	var all []labels.Selector
	for _, g := range f.groups {
		all = append(all, g.selector)
	}
	for _, s := range f.scopes {
		all = append(all, s.selector)
	}
	return all
}

package plan

import (
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// A Move is that of nodes from one group to another.
type Move struct {
	From string `json:"from"`
	Members
}

// A Step is one group's part in a rollout. Steps of the same Order go together.
type Step struct {
	Group string `json:"group"`
	Order int32  `json:"order"`
	Nodes int    `json:"nodes"`
	// Canaries of the nodes go ahead, and MaxUnavailable go at a time.
	Canaries       int `json:"canaries"`
	MaxUnavailable int `json:"maxUnavailable"`
	Waves          int `json:"waves"`
	SoakSeconds    int `json:"soakSeconds"`
	// Windows are given only if the group's nodes may have to wait for them.
	Windows []v1alpha1.Window `json:"windows,omitempty"`
}

func (c *Cluster) compareGroups(before, after *side, cohorts []*cohort) {
	names := slices.Sorted(maps.Keys(after.groups))
	names = slices.AppendSeq(names, maps.Keys(before.groups))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		was, is := showGroup(before.groups[name]), showGroup(after.groups[name])
		if was == nil || is == nil || *was != *is {
			setting := desired.Setting{Area: v1alpha1.ApplyGroupKind, Name: name}
			c.Groups = append(c.Groups, newChange(desired.Change{Setting: setting, Before: was, After: is}))
		}
	}
	for _, k := range cohorts {
		if k.before.Group == k.after.Group || c.Status == Added {
			continue
		}
		at := slices.IndexFunc(c.Moves, func(m Move) bool { return m.From == k.before.Group && m.Group == k.after.Group })
		if at < 0 {
			at, c.Moves = len(c.Moves), append(c.Moves, Move{k.before.Group, Members{Group: k.after.Group}})
		} else if k.mixed {
			continue
		}
		c.Moves[at].Members = c.join([]Members{c.Moves[at].Members}, k)[0]
	}
}

func showGroup(g *v1alpha1.ApplyGroup) *string {
	if g == nil {
		return nil
	}
	spec, _ := yaml.Marshal(g.Spec) // it was decoded from JSON
	text := string(spec)
	if text == "{}\n" {
		text = ""
	}
	if value, ok := g.Annotations[v1alpha1.PausedAnnotation]; ok {
		text += v1alpha1.PausedAnnotation + ": " + value + "\n"
	}
	return &text
}

// pace works out the waves.
func (c *Cluster) pace(before, after *side, cohorts []*cohort) {
	loads := map[string]schedule.Load{}
	outlines := map[string]*changes.Outline{}
	outline := func(state v1alpha1.NodeState, revision string) *changes.Outline {
		if outlines[revision] == nil {
			outlines[revision] = desired.Outline(state)
		}
		return outlines[revision]
	}
	for _, k := range cohorts {
		cohort := schedule.Cohort{From: outline(k.start(before, after)), To: outline(k.after.State, k.after.Revision), Nodes: k.nodes}
		loads[k.after.Group] = schedule.Load{Group: after.groups[k.after.Group], Cohorts: append(loads[k.after.Group].Cohorts, cohort)}
	}
	paces, least := schedule.Estimate(slices.Collect(maps.Values(loads)))
	c.LeastSeconds = int(least.Seconds())
	for _, p := range paces {
		step := Step{
			Group: p.Group, Order: p.Order, Nodes: p.Nodes,
			Canaries: p.Canaries, MaxUnavailable: p.Budget, Waves: p.Waves, SoakSeconds: int(p.Soak.Seconds()),
		}
		if slices.ContainsFunc(c.Classes, func(class Class) bool {
			return class.Needs.Reaches(v1alpha1.Drain) && slices.ContainsFunc(class.Members, func(m Members) bool { return m.Group == p.Group })
		}) {
			step.Windows = after.groups[p.Group].Spec.Windows
		}
		if p.Paused {
			c.warn("the group %s is paused, so the rollout waits there", p.Group)
		}
		c.Rollout = append(c.Rollout, step)
	}
}

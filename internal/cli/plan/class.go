package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/text/printable"
)

// A Class is the nodes that get the same changes.
type Class struct {
	Members []Members `json:"members"`
	// Observed is set for nodes in a group with mode Observe, which only report the changes.
	Observed bool `json:"observed,omitempty"`
	Effect
	Changes []Change `json:"changes"`

	// id is the same for classes with the same changes.
	id [sha256.Size]byte
}

// Members are a class's nodes in one group: their names or, if those are not known, the labels of one.
type Members struct {
	Group  string   `json:"group"`
	Nodes  []string `json:"nodes,omitempty"`
	Labels []string `json:"labels,omitempty"`
}

// An Effect is the most that one change does, or all of a class's.
type Effect struct {
	Needs Level `json:"needs"`
	// If is the condition on a node under which it needs that much.
	If       string   `json:"if,omitempty"`
	Restarts []string `json:"restarts,omitempty"`
	Reloads  []string `json:"reloads,omitempty"`
	// Lasting is what cannot be undone.
	Lasting  []string `json:"lasting,omitempty"`
	Unsigned []string `json:"unsigned,omitempty"`
}

// Action is what happens to a setting.
type Action string

// The values of Action.
const (
	Add    Action = "add"
	Modify Action = "change"
	// Remove gives the node back what it had before, and Keep leaves the setting there.
	Remove Action = "remove"
	Keep   Action = "keep"
)

// A Change is that of one setting or ApplyGroup.
type Change struct {
	Action  Action   `json:"action"`
	Area    string   `json:"area"`
	Name    string   `json:"name"`
	Details []string `json:"details,omitempty"`
	// Diff is unified. Only that of a file has a header.
	Diff string `json:"diff,omitempty"`
	// TrialBoot says that a node whose boot loader can do so tries it for one boot.
	TrialBoot bool `json:"trialBoot,omitempty"`
	Effect
}

func newChange(c desired.Change) Change {
	out := Change{Action: Modify, Area: c.Area, Name: c.Name, Details: c.Details, TrialBoot: c.TrialBoot, Effect: Effect{
		Needs: Level(c.Needs), If: c.If, Restarts: c.Restarts, Reloads: c.Reloads, Lasting: c.Lasting, Unsigned: c.Unsigned,
	}}
	for _, list := range [][]string{out.Details, out.Lasting, out.Unsigned} {
		for i := range list {
			list[i] = withoutPasswords(&list[i])
		}
	}
	before, after := withoutPasswords(c.Before), withoutPasswords(c.After)
	switch {
	case c.Before == nil:
		out.Action = Add
	case c.After == nil && c.Kept:
		out.Action, before = Keep, ""
	case c.After == nil:
		out.Action = Remove
	case before == after && len(c.Details) == 0:
		out.Details = []string{"what changes is private, or only how it is applied"}
	}
	if out.Diff = diff(before, after); out.Diff != "" && c.Area == "file" {
		out.Diff = fmt.Sprintf("--- a%[1]s\n+++ b%[1]s\n%s", printable.Line(c.Name), out.Diff)
	}
	return out
}

// withoutPasswords hides them, as a comment reaches more people and places than the repository.
func withoutPasswords(text *string) string {
	if text == nil {
		return ""
	}
	return desired.Mask(*text)
}

// diff tells of a missing line break at the end only where that is all that differs.
func diff(before, after string) string {
	ended := func(text string) string {
		if text == "" || strings.HasSuffix(text, "\n") {
			return text
		}
		return text + "\n"
	}
	if before == after || ended(before) != ended(after) {
		before, after = ended(before), ended(after)
	}
	return strings.TrimPrefix(udiff.Unified("a", "b", before, after), "--- a\n+++ b\n")
}

func (e *Effect) add(other Effect) {
	if !e.Needs.Reaches(v1alpha1.Disruption(other.Needs)) || e.Needs == other.Needs && other.If == "" {
		e.Needs, e.If = other.Needs, other.If
	}
	e.Restarts, e.Reloads = append(e.Restarts, other.Restarts...), append(e.Reloads, other.Reloads...)
	e.Lasting, e.Unsigned = append(e.Lasting, other.Lasting...), append(e.Unsigned, other.Unsigned...)
}

func (e *Effect) tidy() {
	for _, list := range []*[]string{&e.Restarts, &e.Reloads, &e.Lasting, &e.Unsigned} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
}

func newClass(from, to v1alpha1.NodeState) Class {
	var class Class
	for _, c := range desired.Forecast(from, to) {
		class.Changes = append(class.Changes, newChange(c))
		class.add(class.Changes[len(class.Changes)-1].Effect)
	}
	class.tidy()
	class.id = sha256.Sum256(fmt.Appendf(nil, "%#v", class.Changes))
	return class
}

// classify joins the cohorts that get the same changes. A mixed one counts only if it shows something new.
func (c *Cluster) classify(before, after *side, cohorts []*cohort) {
	forecasts, shown := map[[2]string]Class{}, map[string]bool{}
	for _, k := range cohorts {
		state, revision := k.start(before, after)
		if revision == k.after.Revision {
			continue
		}
		class, ok := forecasts[[2]string{revision, k.after.Revision}]
		if !ok {
			class = newClass(state, k.after.State)
			forecasts[[2]string{revision, k.after.Revision}] = class
		}
		class.Observed = after.observes(k.after.Group)
		if !c.note(class, shown) && k.mixed {
			continue
		}
		at := slices.IndexFunc(c.Classes, func(have Class) bool { return have.id == class.id && have.Observed == class.Observed })
		if at < 0 {
			at, c.Classes = len(c.Classes), append(c.Classes, class)
		}
		c.Classes[at].Members = c.join(c.Classes[at].Members, k)
	}
}

// note warns of what a class's changes have that none in shown had, and reports whether there is any.
func (c *Cluster) note(class Class, shown map[string]bool) (news bool) {
	for _, change := range class.Changes {
		id := fmt.Sprintf("%t %#v", class.Observed, change)
		if shown[id] {
			continue
		}
		shown[id], news = true, true
		switch {
		case change.Area == "kubelet commands" || change.Area == "containerd script": // nothing of them was on the node
		case change.Action == Remove:
			c.warn("%s %s is removed, so nodes get back what they had before it", change.Area, change.Name)
		case change.Action == Keep:
			c.warn("%s %s is removed from Git, but stays on the nodes, by the onremove: keep that the cluster has applied", change.Area, change.Name)
		}
		for _, input := range change.Unsigned {
			c.warn("%s %s takes unsigned input: %s", change.Area, change.Name, input)
		}
	}
	return news
}

func (c *Cluster) join(all []Members, k *cohort) []Members {
	at := slices.IndexFunc(all, func(m Members) bool { return m.Group == k.after.Group })
	if at < 0 {
		at, all = len(all), append(all, Members{Group: k.after.Group})
	}
	if m := &all[at]; c.NodesFrom != "" {
		m.Nodes = append(m.Nodes, k.nodes...)
	} else {
		m.Labels = append(m.Labels, cmp.Or(k.nodes[0], noLabels))
	}
	return all
}

// noLabels describes the made-up node that has none of the labels that the selectors name.
const noLabels = "(none)"

func countNodes(members []Members) (n int) {
	for _, m := range members {
		n += len(m.Nodes)
	}
	return n
}

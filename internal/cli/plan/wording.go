package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// This file words the parts of a plan, as plain text, for both the terminal and Markdown.

// headline says where a cluster's nodes come from, or why it has no plan.
func (c Cluster) headline() string {
	nodes := "its nodes are not known, so classes stand for them"
	if c.NodesFrom != "" {
		nodes = count(c.Nodes, "node") + " from " + c.NodesFrom
	}
	switch c.Status {
	case Invalid:
		return "invalid, so its cluster would refuse the commit"
	case Deleted:
		return "deleted"
	case Unchanged:
		return "no node changes"
	case Added:
		return "new; " + nodes
	default:
		return nodes
	}
}

func (s Step) String() string {
	rest := "one at a time"
	if s.MaxUnavailable > 1 {
		rest = fmt.Sprintf("up to %d at a time", s.MaxUnavailable)
	}
	if s.Canaries > 0 {
		rest = count(s.Canaries, "canary") + ", then " + rest
	}
	text := fmt.Sprintf("%s in %s (%s)", count(s.Nodes, "node"), count(s.Waves, "wave"), rest)
	if s.Nodes == 1 {
		text = "1 node"
	}
	if s.SoakSeconds > 0 {
		text += ", " + duration(s.SoakSeconds) + " of soak"
	}
	var windows []string
	for _, w := range s.Windows {
		windows = append(windows, fmt.Sprintf("%q %s for %s", w.Cron, cmp.Or(w.TimeZone, "UTC"), w.Duration))
	}
	if len(windows) > 0 {
		text += "; drains wait for " + few(windows, 3)
	}
	return text
}

// stages numbers the steps. Those that go together share a number.
func stages(steps []Step) []int {
	numbers := make([]int, len(steps))
	for i := range steps {
		if numbers[i] = 1; i > 0 {
			if numbers[i] = numbers[i-1]; steps[i].Order != steps[i-1].Order {
				numbers[i]++
			}
		}
	}
	return numbers
}

// which tells the members from the others of their group.
func (m Members) which() string {
	if len(m.Nodes) > 0 {
		return few(m.Nodes, 3)
	}
	return few(slices.DeleteFunc(slices.Clone(m.Labels), func(l string) bool { return l == noLabels || l == desired.ControlPlaneLabel+"=" }), 4)
}

func (m Move) String() string {
	who := tally{nodes: len(m.Nodes)}.that("move")
	if len(m.Nodes) == 0 {
		who = "nodes move"
	}
	return fmt.Sprintf("%s from %s to %s: %s", who, m.From, m.Group, cmp.Or(m.which(), "those with no other label"))
}

// who describes a class's nodes.
func (c Class) who() string {
	var groups []string
	for _, m := range c.Members {
		switch which := m.which(); {
		case len(m.Nodes) > 0 && len(c.Members) > 1:
			groups = append(groups, fmt.Sprintf("%d in %s", len(m.Nodes), m.Group))
		case which == "" || len(m.Nodes) == 0 && slices.Contains(m.Labels, noLabels):
			groups = append(groups, m.Group)
		default:
			groups = append(groups, fmt.Sprintf("%s (%s)", m.Group, which))
		}
	}
	switch n := countNodes(c.Members); {
	case n == 0:
		return "Nodes in " + few(groups, 8)
	case len(c.Members) == 1:
		return count(n, "node") + " in " + groups[0]
	default:
		return fmt.Sprintf("%s (%s)", count(n, "node"), few(groups, 8))
	}
}

// does says what a class's nodes undergo.
func (c Class) does() string {
	if c.Observed {
		return "only reported, as the mode is Observe"
	}
	return cmp.Or(c.disruption(), "nothing restarts")
}

// disruption is empty for an effect that disturbs nothing.
func (e Effect) disruption() string {
	var parts []string
	switch v1alpha1.Disruption(e.Needs) {
	case v1alpha1.Reboot:
		parts = append(parts, "drain and reboot")
	case v1alpha1.Drain:
		parts = append(parts, "drain")
	}
	if e.If != "" && len(parts) > 0 {
		parts[0] = fmt.Sprintf("at most %s (if %s)", parts[0], e.If)
	}
	grave := len(parts) > 0
	if len(e.Restarts) > 0 {
		parts = append(parts, "restart "+few(unitNames(e.Restarts), 12))
	}
	if len(e.Reloads) > 0 {
		parts = append(parts, "reload "+few(unitNames(e.Reloads), 12))
	}
	if len(parts) == 0 && e.Needs != "" {
		parts = append(parts, "pods keep running")
	}
	if text := strings.Join(parts, "; "); grave || e.If == "" {
		return text
	}
	return fmt.Sprintf("at most %s (if %s)", strings.Join(parts, "; "), e.If)
}

var signs = map[Action]string{Add: "+", Modify: "~", Remove: "-", Keep: "="}

// notes are what a reviewer must know of a change besides its diff.
func (c Change) notes() []string {
	notes := slices.Clone(c.Details)
	if c.Action == Keep {
		notes = append(notes, "stays on the node")
	}
	if c.Area == "unit" {
		c.Restarts = nil
		if c.Needs == Level(v1alpha1.Restart) {
			return append(notes, "starts or stops it")
		}
	}
	if text := c.disruption(); text != "" {
		notes = append(notes, text)
	}
	if c.TrialBoot {
		notes = append(notes, "tried for one boot, where the boot loader can")
	}
	return notes
}

// lines returns the lines of the diff, less the headers that say nothing new.
func (c Change) lines() []string {
	if c.Diff == "" {
		return nil
	}
	lines := strings.Split(strings.TrimSuffix(c.Diff, "\n"), "\n")
	if lines[0][0] == '-' {
		lines = lines[2:]
	}
	if !slices.ContainsFunc(lines[1:], func(line string) bool { return line[0] == ' ' || line[0] == '@' }) {
		return lines[1:]
	}
	return lines
}

func (w Warning) where() string { return few(w.Overlays, 3) }

// shown remembers what a report has shown in full, so that it does so once.
type shown struct {
	classes map[[sha256.Size]byte]string
	diffs   map[string]bool
}

func newShown() shown { return shown{map[[sha256.Size]byte]string{}, map[string]bool{}} }

// class returns where the same changes were shown, if they were.
func (s shown) class(class Class, overlay string) (string, bool) {
	where, ok := s.classes[class.id]
	if !ok {
		s.classes[class.id] = fmt.Sprintf("%s in %s", class.Members[0].Group, overlay)
	}
	return where, ok
}

// once returns a change without its diff if that is long and was shown.
func (s shown) once(c Change) Change {
	const short = 12
	if s.diffs[c.Diff] {
		c.Diff, c.Details = "", append(slices.Clip(c.Details), "the diff is as above")
	} else if strings.Count(c.Diff, "\n") > short {
		s.diffs[c.Diff] = true
	}
	return c
}

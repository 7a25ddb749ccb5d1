package schedule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/internal/changes"
)

// Summary is how a number of nodes stand.
type Summary struct {
	Nodes, Updated, Updating, Failed int
	// Done is set when every node is done or passed over.
	Done bool
	// Wait says why not, or else who was passed over.
	Wait Wait
}

func summarize(nodes []*NodePlan) Summary {
	s := Summary{Nodes: len(nodes), Done: true}
	for _, n := range nodes {
		inTurn := n.State == Updating || n.State == Draining
		if inTurn {
			s.Updating++
		}
		if n.Failure != "" {
			s.Failed++
		} else if n.AtTarget && !inTurn {
			s.Updated++
		}
		if n.HoldsGate && (s.Done || n.Wait.Reason.comesBefore(s.Wait.Reason)) {
			s.Done, s.Wait = false, n.Wait
		}
	}
	if s.Done {
		s.Wait = Wait{ReasonDone, fmt.Sprintf("%d of %d nodes updated", s.Updated, s.Nodes) + passedOver(nodes)}
	}
	return s
}

func passedOver(nodes []*NodePlan) (text string) {
	if !slices.ContainsFunc(nodes, func(n *NodePlan) bool { return !n.AtTarget }) {
		return ""
	}
	var parts []string
	for _, state := range States {
		var names []string
		for _, n := range nodes {
			if n.State == state && !n.AtTarget {
				names = append(names, n.Name)
			}
		}
		if len(names) > 0 {
			parts = append(parts, fmt.Sprintf("%d %s (%s)", len(names), state, list(names)))
		}
	}
	text = "; passed over: " + strings.Join(parts, ", ")
	// These hold no gate, so nothing else says what they wait for.
	waits := func(n *NodePlan) bool { return (n.State == Joining || n.State == Waiting) && n.Wait != Wait{} }
	if i := slices.IndexFunc(nodes, waits); i >= 0 {
		text += "; " + nodes[i].Wait.Message
	}
	return text
}

// Progress adds up the nodes that a source concerns, given by their places in c.Nodes. When it is
// Done, the source's objects have rolled out.
func (p *Plan) Progress(c *Cluster, source string, concerned []int) Summary {
	nodes := make([]*NodePlan, len(concerned))
	for i, place := range concerned {
		nodes[i] = &p.Nodes[place]
	}
	s := summarize(nodes)
	if slices.Contains(c.SetAside, source) {
		return s
	}
	wait := cmp.Or(p.haltedSources[source], p.haltedSources[""])
	if wait == (Wait{}) && s.Done && !c.History.Proven(source) {
		wait = p.untried(c, source, concerned)
	}
	if wait != (Wait{}) {
		s.Done, s.Wait = false, wait
	}
	return s
}

// untried says why a source has not rolled out, if the nodes that it changes were passed over for
// being down or for failing, and none has taken it.
func (p *Plan) untried(c *Cluster, source string, concerned []int) Wait {
	var missed []string
	changed := map[*changes.Past]bool{}
	for _, place := range concerned {
		n, past := &p.Nodes[place], c.Nodes[place].Past
		if _, known := changed[past]; !known {
			changed[past] = past.ChangedSinceProof(source)
		}
		switch {
		case !changed[past]:
		case n.AtTarget && n.State != Leaving && n.State != Joining:
			return Wait{}
		case n.State == Down || n.State == Failed:
			missed = append(missed, n.Name)
		case c.Nodes[place].Ready:
		case n.State == Updating || n.State == Draining || n.State == Soaking: // it is down in a turn that holds no gate
			missed = append(missed, n.Name)
		}
	}
	if len(missed) == 0 {
		return Wait{}
	}
	return nobodyTookIt(missed)
}

// Soaked returns the revisions that have soaked in each group, for History.NoteSoaked.
func (p *Plan) Soaked(c *Cluster) []changes.Soaked {
	var all []changes.Soaked
	seen := map[changes.Soaked]bool{}
	for i := range p.Nodes {
		s := changes.Soaked{Group: c.Nodes[i].Group, Outline: c.Outlines[c.Nodes[i].Status.Revision]}
		if p.Nodes[i].Soaked && s.Outline != nil && !seen[s] {
			seen[s], all = true, append(all, s)
		}
	}
	return all
}

package rollback

import (
	"maps"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// Compare says whom two sets give different settings.
func Compare(a, b *desired.Fleet, nodes []desired.Node) Difference {
	for _, n := range nodes {
		if a.For(n).Revision != b.For(n).Revision {
			return ForNodes
		}
	}
	first, second := readSet(a, nodes), readSet(b, nodes)
	for _, n := range madeUpNodes(first, second) {
		if first.For(n).Revision != second.For(n).Revision {
			return ForJoiners
		}
	}
	return None
}

// SettingsLeft is Left for whole sets of objects, and gives the settings' names, sorted.
// The fleets should be without their Secrets, whose values no rollback takes back.
func SettingsLeft(to, from, git *desired.Fleet, nodes []desired.Node) []string {
	c := classes{
		to: readSet(to, nodes), from: readSet(from, nodes), git: readSet(git, nodes),
		seen: map[[3]*desired.Desired]bool{}, names: map[uint64]string{},
	}
	for _, n := range nodes {
		c.add(n, false)
	}
	for _, n := range madeUpNodes(c.to, c.from) {
		c.add(n, true)
	}
	var left []string
	for _, setting := range Left(c.nodes) {
		left = append(left, c.names[setting])
	}
	slices.Sort(left)
	return left
}

// A set is a fleet, and how its objects stand to the cluster's nodes.
type set struct {
	*desired.Fleet
	selectors map[desired.Ref]string
	// idle holds the objects that reach no node, each with a node that it would select.
	idle map[desired.Ref]desired.Node
}

func readSet(fleet *desired.Fleet, nodes []desired.Node) set {
	inUse, seen := map[desired.Ref]bool{}, map[*desired.Desired]bool{}
	for _, n := range nodes {
		d := fleet.For(n)
		if seen[d] {
			continue
		}
		seen[d], inUse[desired.Ref{Kind: v1alpha1.ApplyGroupKind, Name: d.Group}] = true, true
		for _, ref := range d.Objects {
			inUse[ref] = true
		}
	}
	s := set{fleet, map[desired.Ref]string{}, map[desired.Ref]desired.Node{}}
	for ref, selector := range fleet.ObjectSelectors() {
		s.selectors[ref] = selector.String()
		if inUse[ref] {
			continue
		}
		if labels, ok := desired.Witness(selector); ok {
			s.idle[ref] = desired.Node{Labels: labels}
		}
	}
	return s
}

// madeUpNodes stand in for the pools that have no node, which may be so because of the bad commit.
func madeUpNodes(a, b set) []desired.Node {
	return slices.Concat(slices.Collect(maps.Values(a.idle)), slices.Collect(maps.Values(b.idle)))
}

// editedFamilies returns the families of kernel arguments in which two lists differ by more than order.
// There it is the argument that was taken back, and it is left wherever its neighbours push it.
func editedFamilies(a, b []string) map[string]bool {
	families := map[string]bool{}
	for _, arg := range slices.Concat(a, b) {
		if slices.Contains(a, arg) != slices.Contains(b, arg) {
			families[desired.KernelArgFamily(arg)] = true
		}
	}
	return families
}

func (s set) given(d *desired.Desired, unordered map[string]bool) Given {
	g := Given{desired.OutlineUnordered(d.State, unordered), make(map[uint64][]string, len(d.Owners))}
	for setting, owners := range d.Owners {
		hash := setting.Hash()
		for _, ref := range owners {
			g.Selectors[hash] = append(g.Selectors[hash], s.selectors[ref])
		}
	}
	return g
}

// idleSettings returns the settings of d that come from objects which reach no node of the cluster.
func (s set) idleSettings(d *desired.Desired) (settings []uint64) {
	for setting, owners := range d.Owners {
		if slices.ContainsFunc(owners, func(ref desired.Ref) bool { _, idle := s.idle[ref]; return idle }) {
			settings = append(settings, setting.Hash())
		}
	}
	return settings
}

// classes collects one Node for all the nodes to which three sets give the same.
type classes struct {
	to, from, git set
	nodes         []Node
	seen          map[[3]*desired.Desired]bool
	names         map[uint64]string
}

func (c *classes) add(n desired.Node, madeUp bool) {
	to, from, git := c.to.For(n), c.from.For(n), c.git.For(n)
	key := [3]*desired.Desired{to, from, git}
	if c.seen[key] || to.Err != nil || from.Err != nil {
		return
	}
	c.seen[key] = true
	for _, setting := range desired.Changed(to.State, from.State) {
		c.names[setting.Hash()] = setting.String()
	}
	edited := editedFamilies(to.State.KernelArgs, from.State.KernelArgs)
	node := Node{To: c.to.given(to, edited), From: c.from.given(from, edited), MadeUp: madeUp}
	node.Git = node.From // a commit that leaves the node with no state has mended nothing
	if git.Err == nil {
		node.Git = c.git.given(git, edited)
	}
	if madeUp {
		// It lacks most labels of a real node, so it speaks only for the objects that it was made for.
		own := slices.Concat(c.to.idleSettings(to), c.from.idleSettings(from))
		node.To.Outline, node.From.Outline = only(own, node.To.Outline), only(own, node.From.Outline)
	}
	c.nodes = append(c.nodes, node)
}

func only(settings []uint64, o *changes.Outline) *changes.Outline {
	others := func(e changes.Entry) bool { return !slices.Contains(settings, e.Setting) }
	return changes.NewOutline(slices.DeleteFunc(slices.Clone(o.Entries), others))
}

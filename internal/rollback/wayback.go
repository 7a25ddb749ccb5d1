package rollback

import "slices"

// A Difference says whom a kept set gives other settings than the live one does.
type Difference int

// The values of Difference.
const (
	// None: the sets differ at most in how their objects are named and cut, or in their groups' pace.
	None Difference = iota
	// ForJoiners: they differ only for nodes that the cluster does not have at present.
	ForJoiners
	// ForNodes: they differ for some node of the cluster.
	ForNodes
)

// WayBack returns the place of the set that a rollback goes to, or -1 if no set would take anything
// back. The sets are the newest first. One that changes a node comes before one that changes none yet.
func WayBack(kept []Difference) int {
	if i := slices.Index(kept, ForNodes); i >= 0 {
		return i
	}
	return slices.Index(kept, ForJoiners)
}

// WorthKeeping returns the places of the older sets that stay when the live one has rolled out: the
// way back of today, and a newer one that becomes the way back once a node joins. So no number of
// commits that change no node pushes the way back out.
func WorthKeeping(kept []Difference) []int {
	back := WayBack(kept)
	if back < 0 {
		return nil
	}
	if newer := slices.Index(kept[:back], ForJoiners); newer >= 0 {
		return []int{newer, back}
	}
	return []int{back}
}

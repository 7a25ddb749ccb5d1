package plan

import (
	"slices"

	"github.com/nodeseal/nodeseal/render"
)

// history yields the base and its ancestors. Git does not say which of them a cluster refused, so all count.
func (r Request) history(yield func(render.Past) bool) {
	for _, commit := range r.Bases {
		if !yield(render.Past{Files: commit.Files}) {
			return
		}
	}
}

// refuseStanding makes errors of the refusals of untouched overlays if nothing else changes, since such a
// plan asks about the repository as it stands. Beside a change they stay warnings, and block no revert.
func refuseStanding(clusters []Cluster) {
	if slices.ContainsFunc(clusters, func(c Cluster) bool { return !c.untouched }) {
		return
	}
	for i := range clusters {
		if c := &clusters[i]; c.standing != nil {
			c.Status, c.Error, c.warnings = Invalid, c.standing.Error(), nil
		}
	}
}

// warnOfRefusedBase is for the change that mends a refusal. Git does not say whether a cluster took the base.
func (c *Cluster) warnOfRefusedBase(before, after *side) {
	if before.rendered.Refused() != nil && after.rendered.Refused() == nil {
		c.warn("the base has a slip; if a cluster refused it, give that cluster's applied commit as --base to see all that it will take")
	}
}

package plan

import (
	"context"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/rollback"
)

// judgeRollback says what a cluster's rollback means for the change. If the change ends it, the
// result is what the nodes have meanwhile, since they also get every commit that has waited.
func (r planner) judgeRollback(ctx context.Context, c *Cluster, after *side, nodes Nodes) *side {
	held := nodes.Rollback
	if held == nil {
		return nil
	}
	const waits = "a rollback holds the nodes at %.7s until Git changes %s; %s; nodeseal rollback --cancel ends it at once"
	to, from := r.keptSide(ctx, c.Overlay, held.To), r.keptSide(ctx, c.Overlay, held.From)
	if to == nil || from == nil {
		c.warn(waits, commitOf(held.To), rollback.Name(held.SettingsLeft, int(held.SettingsLeftCount)),
			"its commits cannot be rendered from the base's history, so the plan cannot tell whether this change does")
		return nil
	}
	traits := make([]desired.Node, len(nodes.List))
	for i, n := range nodes.List {
		traits[i].Labels = n.Labels
	}
	if left := rollback.SettingsLeft(to.fleet, from.fleet, after.fleet, traits); len(left) > 0 {
		c.warn(waits, commitOf(held.To), rollback.Name(left, len(left)), "until then only changes to ApplyGroups take effect")
		return nil
	}
	visible := rollback.SettingsLeft(to.fleet, from.fleet, from.fleet, traits)
	if slices.ContainsFunc(held.SettingsLeft, func(setting string) bool { return !slices.Contains(visible, setting) }) {
		c.warn(waits, commitOf(held.To), rollback.Name(held.SettingsLeft, int(held.SettingsLeftCount)),
			"that depends on more than this overlay, so the plan cannot tell whether this change does")
		return nil
	}
	c.warn("this change ends a rollback, so it is compared with %.7s, which the nodes have", commitOf(held.To))
	return to
}

// keptSide renders a kept set from the base's history, as only the controller may read its copy. It is nil if that fails.
func (r planner) keptSide(ctx context.Context, overlay string, kept v1alpha1.KeptSet) *side {
	i := slices.IndexFunc(r.Bases, func(base Commit) bool { return strings.HasPrefix(commitOf(kept), base.Name) })
	if i < 0 {
		return nil
	}
	s, err := r.side(ctx, r.Bases[i].Files, overlay, Nodes{})
	if err != nil {
		return nil
	}
	return s
}

func commitOf(kept v1alpha1.KeptSet) string {
	_, commit, _ := strings.Cut(kept.Revision, "sha1:")
	return commit
}

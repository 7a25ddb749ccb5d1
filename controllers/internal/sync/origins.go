package sync

import (
	"context"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// noteOlderValues tells each change which of its values earlier commits have set.
func (r *reconciler) noteOlderValues(ctx context.Context, source string, set *rendering, live []v1alpha1.Object, changes []change) error {
	members, _, err := new(cluster.Roster).Members(ctx, r.informers)
	if err != nil {
		return err
	}
	lineage := desired.Lineage{Nodes: cluster.TraitsOf(members)}
	lineage.Before, lineage.After = beforeAndAfter(source, set, live)
	for i, c := range changes {
		if c.want != nil {
			changes[i].olderValues = lineage.OlderValues(c.have, c.want)
		}
	}
	return nil
}

// beforeAndAfter returns the objects that reach nodes now, and those that will once source has applied set.
func beforeAndAfter(source string, set *rendering, live []v1alpha1.Object) (before, after []v1alpha1.Object) {
	incoming := map[desired.Ref]bool{}
	for _, obj := range set.objects {
		incoming[desired.RefOf(obj)] = true
	}
	after = slices.Clone(set.objects)
	for _, obj := range live {
		owner := objectset.Owner(obj)
		if owner == "" {
			continue
		}
		before = append(before, obj)
		if owner != source && !incoming[desired.RefOf(obj)] {
			after = append(after, obj)
		}
	}
	return before, after
}

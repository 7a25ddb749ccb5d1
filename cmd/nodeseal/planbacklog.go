package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
	"github.com/nodeseal/nodeseal/internal/cli/plan"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// readBacklog finds the pauses and closed windows that a new commit would meet. A cluster with no Nodeseal has none.
func readBacklog(ctx context.Context, cluster client.Reader) (backlog plan.Backlog, err error) {
	var groups v1alpha1.ApplyGroupList
	if err := cluster.List(ctx, &groups); errors.Is(inspect.IfAbsent(err), inspect.ErrNotInstalled) {
		return backlog, nil
	} else if err != nil {
		return backlog, err
	}
	closedUntil := map[string]time.Time{}
	for _, g := range groups.Items {
		if g.PausedByPerson() {
			backlog.Paused = append(backlog.Paused, g.Name)
		}
		if opens, closed := schedule.ClosedUntil(&g, time.Now()); closed {
			closedUntil[g.Name] = opens
		}
	}
	if len(closedUntil) == 0 {
		return backlog, nil
	}
	pending, err := inspect.ReadPending(ctx, cluster, slices.Collect(maps.Keys(closedUntil))...)
	for _, p := range pending {
		backlog.Waiting = append(backlog.Waiting, plan.WaitingNode{Name: p.Node, Needs: p.Needs, Changes: p.Changes, Opens: closedUntil[p.Group]})
	}
	return backlog, err
}

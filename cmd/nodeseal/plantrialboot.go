package main

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// withoutTrialBoot names the nodes whose agents say that their boot loader cannot try a change for one boot.
func withoutTrialBoot(ctx context.Context, cluster client.Reader) (nodes []string) {
	var configs v1alpha1.NodeConfigList
	_ = cluster.List(ctx, &configs) // Nodeseal may not be installed yet, and the plan still gives the condition
	for _, nc := range configs.Items {
		if nc.Status.NoTrialBoot != "" {
			nodes = append(nodes, nc.Name)
		}
	}
	return nodes
}

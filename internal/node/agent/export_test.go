package agent

import (
	"context"

	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// RunOn is Run for a stand-in of a live host. Its transactions run within the agent's own call,
// so they cannot ask the agent what the cluster sees.
func RunOn(ctx context.Context, opts Options, h, monitored *transaction.Host) error {
	a, err := newAgent(opts, h, monitored)
	if err != nil {
		return err
	}
	h.Witness = nil
	return a.run(ctx, opts)
}

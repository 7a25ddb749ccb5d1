package packages

import (
	"context"

	"github.com/nodeseal/nodeseal/internal/node/draft"
)

// ChangeRPM runs rpm for a change of its database, and waits for others who hold its lock.
func ChangeRPM(ctx context.Context, m *draft.Machine, args ...string) error {
	_, err := run(ctx, m, nil, dnfBusy.MatchString, append([]string{"rpm"}, args...)...)
	return err
}

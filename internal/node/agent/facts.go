package agent

import (
	"context"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// An origin is what the agent can tell a cluster that does not know the host's revision.
type origin struct {
	// journal is the one that the rest was read beside.
	journal *transaction.Status
	outline []byte
	sources []string
	// keepAfter holds off the next attempt to write the sources.
	keepAfter time.Time
}

func (a *agent) facts(journal *transaction.Status, journalErr error) decide.Facts {
	if journal != nil && journal != a.origin.journal {
		a.origin = origin{journal: journal, outline: desired.Outline(journal.State).Encode(), sources: a.host.Sources()}
	}
	return decide.Facts{
		Journal: journal, JournalErr: journalErr, Unrecorded: a.unrecorded,
		Held: a.host.Held(), ControlPlane: a.host.ControlPlane(), NoTrialBoot: a.noTrialBoot,
		Outline: a.origin.outline, Sources: a.origin.sources,
	}
}

// keepSources only logs a failure, since a full disk must not silence the agent.
func (a *agent) keepSources(ctx context.Context, nc *v1alpha1.NodeConfig, f decide.Facts) {
	if !decide.KeepsSources(nc, f) || time.Now().Before(a.origin.keepAfter) {
		return
	}
	if kept, err := a.host.KeepSources(ctx, nc.Spec.Sources); kept {
		a.origin.sources = nc.Spec.Sources
	} else if err != nil {
		a.log.Error("cannot keep the names of the GitSources", "error", err)
		a.origin.keepAfter = time.Now().Add(time.Minute)
	}
}

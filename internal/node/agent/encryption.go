package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/encryption"
)

// An inheritance is what the agent has fetched of spec.encryptionkeys.
type inheritance struct {
	origins []v1alpha1.KeyOrigin
	setups  []draft.EncryptionSetup
	// err is why some are missing, since failingSince. It stops no turn, so that it blocks no going back.
	err                      error
	failingSince, retryAfter time.Time
}

// inherit fetches the encryption keys that other nodes have used.
func (a *agent) inherit(ctx context.Context, nc *v1alpha1.NodeConfig) {
	last, origins := a.inheritance, nc.Spec.EncryptionKeys
	due := last.err != nil && time.Now().After(last.retryAfter)
	if slices.Equal(last.origins, origins) && !due {
		return
	}
	next := inheritance{origins: origins, retryAfter: time.Now().Add(2 * tick)}
	for _, origin := range origins {
		if setup, err := a.fetchSetup(ctx, nc, origin); err != nil {
			next.err = fmt.Errorf("cannot get the encryption key in %s that another API server has used: %w", origin.Path, err)
		} else {
			next.setups = append(next.setups, setup)
		}
	}
	if next.failingSince = last.failingSince; last.err == nil {
		next.failingSince = time.Now()
	}
	a.inheritance, a.survey.revision = next, ""
}

func (a *agent) fetchSetup(ctx context.Context, nc *v1alpha1.NodeConfig, origin v1alpha1.KeyOrigin) (none draft.EncryptionSetup, _ error) {
	revision, err := a.api.revision(ctx, origin.Revision)
	if err != nil {
		return none, err
	}
	if err := checkDigest(revision); err != nil {
		return none, err
	}
	part := desired.KeyOriginState(revision.Spec, origin.Path)
	if len(part.Files) == 0 || part.Files[0].URL != "" {
		return none, errors.New("its revision does not hold it")
	}
	file := part.Files[0]
	if file.Secret == nil {
		return encryption.Inherit(origin, revision.Spec, file.Content), nil
	}
	values, err := a.values(ctx, nc, part)
	return encryption.Inherit(origin, revision.Spec, values[file.Secret.Copy]), err
}

// warnings leaves out a failure that is likely to pass.
func (i inheritance) warnings() []string {
	if i.err == nil || time.Since(i.failingSince) < denialGrace {
		return nil
	}
	return []string{i.err.Error()}
}

// lacksKey reports whether a plan gives the host a key of another node.
func (a *agent) lacksKey(plan *draft.Plan) bool {
	memory := plan.Owned.Encryption
	if len(a.inheritance.setups) == 0 || memory == nil || !memory.Amended {
		return false
	}
	return !encryption.Written(a.host.Machine, plan)
}

// awaitsKey reports whether the host has yet to get a key before it is restored and left for good.
func (a *agent) awaitsKey(ctx context.Context, nc *v1alpha1.NodeConfig) bool {
	if nc.Spec.Leave != v1alpha1.LeaveRestore || len(nc.Spec.EncryptionKeys) == 0 {
		return false
	}
	if a.inheritance.err != nil {
		return true
	}
	a.host.Inherited, a.host.GoesBack = a.inheritance.setups, false
	plan, err := a.host.Plan(ctx, desired.Empty())
	return err == nil && a.lacksKey(plan)
}

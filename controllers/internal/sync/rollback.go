package sync

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
)

// keepOutgoing stores the applied set of a source that is rolled back, before a commit replaces it.
// The rollout needs both to tell whether the commit has changed what was taken back.
func (r *reconciler) keepOutgoing(ctx context.Context, src *v1alpha1.GitSource, live stored) error {
	if src.Annotations[v1alpha1.RollbackAnnotation] == "" {
		return nil
	}
	owned := objectset.OwnedBy(live.objects, src.Name)
	if objectset.Digest(owned, live.specDigest) != src.Status.AppliedDigest {
		return nil // an earlier attempt has begun to replace them, and kept them first
	}
	err := r.keeper.Keep(ctx, src, owned)
	if apierrors.IsForbidden(err) {
		return nil // that does not pass by itself, and must not hold up a revert
	}
	return err
}

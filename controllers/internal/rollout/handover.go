package rollout

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// writeLevers removes a group's annotations that are spent, and stores a pause that came with its nodes.
func (p *pass) writeLevers(ctx context.Context, old *v1alpha1.ApplyGroup, plan schedule.GroupPlan) error {
	if !plan.TookRetry && !plan.Closes && plan.TakesPauseOf == "" {
		return nil
	}
	g := old.DeepCopy()
	if plan.TookRetry {
		delete(g.Annotations, v1alpha1.RetryAnnotation)
	}
	if plan.Closes {
		delete(g.Annotations, v1alpha1.OpenUntilAnnotation)
	}
	if plan.TakesPauseOf != "" {
		metav1.SetMetaDataAnnotation(&g.ObjectMeta, v1alpha1.PausedAnnotation, "taken over from "+plan.TakesPauseOf)
	}
	if err := p.client.Patch(ctx, g, cluster.Locked(old)); err != nil {
		return fmt.Errorf("annotate group %s: %w", g.Name, err)
	}
	p.writes.Wrote(g)
	if plan.TookRetry {
		p.recorder.Eventf(g, nil, corev1.EventTypeNormal, "Retried", "Retry", "failed nodes and blocked drains are tried again")
	}
	if plan.TakesPauseOf != "" {
		p.recorder.Eventf(g, nil, corev1.EventTypeNormal, "PauseTakenOver", "Pause", "it takes over the pause of %s, until 'nodeseal resume %s'", plan.TakesPauseOf, g.Name)
	}
	return nil
}

// deleteGroup ends in a conflict if a commit has brought a retired group back, or a person has annotated it.
func (p *pass) deleteGroup(ctx context.Context, g *v1alpha1.ApplyGroup) error {
	err := p.client.Delete(ctx, g.DeepCopy(), client.Preconditions{UID: &g.UID, ResourceVersion: &g.ResourceVersion})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete the retired group %s: %w", g.Name, err)
	}
	p.writes.Deleted(g)
	return nil
}

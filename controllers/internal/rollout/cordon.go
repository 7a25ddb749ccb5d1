package rollout

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/drain"
)

// cordon marks a cordon as ours in the same write that sets it. The lock keeps it from marking someone else's.
func (d *drainer) cordon(ctx context.Context, node *corev1.Node) (*corev1.Node, error) {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:""}},"spec":{"unschedulable":true}}`,
		node.ResourceVersion, v1alpha1.CordonedAnnotation)
	cordoned, err := d.clientset.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: drain.CordonManager})
	if err != nil {
		return nil, fmt.Errorf("cordon %s: %w", node.Name, err)
	}
	return cordoned, nil
}

// cordonAgain puts back a cordon that was lifted in the middle of a turn.
func (p *pass) cordonAgain(ctx context.Context, n *node) error {
	node, err := p.drainer.cordon(ctx, n.Node)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	p.writes.Wrote(node)
	p.recorder.Eventf(n.regarding(), nil, corev1.EventTypeWarning, "CordonedAgain", "Cordon", "someone uncordoned the node before its turn had ended")
	return nil
}

// uncordon takes our mark off a Node, and with it the cordon if that is still ours. It updates node.
func (p *pass) uncordon(ctx context.Context, n *node, node *corev1.Node) error {
	var whole corev1.Node // the cache drops the fields' managers
	if err := p.api.Get(ctx, client.ObjectKeyFromObject(node), &whole); err != nil {
		return err
	}
	lifts, spec := whole.Spec.Unschedulable && !drain.CordonIsAnothers(&whole), "{}"
	if lifts {
		spec = `{"unschedulable":null}`
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null}},"spec":%s}`, node.ResourceVersion, v1alpha1.CordonedAnnotation, spec)
	if err := p.client.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	if lifts {
		p.recorder.Eventf(n.regarding(), nil, corev1.EventTypeNormal, "Uncordoned", "Uncordon", "the node takes pods again")
	}
	return nil
}

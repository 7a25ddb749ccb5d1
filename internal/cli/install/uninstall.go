package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/inspect"
)

const forceHint = "'nodeseal uninstall --keep --force' goes on without it"

// Leave has the controller and the agents leave every node, and returns when all have.
// It can be repeated, and installing again calls it off.
func (c Cluster) Leave(ctx context.Context, how v1alpha1.Leave) error {
	var sources v1alpha1.GitSourceList
	if err := c.Client.List(ctx, &sources); absent(err) {
		// An earlier run got as far as removing the kinds, and it may have been one that kept the settings.
		c.Say("warning: Nodeseal's kinds are gone, so this reaches no node; to restore after --keep, install again first")
		return nil
	} else if err != nil {
		return err
	}
	if len(sources.Items) == 0 {
		if waiting, err := c.left(ctx, how); absent(err) {
			return nil
		} else if waiting == "" {
			return err
		}
		return errors.New("there is no GitSource through which to reach the nodes; run 'nodeseal install' first, or " + forceHint)
	}
	for _, src := range sources.Items {
		if err := c.Client.Patch(ctx, &src, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"leave":%q}}`, how))); err != nil {
			return fmt.Errorf("tell the GitSource %s: %w", src.Name, err)
		}
	}
	if err := inspect.Await(ctx, c.Tell, func(ctx context.Context) (string, error) { return c.left(ctx, how) }); err != nil {
		return fmt.Errorf("%w\nNothing was removed, and Git is not followed for now. Run this again to go on, or 'nodeseal install' to stay", err)
	}
	if how != v1alpha1.LeaveRestore {
		c.Say("the nodes keep their settings")
		return nil
	}
	var configs v1alpha1.NodeConfigList
	if err := c.Client.List(ctx, &configs); err != nil {
		return err
	}
	c.Say(restored(configs.Items))
	return nil
}

// restored names the nodes that keep encryption keys, since their own word goes with their NodeConfigs.
func restored(configs []v1alpha1.NodeConfig) string {
	const done = "the nodes have their first settings back"
	var keeping []string
	for _, nc := range configs {
		if nc.Status.Encryption != nil && nc.Status.Encryption.Kept {
			keeping = append(keeping, nc.Name)
		}
	}
	if len(keeping) == 0 {
		return done
	}
	return fmt.Sprintf("%s, but encryption at rest stays on %s: stored objects may need its keys, flag and volume", done, strings.Join(keeping, ", "))
}

// left says what keeps Nodeseal on some node.
func (c Cluster) left(ctx context.Context, how v1alpha1.Leave) (string, error) {
	var sources v1alpha1.GitSourceList
	if err := c.Client.List(ctx, &sources); err != nil {
		return "", err
	}
	for _, src := range sources.Items {
		rollout := meta.FindStatusCondition(src.Status.Conditions, v1alpha1.RolledOutCondition)
		switch {
		case src.Spec.Leave != how:
			return "", inspect.Final(fmt.Errorf("someone has called this off for the GitSource %s", src.Name))
		case how != v1alpha1.LeaveRestore || rollout == nil:
		case rollout.ObservedGeneration != src.Generation:
			return c.awaitedController(ctx)
		case rollout.Reason != "Restored":
			return inspect.Restoring(ctx, c.Client, &src)
		}
	}
	var nodes corev1.NodeList
	var configs v1alpha1.NodeConfigList
	if err := errors.Join(c.Client.List(ctx, &nodes), c.Client.List(ctx, &configs)); err != nil {
		return "", err
	}
	return stragglers(nodes.Items, configs.Items, how), nil
}

func (c Cluster) awaitedController(ctx context.Context) (string, error) {
	var d appsv1.Deployment
	if err := c.Client.Get(ctx, controllerKey, &d); err != nil || d.Status.AvailableReplicas == 0 {
		return "the controller is not running; 'nodeseal install' starts it, and " + forceHint, client.IgnoreNotFound(err)
	}
	return "waiting for the controller", nil
}

// stragglers counts the nodes that Nodeseal has not left, and says why of the first. A node whose
// agent never reported counts, since it may hold the settings of an earlier installation.
func stragglers(nodes []corev1.Node, configs []v1alpha1.NodeConfig, how v1alpha1.Leave) string {
	byName := map[string]v1alpha1.NodeConfig{}
	for _, nc := range configs {
		byName[nc.Name] = nc
	}
	count, first := 0, ""
	for _, node := range nodes {
		nc := byName[node.Name]
		report := cmp.Or(meta.FindStatusCondition(nc.Status.Conditions, v1alpha1.ConfigAppliedCondition), &metav1.Condition{})
		left := nc.Spec.Leave == how && report.Reason == v1alpha1.LeftReason && report.ObservedGeneration == nc.Generation
		if left || cmp.Or(node.Labels[corev1.LabelOSStable], "linux") != "linux" {
			continue
		}
		if count++; count == 1 {
			first = node.Name + " " + whyStill(node, nc, report, how)
		}
	}
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d nodes to leave; %s", count, len(nodes), first)
}

func whyStill(node corev1.Node, nc v1alpha1.NodeConfig, report *metav1.Condition, how v1alpha1.Leave) string {
	ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	passedOver := how == v1alpha1.LeaveRestore && nc.Spec.Leave != how
	switch {
	case !ready:
		return "is down: repair or delete it, or " + forceHint
	case report.Reason == "":
		return "has no agent that answers; " + forceHint
	case nc.Status.Held:
		return "is held: remove /var/lib/nodeseal/hold on it"
	case passedOver && nc.Spec.Hold:
		return "is held: run 'nodeseal release " + node.Name + "'"
	case passedOver && nc.Spec.Mode == v1alpha1.Observe:
		return "is in a group that only observes, so nothing is undone on it; " + forceHint
	case report.Status != metav1.ConditionTrue && report.Message != "":
		return "says: " + report.Message
	}
	return "has yet to answer"
}

// Remove deletes all that Apply and the controller made, with every object of Nodeseal's kinds.
func (c Cluster) Remove(ctx context.Context) error {
	objects, err := manifests("")
	if err != nil {
		return err
	}
	for _, obj := range slices.Backward(objects) {
		if obj.GetKind() == "Namespace" {
			continue
		}
		if err := c.Client.Delete(ctx, obj, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil && !absent(err) {
			return fmt.Errorf("delete %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	err = inspect.Await(ctx, c.Tell, func(ctx context.Context) (string, error) {
		for _, obj := range objects {
			if obj.GetKind() != crdKind {
				continue
			}
			if err := c.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj.DeepCopy()); !absent(err) {
				return "waiting for the kinds to go", err
			}
		}
		return "", nil
	})
	if err != nil {
		return err
	}
	if err := c.removeNamespace(ctx); err != nil {
		return err
	}
	var nodes corev1.NodeList
	err = c.Client.List(ctx, &nodes)
	for _, node := range nodes.Items {
		if _, ours := node.Annotations[v1alpha1.CordonedAnnotation]; ours {
			c.Say("warning: " + node.Name + " is still cordoned for its turn; look at it, then run 'kubectl uncordon " + node.Name + "'")
		}
	}
	return err
}

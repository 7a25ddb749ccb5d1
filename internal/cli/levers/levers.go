// Package levers holds what an operator can do to a rollout. Each lever is an annotation, so it
// works while Git is down. Each returns a line for every object that it changed.
package levers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// annotate sets annotations, and removes those that are nil.
func annotate(ctx context.Context, c client.Client, obj client.Object, annotations map[string]*string) error {
	patch, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": annotations}})
	if err != nil {
		return err
	}
	return c.Patch(ctx, obj, client.RawPatch(types.MergePatchType, patch))
}

// groups returns the named groups, or all, in the order of rollout. A retired one cannot be named.
func groups(ctx context.Context, c client.Client, names []string) ([]v1alpha1.ApplyGroup, error) {
	var list v1alpha1.ApplyGroupList
	if err := c.List(ctx, &list); err != nil {
		return nil, err
	}
	slices.SortStableFunc(list.Items, func(a, b v1alpha1.ApplyGroup) int { return int(a.Order() - b.Order()) })
	var known []string
	for _, g := range list.Items {
		if !g.Retired() {
			known = append(known, g.Name)
		}
	}
	if len(known) == 0 {
		return nil, errors.New("there is no ApplyGroup, so the controller has never run in this cluster")
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no ApplyGroup %s; there are %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(list.Items, func(g v1alpha1.ApplyGroup) bool { return len(names) > 0 && !slices.Contains(names, g.Name) }), nil
}

// Hold leaves nodes alone until a time, or with the zero time until Release.
func Hold(ctx context.Context, c client.Client, nodes []string, until time.Time) ([]string, error) {
	if until.IsZero() {
		return setOnNodes(ctx, c, nodes, ptr.To("true"), "held until it is released")
	}
	expiry := until.UTC().Format(time.RFC3339)
	return setOnNodes(ctx, c, nodes, &expiry, "held until "+expiry)
}

// Release undoes Hold.
func Release(ctx context.Context, c client.Client, nodes []string) ([]string, error) {
	return setOnNodes(ctx, c, nodes, nil, "released")
}

func setOnNodes(ctx context.Context, c client.Client, names []string, hold *string, outcome string) (done []string, err error) {
	deleted := map[string]bool{}
	for _, name := range names {
		if deleted[name], err = isDeleted(ctx, c, name); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if deleted[name] {
			done = append(done, fmt.Sprintf("%s is deleted, so it gets no turn; nodeseal retry %[1]s goes on without it", name))
			continue
		}
		if err := annotate(ctx, c, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, map[string]*string{v1alpha1.HoldAnnotation: hold}); err != nil {
			return done, err
		}
		done = append(done, name+" "+outcome)
	}
	return done, nil
}

// isDeleted reports whether a node is gone but a group remembers it. A name that nothing knows is an error.
func isDeleted(ctx context.Context, c client.Client, name string) (bool, error) {
	absent := c.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{})
	if !apierrors.IsNotFound(absent) {
		return false, absent
	}
	all, err := groups(ctx, c, nil)
	if err != nil {
		return false, errors.Join(absent, err)
	}
	if !marked(all, name) {
		return false, absent
	}
	return true, nil
}

func marked(groups []v1alpha1.ApplyGroup, node string) bool {
	return slices.ContainsFunc(groups, func(g v1alpha1.ApplyGroup) bool {
		return slices.ContainsFunc(g.Status.Marks, func(m v1alpha1.Mark) bool { return m.Node == node })
	})
}

// Retry tries failed nodes and blocked drains again, ends the wait of relabelled nodes, and forgets
// those that vanished: the nodes given by name or address, or all.
func Retry(ctx context.Context, c client.Client, nodes []string) (done []string, err error) {
	all, err := groups(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	var existing map[string]bool
	if len(nodes) == 0 {
		done = []string{"every failed node and blocked drain will be tried again"}
	} else if existing, err = namesAndAddresses(ctx, c); err != nil {
		return nil, err
	}
	for _, node := range nodes {
		switch {
		case existing[node]:
			done = append(done, node+" will be tried again, if it failed or its drain is blocked")
		case marked(all, node):
			done = append(done, node+" is deleted; the rollout goes on without it")
		default:
			return nil, fmt.Errorf("no node has the name or address %s", node)
		}
	}
	// Every group is told, since a node may have moved; each looks only at its own.
	for _, g := range all {
		if err := annotate(ctx, c, &g, map[string]*string{v1alpha1.RetryAnnotation: ptr.To(retryRequest(&g, nodes))}); err != nil {
			return nil, err
		}
	}
	return done, nil
}

// retryRequest adds nodes to a request that the controller has not taken yet. An empty one is for all.
func retryRequest(g *v1alpha1.ApplyGroup, nodes []string) string {
	pending, waiting := g.Annotations[v1alpha1.RetryAnnotation]
	if !waiting || len(nodes) == 0 {
		return strings.Join(nodes, ",")
	}
	if pending == "" {
		return ""
	}
	return pending + "," + strings.Join(nodes, ",")
}

func namesAndAddresses(ctx context.Context, c client.Client) (map[string]bool, error) {
	var list corev1.NodeList
	if err := c.List(ctx, &list); err != nil {
		return nil, err
	}
	known := map[string]bool{}
	for _, node := range list.Items {
		known[node.Name] = true
		for _, a := range node.Status.Addresses {
			known[a.Address] = true
		}
	}
	return known, nil
}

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

// groups returns the named groups, or all, in the order of rollout.
func groups(ctx context.Context, c client.Client, names []string) ([]v1alpha1.ApplyGroup, error) {
	var list v1alpha1.ApplyGroupList
	if err := c.List(ctx, &list); err != nil {
		return nil, err
	}
	slices.SortStableFunc(list.Items, func(a, b v1alpha1.ApplyGroup) int { return int(a.Order() - b.Order()) })
	var known []string
	for _, g := range list.Items {
		known = append(known, g.Name)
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

// Pause stops new turns in the named groups, or in all.
func Pause(ctx context.Context, c client.Client, names []string) ([]string, error) {
	return setOnGroups(ctx, c, names, ptr.To("true"), "paused; turns under way will finish")
}

// Resume undoes Pause.
func Resume(ctx context.Context, c client.Client, names []string) ([]string, error) {
	return setOnGroups(ctx, c, names, nil, "resumed")
}

func setOnGroups(ctx context.Context, c client.Client, names []string, paused *string, outcome string) (done []string, err error) {
	chosen, err := groups(ctx, c, names)
	if err != nil {
		return nil, err
	}
	for _, g := range chosen {
		if err := annotate(ctx, c, &g, map[string]*string{v1alpha1.PausedAnnotation: paused}); err != nil {
			return done, err
		}
		done = append(done, g.Name+" "+outcome)
	}
	return done, nil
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
	for _, name := range names {
		if err := c.Get(ctx, client.ObjectKey{Name: name}, &corev1.Node{}); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		if err := annotate(ctx, c, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, map[string]*string{v1alpha1.HoldAnnotation: hold}); err != nil {
			return done, err
		}
		done = append(done, name+" "+outcome)
	}
	return done, nil
}

// Retry tries failed nodes and blocked drains again: the nodes given by name or address, or all.
func Retry(ctx context.Context, c client.Client, nodes []string) (done []string, err error) {
	if err := checkNodes(ctx, c, nodes); err != nil {
		return nil, err
	}
	all, err := groups(ctx, c, nil)
	if err != nil {
		return nil, err
	}
	// Every group is told, since a node may have moved; each looks only at its own.
	for _, g := range all {
		if err := annotate(ctx, c, &g, map[string]*string{v1alpha1.RetryAnnotation: ptr.To(strings.Join(nodes, ","))}); err != nil {
			return nil, err
		}
	}
	if len(nodes) == 0 {
		return []string{"every failed node and blocked drain will be tried again"}, nil
	}
	for _, node := range nodes {
		done = append(done, node+" will be tried again, if it failed or its drain is blocked")
	}
	return done, nil
}

func checkNodes(ctx context.Context, c client.Client, namesOrAddresses []string) error {
	if len(namesOrAddresses) == 0 {
		return nil
	}
	var list corev1.NodeList
	if err := c.List(ctx, &list); err != nil {
		return err
	}
	known := map[string]bool{}
	for _, node := range list.Items {
		known[node.Name] = true
		for _, a := range node.Status.Addresses {
			known[a.Address] = true
		}
	}
	for _, name := range namesOrAddresses {
		if !known[name] {
			return fmt.Errorf("no node has the name or address %s", name)
		}
	}
	return nil
}

package levers

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Rollback sends a source's nodes to its last good set until its objects next change. With no
// name there must be just one source. With now, drains and reboots ignore maintenance windows.
func Rollback(ctx context.Context, c client.Client, name string, now bool) ([]string, error) {
	src, err := OneSource(ctx, c, name)
	if err != nil {
		return nil, err
	}
	for _, good := range src.Status.RolledOutSets {
		if good.Digest == src.Status.AppliedDigest {
			continue
		}
		annotations := map[string]*string{v1alpha1.RollbackAnnotation: &src.Status.AppliedDigest, v1alpha1.RollbackNowAnnotation: nil}
		if now {
			annotations[v1alpha1.RollbackNowAnnotation] = ptr.To("true")
		}
		done := fmt.Sprintf("%s goes back from %s to %s, until its objects change in Git", src.Name, src.Status.LastAppliedRevision, good.Revision)
		if err := annotate(ctx, c, src, annotations); err != nil {
			return nil, err
		}
		return []string{done}, nil
	}
	return nil, fmt.Errorf("no earlier commit of %s has finished rolling out, so there is nothing to go back to; revert the commit in Git", src.Name)
}

// CancelRollback lets a source's own objects roll out again.
func CancelRollback(ctx context.Context, c client.Client, name string) ([]string, error) {
	src, err := OneSource(ctx, c, name)
	if err != nil {
		return nil, err
	}
	if err := annotate(ctx, c, src, map[string]*string{v1alpha1.RollbackAnnotation: nil, v1alpha1.RollbackNowAnnotation: nil}); err != nil {
		return nil, err
	}
	return []string{src.Name + " rolls out " + src.Status.LastAppliedRevision}, nil
}

// OneSource returns the named GitSource or, with no name, the only one.
func OneSource(ctx context.Context, c client.Client, name string) (*v1alpha1.GitSource, error) {
	if name != "" {
		src := new(v1alpha1.GitSource)
		return src, c.Get(ctx, client.ObjectKey{Name: name}, src)
	}
	var list v1alpha1.GitSourceList
	if err := c.List(ctx, &list); err != nil {
		return nil, err
	}
	var names []string
	for _, src := range list.Items {
		names = append(names, src.Name)
	}
	switch len(names) {
	case 0:
		return nil, errors.New("there is no GitSource")
	case 1:
		return &list.Items[0], nil
	default:
		return nil, fmt.Errorf("name one of the GitSources: %s", strings.Join(names, ", "))
	}
}

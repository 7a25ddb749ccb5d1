package levers

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// pausedByCommand is a value that Git has not written. Only a write that changes a field takes it
// from the field manager that had it.
const pausedByCommand = "by command"

// Pause stops new turns in the named groups, or in all.
func Pause(ctx context.Context, c client.Client, names []string) (done []string, err error) {
	chosen, err := groups(ctx, c, names)
	if err != nil {
		return nil, err
	}
	for _, g := range chosen {
		if g.Retired() {
			continue
		}
		if err := annotateLiveGroup(ctx, c, &g, v1alpha1.PausedAnnotation, pausedByCommand); err != nil {
			return done, err
		}
		done = append(done, g.Name+" paused; turns under way will finish")
	}
	return done, nil
}

// annotateLiveGroup fails if the group's nodes may have left it before the annotation came.
func annotateLiveGroup(ctx context.Context, c client.Client, g *v1alpha1.ApplyGroup, key, value string) error {
	if err := annotate(ctx, c, g, map[string]*string{key: &value}); err != nil {
		return err
	}
	if g.Retired() {
		return fmt.Errorf("a commit has just removed %s; nodeseal status shows the groups that have its nodes now", g.Name)
	}
	return nil
}

// Resume undoes Pause. It says so of a group that stays paused by Git.
func Resume(ctx context.Context, c client.Client, names []string) (done []string, err error) {
	chosen, err := groups(ctx, c, names)
	if err != nil {
		return nil, err
	}
	for _, g := range chosen {
		err := annotate(ctx, c, &g, map[string]*string{v1alpha1.PausedAnnotation: nil})
		switch {
		case g.Retired() && client.IgnoreNotFound(err) == nil:
		case err != nil:
			return done, err
		case g.PausedInGit():
			done = append(done, fmt.Sprintf("%s stays paused in Git; remove its annotation %s there", g.Name, v1alpha1.PausedAnnotation))
		default:
			done = append(done, g.Name+" resumed")
		}
	}
	return done, nil
}

package v1alpha1

import (
	"strings"
	"time"
)

// Annotations of an ApplyGroup. Git may set none of them.
const (
	// OpenUntilAnnotation holds the RFC 3339 time until which drains and reboots may start outside the
	// group's windows. The controller removes it then.
	OpenUntilAnnotation = "nodeseal.io/open-until"
	// PausedInGitAnnotation is how the controller stores a PausedAnnotation that comes from Git. With
	// a key each, no commit can undo a person's pause, and no person Git's.
	PausedInGitAnnotation = "nodeseal.io/paused-in-git"
	// RetiredAnnotation marks a group that a commit has removed. The controller deletes it once the
	// groups that took its nodes have its pause, its turns and its failures.
	RetiredAnnotation = "nodeseal.io/retired"
)

// Paused reports whether a person or Git has paused the group.
func (g *ApplyGroup) Paused() bool { return g.PausedByPerson() || g.PausedInGit() }

// PausedByPerson reports whether a group in the cluster has a pause that "nodeseal resume" ends.
// For one that was just rendered, it tells what Git says.
func (g *ApplyGroup) PausedByPerson() bool {
	value, ok := g.Annotations[PausedAnnotation]
	return ok && !strings.EqualFold(value, "false")
}

// PausedInGit reports whether a group in the cluster has a pause that only a commit ends.
func (g *ApplyGroup) PausedInGit() bool {
	_, ok := g.Annotations[PausedInGitAnnotation]
	return ok
}

// OpenUntil returns the time of OpenUntilAnnotation, which is zero if it holds none, and whether the annotation is there.
func (g *ApplyGroup) OpenUntil() (until time.Time, annotated bool) {
	value, annotated := g.Annotations[OpenUntilAnnotation]
	if annotated {
		until, _ = time.Parse(time.RFC3339, value) // what is no time opens nothing
	}
	return until, annotated
}

// Retired reports whether a commit has removed the group, and none has brought it back.
func (g *ApplyGroup) Retired() bool {
	_, ok := g.Annotations[RetiredAnnotation]
	return ok && g.Labels[SourceLabel] == ""
}

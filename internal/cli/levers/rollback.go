package levers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/rollback"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

// answerTime is how long Rollback waits for the controller: enough for a dead leader to be replaced.
const answerTime = 45 * time.Second

// Rollback sends a source's nodes to its last good set, until Git has changed every setting that this
// takes back. With no name there must be just one source. With now, drains and reboots ignore
// maintenance windows. If the controller answers that it cannot go back, the request is withdrawn.
func Rollback(ctx context.Context, c client.Client, name string, now bool) ([]string, error) {
	src, err := OneSource(ctx, c, name)
	if err != nil {
		return nil, err
	}
	if err := checkWayBack(src); err != nil {
		return nil, err
	}
	// A request that stands is left as it is, so that the commits which wait behind it are not taken back too.
	leaving, before := cmp.Or(src.Annotations[v1alpha1.RollbackAnnotation], src.Status.AppliedDigest), rollbackAnnotations(src)
	request := map[string]*string{v1alpha1.RollbackAnnotation: &leaving, v1alpha1.RollbackNowAnnotation: nil}
	if now {
		request[v1alpha1.RollbackNowAnnotation] = ptr.To("true")
	}
	if err := annotate(ctx, c, src, request); err != nil {
		return nil, err
	}
	begun, refusal := awaitAnswer(ctx, c, src)
	if refusal != nil {
		return nil, errors.Join(refusal, annotate(ctx, c, src, before))
	}
	done := fmt.Sprintf("%s is to go back from %s, but the controller has not begun yet; the request stands, and nodeseal status shows what comes of it",
		src.Name, src.Status.LastAppliedRevision)
	if begun != nil {
		done = fmt.Sprintf("%s goes back from %s to %s, until Git changes %s",
			src.Name, src.Status.LastAppliedRevision, begun.To.Revision, rollback.Name(begun.SettingsLeft, int(begun.SettingsLeftCount)))
	}
	return append([]string{done}, pauses(ctx, c)...), nil
}

// checkWayBack says why there can be no rollback, as far as the source's status tells.
func checkWayBack(src *v1alpha1.GitSource) error {
	if src.Spec.Leave != "" {
		return errLeaving(src)
	}
	good := src.Status.WayBack()
	if good == nil {
		return errNoWayBack(src)
	}
	// Just after a commit the condition may still be about an older set.
	lost := meta.FindStatusCondition(src.Status.Conditions, v1alpha1.RollbackUnavailableCondition)
	if lost != nil && strings.Contains(lost.Message, good.Revision) {
		return fmt.Errorf("%s: %s", src.Name, lost.Message)
	}
	return nil
}

func errNoWayBack(src *v1alpha1.GitSource) error {
	return fmt.Errorf("%s has no kept commit that finished rolling out with other settings, so there is nothing to go back to; revert the commit in Git", src.Name)
}

func errLeaving(src *v1alpha1.GitSource) error {
	return fmt.Errorf("%s has spec.leave set, so its nodes get no commit; remove that first", src.Name)
}

func rollbackAnnotations(src *v1alpha1.GitSource) map[string]*string {
	annotations := map[string]*string{v1alpha1.RollbackAnnotation: nil, v1alpha1.RollbackNowAnnotation: nil}
	for key := range annotations {
		if value, ok := src.Annotations[key]; ok {
			annotations[key] = &value
		}
	}
	return annotations
}

// awaitAnswer follows a source until the controller has begun its rollback, or has said why it cannot.
// With no answer in time it returns neither, unless the source is frozen, which no rollback gets past.
func awaitAnswer(ctx context.Context, c client.Client, src *v1alpha1.GitSource) (begun *v1alpha1.Rollback, refusal error) {
	var rollout metav1.Condition
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, answerTime, true, func(ctx context.Context) (bool, error) {
		var current v1alpha1.GitSource
		if c.Get(ctx, client.ObjectKeyFromObject(src), &current) != nil {
			return false, nil //nolint:nilerr // the request is stored, so a failed read is only no answer yet
		}
		refusal = checkWayBack(&current)
		if current.Annotations[v1alpha1.RollbackAnnotation] == "" { // the controller removes a request that takes nothing back
			refusal = errNoWayBack(&current)
		}
		rollout = ptr.Deref(meta.FindStatusCondition(current.Status.Conditions, v1alpha1.RolledOutCondition), metav1.Condition{})
		if rollout.Reason == "RollingBack" || rollout.Reason == "RolledBack" {
			begun = current.ActiveRollback()
		}
		return begun != nil || refusal != nil, nil
	})
	if refusal == nil && ctx.Err() == nil && rollout.Reason == string(schedule.ReasonFrozen) {
		refusal = fmt.Errorf("the rollback of %s does not begin: %s", src.Name, rollout.Message)
	}
	return begun, refusal
}

// pauses has a line for each paused group, since a pause holds a rollback too.
func pauses(ctx context.Context, c client.Client) (lines []string) {
	all, _ := groups(ctx, c, nil) // the rollback stands without this advice
	for _, g := range all {
		if g.PausedInGit() {
			lines = append(lines, fmt.Sprintf("it waits at %s, which is paused in Git", g.Name))
		} else if g.Paused() && !g.Retired() {
			lines = append(lines, fmt.Sprintf("it waits at %s, which is paused; nodeseal resume %[1]s lets it go on", g.Name))
		}
	}
	return lines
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
	if src.Spec.Leave != "" {
		return nil, errLeaving(src)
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

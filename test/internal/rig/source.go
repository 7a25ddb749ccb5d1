package rig

import (
	"context"
	"fmt"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

// Files maps paths in a fleet repository to their content. Empty content deletes the file.
type Files map[string]string

// Commit changes the files in a signed commit.
func (f Files) Commit(repo *gittest.Repo, signer *gittest.Signer, message string) {
	for name, content := range f {
		if content == "" {
			repo.Remove(name)
		} else {
			repo.Write(name, content)
		}
	}
	repo.Commit(signer, message)
}

// AskToPoll has the controller fetch a GitSource now.
func AskToPoll(ctx context.Context, c client.Client, name string) error {
	now := time.Now().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, fluxmeta.ReconcileRequestAnnotation, now)
	source := &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return c.Patch(ctx, source, client.RawPatch(types.MergePatchType, patch))
}

// IsRolledOut reports whether the GitSource says that the commit is on the nodes.
func IsRolledOut(s *v1alpha1.GitSource, commit string) bool {
	return strings.HasSuffix(s.Status.LastRolledOutRevision, commit) &&
		meta.IsStatusConditionTrue(s.Status.Conditions, v1alpha1.RolledOutCondition)
}

// Describe names the conditions of a GitSource that keep it from a commit.
func Describe(conditions []metav1.Condition) string {
	var parts []string
	for _, c := range conditions {
		if c.Status != metav1.ConditionTrue {
			parts = append(parts, fmt.Sprintf("%s=%s (%s: %s)", c.Type, c.Status, c.Reason, c.Message))
		}
	}
	if parts == nil {
		return "the GitSource is on an earlier commit"
	}
	return strings.Join(parts, ", ")
}

//go:build linux

package lab

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/test/internal/rig"
	"github.com/nodeseal/nodeseal/test/lab/internal/cluster"
)

// Files maps paths in the fleet repository to their content. Empty content deletes the file.
type Files = rig.Files

// Commit changes files in a signed commit, pushes it, and returns its hash.
func (l *Lab) Commit(message string, files Files) string {
	l.t.Helper()
	files.Commit(l.Repo, l.Signer, message)
	return l.Push()
}

// RollOut is Commit followed by WaitRolledOut.
func (l *Lab) RollOut(message string, files Files) string {
	l.t.Helper()
	commit := l.Commit(message, files)
	l.WaitRolledOut(commit)
	return commit
}

// Revert pushes a signed revert of a commit, and returns its hash.
func (l *Lab) Revert(commit string) string {
	l.t.Helper()
	l.Repo.As(l.Signer).Git("revert", "--no-edit", commit)
	return l.Push()
}

// Push force-pushes Repo's HEAD, asks the controller to poll, and returns the hash.
func (l *Lab) Push() string {
	l.t.Helper()
	l.Repo.Git("push", "-q", "--force", l.cluster.Path(cluster.FleetRemote), "HEAD:main")
	if err := rig.AskToPoll(l.ctx, l.Client, SourceName); err != nil {
		l.t.Logf("the commit waits for the next poll: %v", err)
	}
	return l.Repo.Head()
}

// WaitRolledOut waits until the GitSource says that a commit is on the nodes. With -v it logs the progress.
func (l *Lab) WaitRolledOut(commit string) {
	l.t.Helper()
	logged := ""
	waitFor(l, SourceName, new(v1alpha1.GitSource), func(s *v1alpha1.GitSource) error {
		if rig.IsRolledOut(s, commit) {
			return nil
		}
		state := rig.Describe(s.Status.Conditions)
		if state != logged {
			logged = state
			l.t.Logf("%s waiting for %.7s: %s", time.Now().Format(time.TimeOnly), commit, state)
		}
		return fmt.Errorf("%.7s is not rolled out: %s", commit, state)
	})
}

// WaitSource waits until a condition of the GitSource has the status and contains text in its reason or message.
func (l *Lab) WaitSource(conditionType string, status metav1.ConditionStatus, text string) metav1.Condition {
	l.t.Helper()
	var found metav1.Condition
	waitFor(l, SourceName, new(v1alpha1.GitSource), func(s *v1alpha1.GitSource) error {
		c := meta.FindStatusCondition(s.Status.Conditions, conditionType)
		if c == nil || c.Status != status || !strings.Contains(c.Reason+": "+c.Message, text) {
			return fmt.Errorf("the GitSource has no %s=%s with %q: %s", conditionType, status, text, rig.Describe(s.Status.Conditions))
		}
		found = *c
		return nil
	})
	return found
}

// WaitReason waits until some node's ConfigApplied condition has the reason, such as
// v1alpha1.RolledBackReason. It returns that node and the condition's message.
func (l *Lab) WaitReason(reason string) (node *Node, message string) {
	l.t.Helper()
	l.Eventually(func() error {
		var list v1alpha1.NodeConfigList
		if err := l.Client.List(l.ctx, &list); err != nil {
			return err
		}
		for _, nc := range list.Items {
			if c := meta.FindStatusCondition(nc.Status.Conditions, v1alpha1.ConfigAppliedCondition); c != nil && c.Reason == reason {
				node, message = l.Node(nc.Name), c.Message
				return nil
			}
		}
		return fmt.Errorf("no NodeConfig has the reason %s", reason)
	})
	return node, message
}

// NodeConfig returns the node's NodeConfig, waiting for the API server to answer with one.
func (n *Node) NodeConfig() *v1alpha1.NodeConfig {
	n.lab.t.Helper()
	return waitFor(n.lab, n.Name, new(v1alpha1.NodeConfig), func(*v1alpha1.NodeConfig) error { return nil })
}

func waitFor[Object client.Object](l *Lab, name string, object Object, check func(Object) error) Object {
	l.t.Helper()
	const pause = 40 * time.Millisecond // a benchmark's clock runs until the next look
	l.check(rig.Until(l.ctx, pause, cluster.Patience, func(ctx context.Context) error {
		if err := l.Client.Get(ctx, client.ObjectKey{Name: name}, object); err != nil {
			return err
		}
		return check(object)
	}))
	return object
}

// resetFleet rolls out the tree of the first commit. It builds on the controller's anchor,
// and so drops whatever a scenario pushed that was refused.
func (l *Lab) resetFleet() {
	l.t.Helper()
	remote := l.cluster.Path(cluster.FleetRemote)
	var anchor string
	waitFor(l, SourceName, new(v1alpha1.GitSource), func(s *v1alpha1.GitSource) error {
		var found bool
		if _, anchor, found = strings.Cut(s.Status.LastVerifiedRevision, "sha1:"); !found {
			return fmt.Errorf("no commit is verified yet: %s", rig.Describe(s.Status.Conditions))
		}
		return nil
	})
	l.Repo.Git("fetch", "-q", remote, "main", anchor)
	base := anchor
	// The controller may be about to move its anchor, so keep the signed commits above it.
	for commit := range strings.FieldsSeq(l.Repo.Git("rev-list", "--reverse", "--first-parent", "--ancestry-path", anchor+"..FETCH_HEAD")) {
		if l.Repo.Command("-c", "gpg.ssh.allowedSignersFile="+l.cluster.Path(cluster.AllowedSigners), "verify-commit", commit).Run() != nil {
			break
		}
		base = commit
	}
	l.Repo.Git("reset", "-q", "--hard", base)
	l.Repo.Git("clean", "-q", "-fdx")
	l.Repo.Git("read-tree", "-u", "--reset", l.Repo.Git("rev-list", "--max-parents=0", "HEAD"))
	if l.Repo.Git("status", "--porcelain") != "" {
		l.Repo.Commit(l.Signer, "Return to the first state")
	}
	l.WaitRolledOut(l.Push())
}

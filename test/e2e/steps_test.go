package e2e

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// only, file and kernelArg are parts of an item's spec.
func only(node string) string { return "selector: kubernetes.io/hostname=" + node + ", " }

func file(name, content string) string {
	return "files: [{path: /etc/" + name + ", content: " + content + "}]"
}

func kernelArg(value string) string { return "kernelargs: [hugepages=" + value + "]" }

// regroup rolls out a commit that changes only a group.
func (f *fleet) regroup(name, spec string) {
	f.Helper()
	f.group(name, spec)
	f.rollOut()
}

// apply pushes the work tree, and waits until its objects are in the cluster.
func (f *fleet) apply() string {
	f.Helper()
	commit := f.push()
	f.await(ready, "Applied", commit[:7])
	return commit
}

func (f *fleet) revertCommit(commit string) {
	f.repo.As(f.ana).Git("revert", "--no-edit", commit)
	f.publish()
}

func (f *fleet) label(node, labels string) {
	f.Helper()
	f.patch(f.admin, &corev1.Node{ObjectMeta: named(node)}, `{"metadata":{"labels":{%s}}}`, labels)
}

func (f *fleet) cordon(node string, cordoned bool) {
	f.Helper()
	f.patch(f.admin, &corev1.Node{ObjectMeta: named(node)}, `{"spec":{"unschedulable":%t}}`, cordoned)
}

// deleteNode ends a scripted node's agent, and deletes its Node and its pods.
func (f *fleet) deleteNode(name string) {
	f.Helper()
	f.agents[name].stop()
	f.must(f.admin.Delete(f.Context(), &corev1.Node{ObjectMeta: named(name)}))
	f.must(f.admin.DeleteAllOf(f.Context(), &corev1.Pod{}, client.InNamespace(namespace), client.MatchingFields{"spec.nodeName": name}, client.GracePeriodSeconds(0)))
}

// nextTurn waits for the first turn since mark, and returns its node.
func (f *fleet) nextTurn(mark int) string {
	f.Helper()
	f.eventually("a turn is given", func() bool { return f.turns.mark() > mark })
	return f.turns.since(mark)[0].node
}

// wantNoMoreTurns checks that these nodes, in this order, get the only turns since mark.
func (f *fleet) wantNoMoreTurns(mark int, want ...string) {
	f.Helper()
	f.idle()
	f.wantTurns(mark, want...)
}

// wantMOTDOnSome checks that so many of the nodes come to have a motd, and no more. It returns them.
func (f *fleet) wantMOTDOnSome(want string, count int, names ...string) []string {
	f.Helper()
	having := func() []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return f.motdOf(name) != want })
	}
	f.eventually("enough nodes have the motd "+want, func() bool { return len(having()) >= count })
	f.idle()
	got := having()
	if len(got) != count {
		f.Fatalf("%v have the motd %q, want %d nodes", got, want, count)
	}
	return got
}

func (f *fleet) rolledOutCondition() *metav1.Condition {
	return cmp.Or(meta.FindStatusCondition(f.source().Status.Conditions, rolledOut), &metav1.Condition{})
}

// wantNoFailure checks, once the controller has had time to find one, that no group counts a failed node.
func (f *fleet) wantNoFailure() {
	f.Helper()
	f.idle()
	if c := f.rolledOutCondition(); c.Reason == "Halted" || c.Reason == "Failed" {
		f.Fatalf("the rollout says %s: %s", c.Reason, c.Message)
	}
	var groups v1alpha1.ApplyGroupList
	f.must(f.admin.List(f.Context(), &groups))
	for _, g := range groups.Items {
		if g.Status.Failed > 0 {
			f.Fatalf("%s counts %d failed nodes", g.Name, g.Status.Failed)
		}
	}
}

// wantGoodSet checks which commit last rolled out, and is kept for joining nodes. With "", none has.
func (f *fleet) wantGoodSet(commit string) {
	f.Helper()
	status, kept := f.source().Status, ""
	if len(status.RolledOutSets) > 0 {
		kept = status.RolledOutSets[0].Revision
	}
	for _, revision := range []string{status.LastRolledOutRevision, kept} {
		if got := strings.TrimPrefix(revision, "main@sha1:"); got != commit {
			f.Errorf("the good set is that of %q, want %q", got, commit)
		}
	}
}

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// A team has a GitSource and an overlay of its name, with one item and at most the group "workers".
type team struct {
	name, prefix string
	// workers is the group's spec, and "" for no group.
	workers string
	// selector is that of the item, which writes the file of the team's name.
	selector string
}

// writeTeam writes the overlay, and under "released" the objects that the release rendered from it.
func (f *fleet) writeTeam(t team, content string) {
	objects := func(prefix string) string {
		text := manifest("NodeConfigItem", prefix+t.name, "selector: '"+t.selector+"', "+file(t.name, content))
		if t.workers != "" {
			text += "---\n" + manifest("ApplyGroup", prefix+"workers", t.workers)
		}
		return text
	}
	f.repo.Write(t.name+"/objects.yaml", objects(""))
	f.repo.Write(t.name+"/kustomization.yaml", "resources: [objects.yaml]\nnamePrefix: '"+t.prefix+"'")
	f.repo.Write("released/"+t.name+"/objects.yaml", objects(t.prefix))
}

func (f *fleet) pushForTeams() string {
	commit := f.repo.Commit(f.ana, "change")
	f.repo.Push(f.remote)
	return commit
}

func (f *fleet) awaitTeams(commit string, teams ...team) {
	f.Helper()
	for _, t := range teams {
		f.eventually(t.name+" has rolled out "+commit, func() bool {
			status := get[v1alpha1.GitSource](f, t.name).Status
			return status.LastRolledOutRevision == "main@sha1:"+commit && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.RolledOutCondition)
		})
	}
}

// upgradeTeams has the release put the second of two commits on w1, and then starts today's controller.
// Every source must stay applied, and w1 as it is.
func upgradeTeams(t *testing.T, teams ...team) (f *fleet, second string) {
	f = newFleetWithNoController(t)
	for _, content := range []string{"one", "two"} {
		for _, team := range teams {
			f.writeTeam(team, content)
		}
		second = f.pushForTeams()
	}
	patchStatus := func(source, status string) {
		patch := client.RawPatch("application/merge-patch+json", []byte(`{"status":`+status+`}`))
		f.must(f.insider.Status().Patch(f.Context(), &v1alpha1.GitSource{ObjectMeta: named(source)}, patch))
	}
	for _, team := range teams {
		if releaseProgram != "" {
			f.addSource(team.name, team.name)
			continue
		}
		f.addSource(team.name, "released/"+team.name)
		patchStatus(team.name, `{"lastAppliedRevision":"main@sha1:`+second+`"}`)
	}
	f.startRelease()
	f.awaitTeams(second, teams...)
	f.addScripted("w1")
	f.awaitTeamFiles("two", teams...)
	f.idle()

	f.controller.Kill()
	for _, team := range teams {
		f.patch(f.admin, &v1alpha1.GitSource{ObjectMeta: named(team.name)}, `{"spec":{"path":%q}}`, team.name)
		patchStatus(team.name, `{"baseline":null,"conditions":null}`)
	}
	mark := f.turns.mark()
	f.controller = f.startController()
	for _, team := range teams {
		f.eventually(team.name+" has polled", func() bool {
			c := meta.FindStatusCondition(get[v1alpha1.GitSource](f, team.name).Status.Conditions, ready)
			if c != nil && c.Reason != "Applied" {
				t.Fatalf("%s is %s: %s", team.name, c.Reason, c.Message)
			}
			return c != nil
		})
	}
	f.wantNoMoreTurns(mark)
	return f, second
}

func (f *fleet) awaitTeamFiles(content string, teams ...team) {
	f.Helper()
	for _, t := range teams {
		f.eventually(fmt.Sprintf("w1 has %s of %s", content, t.name), func() bool {
			revision := get[v1alpha1.NodeConfig](f, "w1").Status.Revision
			return revision != "" && slices.ContainsFunc(get[v1alpha1.NodeConfigRevision](f, revision).Spec.Files, func(file v1alpha1.FileState) bool {
				return file.Path == "/etc/"+t.name && string(file.Content) == content
			})
		})
	}
}

func (f *fleet) awaitGroupOf(node, group string) {
	f.Helper()
	f.eventually(node+" is in "+group, func() bool { return get[v1alpha1.NodeConfig](f, node).Spec.ApplyGroup == group })
}

func TestAPrefixedGroupKeepsItsNameWhileAnotherSourceIsInTheWay(t *testing.T) {
	const pace = "soak: '0'"
	a := team{name: "a", prefix: "a-", workers: pace}
	for name, c := range map[string]struct {
		b, mended team
		edit      string
	}{
		"with a prefixed group": {
			b:      team{name: "b", prefix: "b-", workers: pace},
			mended: team{name: "b", prefix: "b-"},
			edit:   "GitSource b has b-workers, which takes every worker",
		},
		"with the plain group": {
			b:      team{name: "b", workers: pace},
			mended: team{name: "b"},
			edit:   "GitSource b has it too; keep the group in one source",
		},
		"with a selector for the prefixed name": {
			b:      team{name: "b", selector: "nodeseal.io/applygroup=a-workers"},
			mended: team{name: "b", selector: "nodeseal.io/applygroup in (a-workers,workers)"},
			edit:   "NodeConfigItem/b of GitSource b selects it by this name",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, second := upgradeTeams(t, a, c.b)
			f.awaitOn("a", ready, "Applied", "only commits that go back pass", c.edit)
			f.awaitGroupOf("w1", "a-workers")

			f.writeTeam(a, "three")
			f.awaitOn("a", ready, "InvalidConfiguration", f.pushForTeams()[:7], c.edit)
			f.repo.Git("revert", "--no-commit", "HEAD", second)
			f.awaitTeams(f.pushForTeams(), a, c.b)
			f.awaitTeamFiles("one", a, c.b)

			// The edit is in the other source, so a's own files do not change.
			mark := f.turns.mark()
			f.writeTeam(c.mended, "one")
			f.awaitTeams(f.pushForTeams(), a, c.b)
			f.awaitGroupOf("w1", "workers")
			f.wantNoMoreTurns(mark)
			f.writeTeam(a, "four")
			f.pushForTeams()
			f.awaitTeamFiles("four", a)
		})
	}
}

func TestOfTwoPrefixedGroupsWithSelectorsOneBecomesTheBuiltInGroup(t *testing.T) {
	a := team{name: "a", prefix: "a-", workers: "soak: '0', selector: kubernetes.io/hostname=w1"}
	b := team{name: "b", prefix: "b-", workers: "soak: '0', selector: kubernetes.io/hostname=w2"}
	f, second := upgradeTeams(t, a, b)
	owner := get[v1alpha1.ApplyGroup](f, "workers").Labels[v1alpha1.SourceLabel]
	other := map[string]string{"a": "b", "b": "a"}[owner]
	f.awaitOn(other, ready, "Applied", "GitSource "+owner+" has it too")

	f.repo.Git("revert", "--no-commit", second)
	f.awaitTeams(f.pushForTeams(), a, b)
	f.awaitTeamFiles("one", a, b)
}

func TestTheEditThatLeftAGroupToOneSourceCanBeReverted(t *testing.T) {
	a := team{name: "a", prefix: "a-", workers: "soak: '0'"}
	b := team{name: "b", prefix: "b-", workers: "soak: '0'"}
	f, _ := upgradeTeams(t, a, b)
	f.writeTeam(team{name: "b", prefix: "b-"}, "three")
	f.pushForTeams()
	f.awaitTeamFiles("three", b)
	f.awaitGroupOf("w1", "workers")

	f.repo.Git("revert", "--no-commit", "HEAD")
	f.awaitTeams(f.pushForTeams(), a, b)
	f.awaitTeamFiles("two", a, b)
	f.awaitOn("b", ready, "Applied", "GitSource a has it too")
}

package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

// The files in testdata are what the first release stored as it rolled out these commits, one object
// a line. They are never edited. In them the first commit is 111..., the second 222..., and so on.
var releaseCommits = []func(f *fleet){
	func(f *fleet) {
		for _, name := range []string{"drain", "turn", "soak", "fail"} {
			f.group(name, "selector: 'kubernetes.io/hostname in ("+name+"1,"+name+"2)', soak: '0', maxFailures: 1")
		}
		f.motd("one")
	},
	func(f *fleet) { f.motd("two") },
	func(f *fleet) {
		f.group("soak", "selector: 'kubernetes.io/hostname in (soak1,soak2)', soak: 1h")
		f.item("boot", "selector: nodeseal.io/applygroup=drain, "+needsReboot)
		f.motd("three")
	},
}

var releaseNodes = []string{"cp1", "drain1", "drain2", "fail1", "soak1", "soak2", "turn1", "turn2", "w1"}

// storedByRelease returns a fleet with a file's objects, after so many commits. Nothing runs yet.
func storedByRelease(t *testing.T, path string, commits int) *fleet {
	f := newFleetWithNoController(t)
	f.repo.Remove("fleet/nothing.yaml")
	data, err := os.ReadFile(path)
	f.must(err)
	stored := strings.ReplaceAll(string(data), "http://git.invalid/fleet.git", f.remote.URL)
	for i, write := range releaseCommits[:commits] {
		write(f)
		commit, digit := f.repo.Commit(f.ana, "change"), string(rune('1'+i))
		stored = strings.NewReplacer(strings.Repeat(digit, 40), commit, strings.Repeat(digit, 7), commit[:7]).Replace(stored)
	}
	f.repo.Push(f.remote)
	stored, end := f.startingNow(stored)
	uids := map[types.UID]types.UID{}
	for line := range strings.Lines(stored) {
		f.store(line, uids)
	}
	for _, name := range releaseNodes {
		f.newScripted(name, f.addAgentPod(name)).Change(func(h *agenttest.Host) { *h = f.hostBehind(name) })
	}
	f.eventually("the last stored time has come", func() bool { return time.Now().After(end) })
	return f
}

// timestamp matches the start of a field that holds a time, and no time inside a message.
var timestamp = regexp.MustCompile(`"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)

// startingNow moves all times in a text so that the first is now, since no Node can be made with an
// earlier one. It also returns when the last is over.
func (f *fleet) startingNow(text string) (moved string, end time.Time) {
	const layout = `"2006-01-02T15:04:05`
	parse := func(stamp string) time.Time {
		at, err := time.Parse(layout, stamp)
		f.must(err)
		return at
	}
	all := timestamp.FindAllString(text, -1)
	shift := time.Since(parse(slices.Min(all))).Truncate(time.Second)
	moved = timestamp.ReplaceAllStringFunc(text, func(stamp string) string { return parse(stamp).Add(shift).Format(layout) })
	return moved, parse(slices.Max(all)).Add(shift + time.Second)
}

// store creates an object with its status, and fails if the API server would drop any field of it.
// uids maps the stored UIDs of earlier objects to their new ones.
func (f *fleet) store(line string, uids map[types.UID]types.UID) {
	obj := new(unstructured.Unstructured)
	f.must(json.Unmarshal([]byte(line), obj))
	uid, status, owners := obj.GetUID(), obj.Object["status"], obj.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = uids[owners[i].UID]
	}
	obj.SetOwnerReferences(owners)
	writer := f.insider
	if slices.Contains([]string{"Node", "GitSource"}, obj.GetKind()) {
		writer = f.admin
	}
	strict := client.FieldValidation(metav1.FieldValidationStrict)
	f.must(writer.Create(f.Context(), obj, strict))
	uids[uid] = obj.GetUID()
	if status == nil {
		return
	}
	switch obj.GetKind() {
	case "NodeConfig":
		obj.Object["status"] = status
		f.must(f.clientAsAgentOf(obj.GetName()).Status().Update(f.Context(), obj, strict))
		return
	case "GitSource":
		writer = f.insider
	}
	patch, err := json.Marshal(map[string]any{"status": status})
	f.must(err)
	f.must(writer.Status().Patch(f.Context(), obj, client.RawPatch(types.MergePatchType, patch), strict))
}

func (f *fleet) clientAsAgentOf(node string) client.WithWatch {
	config := *f.cluster.Config
	config.Impersonate.UserName = "system:serviceaccount:" + namespace + ":nodeseal-agent"
	config.Impersonate.Extra = map[string][]string{"authentication.kubernetes.io/node-name": {node}}
	return f.clientFor(&config)
}

// hostBehind returns the host that a node's stored status tells of.
func (f *fleet) hostBehind(name string) agenttest.Host {
	nc := get[v1alpha1.NodeConfig](f, name)
	status := nc.Status
	last := &transaction.Result{ID: decide.TurnID(nc, status.Turn), Revision: status.Revision, Outcome: transaction.Committed}
	if status.FailedRevision != "" {
		last.Revision, last.Outcome = status.FailedRevision, transaction.RolledBack
	} else if status.Needs != v1alpha1.NoDisruption {
		last.Revision, last.Outcome, last.Needs = nc.Spec.Revision, transaction.NeedsMore, status.Needs
	}
	return agenttest.Host{Journal: transaction.Status{
		Applied: transaction.Applied{Revision: status.Revision, Commit: status.Commit, At: status.AppliedAt.Time},
		State:   get[v1alpha1.NodeConfigRevision](f, status.Revision).Spec,
		Last:    last,
	}}
}

// upgrade starts today's programs, and a new log of turns.
func (f *fleet) upgrade() {
	f.turns = watchTurns(f)
	f.controller = f.startController()
	for _, agent := range f.agents {
		agent.start()
	}
	f.idle()
}

func TestAnUpgradeOfAFleetThatIsDoneGivesNoTurn(t *testing.T) {
	f := storedByRelease(t, "testdata/release-done.jsonl", 2)
	f.upgrade()
	f.awaitRollout(f.repo.Head())
	f.wantNoMoreTurns(0)

	// The last commit from before the upgrade can still be reverted past a dead control plane.
	f.agents["cp1"].die()
	f.revert()
	f.awaitMOTD("one", releaseNodes[1:]...)
}

func TestAnUpgradeInMidRolloutGivesNoTurnAndLosesNone(t *testing.T) {
	f := storedByRelease(t, "testdata/release-midway.jsonl", 3)
	budget := f.protect(f.addPod("db", "drain1"))
	f.setStuck(true, "turn1")
	f.upgrade()
	for group, want := range map[string][]string{"drain": {"DrainBlocked", "drain1"}, "turn": {"Updating", "turn1"}, "soak": {"Soaking", "soak1"}} {
		f.eventually(group+" is "+want[0], func() bool {
			return says(get[v1alpha1.ApplyGroup](f, group).Status.Conditions, ready, want[0], want[1])
		})
	}
	f.wantNoMoreTurns(0)
	f.wantCordoned(true, "drain1")
	if failed := get[v1alpha1.ApplyGroup](f, "fail").Status.Failed; failed != 1 {
		t.Errorf("%d nodes count as failed, want fail1", failed)
	}

	// Each goes on from where it was.
	f.setStuck(false, "turn1")
	f.awaitMOTD("three", "turn1", "turn2")
	f.must(f.admin.Delete(t.Context(), budget))
	f.awaitMOTD("three", "drain1", "drain2")
	f.awaitCordon("drain1", false)
	f.wantMOTD("two", "fail1", "soak2")
	f.lever("retry", "fail1")
	f.awaitMOTD("three", "fail1")
	f.regroup("soak", "selector: 'kubernetes.io/hostname in (soak1,soak2)', soak: '0'")
	f.wantTurns(0, "turn2", "drain1", "drain2", "drain2", "fail1", "soak2")
	f.wantReboots(f.agents, map[string]int{"drain1": 1, "drain2": 1})
}

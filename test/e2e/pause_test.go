package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// groupPausedInGit writes a group with a value for the annotation nodeseal.io/paused.
func (f *fleet) groupPausedInGit(name, value, spec string) {
	metadata := fmt.Sprintf("{name: %s, annotations: {nodeseal.io/paused: %q}}", name, value)
	f.repo.Write("fleet/"+name+".yaml", strings.Replace(manifest("ApplyGroup", name, spec), "{name: "+name+"}", metadata, 1))
}

// replaceGroup has other groups, given as pairs of name and spec, take the place of one in the work tree.
func (f *fleet) replaceGroup(old string, others ...string) {
	f.repo.Remove("fleet/" + old + ".yaml")
	for i := 0; i < len(others); i += 2 {
		f.group(others[i], others[i+1])
	}
}

// awaitMove waits until nodes have been told of a group, and another one is gone.
func (f *fleet) awaitMove(gone, group string, nodes ...string) {
	f.Helper()
	for _, name := range nodes {
		f.eventually(name+" is in "+group, func() bool { return get[v1alpha1.NodeConfig](f, name).Spec.ApplyGroup == group })
	}
	if gone != "" {
		f.eventually(gone+" is deleted", func() bool { return get[v1alpha1.ApplyGroup](f, gone).Name == "" })
	}
}

// onCallFlag returns the flag for a kubeconfig with no more rights than the role nodeseal-operator gives.
func (f *fleet) onCallFlag() string {
	f.kubectl("", "create", "serviceaccount", "on-call")
	// No controller manager runs here to aggregate nodeseal-operator, so its parts are bound.
	for _, role := range []string{"nodeseal-viewer", "nodeseal-levers"} {
		f.kubectl("", "create", "clusterrolebinding", "on-call-"+role, "--clusterrole", role, "--serviceaccount", "default:on-call")
	}
	token, err := f.cluster.Token(f.Context(), "default", "on-call")
	f.must(err)
	operator, noChange := f.clientAs(token), client.RawPatch(types.MergePatchType, []byte("{}"))
	f.eventually("the bindings are in force", func() bool {
		return operator.List(f.Context(), &v1alpha1.ApplyGroupList{}) == nil &&
			operator.Patch(f.Context(), &v1alpha1.ApplyGroup{ObjectMeta: named("workers")}, noChange, client.DryRunAll) == nil
	})
	kubeconfig, err := f.cluster.WriteKubeconfig(token)
	f.must(err)
	return " --kubeconfig " + kubeconfig
}

func TestAPauseByCommandHoldsWhateverGitSays(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1")
	f.groupPausedInGit("workers", "false", "soak: '0'")
	f.motd("one")
	f.rollOut()
	onCall, mark := f.onCallFlag(), f.turns.mark()

	f.exits(0, "pause"+onCall, "workers paused")
	f.exits(0, "resume control-plane"+onCall)
	f.motd("two")
	for _, value := range []string{"false", "true", "false"} {
		f.groupPausedInGit("workers", value, "soak: '0'")
		f.apply()
		f.await(rolledOut, "Paused", "nodeseal resume workers")
		f.wantNoMoreTurns(mark)
	}
	f.groupPausedInGit("workers", "true", "soak: '0'")
	f.apply()

	// Nor does resume undo what Git says.
	f.exits(0, "resume"+onCall, "workers stays paused in Git")
	f.await(rolledOut, "Paused", "workers is paused in Git")
	f.wantNoMoreTurns(mark)
	f.group("workers", "soak: '0'")
	f.rollOut()
	f.wantTurns(mark, "w1")
}

func TestPausesThatTheReleaseStoredKeepTheirMeaning(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1")
	f.group("gpu", "selector: pool=gpu, order: 200")
	f.motd("one")
	f.rollOut()
	mark := f.turns.mark()
	f.controller.Kill()

	// The release's command and its sync wrote the same annotation, each under its own field manager.
	f.kubectl("", "annotate", "applygroup", "workers", "nodeseal.io/paused=true")
	synced := fmt.Sprintf(`{"apiVersion":"nodeseal.io/v1alpha1","kind":"ApplyGroup","spec":{"selector":"pool=gpu","order":200},
		"metadata":{"name":"gpu","labels":{%q:"fleet"},"annotations":{%q:"true"}}}`, v1alpha1.SourceLabel, v1alpha1.PausedAnnotation)
	f.kubectl(synced, "apply", "--server-side", "--field-manager=nodeseal-sync", "--as=system:serviceaccount:"+namespace+":nodeseal-controller", "-f", "-")
	f.groupPausedInGit("workers", "false", "soak: '0'")
	f.motd("two")
	commit := f.push()
	f.controller = f.startController()

	f.await(ready, "Applied", commit[:7])
	f.await(rolledOut, "Paused", "nodeseal resume workers")
	f.wantNoMoreTurns(mark)
	if gpu := get[v1alpha1.ApplyGroup](f, "gpu"); gpu.Paused() {
		t.Errorf("Git no longer pauses gpu, but it has %v", gpu.Annotations)
	}
	f.lever("resume", "workers")
	f.awaitRollout(commit)
}

func TestAPauseFollowsItsNodesThroughRenamesSplitsAndMerges(t *testing.T) {
	f := newFleet(t)
	f.addScripted("w1", "w2")
	const both = "soak: '0', selector: 'kubernetes.io/hostname in (w1,w2)'"
	f.group("gpu", both)
	f.motd("one")
	f.rollOut()
	mark := f.turns.mark()
	stays := func(group string) {
		t.Helper()
		f.await(rolledOut, "Paused", "nodeseal resume "+group)
		f.wantNoMoreTurns(mark)
	}

	// No controller sees the pause before the commit.
	f.controller.Kill()
	f.lever("pause", "gpu")
	f.motd("two")
	f.replaceGroup("gpu", "renamed", both)
	f.exits(0, "plan", "renamed takes nodes of gpu, which is paused")
	f.push()
	f.controller = f.startController()
	f.awaitMove("gpu", "renamed", "w1", "w2")
	stays("renamed")

	f.group("split", only("w1")+"soak: '0', order: 50")
	f.push()
	f.awaitMove("", "split", "w1")
	stays("split")

	f.replaceGroup("split")
	f.replaceGroup("renamed")
	commit := f.push()
	f.awaitMove("split", "workers", "w1")
	f.awaitMove("renamed", "workers", "w2")
	f.restartController()
	stays("workers")

	f.exits(1, "resume gpu", "there is no ApplyGroup gpu")
	f.lever("resume", "workers")
	f.awaitRollout(commit)
	f.wantTurns(mark, "w1", "w2")
}

func TestAHaltOutlastsTheRenameOfItsGroup(t *testing.T) {
	for name, c := range map[string]struct {
		fail func(f *fleet)
		says string
	}{
		"by a node that went down in its soak and came back": {says: "w1 failed in", fail: func(f *fleet) {
			f.await(rolledOut, "Soaking", "w1 soaks")
			f.agents["w1"].die()
			f.await(rolledOut, "Halted")
			f.agents["w1"].revive()
		}},
		"by nodes that vanished": {says: "w1, w2 vanished from", fail: func(f *fleet) {
			for _, node := range []string{"w1", "w2"} {
				f.await(rolledOut, "Soaking", node+" soaks")
				f.deleteNode(node)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.addScripted("w1", "w2", "w3")
			const members = "selector: 'kubernetes.io/hostname in (w1,w2,w3)', soak: "
			motdFor := func(group, text string) {
				f.item("motd", "selector: nodeseal.io/applygroup="+group+", "+file("motd", text))
			}
			f.group("gpu", members+"'0'")
			motdFor("gpu", "one")
			f.rollOut()
			f.group("gpu", members+"1h")
			motdFor("gpu", "two")
			f.push()
			c.fail(f)
			f.await(rolledOut, "Halted", c.says+" gpu")
			mark := f.turns.mark()

			f.replaceGroup("gpu", "renamed", members+"'0'")
			motdFor("renamed", "two")
			commit := f.push()
			f.awaitMove("gpu", "renamed", "w3")
			f.await(rolledOut, "Halted", c.says+" renamed")
			f.wantNoMoreTurns(mark)
			f.lever("retry")
			f.awaitRollout(commit)
		})
	}
}

func TestAHotfixBehindARebootIsToldBothWaysOut(t *testing.T) {
	f := newFleet(t)
	agents := f.addScripted("w1", "w2", "w3")
	closed := "soak: '0', " + window(6*time.Hour)
	f.group("workers", closed)
	f.group("late", only("w3")+"order: 200, "+closed)
	f.motd("one")
	f.rollOut()
	onCall := f.onCallFlag()
	waysOut := []string{"next window of workers opens", "revert the change that needs the reboot", "nodeseal open workers --for 2h"}
	waitBehindAReboot := func(hotfix string) {
		t.Helper()
		f.item("boot", needsReboot)
		f.apply()
		f.await(rolledOut, "OutsideWindow")
		f.motd(hotfix)
		f.exits(0, "plan"+onCall, append(waysOut, "this change waits until 20", "behind a reboot of 2 nodes for file /etc/boot.conf")...)
		commit := f.push()
		for _, node := range []string{"w1", "w2"} {
			f.eventually(node+" has asked again", func() bool {
				nc := get[v1alpha1.NodeConfig](f, node)
				return strings.Contains(nc.Spec.Commit, commit[:7]) && nc.Status.Turn == nc.Spec.Turn
			})
		}
		f.await(rolledOut, "OutsideWindow")
		f.exits(0, "status"+onCall, append(waysOut, "w1 needs a reboot for /etc/boot.conf")...)
		for name, agent := range agents {
			if agent.Host().File("/etc/motd") == hotfix {
				t.Errorf("%s has the hotfix before the window", name)
			}
		}
	}

	waitBehindAReboot("two")
	f.repo.Remove("fleet/boot.yaml")
	if out := f.exits(0, "plan", "still waiting for a window on 3 nodes"); strings.Contains(out, "this change waits") {
		t.Error("the plan of the revert says that it waits behind what it reverts")
	}
	f.rollOut()
	f.wantReboots(agents, nil)

	waitBehindAReboot("three")
	f.exits(2, "open workers", "--for")
	f.exits(1, "open nowhere --for 2h", "there is no ApplyGroup nowhere")
	f.exits(0, "open workers --for 2h"+onCall, "workers is open until 20", "2 nodes will drain and reboot")
	f.await(rolledOut, "OutsideWindow", "nodeseal open late")
	f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1})
	f.exits(0, "status", "(open until 20")
	f.exits(0, "open workers --for 1s", "0 nodes will")
	f.eventually("the window has closed", func() bool {
		_, annotated := get[v1alpha1.ApplyGroup](f, "workers").OpenUntil()
		return !annotated
	})

	// An open window outlasts a restart and a rename.
	f.lever("pause", "late")
	f.exits(0, "open late --for 2h", "1 node will drain and reboot", "nothing starts while late is paused")
	f.restartController()
	f.replaceGroup("late", "renamed", only("w3")+"order: 200, "+closed)
	commit := f.push()
	f.awaitMove("late", "renamed", "w3")
	f.lever("resume")
	f.awaitRollout(commit)
	f.wantReboots(agents, map[string]int{"w1": 1, "w2": 1, "w3": 1})
}

//go:build linux

package vm

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/schedule"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
	"github.com/nodeseal/nodeseal/test/internal/rig"
)

const (
	namespace  = "nodeseal-system"
	sourceName = "lab"

	firstCommit = `{apiVersion: nodeseal.io/v1alpha1, kind: ApplyGroup, metadata: {name: workers}, spec: {canary: 0, soak: 0s}}
---
{apiVersion: nodeseal.io/v1alpha1, kind: NodeConfigItem, metadata: {name: nothing}, spec: {}}
`
	sourceTemplate = `{metadata: {name: ` + sourceName + `},
  spec: {url: %q, ref: {branch: main}, verify: {secretRef: {name: signers}}}}`

	// accountTemplate is what admission adds to a pod, in a cluster that has a controller manager.
	accountTemplate = `{name: account, projected: {sources: [
  {serviceAccountToken: {path: token, expirationSeconds: 86400}}, {configMap: {name: kube-root-ca.crt}}]}}`
)

// Files maps paths in the fleet repository to their content. Empty content deletes the file.
type Files = rig.Files

// A Fleet is a node that runs the agent, and in the hub the controller and the Git server that it follows.
type Fleet struct {
	*Node

	repo   *gittest.Repo
	remote *gittest.Remote
	signer *gittest.Signer
}

// StartFleet returns when the first commit, which has no settings and turns canary and soak off, is rolled out.
func StartFleet(t *testing.T) *Fleet {
	t.Helper()
	f := &Fleet{
		Node: join(StartHost(t)),
		repo: gittest.NewRepo(t), remote: gittest.NewRemote(t), signer: gittest.NewSSHSigner(t, "lab"),
	}
	f.Kubectl("wait", "--for=condition=Established", "--timeout="+Patience.String(), "crd", "--all")
	f.startController()

	source := new(v1alpha1.GitSource)
	f.check(yaml.UnmarshalStrict(fmt.Appendf(nil, sourceTemplate, f.remote.URL), source))
	f.check(f.Client.Create(f.ctx, &corev1.Secret{ObjectMeta: named("signers"), Data: gittest.Keys(f.signer)}))
	f.check(f.Client.Create(f.ctx, source))
	first := f.Commit("Roll out with no soak", Files{"first.yaml": firstCommit})
	f.WaitReady()
	f.startAgent()
	f.WaitRolledOut(first)
	return f
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace, Name: name} }

func (f *Fleet) startController() {
	f.t.Helper()
	token, err := f.cluster.Token(f.ctx, namespace, "nodeseal-controller")
	f.check(err)
	kubeconfig, err := f.cluster.WriteKubeconfig(token)
	f.check(err)
	cmd := exec.Command(os.Getenv(programVariable), "controller", "--kubeconfig", kubeconfig, "--metrics-addr=0", "--health-addr=0")
	controller, err := sandbox.StartProcess(cmd, f.machine.path("controller.log"))
	f.check(err)
	f.t.Cleanup(func() {
		if f.t.Failed() {
			objects, _ := f.kubectl("get", "nodes,pods,gits,ag,nc,events", "--all-namespaces", "--output=wide") // it shows what it can
			f.t.Logf("the cluster\n%s\nthe controller\n%s", objects, controller.Tail(30))
		}
		controller.Kill()
	})
}

// startAgent makes the pod of the shipped DaemonSet, and waits until it is ready.
// The program comes from the guest's disk, since unpacking an image of it is slow under emulation.
func (f *Fleet) startAgent() {
	f.t.Helper()
	set := new(appsv1.DaemonSet)
	f.check(f.Client.Get(f.ctx, client.ObjectKey{Namespace: namespace, Name: "nodeseal-agent"}, set))
	pod := &corev1.Pod{ObjectMeta: named(set.Name), Spec: set.Spec.Template.Spec}
	pod.Labels = set.Spec.Template.Labels
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	pod.Spec.NodeName = NodeName

	var account corev1.Volume
	f.check(yaml.UnmarshalStrict([]byte(accountTemplate), &account))
	program := corev1.Volume{Name: "program"}
	program.HostPath = &corev1.HostPathVolumeSource{Path: Program}
	pod.Spec.Volumes = append(pod.Spec.Volumes, account, program)
	agent := &pod.Spec.Containers[0]
	agent.Image, agent.Command = BusyboxImage, []string{"/nodeseal"}
	agent.VolumeMounts = append(agent.VolumeMounts,
		corev1.VolumeMount{Name: account.Name, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"},
		corev1.VolumeMount{Name: program.Name, MountPath: "/nodeseal"})

	authority := map[string]string{"ca.crt": string(f.cluster.Config.CAData)}
	f.check(f.Client.Create(f.ctx, &corev1.ConfigMap{ObjectMeta: named("kube-root-ca.crt"), Data: authority}))
	f.check(f.Client.Create(f.ctx, pod))
	f.Kubectl("wait", "--for=condition=Ready", "--timeout="+Patience.String(), "--namespace", namespace, "pod/"+pod.Name)
	f.Logf("the agent is ready")
}

// Commit changes files in a signed commit, pushes it, and returns its hash.
func (f *Fleet) Commit(message string, files Files) string {
	f.t.Helper()
	files.Commit(f.repo, f.signer, message)
	return f.push()
}

// Revert pushes a signed revert of a commit, and returns its hash.
func (f *Fleet) Revert(commit string) string {
	f.t.Helper()
	f.repo.As(f.signer).Git("revert", "--no-edit", commit)
	return f.push()
}

func (f *Fleet) push() string {
	f.t.Helper()
	f.repo.Push(f.remote)
	f.check(rig.AskToPoll(f.ctx, f.Client, sourceName))
	return f.repo.Head()
}

// RollOut is Commit followed by WaitRolledOut.
func (f *Fleet) RollOut(message string, files Files) string {
	f.t.Helper()
	commit := f.Commit(message, files)
	f.WaitRolledOut(commit)
	return commit
}

// WaitRolledOut waits until the GitSource says that a commit is on the node. It ends the test if the rollout halts.
func (f *Fleet) WaitRolledOut(commit string) {
	f.t.Helper()
	if !f.waitForEnd(commit) {
		f.t.Fatalf("%.7s has halted: %s", commit, f.ConfigApplied().Message)
	}
}

// WaitHalted waits until the rollout of a commit has halted, the node has ended its turn, and the Node is Ready.
// It returns the node's condition ConfigApplied, and ends the test if the commit is rolled out.
func (f *Fleet) WaitHalted(commit string) metav1.Condition {
	f.t.Helper()
	if f.waitForEnd(commit) {
		f.t.Fatalf("%.7s is rolled out", commit)
	}
	f.Eventually(func() error {
		if c := f.ConfigApplied(); c.Reason == v1alpha1.ApplyingReason {
			return fmt.Errorf("the node's turn goes on: %s", c.Message)
		}
		return nil
	})
	f.WaitReady()
	return f.ConfigApplied()
}

// waitForEnd waits until a commit is rolled out or halted, and logs the progress.
func (f *Fleet) waitForEnd(commit string) (rolledOut bool) {
	f.t.Helper()
	logged := ""
	f.Eventually(func() error {
		source := new(v1alpha1.GitSource)
		if err := f.Client.Get(f.ctx, client.ObjectKey{Name: sourceName}, source); err != nil {
			return err
		}
		if rolledOut = rig.IsRolledOut(source, commit); rolledOut {
			return nil
		}
		applied := f.ConfigApplied()
		state := fmt.Sprintf("%s; the node says %s: %s", rig.Describe(source.Status.Conditions), applied.Reason, applied.Message)
		if state != logged {
			logged = state
			f.Logf("%.7s: %s", commit, state)
		}
		if hasHalted(source, commit) {
			return nil
		}
		return fmt.Errorf("%.7s is under way: %s", commit, state)
	})
	return rolledOut
}

func hasHalted(source *v1alpha1.GitSource, commit string) bool {
	c := meta.FindStatusCondition(source.Status.Conditions, v1alpha1.RolledOutCondition)
	return c != nil && c.Reason == string(schedule.ReasonHalted) && strings.HasSuffix(source.Status.LastAppliedRevision, commit)
}

// NodeConfig returns the node's NodeConfig, which is empty until the controller has made it.
func (f *Fleet) NodeConfig() *v1alpha1.NodeConfig {
	f.t.Helper()
	nc := new(v1alpha1.NodeConfig)
	f.Eventually(func() error { return client.IgnoreNotFound(f.Client.Get(f.ctx, client.ObjectKey{Name: NodeName}, nc)) })
	return nc
}

// ConfigApplied returns the NodeConfig's condition of that name, or an empty one.
func (f *Fleet) ConfigApplied() metav1.Condition {
	f.t.Helper()
	if c := meta.FindStatusCondition(f.NodeConfig().Status.Conditions, v1alpha1.ConfigAppliedCondition); c != nil {
		return *c
	}
	return metav1.Condition{}
}

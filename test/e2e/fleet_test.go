package e2e

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

const (
	namespace = "nodeseal-system"
	// patience is how long anything may take on a busy machine.
	patience = 4 * time.Minute
)

// fleet is a cluster with Nodeseal installed, and a repository for the GitSource "fleet".
type fleet struct {
	*testing.T
	cluster *sandbox.Cluster
	admin   client.WithWatch
	// insider has the controller's rights, so it can make the edits that the policy would stop.
	insider client.WithWatch

	ana    *gittest.Signer
	repo   *gittest.Repo
	remote *gittest.Remote

	dir        string
	controller *sandbox.Process
	hosts      map[string]*host
	agents     map[string]*scripted
	turns      *turnLog
}

// newCluster installs Nodeseal's manifests and starts nothing.
func newCluster(t *testing.T) *fleet {
	t.Parallel()
	f := &fleet{T: t, dir: t.TempDir(), hosts: map[string]*host{}, agents: map[string]*scripted{}}
	crds, err := config.CRDs()
	f.must(err)
	f.cluster, err = sandbox.Start(t.Context(), sandbox.Options{CRDs: crds, Audit: true})
	f.must(err)
	t.Cleanup(f.cluster.Stop)
	f.admin = f.clientFor(f.cluster.Config)
	f.kubectl("", "apply", "--server-side", "-k", "../../config")
	f.insider = f.clientAs(f.token("nodeseal-controller"))
	f.eventually("the admission policy is in force", func() bool {
		return apierrors.IsForbidden(f.admin.Create(t.Context(), &v1alpha1.NodeConfigItem{ObjectMeta: named("probe")}, client.DryRunAll))
	})
	return f
}

// newFleet adds the controller, and a repository whose groups go one node at a time with no soak.
func newFleet(t *testing.T, controllerFlags ...string) *fleet {
	f := newFleetWithNoController(t)
	f.controller = f.startController(controllerFlags...)
	return f
}

func newFleetWithNoController(t *testing.T) *fleet {
	f := newCluster(t)
	f.ana, f.repo, f.remote = gittest.NewSSHSigner(t, "ana"), gittest.NewRepo(t), gittest.NewRemote(t)
	f.trustAna()
	f.group("control-plane", "soak: '0'")
	f.group("workers", "soak: '0'")
	f.item("nothing", "") // so that a commit may have no setting
	f.turns = watchTurns(f)
	t.Cleanup(func() {
		if t.Failed() && f.controller != nil {
			out, _ := exec.Command(f.cluster.Kubectl, "--kubeconfig", f.cluster.Kubeconfig, "get", "gits,ag,nc", "-o", "wide").CombinedOutput()
			t.Logf("the cluster:\n%s\nturns: %v\nthe controller's log:\n%s", out, f.turns.since(0), f.controller.Tail(15))
		}
	})
	return f
}

func (f *fleet) trustAna() {
	f.must(f.admin.Create(f.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "signers"}, Data: gittest.Keys(f.ana)}))
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (f *fleet) clientFor(cfg *rest.Config) client.WithWatch {
	scheme := runtime.NewScheme()
	f.must((&runtime.SchemeBuilder{clientgoscheme.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme))
	cfg = rest.CopyConfig(cfg)
	cfg.QPS, cfg.UserAgent = -1, "test"
	c, err := client.NewWithWatch(cfg, client.Options{Scheme: scheme})
	f.must(err)
	return c
}

func (f *fleet) clientAs(token string) client.WithWatch {
	cfg := rest.AnonymousClientConfig(f.cluster.Config)
	cfg.BearerToken = token
	return f.clientFor(cfg)
}

func (f *fleet) token(account string) string {
	token, err := f.cluster.Token(f.Context(), namespace, account)
	f.must(err)
	return token
}

func (f *fleet) tryKubectl(stdin string, args ...string) (string, error) {
	cmd := exec.Command(f.cluster.Kubectl, append([]string{"--kubeconfig", f.cluster.Kubeconfig, "--cache-dir", f.dir}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (f *fleet) kubectl(stdin string, args ...string) string {
	f.Helper()
	out, err := f.tryKubectl(stdin, args...)
	if err != nil {
		f.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
	return out
}

// lever runs one of the operator's commands.
func (f *fleet) lever(args ...string) {
	f.Helper()
	if out, err := exec.Command(nodeseal, append(args, "--kubeconfig", f.cluster.Kubeconfig)...).CombinedOutput(); err != nil {
		f.Fatalf("nodeseal %v: %v\n%s", args, err, out)
	}
}

// start runs nodeseal with a token until the test ends.
func (f *fleet) start(token string, env []string, args ...string) *sandbox.Process {
	kubeconfig, err := f.cluster.WriteKubeconfig(token)
	f.must(err)
	cmd := exec.Command(nodeseal, append([]string{args[0], "--kubeconfig", kubeconfig, "--metrics-addr=0", "--health-addr=0"}, args[1:]...)...)
	cmd.Env = append(cmd.Environ(), env...)
	process, err := sandbox.StartProcess(cmd, filepath.Join(f.TempDir(), "log"))
	f.must(err)
	f.Cleanup(process.Kill)
	return process
}

// startController starts one with an empty cache.
func (f *fleet) startController(flags ...string) *sandbox.Process {
	env := []string{"POD_NAMESPACE=" + namespace, "POD_NAME=controller"}
	return f.start(f.token("nodeseal-controller"), env, append([]string{"controller", "--cache-dir", f.TempDir()}, flags...)...)
}

func (f *fleet) restartController() {
	f.controller.Kill()
	f.controller = f.startController()
}

func manifest(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: nodeseal.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

// write puts an object into the work tree, with its spec in YAML's flow style.
func (f *fleet) write(kind, name, spec string) {
	f.repo.Write("fleet/"+name+".yaml", manifest(kind, name, spec))
}

func (f *fleet) item(name, spec string)  { f.write("NodeConfigItem", name, spec) }
func (f *fleet) group(name, spec string) { f.write("ApplyGroup", name, spec) }

// motd sets the file that most tests follow from node to node.
func (f *fleet) motd(text string) { f.item("motd", "files: [{path: /etc/motd, content: "+text+"}]") }

// push commits the work tree as ana.
func (f *fleet) push() string { return f.pushAs(f.ana) }

func (f *fleet) pushAs(signer *gittest.Signer) string {
	commit := f.repo.Commit(signer, "change")
	f.publish()
	return commit
}

// publish pushes HEAD. The first time, it also creates the GitSource.
func (f *fleet) publish() {
	f.repo.Push(f.remote)
	if err := f.admin.Get(f.Context(), client.ObjectKey{Name: "fleet"}, &v1alpha1.GitSource{}); apierrors.IsNotFound(err) {
		f.addSource("fleet", "fleet")
	}
}

func (f *fleet) revert() string {
	f.repo.As(f.ana).Git("revert", "--no-edit", "HEAD")
	f.publish()
	return f.repo.Head()
}

func (f *fleet) addSource(name, path string) {
	f.must(f.admin.Create(f.Context(), &v1alpha1.GitSource{ObjectMeta: named(name), Spec: v1alpha1.GitSourceSpec{
		URL: f.remote.URL, Path: v1alpha1.RepositoryPath(path), Interval: "300ms",
		Verify: v1alpha1.Verification{SecretRef: &v1alpha1.SecretRef{Name: "signers"}},
	}}))
}

func (f *fleet) patch(c client.Client, obj client.Object, format string, args ...any) {
	f.Helper()
	f.must(c.Patch(f.Context(), obj, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (f *fleet) patchSource(spec string) {
	f.Helper()
	f.patch(f.admin, &v1alpha1.GitSource{ObjectMeta: named("fleet")}, `{"spec":%s}`, spec)
}

// get returns an object, or an empty one if there is none.
func get[T any, P interface {
	*T
	client.Object
}](f *fleet, name string) P {
	f.Helper()
	obj := P(new(T))
	f.must(client.IgnoreNotFound(f.admin.Get(f.Context(), client.ObjectKey{Name: name}, obj)))
	return obj
}

func (f *fleet) source() *v1alpha1.GitSource { return get[v1alpha1.GitSource](f, "fleet") }

func (f *fleet) awaitRollout(commit string) {
	f.Helper()
	f.eventually(commit+" has rolled out", func() bool {
		status := f.source().Status
		return status.LastRolledOutRevision == "main@sha1:"+commit && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.RolledOutCondition)
	})
}

// rollOut pushes the work tree and waits until it is on the nodes.
func (f *fleet) rollOut() string {
	f.Helper()
	commit := f.push()
	f.awaitRollout(commit)
	return commit
}

// await waits for a condition of the GitSource "fleet" to have a reason, and a message with all the words.
func (f *fleet) await(condition, reason string, words ...string) {
	f.Helper()
	f.awaitOn("fleet", condition, reason, words...)
}

func (f *fleet) awaitOn(source, condition, reason string, words ...string) {
	f.Helper()
	f.eventually(fmt.Sprintf("%s of %s is %s with %q", condition, source, reason, words), func() bool {
		return says(get[v1alpha1.GitSource](f, source).Status.Conditions, condition, reason, words...)
	})
}

func says(conditions []metav1.Condition, condition, reason string, words ...string) bool {
	c := cmp.Or(meta.FindStatusCondition(conditions, condition), &metav1.Condition{})
	return c.Reason == reason && containsAll(c.Message, words...)
}

func containsAll(text string, words ...string) bool {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}

// idle lets the controller poll a few times more: long enough for whatever must not happen.
func (f *fleet) idle() {
	f.Helper()
	polls := f.remote.Requests()
	time.Sleep(time.Second)
	f.eventually("the controller has polled again", func() bool { return f.remote.Requests() >= polls+3 })
}

// writesDuring returns what the controller and the agents wrote while do ran and just after.
func (f *fleet) writesDuring(do func()) (writes []string) {
	f.Helper()
	f.idle()
	mark, err := f.cluster.AuditMark()
	f.must(err)
	do()
	f.idle()
	requests, err := f.cluster.AuditSince(mark)
	f.must(err)
	for _, r := range requests {
		if r.IsWrite() && !r.DryRun && strings.HasPrefix(r.User, "system:serviceaccount:"+namespace) && r.UserAgent != "test" {
			writes = append(writes, strings.TrimRight(r.Resource+"/"+r.Name+"/"+r.Subresource, "/"))
		}
	}
	return writes
}

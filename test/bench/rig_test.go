package bench

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/config"
	"github.com/nodeseal/nodeseal/internal/cli/demo/sandbox"
	"github.com/nodeseal/nodeseal/internal/testkit/gittest"
)

const (
	namespace      = "nodeseal-system"
	controllerUser = "system:serviceaccount:" + namespace + ":nodeseal-controller"
	agentUser      = "system:serviceaccount:" + namespace + ":nodeseal-agent"
	patience       = 20 * time.Minute
)

var binary = flag.String("binary", "", "the nodeseal program to measure (default: build this checkout's)")

// rig is an API server with Nodeseal's manifests, and a repository that ana signs.
type rig struct {
	*testing.B
	nodeseal string
	cluster  *sandbox.Cluster
	admin    client.WithWatch

	ana    *gittest.Signer
	repo   *gittest.Repo
	remote *gittest.Remote
	edits  int
}

func newRig(b *testing.B, moreCRDs ...*apiextensionsv1.CustomResourceDefinition) *rig {
	log.SetLogger(logr.Discard())
	r := &rig{B: b, ana: gittest.NewPGPSigner(b, "ana"), repo: gittest.NewRepo(b), remote: gittest.NewRemote(b)}
	if r.nodeseal = *binary; r.nodeseal == "" {
		r.nodeseal = filepath.Join(b.TempDir(), "nodeseal")
		if out, err := exec.Command("go", "build", "-o", r.nodeseal, "../../cmd/nodeseal").CombinedOutput(); err != nil {
			b.Fatalf("build nodeseal: %v\n%s", err, out)
		}
	}
	crds, err := config.CRDs()
	r.must(err)
	r.cluster, err = sandbox.Start(b.Context(), sandbox.Options{CRDs: append(crds, moreCRDs...), Audit: true})
	r.must(err)
	b.Cleanup(r.cluster.Stop)

	scheme := runtime.NewScheme()
	r.must((&runtime.SchemeBuilder{corev1.AddToScheme, v1alpha1.AddToScheme}).AddToScheme(scheme))
	r.admin, err = client.NewWithWatch(r.cluster.Config, client.Options{Scheme: scheme})
	r.must(err)
	r.kubectl("", "apply", "--server-side", "-k", "../../config")
	r.must(r.admin.Create(b.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "signers"}, Data: gittest.Keys(r.ana)}))
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (r *rig) kubectl(stdin string, args ...string) {
	r.Helper()
	cmd := exec.Command(r.cluster.Kubectl, append([]string{"--kubeconfig", r.cluster.Kubeconfig, "--cache-dir", r.TempDir()}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
}

// start runs a program with a token, and with no metrics or health port, until the benchmark ends.
func (r *rig) start(token, program string, args ...string) *sandbox.Process {
	kubeconfig, err := r.cluster.WriteKubeconfig(token)
	r.must(err)
	cmd := exec.Command(program, append(args, "--metrics-addr=0", "--health-addr=0")...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+kubeconfig, "RUNTIME_NAMESPACE="+namespace)
	process, err := sandbox.StartProcess(cmd, filepath.Join(r.TempDir(), "log"))
	r.must(err)
	r.Cleanup(func() {
		if process.Kill(); r.Failed() {
			r.Logf("the log of %s:\n%s", filepath.Base(program), process.Tail(10))
		}
	})
	return process
}

func (r *rig) controllerToken() string {
	token, err := r.cluster.Token(r.Context(), namespace, "nodeseal-controller")
	r.must(err)
	return token
}

func (r *rig) startController() *sandbox.Process {
	return r.start(r.controllerToken(), r.nodeseal, "controller", "--cache-dir", r.TempDir())
}

// addSource creates the GitSource "fleet". It polls only when asked.
func (r *rig) addSource() *unstructured.Unstructured {
	r.must(r.admin.Create(r.Context(), &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: v1alpha1.GitSourceSpec{
		URL: r.remote.URL, Ref: &v1alpha1.GitRef{Branch: "main"}, Path: "clusters/prod", Interval: "1h",
		Verify: v1alpha1.Verification{SecretRef: &v1alpha1.SecretRef{Name: "signers"}},
	}}))
	return fleetObject(v1alpha1.GroupVersion.String(), "GitSource", "")
}

func fleetObject(apiVersion, kind, namespace string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": apiVersion, "kind": kind, "metadata": map[string]any{"name": "fleet", "namespace": namespace},
	}}
}

func (r *rig) patch(obj *unstructured.Unstructured, format string, args ...any) {
	r.Helper()
	r.must(r.admin.Patch(r.Context(), obj.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

// ask sets the reconcile annotation, and returns its value.
func (r *rig) ask(obj *unstructured.Unstructured) string {
	now := time.Now().Format(time.RFC3339Nano)
	r.patch(obj, `{"metadata":{"annotations":{%q:%q}}}`, fluxmeta.ReconcileRequestAnnotation, now)
	return now
}

// timeUntil calls do, and returns how long it takes until a field of obj's status has the value
// that do returned.
func (r *rig) timeUntil(obj *unstructured.Unstructured, field string, do func() string) time.Duration {
	r.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(obj.GroupVersionKind())
	watcher, err := r.admin.Watch(r.Context(), list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0", TimeoutSeconds: new(int64(patience.Seconds()))}})
	r.must(err)
	defer watcher.Stop()
	start := time.Now()
	want := do()
	var last any
	for event := range watcher.ResultChan() {
		if seen, ok := event.Object.(*unstructured.Unstructured); ok {
			if got, _, _ := unstructured.NestedString(seen.Object, "status", field); got == want {
				return time.Since(start)
			}
			last, _, _ = unstructured.NestedFieldNoCopy(seen.Object, "status", "conditions")
		}
	}
	r.Fatalf("status.%s of the %s never became %s: %v", field, obj.GetKind(), want, last)
	return 0
}

// rollOut pushes the work tree, and returns how long it takes to reach the nodes.
func (r *rig) rollOut(source *unstructured.Unstructured) time.Duration {
	revision := r.push()
	return r.timeUntil(source, "lastRolledOutRevision", func() string {
		r.ask(source)
		return revision
	})
}

func (r *rig) mark() sandbox.Mark {
	mark, err := r.cluster.AuditMark()
	r.must(err)
	return mark
}

// requestsSince returns what the controller and the agents have asked of the API server.
func (r *rig) requestsSince(mark sandbox.Mark) []sandbox.Request {
	requests, err := r.cluster.AuditSince(mark)
	r.must(err)
	return slices.DeleteFunc(requests, func(req sandbox.Request) bool {
		return req.User != controllerUser && req.User != agentUser && req.UserAgent != lightAgentName
	})
}

// settle returns once they have been quiet for a while.
func (r *rig) settle(while time.Duration) {
	r.eventually("the requests stop", func() bool {
		mark := r.mark()
		time.Sleep(while)
		return len(r.requestsSince(mark)) == 0
	})
}

// writeFleet writes a base of NodeConfigItems, one a file, under the overlays of two clusters.
func (r *rig) writeFleet(items int, more ...string) {
	base := []string{"resources:"}
	for i := range items {
		r.writeItem(i)
		base = append(base, fmt.Sprintf("- item-%d.yaml", i))
	}
	for i, manifest := range more {
		r.repo.Write(fmt.Sprintf("base/more-%d.yaml", i), manifest)
		base = append(base, fmt.Sprintf("- more-%d.yaml", i))
	}
	r.repo.Write("base/kustomization.yaml", strings.Join(base, "\n"))
	r.writeOverlay("prod")
	r.writeOverlay("staging")
}

// writeItem gives an object of about 0.5 KB a content that it has not had before.
func (r *rig) writeItem(i int) {
	r.edits++
	r.repo.Write(fmt.Sprintf("base/item-%d.yaml", i), fmt.Sprintf(`apiVersion: nodeseal.io/v1alpha1
kind: NodeConfigItem
metadata:
  name: item-%d
spec:
  nodeconfigselector:
    kubernetes.io/os: linux
  files:
    - path: /etc/app/%[1]d.conf
      mode: "0644"
      content: |
        edit = %d
%s`, i, r.edits, strings.Repeat("        setting = value\n", 12)))
}

func (r *rig) writeOverlay(cluster string) {
	r.edits++
	r.repo.Write("clusters/"+cluster+"/kustomization.yaml", fmt.Sprintf("resources: [../../base]\nlabels: [{pairs: {cluster: %s-%d}}]\n", cluster, r.edits))
}

// workers defines that group with no canary and a short soak, which would otherwise be most of the time.
func workers(maxUnavailable string) string {
	return "apiVersion: nodeseal.io/v1alpha1\nkind: ApplyGroup\nmetadata: {name: workers}\nspec: {canary: 0, soak: 2s, maxUnavailable: " + maxUnavailable + "}\n"
}

// push commits the work tree, and returns its revision.
func (r *rig) push() string {
	commit := r.repo.Commit(r.ana, "change")
	r.repo.Push(r.remote)
	return "main@sha1:" + commit
}

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/test/forge"
)

const hookSecret = "shared-with-the-forge"

var addresses atomic.Int32

// freeAddress is on a loopback address of its own, where no other test takes the port meanwhile.
func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.1.%d:0", addresses.Add(1)))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

// setForgeSecret writes the Secret "forge" as echo would, with newlines.
func (f *fleet) setForgeSecret(token string) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "forge"}, StringData: map[string]string{
		v1alpha1.TokenKey: token + "\n", v1alpha1.WebhookSecretKey: hookSecret + "\n", "username": forge.User, "password": forge.Password,
	}}
	if f.admin.Update(f.Context(), secret) != nil {
		f.must(f.admin.Create(f.Context(), secret))
	}
}

type statusReader interface {
	Status(commit, context string) (state, description string)
}

// statusName is the default name of this cluster's commit status.
func (f *fleet) statusName() string {
	return fmt.Sprintf("nodeseal/fleet@%.8s", get[corev1.Namespace](f, metav1.NamespaceSystem).UID)
}

// shows waits until a commit has a state on the forge, and a description with all the words.
func (f *fleet) shows(on statusReader, commit, state string, words ...string) {
	f.Helper()
	f.eventually(fmt.Sprintf("%.7s shows %s with %q", commit, state, words), func() bool {
		got, description := on.Status(commit, f.statusName())
		return got == state && containsAll(description, words...)
	})
}

// The source is polled once an hour, so every commit comes by the webhook, and that of a replica that does not lead.
func TestStatusesAndWebhookOnGitea(t *testing.T) {
	f := newFleet(t, "--leader-elect")
	gitea := forge.Start(t)
	project, token, hook := gitea.NewProject("fleet"), gitea.Token(), freeAddress(t)
	f.addHosts("w1", "w2")
	standby := f.startController("--leader-elect", "--webhook-addr", hook)
	f.eventually("the standby takes webhooks", func() bool { return f.deliver(hook, "wrong") == http.StatusUnauthorized })
	push := func(commit string) string {
		f.repo.Git("push", "-q", project.PushURL, "main")
		return commit
	}

	f.motd("one")
	first := push(f.repo.Commit(f.ana, "Start"))
	f.setForgeSecret("expired")
	f.kubectl(manifest("GitSource", "fleet", fmt.Sprintf(`url: %q, path: fleet, interval: 1h, secretRef: {name: forge}, verify: {secretRef: {name: signers}},
  commitStatus: {provider: Gitea, secretRef: {name: forge}}, webhook: {secretRef: {name: forge}}`, project.URL)), "apply", "-f", "-")
	f.awaitRollout(first)
	f.await(v1alpha1.ReportedCondition, "AuthenticationFailed", "write:repository")
	f.setForgeSecret(token)
	f.shows(project, first, "success", "2 of 2 nodes updated")
	f.await(v1alpha1.ReportedCondition, "UpToDate")
	project.AddHook("http://"+hook+"/hooks/fleet", hookSecret)

	f.repo.Write("other-cluster/notes", "x")
	f.shows(project, push(f.repo.Commit(f.ana, "Change another cluster")), "success")

	f.item("motd", "files: [{path: /etc/motd, contents: two}]")
	f.shows(project, push(f.repo.Commit(f.ana, "Misspell a field")), "failure", "motd.yaml", "contents")

	f.hosts["w1"].write("etc/in-the-way", "")
	f.item("motd", "files: [{path: /etc/in-the-way/file, content: x}]")
	f.shows(project, push(f.repo.Commit(f.ana, "Fail on a node")), "failure", "halted", "w1")

	f.motd("two")
	f.group("workers", "soak: 1h")
	slow := push(f.repo.Commit(f.ana, "Soak for long"))
	f.shows(project, slow, "pending", "of 2 nodes updated")
	f.group("workers", "soak: '0'")
	f.shows(project, push(f.repo.Commit(f.ana, "Hurry")), "success", "2 of 2")
	f.shows(project, slow, "warning", "superseded")

	unsigned := f.repo.Commit(nil, "Slip in")
	f.shows(project, push(f.repo.Commit(f.ana, "Build on it")), "failure", unsigned[:7], "not signed")
	f.shows(project, unsigned, "failure", "not signed")

	if log := standby.Tail(1000); strings.Contains(log, "Starting workers") {
		t.Errorf("the standby has led:\n%s", log)
	}
	if said := f.controller.Tail(1000) + f.kubectl("", "get", "gitsources,events", "-A", "-o", "yaml"); strings.Contains(said, token) || strings.Contains(said, hookSecret) {
		t.Errorf("a secret shows in:\n%s", said)
	}

	// Another repository has none of these commits, and they are given up.
	f.patchSource(fmt.Sprintf(`{"url":%q}`, gitea.NewProject("other").URL))
	f.await(v1alpha1.ReportedCondition, "Rejected", "team/other")
}

// deliver calls the webhook as GitLab does, and returns the HTTP status, or 0.
func (f *fleet) deliver(address, secret string) int {
	req, err := http.NewRequestWithContext(f.Context(), http.MethodPost, "http://"+address+"/hooks/fleet", strings.NewReader(`{"object_kind":"push"}`))
	f.must(err)
	req.Header.Set("X-Gitlab-Token", secret)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

// reportTo points the source's statuses and webhook at a stand-in. Git stays with the test's own server.
func (f *fleet) reportTo(provider v1alpha1.ForgeProvider, standIn *forge.StandIn, url string) {
	f.patchSource(fmt.Sprintf(`{"url":%q,"commitStatus":{"provider":%q,"apiURL":%q,"secretRef":{"name":"forge"}},"webhook":{"secretRef":{"name":"forge"}}}`,
		url, provider, standIn.API))
}

func TestAnInstalledSourceKeepsTheNameOfItsStatus(t *testing.T) {
	f := newFleet(t)
	github, url := forge.NewGitHub(t), forge.Host(t, f.remote)
	f.addHosts("w1")
	f.motd("one")
	first := f.rollOut()
	f.setForgeSecret(forge.StandInToken)
	f.reportTo(v1alpha1.GitHub, github, url)
	f.shows(github, first, "success")
	f.await(v1alpha1.ReportedCondition, "UpToDate", f.statusName())

	// This is the name that was the default before it held the cluster's ID.
	f.controller.Kill()
	oldName := client.RawPatch(types.MergePatchType, []byte(`{"status":{"commitStatus":{"context":"nodeseal/fleet"}}}`))
	f.must(f.insider.Status().Patch(f.Context(), f.source(), oldName))
	f.controller = f.startController()
	f.motd("two")
	second := f.rollOut()
	f.eventually("the old name is green", func() bool {
		state, _ := github.Status(second, "nodeseal/fleet")
		return state == "success"
	})
	if got := github.Statuses(second, f.statusName()); len(got) > 0 {
		t.Errorf("it has a second name: %+v", got)
	}
}

func TestAForgeInTroubleHoldsNoRollout(t *testing.T) {
	f := newFleet(t)
	github, gitlab, url := forge.NewGitHub(t), forge.NewGitLab(t), forge.Host(t, f.remote)
	f.addHosts("w1", "w2")
	f.motd("one")
	first := f.rollOut()
	f.reportTo(v1alpha1.GitHub, github, url)
	f.await(v1alpha1.ReportedCondition, "InvalidSecret", "no Secret forge")

	back := make(chan struct{})
	github.Fail(func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-back:
		case <-req.Context().Done():
		}
		forge.Answer(http.StatusTooManyRequests, "{}", "Retry-After", "3600")(w, req)
	})
	f.setForgeSecret(forge.StandInToken)
	f.eventually("GitHub has a request to hang on", func() bool { return github.Requests() > 0 })
	f.motd("two")
	f.rollOut()
	close(back)
	f.await(v1alpha1.ReportedCondition, "RateLimited")
	asked := github.Requests()
	f.motd("three")
	third := f.rollOut()
	if f.idle(); github.Requests() != asked {
		t.Errorf("%d requests were made against Retry-After", github.Requests()-asked)
	}

	// The next controller makes up for it, and the one after that repeats nothing.
	github.Fail(nil)
	f.restartController()
	f.shows(github, first, "success")
	f.shows(github, third, "success")
	f.group("workers", "soak: 1h")
	f.motd("four")
	slow := f.push()
	f.shows(github, slow, "pending", "of 2 nodes updated")
	f.restartController()
	f.idle()
	if got := github.Statuses(third, f.statusName()); len(got) != 1 {
		t.Errorf("an unchanged status was repeated: %+v", got)
	}

	// What is no longer reported on does not stay pending.
	f.reportTo(v1alpha1.GitLab, gitlab, url)
	f.shows(github, slow, "error", "stopped reporting")
	f.shows(gitlab, slow, "running", "of 2 nodes updated")
	f.patchSource(`{"commitStatus":null}`)
	f.shows(gitlab, slow, "canceled")
	f.eventually("the status says no more of a forge", func() bool {
		status := f.source().Status
		return status.CommitStatus == nil && says(status.Conditions, v1alpha1.ReportedCondition, "")
	})
}

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// viewer returns a client with what the built-in role "view" gains from the shipped roles. The
// sandbox aggregates no roles, so the parts are bound.
func (f *fleet) viewer() client.Client {
	var parts rbacv1.ClusterRoleList
	f.must(f.admin.List(f.Context(), &parts, client.MatchingLabels{"rbac.authorization.k8s.io/aggregate-to-view": "true"}))
	f.kubectl("", "-n", namespace, "create", "serviceaccount", "viewer")
	viewer := f.clientAs(f.token("viewer"))
	for _, part := range parts.Items {
		f.kubectl("", "create", "clusterrolebinding", "viewer-"+part.Name, "--clusterrole", part.Name, "--serviceaccount", namespace+":viewer")
	}
	f.eventually("the roles are in force", func() bool {
		return viewer.List(f.Context(), &corev1.ConfigMapList{}) == nil && viewer.List(f.Context(), &v1alpha1.NodeConfigList{}) == nil
	})
	return viewer
}

// unsealedSets counts the kept sets that a client can unpack.
func (f *fleet) unsealedSets(c client.Client) (count int) {
	var kept corev1.ConfigMapList
	f.must(c.List(f.Context(), &kept, client.HasLabels{v1alpha1.SourceLabel}))
	for _, chunk := range kept.Items {
		for _, data := range chunk.BinaryData {
			if _, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
				count++
			}
		}
	}
	return count
}

func TestACredentialWrittenInGitIsNotOnShow(t *testing.T) {
	const key, inline, raw = "HushKeyAq71xkBv27hw", "HushInlineCd95", "HushRawDm43"
	f := newFleet(t)
	f.addHosts("w1")
	base := f.rollOut()
	f.item("token", `files: [{path: /etc/token, content: "-----BEGIN PRIVATE KEY-----\n`+key+`\n-----END PRIVATE KEY-----\n"}]`)
	f.write("ContainerdConfig", "inline", "registry: {configs: {r.example: {auth: {username: puller, password: "+inline+"}}}}")
	f.write("ContainerdConfig", "raw", `main: {rawTOML: "[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.q.auth]\npassword = '`+raw+`'\n"}`)
	f.rollOut()
	f.awaitKeptSets(2)

	viewer := f.viewer()
	for _, kind := range []client.ObjectList{
		&v1alpha1.NodeConfigItemList{}, &v1alpha1.KubeletConfigList{}, &v1alpha1.ContainerdConfigList{}, &v1alpha1.NodeConfigRevisionList{},
	} {
		if err := viewer.List(t.Context(), kind); !apierrors.IsForbidden(err) {
			t.Errorf("view lists a %T: %v", kind, err)
		}
	}
	if count := f.unsealedSets(viewer); count > 0 {
		t.Errorf("view can read %d kept sets", count)
	}
	f.operator()(0, []string{"explain", "w1"}, "/etc/token", "(private content)")

	shown := f.onShow(base, "gitsources,applygroups,nodeconfigs")
	if !containsAll(shown, "kind: NodeConfig", "kind: Event", "taking a turn", "r.example", "auth.password") {
		t.Errorf("the search lacks statuses, events, logs or plans:\n%s", shown)
	}
	for _, value := range []string{key, inline, raw, base64.StdEncoding.EncodeToString([]byte("puller:" + inline))} {
		if strings.Contains(shown, value) {
			t.Errorf("%q is on show", value)
		}
	}
}

func TestTheKeptSetsOfTheReleaseAreSealedAndStillServe(t *testing.T) {
	f := storedByRelease(t, "testdata/release-done.jsonl", 2)
	if count := f.unsealedSets(f.admin); count != 2 {
		t.Fatalf("the release has left %d sets", count)
	}
	f.upgrade()
	f.eventually("the sets are sealed", func() bool { return f.unsealedSets(f.admin) == 0 })
	f.restartController()
	f.lever("rollback")
	f.awaitMOTD("one", releaseNodes...)
}

func TestALostKeyCostsOnlyTheOlderKeptSet(t *testing.T) {
	f := newFleet(t)
	f.addHosts("w1")
	f.motd("one")
	f.rollOut()
	f.motd("two")
	f.rollOut()
	f.kubectl("", "-n", namespace, "delete", "secret", "nodeseal-set-key")
	f.await(v1alpha1.RollbackUnavailableCondition, "KeptSetLost", "nodeseal-set-key")
	f.motd("three")
	f.rollOut()
	f.lever("rollback")
	f.awaitMOTD("two", "w1")
}

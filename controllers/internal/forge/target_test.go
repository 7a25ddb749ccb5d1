package forge

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

func TestTheAPIFollowsFromTheURL(t *testing.T) {
	for _, c := range []struct{ url, provider, api, want string }{
		{"https://github.com/a/b.git", "", "", "https://api.github.com/repos/a/b"},
		{"https://GitHub.com/a/b/", "", "", "https://api.github.com/repos/a/b"},
		{"git@github.com:a/b.git", "", "", "https://api.github.com/repos/a/b"},
		{"ssh://git@ssh.github.com:443/a/b", "", "", "https://api.github.com/repos/a/b"},
		{"acme@acme.ghe.com:a/b.git", "", "", "https://api.acme.ghe.com/repos/a/b"},
		{"https://github.example.com/a/b", "", "", "https://github.example.com/api/v3/repos/a/b"},
		{"git@alias:a/b", "", "https://api.github.com/", "https://api.github.com/repos/a/b"},
		{"https://gitlab.com/a/sub/b.git", "", "", "https://gitlab.com/api/v4/projects/a%2Fsub%2Fb"},
		{"ssh://git@git.example.com:2222/a/b.git", "GitLab", "", "https://git.example.com/api/v4/projects/a%2Fb"},
		{"https://example.com/lab/a/b.git", "GitLab", "https://example.com/lab/api/v4", "https://example.com/lab/api/v4/projects/a%2Fb"},
		{"git@example.com:lab/b.git", "GitLab", "https://example.com/lab/api/v4", "https://example.com/lab/api/v4/projects/lab%2Fb"},
		{"https://codeberg.org/a/b", "", "", "https://codeberg.org/api/v1/repos/a/b"},
		{"http://127.0.0.1:3000/tea/a/b.git", "Gitea", "", "http://127.0.0.1:3000/tea/api/v1/repos/a/b"},
		{"http://gitea.example.com/a/b", "", "", "error: insecureHTTP"},
		{"git@gitlab.com:a/b", "", "http://proxy.example.com/api/v4", "error: insecureHTTP"},
		{"https://git.example.com/a/b", "", "", "error: set commitStatus.provider"},
		{"https://gitlab.com/b.git", "", "", "error: an owner and a repository"},
	} {
		got, err := targetOf(&v1alpha1.GitSource{Spec: v1alpha1.GitSourceSpec{
			URL: c.url, CommitStatus: &v1alpha1.CommitStatus{Provider: v1alpha1.ForgeProvider(c.provider), APIURL: c.api},
		}}, "")
		if words, fails := strings.CutPrefix(c.want, "error: "); fails && (err == nil || !strings.Contains(err.Error(), words)) || !fails && got.repository != c.want {
			t.Errorf("%s: got %q, %v; want %s", c.url, got.repository, err, c.want)
		}
	}
}

func TestTheContextNamesTheOverlayAndTheCluster(t *testing.T) {
	for _, c := range []struct{ path, context, inUse, want string }{
		{"./clusters/prod/", "", "", "nodeseal/clusters/prod@1a2b3c4d"},
		{".", "", "", "nodeseal/fleet@1a2b3c4d"},
		{"clusters/prod", "nodes (eu)", "nodeseal/clusters/prod", "nodes (eu)"},
		{"clusters/prod", "", "nodeseal/clusters/prod", "nodeseal/clusters/prod"},
		{"clusters/prod", "", "nodeseal/clusters/old", "nodeseal/clusters/prod@1a2b3c4d"},
		{"clusters/prod", "", "nodeseal/clusters/prod@ffffffff", "nodeseal/clusters/prod@1a2b3c4d"},
	} {
		src := &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: "fleet"}, Spec: v1alpha1.GitSourceSpec{
			URL: "https://github.com/a/b", Path: v1alpha1.RepositoryPath(c.path), CommitStatus: &v1alpha1.CommitStatus{Context: c.context},
		}}
		if c.inUse != "" {
			src.Status.CommitStatus = &v1alpha1.CommitReports{Context: c.inUse}
		}
		if got, err := targetOf(src, "1a2b3c4d-0000-4000-8000-000000000000"); err != nil || got.context != c.want {
			t.Errorf("%+v: got %q, %v", c, got.context, err)
		}
	}
}

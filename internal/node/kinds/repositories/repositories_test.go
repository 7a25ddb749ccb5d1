package repositories_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func state(r ...v1alpha1.Repository) v1alpha1.NodeState {
	return v1alpha1.NodeState{SoftwareState: v1alpha1.SoftwareState{Repositories: r}}
}

var withSuite = v1alpha1.Repository{
	Name: "k8s", URL: "https://example.com/deb", Key: "KEY\n",
	Suites: []v1alpha1.RepositoryPart{"stable"}, Components: []v1alpha1.RepositoryPart{"main", "extra"},
}

const aptFile = "/etc/apt/sources.list.d/nodeseal-k8s.sources"

func TestAptGetsADeb822FileWithAKeyOfItsOwn(t *testing.T) {
	h := hosttest.New(t, "/etc/apt/sources.list", "", "/var/lib/dpkg/status", "")
	h.Install("sh", func(...string) (string, error) {
		if strings.Contains(h.Read(aptFile), "twice") {
			return "E: Conflicting values set for option Signed-By\nE: The list of sources could not be read.\n", errors.New("exit status 100")
		}
		return "", nil
	})
	h.Apply(state(withSuite))
	if r := h.Try(state(v1alpha1.Repository{Name: "k8s", URL: "https://example.com/twice"}), ""); r.Outcome != transaction.RolledBack || !strings.Contains(r.Message, "Conflicting") {
		t.Errorf("a source that breaks apt: %s: %s", r.Outcome, r.Message)
	}
	want := "# Written by Nodeseal.\nTypes: deb\nURIs: https://example.com/deb\nSuites: stable\nComponents: main extra\nSigned-By: /etc/apt/keyrings/nodeseal-k8s.asc\nKEY\n"
	if got := h.Read(aptFile) + h.Read("/etc/apt/keyrings/nodeseal-k8s.asc"); got != want {
		t.Errorf("got\n%s", got)
	}
	if h.Apply(state()); h.Read(aptFile)+h.Read("/etc/apt/keyrings/nodeseal-k8s.asc") != "" {
		t.Error("a file is left")
	}
}

func TestDNFGetsARepoFileThatChecksSignatures(t *testing.T) {
	h := hosttest.New(t, "/etc/dnf/dnf.conf", "")
	h.Apply(state(v1alpha1.Repository{Name: "k8s", URL: "https://example.com/a%20b/$basearch", Key: "KEY\n"}))
	want := "# Written by Nodeseal.\n[nodeseal-k8s]\nname=k8s\nbaseurl=https://example.com/a%20b/$basearch\nenabled=1\ngpgcheck=1\ngpgkey=file:///etc/pki/rpm-gpg/nodeseal-k8s.asc\n"
	if got := h.Read("/etc/yum.repos.d/nodeseal-k8s.repo"); got != want {
		t.Errorf("got\n%s", got)
	}
	if _, err := h.Plan(state(withSuite)); err == nil || !strings.Contains(err.Error(), "suites are apt's") {
		t.Errorf("suites on dnf: %v", err)
	}
}

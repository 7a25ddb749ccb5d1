package transaction_test

import (
	"strings"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
)

func TestAStagedPlanKeepsWhatAnotherWriterDidMeanwhile(t *testing.T) {
	const path, head = "/var/lib/kubelet/config.yaml", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	f := newFolder(t, path, head+"maxPods: 110\n")
	h := f.open()
	plan, err := h.Plan(t.Context(), state{Format: 1, Kubelet: []v1alpha1.KeyState{key("200", "maxPods")}})
	f.must(err)

	f.write(path, head+"maxPods: 200\nclusterDomain: upgraded\n")
	f.must(plan.Rebase(h.FS, draft.Owned{}))
	before, after := string(plan.Files[0].Before.Content), string(plan.Files[0].After.Content)
	if !strings.Contains(before, "maxPods: 110\nclusterDomain: upgraded") || !strings.Contains(after, "maxPods: 200\nclusterDomain: upgraded") {
		t.Errorf("want the other writer's key on both sides:\n%s\n%s", before, after)
	}
}

package agent_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

// A liveNode has a check, which fails while sick is set. The content "poison" in /etc/a sets it.
type liveNode struct {
	*node
	sick atomic.Bool
	runs atomic.Int32
}

func newLiveNode(t *testing.T) *liveNode {
	t.Parallel()
	h := hosttest.New(t)
	n := &liveNode{node: &node{T: t, name: strings.ToLower(t.Name()), root: h.Root}}
	n.run = func(ctx context.Context, opts agent.Options) error { return agent.RunOn(ctx, opts, h.Open(), h.Open()) }
	n.ctx = h.Context()
	h.Install("sh", func(...string) (string, error) {
		defer n.runs.Add(1)
		if h.Read("/etc/a") == "poison" {
			n.sick.Store(true)
		}
		if n.sick.Load() {
			return "", errors.New("exit status 1")
		}
		return "", nil
	})
	n.start(agent.Options{})
	t.Cleanup(func() { n.stop() })
	n.create()
	return n
}

func (n *liveNode) checked(content string, timeout v1alpha1.Duration, on *v1alpha1.OnChange) string {
	state := fileState("/etc/a", content)
	state.Files[0].OnChange = on
	state.Checks = []v1alpha1.CheckState{{Name: "disk", Command: "probe", Timeout: timeout}}
	return n.revision(desired.Digest(state), state)
}

func failing(s v1alpha1.NodeConfigStatus) bool { return s.FailingCheck != nil }

func TestACheckThatFailsInTheSoakIsReportedUntilItPasses(t *testing.T) {
	n := newLiveNode(t)
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Soak = "10m" })
	n.turn(n.checked("one", "5m", nil))
	version, runs := n.get().ResourceVersion, n.runs.Load()
	n.await("two more runs", func(v1alpha1.NodeConfigStatus) bool { return n.runs.Load() >= runs+2 })
	if n.get().ResourceVersion != version {
		t.Error("a soak that passes wrote the status")
	}
	n.stop()
	n.sick.Store(true)
	n.start(agent.Options{})
	if s := n.await("the failing check", failing); *s.FailingCheck != (v1alpha1.FailingCheck{Name: "disk"}) {
		t.Errorf("failing: %+v", s.FailingCheck)
	}
	n.sick.Store(false)
	n.await("the check passing", func(s v1alpha1.NodeConfigStatus) bool { return !failing(s) && s.Ready })
}

func TestACheckThatTimesOutStaysUntilTheTurnBack(t *testing.T) {
	n := newLiveNode(t)
	one := n.checked("one", "1s", nil)
	n.turn(one)
	n.edit(func(s *v1alpha1.NodeConfigSpec) { s.Soak = "10m" })
	n.turn(n.checked("two", "1s", nil))
	n.sick.Store(true)
	n.await("the timeout", func(s v1alpha1.NodeConfigStatus) bool { return failing(s) && s.FailingCheck.TimedOut })
	n.stop()
	n.start(agent.Options{})
	n.write("/etc/kubernetes/manifests/etcd.yaml", "")
	if s := n.await("a new report", func(s v1alpha1.NodeConfigStatus) bool { return s.ControlPlane }); !failing(s) || s.Ready {
		t.Errorf("after a restart: %+v", s)
	}
	if s := n.turn(one); failing(s) || !s.Ready || !strings.Contains(condition(s).Message, "check disk was already failing") {
		t.Errorf("after the turn back: %+v", s)
	}
}

func TestAHostIsUnhealthyUntilAPersonRepairsIt(t *testing.T) {
	n := newLiveNode(t)
	n.turn(n.checked("one", "1s", nil))
	n.write("/etc/plain", "")
	for _, c := range []struct{ revision, reason string }{
		{n.checked("poison", "1s", nil), v1alpha1.RollbackFailedReason},
		{n.file("/etc/plain/a", "refused"), v1alpha1.RollbackFailedReason},
		{n.checked("two", "1s", &v1alpha1.OnChange{Drain: true}), v1alpha1.DisruptionNeededReason},
	} {
		if s := n.turn(c.revision); !s.Unhealthy || reason(s) != c.reason || !meta.IsStatusConditionTrue(s.Conditions, "Stalled") {
			t.Fatalf("want %s and unhealthy: %+v", c.reason, s)
		}
	}
	n.sick.Store(false)
	if s := n.await("health", func(s v1alpha1.NodeConfigStatus) bool { return !s.Unhealthy }); s.Turn != 4 || len(s.Conditions) != 1 {
		t.Errorf("once repaired: %+v", s)
	}
}

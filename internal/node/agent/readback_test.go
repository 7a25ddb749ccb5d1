package agent_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestTheEndOfATurnTellsWhatIsInForceAndAnOverrideShowsLater(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, "/proc/sys/vm/swappiness", "60\n", "/usr/lib/systemd/systemd-sysctl", "")
	var overridden atomic.Bool
	h.Install("systemd-sysctl", func(...string) (string, error) {
		if overridden.Load() {
			return "# /opt/sysctl.d/zz.conf\nvm.swappiness = 4\n", nil
		}
		return "", nil
	})
	n := &node{T: t, name: strings.ToLower(t.Name()), root: h.Root, ctx: h.Context()}
	n.run = func(ctx context.Context, opts agent.Options) error { return agent.RunOn(ctx, opts, h.Open(), h.Open()) }
	n.start(agent.Options{})
	t.Cleanup(func() { n.stop() })
	n.create()

	state := v1alpha1.NodeState{Format: desired.Format, Sysctl: map[string]string{"vm.swappiness": "1"}}
	watcher, err := kube.Watch(t.Context(), &v1alpha1.NodeConfigList{}, client.MatchingFields{"metadata.name": n.name})
	n.must(err)
	defer watcher.Stop()
	if s := n.turn(n.revision(desired.Digest(state), state)); !s.Ready || s.ReadBack == nil || len(s.ReadBack.Settings) > 0 {
		t.Fatalf("after the turn: %+v", s)
	}
	overridden.Store(true)
	n.write("/etc/sysctl.d/README", "") // a sign of change, which spares the wait for the next minute

	var reasons []string
	for event := range watcher.ResultChan() {
		s := event.Object.(*v1alpha1.NodeConfig).Status
		if s.StartedTurn > 0 {
			reasons = append(reasons, reason(s))
		}
		if reason(s) != v1alpha1.DriftedReason {
			continue
		}
		want := v1alpha1.Reading{Setting: "sysctl vm.swappiness", State: v1alpha1.Differs, Found: "4 for the next boot", Winner: "/opt/sysctl.d/zz.conf"}
		if s.Ready || s.Needs != v1alpha1.NoDisruption || s.ReadBack.Settings[0] != want || !strings.Contains(condition(s).Message, want.Winner) {
			t.Errorf("with the override: %+v", s)
		}
		break
	}
	if got := strings.Join(reasons, " "); got != "Applying Applied Drifted" {
		t.Errorf("the agent wrote %s, want two writes for the turn and one for the override", got)
	}
}

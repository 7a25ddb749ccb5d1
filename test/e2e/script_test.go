package e2e

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// scripted stands in for the agent of a live host. It needs a reboot for any revision that has a
// file with onchange.reboot, and can be stopped in the middle of a turn.
type scripted struct {
	name   string
	client client.Client

	mu      sync.Mutex
	stuck   bool
	applied string
	reboots int
	drifted bool
}

const needsReboot = "files: [{path: /etc/boot.conf, content: a, onchange: {reboot: true}}]"

func (f *fleet) addScripted(names ...string) map[string]*scripted {
	agents := map[string]*scripted{}
	var running sync.WaitGroup
	f.Cleanup(running.Wait)
	for _, name := range names {
		s := &scripted{name: name, client: f.clientAs(f.addNode(name))}
		agents[name] = s
		running.Go(func() {
			for ; f.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
				_ = s.step(f) // a conflict, or a NodeConfig that is not there yet: the next step sees to it
			}
		})
	}
	f.awaitReports(names...)
	return agents
}

func (s *scripted) do(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *scripted) rebootCount() (n int) {
	s.do(func() { n = s.reboots })
	return n
}

func (s *scripted) step(f *fleet) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var nc v1alpha1.NodeConfig
	if err := s.client.Get(f.Context(), client.ObjectKey{Name: s.name}, &nc); err != nil {
		return err
	}
	spec, status := nc.Spec, &nc.Status
	reason := v1alpha1.AppliedReason
	switch open := spec.Turn > status.Turn; {
	case len(status.Conditions) == 0:
	case open && spec.Withdrawn:
		status.Turn, status.Needs = spec.Turn, ""
	case open && status.StartedTurn < spec.Turn:
		status.StartedTurn, status.Needs, reason = spec.Turn, "", v1alpha1.ApplyingReason
	case open && !s.stuck:
		var revision v1alpha1.NodeConfigRevision
		if err := s.client.Get(f.Context(), client.ObjectKey{Name: spec.Revision}, &revision); err != nil {
			return err
		}
		status.Turn, reason = spec.Turn, s.carryOut(spec, revision.Spec)
		if reason == v1alpha1.AppliedReason {
			status.AppliedAt = &metav1.MicroTime{Time: time.Now()}
		} else {
			status.Needs = v1alpha1.Reboot
		}
	case !open && s.drifted && status.Needs == "":
		status.Needs, reason = v1alpha1.Restart, v1alpha1.DriftedReason
	default:
		return nil
	}
	status.Revision = s.applied
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: v1alpha1.ConfigAppliedCondition, Status: metav1.ConditionUnknown, Reason: reason})
	return s.client.Status().Update(f.Context(), &nc)
}

func (s *scripted) carryOut(turn v1alpha1.NodeConfigSpec, state v1alpha1.NodeState) (reason string) {
	reboots := func(f v1alpha1.FileState) bool { return f.OnChange != nil && f.OnChange.Reboot }
	if s.applied != turn.Revision && slices.ContainsFunc(state.Files, reboots) {
		switch {
		case turn.NoReboot:
			return v1alpha1.RebootPendingReason
		case turn.Allow != v1alpha1.Reboot:
			return v1alpha1.DisruptionNeededReason
		}
		s.reboots++
	}
	s.applied, s.drifted = turn.Revision, false
	return v1alpha1.AppliedReason
}

func (f *fleet) awaitInTurn(name string) {
	f.Helper()
	f.eventually(name+" is in its turn", func() bool {
		status := get[v1alpha1.NodeConfig](f, name).Status
		return status.StartedTurn > status.Turn
	})
}

func (f *fleet) awaitCordon(name string, want bool) {
	f.Helper()
	f.eventually("the cordon of "+name+" has changed", func() bool { return get[corev1.Node](f, name).Spec.Unschedulable == want })
}

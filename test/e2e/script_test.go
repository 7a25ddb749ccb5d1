package e2e

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/testkit/agenttest"
)

// scripted is a node whose agent makes the real decisions, on a made-up host.
type scripted struct {
	*agenttest.Agent
	f    *fleet
	name string
	// stop ends the agent, and waits for it.
	stop func()
}

const needsReboot = "files: [{path: /etc/boot.conf, content: a, onchange: {reboot: true}}]"

// addScripted adds nodes and waits for their first report. It returns all the fleet's scripted nodes.
func (f *fleet) addScripted(names ...string) map[string]*scripted {
	for _, name := range names {
		f.newScripted(name, f.addNode(name)).start()
	}
	f.awaitReports(names...)
	return f.agents
}

// newScripted returns an agent that has not started.
func (f *fleet) newScripted(name, token string) *scripted {
	config := rest.AnonymousClientConfig(f.cluster.Config)
	config.BearerToken = token
	agent, err := agenttest.New(config, name)
	f.must(err)
	f.agents[name] = &scripted{Agent: agent, f: f, name: name}
	return f.agents[name]
}

func (s *scripted) start() {
	ctx, cancel := context.WithCancel(s.f.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			_ = s.Follow(ctx) // a conflict, or an API server that restarts: the next round sees to it
		}
	})
	s.stop = func() {
		cancel()
		running.Wait()
	}
	s.f.Cleanup(s.stop)
}

// die takes the node down, agent and all.
func (s *scripted) die() {
	s.stop()
	s.f.setReady(s.name, false)
}

func (s *scripted) revive() {
	s.f.setReady(s.name, true)
	s.start()
}

// setStuck keeps nodes in the middle of their turns, or lets them go on.
func (f *fleet) setStuck(stuck bool, names ...string) {
	for _, name := range names {
		f.agents[name].Change(func(h *agenttest.Host) { h.Stuck = stuck })
	}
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

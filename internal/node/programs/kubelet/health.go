package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/reach"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Topics of expectations: a running kubelet that has managersSocket, a key that can bring pressure,
// and a hard threshold with its new value.
const (
	managersTopic  = "kubelet managers"
	pressureTopic  = "pressure"
	thresholdTopic = "eviction threshold"
)

// pressureDelay is how long pressure can take to show on the Node: the kubelet looks for it every
// ten seconds, and reports every ten.
const pressureDelay = 22 * time.Second

// managersSocket is opened once the kubelet's cgroup, CPU and memory managers have started. That
// is later than its health endpoint, and is the last place where a bad setting ends it.
const managersSocket = "/var/lib/kubelet/device-plugins/kubelet.sock"

// StartSign is a path that each start of the kubelet makes anew. Until then, what it serves stays the same.
const StartSign = managersSocket

func probes(m *draft.Machine, t draft.Trial) []draft.Probe {
	health := draft.Probe{Name: "kubelet health", Check: func(ctx context.Context) error {
		c, _ := Read(ctx, m, m.Disk())
		address, port := cmp.Or(c.Setting("healthzBindAddress"), "127.0.0.1"), cmp.Or(c.Setting("healthzPort"), "10248")
		if port == "0" {
			return nil
		}
		if err := reach.Get(ctx, "http://"+net.JoinHostPort(address, port)+"/healthz"); err != nil {
			return fmt.Errorf("the kubelet is not healthy: %w", err)
		}
		return nil
	}}
	if t.Plan.Restarted(systemd.Kubelet) && len(t.Plan.Expected(managersTopic)) == 0 {
		health.Steady = 5 * time.Second // with no socket to go by, only time tells
	}
	if t.Changed && len(t.Plan.Expected(pressureTopic)) > 0 {
		health.Steady = pressureDelay
	}
	managers := draft.Probe{Name: managersTopic, Check: func(ctx context.Context) error {
		if !managersRun(ctx, m) {
			return systemd.Trouble(m, systemd.Kubelet, t.Since, "has not finished starting")
		}
		return nil
	}}
	return append([]draft.Probe{health, managers}, podProbes(m, t)...)
}

func managersRun(ctx context.Context, m *draft.Machine) bool {
	socket, err := m.FS.Real(managersSocket)
	if err != nil {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	return err == nil && conn.Close() == nil
}

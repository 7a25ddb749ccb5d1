package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/wait"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/programs/sandbox"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

const (
	// samePodsTopic says that a new state leaves alone the kubelet's runtime and the cgroups of its pods.
	samePodsTopic = "kubelet starts pods as before"
	// podTimeout has room for a pull of the sandbox image.
	podTimeout = time.Minute
	// A pod that has failed podAttempts times, over podPatience, will not start.
	podAttempts, podPatience = 3, time.Second
)

// podFields bear on where a pod starts, or on what its cgroup's parents allow.
var podFields = []string{
	"containerRuntimeEndpoint", "cgroupDriver", "cgroupRoot", "cgroupsPerQOS", "enforceNodeAllocatable",
	"kubeReserved", "systemReserved", "reservedSystemCPUs", "qosReserved",
}

func startsPodsAlike(before, after Config) bool {
	return !slices.ContainsFunc(podFields, func(field string) bool { return before.Setting(field) != after.Setting(field) })
}

// podProbes start a pod's sandbox after a change to the kubelet or to containerd.
func podProbes(m *draft.Machine, t draft.Trial) (all []draft.Probe) {
	handlers := containerd.Handlers(t.Plan)
	if len(handlers) == 0 && needsNoBaseline(t.Plan) {
		if !t.Changed {
			return nil
		}
		return []draft.Probe{besideRestart(m)}
	}
	if len(handlers) == 0 && t.Plan.Restarted(systemd.Kubelet) {
		handlers = []string{""}
	}
	for _, handler := range handlers {
		check := func(ctx context.Context) error { return tryPod(ctx, m, sandbox.Pod{Handler: handler}, true) }
		if !containerd.PullsSandboxImage(t.Plan) { // else a registry gets all the time allowed
			check = givingUp(check)
		}
		all = append(all, draft.Probe{Name: strings.TrimSpace("pod sandbox " + handler), Last: true, Timeout: podTimeout, Check: check})
	}
	return all
}

// needsNoBaseline reports whether a plan restarts the kubelet, and does nothing else that a pod outside its cgroups could feel.
func needsNoBaseline(p *draft.Plan) bool {
	others := len(p.Commands) + len(p.Steps) + len(p.Values) + len(p.Reloads)
	return len(p.Expected(samePodsTopic)) > 0 && len(p.Restarts) == 1 && others == 0
}

// besideRestart starts one sandbox while the kubelet starts, and none before the change. If that fails, a
// second one outside the kubelet's cgroups stands for the baseline: where it fails too, the kubelet is not the cause.
func besideRestart(m *draft.Machine) draft.Probe {
	pod := sandbox.Pod{
		Unconfined: true, // the kubelet has no part in the filter
		Meanwhile:  func(ctx context.Context) { awaitManagers(ctx, m) },
	}
	try := func(ctx context.Context, amongPods bool) error {
		ctx, cancel := context.WithTimeout(ctx, podTimeout)
		defer cancel()
		return tryPod(ctx, m, pod, amongPods)
	}
	check := givingUp(func(ctx context.Context) error {
		if err := try(ctx, true); err != nil && try(ctx, false) == nil {
			return err
		}
		return ctx.Err() // two tries that were cut short prove nothing
	})
	return draft.Probe{Name: "pod sandbox", Required: true, Last: true, AtOnce: true, Timeout: 3 * podTimeout, Check: check}
}

// awaitManagers gives a starting kubelet a moment to list the node's containers. If one goes while it
// does that, the kubelet asks for it again and again, and starts three seconds late.
func awaitManagers(ctx context.Context, m *draft.Machine) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		return managersRun(ctx, m), nil
	})
}

// givingUp ends the wait for a check that keeps failing, since no pod starts until the change is undone.
func givingUp(check func(context.Context) error) func(context.Context) error {
	var failures int
	var first time.Time
	return func(ctx context.Context) error {
		err := check(ctx)
		if err == nil {
			return nil
		}
		failures, first = failures+1, cmp.Or(first, time.Now())
		if failures >= podAttempts && time.Since(first) >= podPatience {
			return draft.Hopeless{Err: err}
		}
		return err
	}
}

// tryPod goes to the runtime that the kubelet uses, and with amongPods to the cgroup that it gives a pod with no requests.
func tryPod(ctx context.Context, m *draft.Machine, pod sandbox.Pod, amongPods bool) error {
	c, _ := Read(ctx, m, m.Disk()) // what cannot be read has the defaults
	pod.Systemd = c.Setting("cgroupDriver") == "systemd"
	if amongPods && c.Setting("cgroupsPerQOS") != "false" {
		root := strings.FieldsFunc(c.Setting("cgroupRoot"), func(r rune) bool { return r == '/' })
		pod.Cgroup = slices.Concat(root, []string{"kubepods", "besteffort"})
	}
	socket := cmp.Or(strings.TrimPrefix(c.Setting("containerRuntimeEndpoint"), "unix://"), containerd.DefaultSocket)
	err := containerd.WithSocket(m, socket, func(conn *grpc.ClientConn) error {
		return sandbox.Try(ctx, cri.NewRuntimeServiceClient(conn), pod)
	})
	switch {
	case err == nil:
		return nil
	case pod.Handler != "":
		return fmt.Errorf("no new pod of the runtime %s starts: %w", pod.Handler, err)
	default:
		return fmt.Errorf("no new pod starts: %w", err)
	}
}

package staticpods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

var (
	restartDeed = draft.With(func(ctx context.Context, m *draft.Machine, _ *draft.Plan, pod Pod) error {
		return pod.Restart(ctx, m)
	})
	restart = &draft.Action{Name: "restart static pod", Stage: draft.AfterRestarts, Do: restartDeed, Undo: restartDeed}
)

// restartForFiles restarts the components that the onchange of a changed file names.
func restartForFiles(ctx context.Context, d *draft.Draft) error {
	files := map[string]*v1alpha1.OnChange{}
	for _, f := range slices.Concat(d.Base.State.Files, d.Want.Files) {
		files[f.Path] = f.OnChange
	}
	causes := map[string]bool{}
	for name, on := range files {
		if on != nil && d.Changed(name) {
			for _, unit := range on.Restart {
				causes[string(unit)] = true
			}
		}
	}
	for _, name := range desired.Components {
		if !causes[name] {
			continue
		}
		c, err := Find(ctx, d, name)
		if err != nil {
			return err
		}
		if err := Restart(ctx, d, c); err != nil {
			return err
		}
	}
	return nil
}

// Restart has a component restarted and proven, once however often it is asked for.
func Restart(ctx context.Context, d *draft.Draft, c Component) error {
	if slices.ContainsFunc(d.Plan().Steps, restarts(c.Name)) {
		return nil
	}
	pod, err := ExpectRestart(ctx, d, c)
	if err != nil || pod == nil {
		return err
	}
	return d.Step(restart, draft.Step{Verb: "restart", Name: c.Name}, pod, v1alpha1.Restart)
}

// ExpectRestart has a component proven after the caller has restarted the pod that it returns. That
// is nil if the host has no such component, if a new manifest replaces it anyway, or if no kubelet
// would start it again.
func ExpectRestart(ctx context.Context, d *draft.Draft, c Component) (*Pod, error) {
	if c.Pod == nil || slices.ContainsFunc(d.Plan().Expected(newSide.pod), func(e draft.Expectation) bool {
		return e.Name == c.Name && e.Value == encode(describe(c.Pod))
	}) {
		return nil, nil
	}
	pod := describe(c.Pod)
	pod.InPlace = true
	if status, err := systemd.Show(ctx, d.Machine, systemd.Kubelet); err != nil || d.Live && !status.Running() {
		return nil, err
	}
	config, _ := kubelet.Read(ctx, d.Machine, d.View) // the kubelet's own kind has judged that
	expect(d, config, oldSide, pod, c.Pod)
	expect(d, config, newSide, pod, c.Pod)
	return &pod, nil
}

// Restart ends a component's container, which the kubelet then starts again. The containers are also
// removed, or the kubelet would take them for crashes, and wait up to five minutes.
func (p Pod) Restart(ctx context.Context, m *draft.Machine) error {
	ctx, cancel := context.WithTimeout(ctx, p.Grace+time.Minute)
	defer cancel()
	for {
		err := containerd.WithCRI(m, func(conn *grpc.ClientConn) error { return p.remove(ctx, cri.NewRuntimeServiceClient(conn)) })
		if err == nil {
			return nil
		}
		select { // containerd may have been restarted a moment ago
		case <-ctx.Done():
			return err
		case <-time.After(500 * time.Millisecond):
		}
	}
}

func (p Pod) remove(ctx context.Context, runtime cri.RuntimeServiceClient) error {
	all, err := p.containers(ctx, runtime, time.Time{})
	for _, c := range all {
		if c.GetMetadata().GetName() != p.Name {
			continue
		}
		if c.GetState() == cri.ContainerState_CONTAINER_RUNNING {
			if _, err := runtime.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: c.GetId(), Timeout: int64(p.Grace.Seconds())}); err != nil {
				return fmt.Errorf("stop the container of %s: %w", p.Name, err)
			}
		}
		// The kubelet may be quicker, and a container that stays costs only time.
		_, _ = runtime.RemoveContainer(ctx, &cri.RemoveContainerRequest{ContainerId: c.GetId()})
	}
	return errors.Join(err, ctx.Err())
}

// Package staticpods proves that a static pod runs, and is ready, after its manifest has changed.
package staticpods

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/host/containerd"
	"github.com/nodeseal/nodeseal/internal/host/keyfile"
	"github.com/nodeseal/nodeseal/internal/host/kubelet"
	"github.com/nodeseal/nodeseal/internal/host/setting"
	"github.com/nodeseal/nodeseal/internal/host/systemd"
)

// Kind sets nothing of its own.
var Kind = setting.Kind{React: react, Probes: probes}

// Timeout covers the old pod's grace period and the start of an API server.
const Timeout = 3 * time.Minute

// Topics of expectations. Each has a pod's name, and its containers' names as the value.
const (
	oldPod = "old static pod"
	newPod = "new static pod"
)

// Changed reports whether a plan starts a static pod anew.
func Changed(p *setting.Plan) bool { return len(p.Expected(newPod)) > 0 }

func react(ctx context.Context, d *setting.Draft) error {
	if len(d.Plan().Files) == 0 {
		return nil
	}
	c, _ := kubelet.Read(ctx, d.Machine, d.View) // the kubelet's own kind has judged that
	dir, err := d.Resolve(c.Setting("staticPodPath"))
	if err != nil || dir == "/" {
		return err
	}
	for _, f := range d.Plan().Files {
		if path.Dir(f.Path) != dir || strings.HasPrefix(path.Base(f.Path), ".") || f.Before.SameBody(f.After) {
			continue
		}
		before, _ := keyfile.YAML.Parse(f.Before.Content)
		after, err := keyfile.YAML.Parse(f.After.Content)
		if _, owned := d.Plan().Owned.Paths[f.Path]; owned && err != nil {
			return fmt.Errorf("the kubelet could not read the manifest %s: %w", f.Path, err)
		} else if before.Equal(after) {
			continue
		}
		d.Need(v1alpha1.Restart, "static pod "+path.Base(f.Path))
		if status, err := systemd.Show(ctx, d.Machine, systemd.Kubelet); err != nil {
			return err
		} else if status.Running() {
			expect(d, oldPod, before)
			expect(d, newPod, after)
			nodeIP, _ := c.Flags.Flag("--node-ip")
			expectReady(d, oldProbe, before, nodeIP)
			expectReady(d, newProbe, after, nodeIP)
		}
	}
	return nil
}

func expect(d *setting.Draft, topic string, pod keyfile.Doc) {
	var names []string
	containers, _ := pod.Get("spec", "containers").([]any)
	for _, container := range containers {
		fields, _ := container.(map[string]any)
		names = append(names, keyfile.Doc(fields).Text("name"))
	}
	if len(names) > 0 {
		d.Expect(topic, pod.Text("metadata", "name"), strings.Join(names, " "))
	}
}

func probes(m *setting.Machine, t setting.Trial) (all []setting.Probe) {
	topic, since := oldPod, time.Time{}
	if t.Changed {
		topic, since = newPod, t.Since
	}
	for _, e := range t.Plan.Expected(topic) {
		all = append(all, setting.Probe{
			Name: "static pod " + e.Name, Required: t.Changed, Timeout: Timeout, Steady: 5 * time.Second,
			Check: func(ctx context.Context) error {
				return containerd.WithCRI(m, func(conn *grpc.ClientConn) error {
					return runs(ctx, cri.NewRuntimeServiceClient(conn), e.Name, strings.Fields(e.Value), since)
				})
			},
		})
	}
	return append(all, readyProbes(t)...)
}

// runs returns nil if a static pod made after since has all its containers running. The mirror
// pod in the API server lags too far behind to tell.
func runs(ctx context.Context, runtime cri.RuntimeServiceClient, pod string, containers []string, since time.Time) error {
	sandboxes, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return fmt.Errorf("look for the static pod %s: %w", pod, err)
	}
	ids := map[string]bool{}
	for _, s := range sandboxes.GetItems() {
		// The kubelet adds the node's name to the pod's.
		ids[s.GetId()] = s.GetState() == cri.PodSandboxState_SANDBOX_READY && time.Unix(0, s.GetCreatedAt()).After(since) &&
			s.GetAnnotations()["kubernetes.io/config.source"] == "file" && strings.HasPrefix(s.GetMetadata().GetName(), pod+"-")
	}
	list, err := runtime.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return fmt.Errorf("look for the static pod %s: %w", pod, err)
	}
	for _, name := range containers {
		running := false
		for _, c := range list.GetContainers() {
			if !ids[c.GetPodSandboxId()] || c.GetMetadata().GetName() != name {
				continue
			}
			running = running || c.GetState() == cri.ContainerState_CONTAINER_RUNNING
			if !since.IsZero() && c.GetState() == cri.ContainerState_CONTAINER_EXITED && c.GetMetadata().GetAttempt() > 1 {
				return setting.Hopeless{Err: fmt.Errorf("container %s of the static pod %s keeps crashing; see its log in /var/log/pods", name, pod)}
			}
		}
		if !running {
			return fmt.Errorf("container %s of the static pod %s is not running", name, pod)
		}
	}
	return nil
}

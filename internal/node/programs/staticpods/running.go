package staticpods

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// A Pod is what the runtime must show of a manifest.
type Pod struct {
	Name       string   `json:"name"`
	Containers []string `json:"containers"`
	// InPlace says that the main container is restarted in the pod that it has.
	InPlace bool `json:"inPlace,omitempty"`

	// The rest is known only of a component. Label is the pod's label "component".
	Label   string        `json:"label,omitempty"`
	Command []string      `json:"command,omitempty"`
	Mounts  []mount       `json:"mounts,omitempty"`
	Grace   time.Duration `json:"grace,omitempty"`
}

type mount struct {
	Path     string `json:"path"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

func describe(manifest keyfile.Doc) Pod {
	pod := Pod{Name: manifest.Text("metadata", "name"), Command: commandLine(manifest)}
	containers, _ := manifest.Get("spec", "containers").([]any)
	for _, container := range containers {
		fields, _ := container.(map[string]any)
		pod.Containers = append(pod.Containers, keyfile.Doc(fields).Text("name"))
	}
	if pod.Command == nil {
		return pod
	}
	pod.Label, pod.Grace = manifest.Text("metadata", "labels", "component"), 30*time.Second
	if seconds, ok := manifest.Get("spec", "terminationGracePeriodSeconds").(int64); ok {
		pod.Grace = time.Duration(seconds) * time.Second
	}
	main, _, _ := keyfile.MainContainer(manifest)
	mounts, _ := main["volumeMounts"].([]any)
	for _, m := range mounts {
		fields, _ := m.(map[string]any)
		pod.Mounts = append(pod.Mounts, mount{Path: keyfile.Doc(fields).Text("mountPath"), ReadOnly: fields["readOnly"] == true})
	}
	return pod
}

// containers returns those of the pod's sandboxes that are ready, and were made after since.
func (p Pod) containers(ctx context.Context, runtime cri.RuntimeServiceClient, since time.Time) ([]*cri.Container, error) {
	sandboxes, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return nil, fmt.Errorf("look for the static pod %s: %w", p.Name, err)
	}
	ids := map[string]bool{}
	for _, s := range sandboxes.GetItems() {
		// The kubelet adds the node's name to the pod's.
		ids[s.GetId()] = s.GetState() == cri.PodSandboxState_SANDBOX_READY && time.Unix(0, s.GetCreatedAt()).After(since) &&
			s.GetAnnotations()["kubernetes.io/config.source"] == "file" && strings.HasPrefix(s.GetMetadata().GetName(), p.Name+"-") &&
			(p.Label == "" || s.GetLabels()["component"] == p.Label)
	}
	list, err := runtime.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return nil, fmt.Errorf("look for the static pod %s: %w", p.Name, err)
	}
	return slices.DeleteFunc(list.GetContainers(), func(c *cri.Container) bool { return !ids[c.GetPodSandboxId()] }), nil
}

// A watcher asks the runtime about one pod. The mirror pod in the API server lags too far behind to tell.
type watcher struct {
	m   *draft.Machine
	pod Pod
	// since is when the pod was changed, or zero for one that may be of any age.
	since time.Time
	// crashed holds, by name, the ids of containers that have exited. The kubelet keeps only the last.
	crashed map[string]map[string]bool
	// served says that the log of one of them does not rule out that it served.
	served bool
}

// mostCrashes allows for a start that comes too early for what the pod depends on.
const mostCrashes = 2

func (w *watcher) check(ctx context.Context) error {
	return containerd.WithCRI(w.m, func(conn *grpc.ClientConn) error {
		runtime, podSince := cri.NewRuntimeServiceClient(conn), w.since
		if w.pod.InPlace {
			podSince = time.Time{}
		}
		all, err := w.pod.containers(ctx, runtime, podSince)
		if err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(c *cri.Container) bool {
			return c.GetMetadata().GetName() == w.pod.Name && time.Unix(0, c.GetCreatedAt()).Before(w.since)
		})
		for _, c := range all {
			if err := w.givesUp(ctx, runtime, c); err != nil {
				return draft.Hopeless{Err: w.markUnserved(err)}
			}
		}
		for _, name := range w.pod.Containers {
			i := slices.IndexFunc(all, func(c *cri.Container) bool {
				return c.GetMetadata().GetName() == name && c.GetState() == cri.ContainerState_CONTAINER_RUNNING
			})
			if i < 0 {
				return fmt.Errorf("container %s of the static pod %s is not running", name, w.pod.Name)
			}
			if name == w.pod.Name && w.pod.Command != nil {
				if err := w.asWritten(ctx, runtime, all[i].GetId()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// givesUp returns an error if a container of the changed pod has exited in a way that waiting will not cure.
func (w *watcher) givesUp(ctx context.Context, runtime cri.RuntimeServiceClient, c *cri.Container) error {
	name := c.GetMetadata().GetName()
	if w.since.IsZero() || c.GetState() != cri.ContainerState_CONTAINER_EXITED || !slices.Contains(w.pod.Containers, name) {
		return nil
	}
	if w.pod.Command != nil && name == w.pod.Name {
		status, _ := runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: c.GetId()}) // it may be gone
		log := w.logStart(status.GetStatus().GetLogPath())
		if !w.crashed[name][c.GetId()] && !endedEarly(log) {
			w.served = true
		}
		if match := flagErrors.FindSubmatch(log); match != nil {
			return fmt.Errorf("%s refuses its flags: %s", name, match[1])
		}
	}
	if w.crashed[name] == nil {
		w.crashed[name] = map[string]bool{}
	}
	if w.crashed[name][c.GetId()] = true; len(w.crashed[name]) > mostCrashes {
		return fmt.Errorf("container %s of the static pod %s keeps crashing; see its log in /var/log/pods", name, w.pod.Name)
	}
	return nil
}

// flagErrors are those of Kubernetes' and of etcd's parser. No other line of a log is quoted, since
// it might repeat what a secret file holds.
var flagErrors = regexp.MustCompile(`(?m)^\S+ stderr F (?:Error: )?((?:unknown flag: |invalid argument .* flag: |flag provided but not defined: |invalid (?:boolean )?value .* for ).*)$`)

// logLimit leaves room for a usage text before the error.
const logLimit = 256 << 10

// logStart returns nothing for a log that is gone.
func (w *watcher) logStart(log string) []byte {
	resolved, _ := w.m.FS.Resolve(log)
	file, err := w.m.FS.OpenFile(resolved, os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, logLimit))
	return start
}

// asWritten compares a component's process and mounts with its manifest.
func (w *watcher) asWritten(ctx context.Context, runtime cri.RuntimeServiceClient, id string) error {
	process, err := inspect(ctx, w.m, runtime, id)
	if err != nil {
		return fmt.Errorf("look for the process of %s: %w", w.pod.Name, err)
	}
	want, have := keyfile.Flags(w.pod.Command), process.Flags
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(want)), slices.Sorted(maps.Keys(have))) {
		if !slices.EqualFunc(want[name], have[name], PassedOn) {
			return fmt.Errorf("the running %s does not have --%s as its manifest does", w.pod.Name, name)
		}
	}
	for _, m := range w.pod.Mounts {
		if !slices.ContainsFunc(process.Mounts, func(have *cri.Mount) bool {
			return path.Clean(have.GetContainerPath()) == path.Clean(m.Path) && (have.GetReadonly() || !m.ReadOnly)
		}) {
			return fmt.Errorf("the running %s does not have %s mounted as its manifest does", w.pod.Name, m.Path)
		}
	}
	return nil
}

// Package sandbox starts and removes a pod sandbox through CRI, as the kubelet would for a new pod.
//
// The sandbox is on the host's network. A pod network would call the CNI plugin, and those of most
// clusters look the pod up in the API server, and fail or keep its address when it is not there.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// name is that of the pod, of its namespace, and of the label by which a leftover is found.
const name = "nodeseal-proof"

// removalTimeout runs on when the trial is called off, so that no sandbox is left.
const removalTimeout = time.Minute

// A Pod says how to start the sandbox.
type Pod struct {
	// Handler names one of the runtimes, or is empty for the default one.
	Handler string
	// Systemd is the kubelet's cgroup driver. It counts unless the runtime tells its own, which the kubelet then takes.
	Systemd bool
	// Cgroup names the parent from the root down, as in kubepods, besteffort. With none, the pod is outside the kubelet's cgroups.
	Cgroup []string
	// Unconfined spares the runtime the work of compiling its seccomp filter.
	Unconfined bool
	// Meanwhile, if set, is called between the start and the removal.
	Meanwhile func(context.Context)
}

// one keeps a trial from taking another's sandbox for a leftover.
var one sync.Mutex

// Try returns nil if a sandbox starts and can be removed. It also removes any that a killed trial has left.
func Try(ctx context.Context, runtime cri.RuntimeServiceClient, p Pod) error {
	one.Lock()
	defer one.Unlock()
	if told, err := runtime.RuntimeConfig(ctx, &cri.RuntimeConfigRequest{}); err == nil && told.GetLinux() != nil {
		p.Systemd = told.GetLinux().GetCgroupDriver() == cri.CgroupDriver_SYSTEMD
	}
	sweep(ctx, runtime)
	started, err := runtime.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{RuntimeHandler: p.Handler, Config: p.config()})
	if err != nil {
		sweep(ctx, runtime) // containerd keeps one that it could not clean up after
		return errors.New(status.Convert(err).Message())
	}
	if p.Meanwhile != nil {
		p.Meanwhile(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	// The kubelet stops a pod that it does not know within seconds, so only the start and the removal are judged.
	if err := remove(ctx, runtime, started.GetPodSandboxId()); err != nil {
		return fmt.Errorf("its sandbox cannot be removed: %s", status.Convert(err).Message())
	}
	return nil
}

func (p Pod) config() *cri.PodSandboxConfig {
	uid := name + "-" + strings.ToLower(rand.Text())
	seccomp := cri.SecurityProfile_RuntimeDefault
	if p.Unconfined {
		seccomp = cri.SecurityProfile_Unconfined
	}
	return &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: name, Namespace: name, Uid: uid},
		Labels:   map[string]string{name: "true"},
		Linux: &cri.LinuxPodSandboxConfig{
			CgroupParent: p.parent(),
			SecurityContext: &cri.LinuxSandboxSecurityContext{
				NamespaceOptions: &cri.NamespaceOption{Network: cri.NamespaceMode_NODE, Pid: cri.NamespaceMode_CONTAINER},
				Seccomp:          &cri.SecurityProfile{ProfileType: seccomp},
			},
		},
	}
}

// parent spells the cgroup for the driver. In the name of a slice, a dash leads one level down.
func (p Pod) parent() string {
	if !p.Systemd {
		return "/" + path.Join(p.Cgroup...)
	}
	if len(p.Cgroup) == 0 {
		return "/system.slice"
	}
	parent, levels := "/", []string{}
	for _, level := range p.Cgroup {
		levels = append(levels, strings.ReplaceAll(level, "-", "_"))
		parent = path.Join(parent, strings.Join(levels, "-")+".slice")
	}
	return parent
}

// sweep leaves what it cannot remove to the kubelet's garbage collection. That says nothing of the change on trial.
func sweep(ctx context.Context, runtime cri.RuntimeServiceClient) {
	ours := &cri.PodSandboxFilter{LabelSelector: map[string]string{name: "true"}}
	left, _ := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: ours})
	for _, sandbox := range left.GetItems() {
		_ = remove(ctx, runtime, sandbox.GetId())
	}
}

// remove goes by the removal alone, which passes for a sandbox that the kubelet has taken away meanwhile.
func remove(ctx context.Context, runtime cri.RuntimeServiceClient, id string) error {
	_, _ = runtime.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: id})
	_, err := runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: id})
	return err
}

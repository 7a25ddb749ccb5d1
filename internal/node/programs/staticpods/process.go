package staticpods

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
)

// A Process is the program of a container as it runs.
type Process struct {
	// Flags holds the arguments of each flag on its command line.
	Flags  map[string][]string
	Mounts []*cri.Mount
}

// Running returns the process of a component. It is an error if there is none.
func Running(ctx context.Context, m *draft.Machine, component string) (process Process, err error) {
	err = containerd.WithCRI(m, func(conn *grpc.ClientConn) error {
		runtime := cri.NewRuntimeServiceClient(conn)
		all, err := Pod{Name: component}.containers(ctx, runtime, time.Time{})
		if err != nil {
			return err
		}
		i := slices.IndexFunc(all, func(c *cri.Container) bool {
			return c.GetMetadata().GetName() == component && c.GetState() == cri.ContainerState_CONTAINER_RUNNING
		})
		if i < 0 {
			return fmt.Errorf("%s is not running", component)
		}
		process, err = inspect(ctx, m, runtime, all[i].GetId())
		return err
	})
	return process, err
}

func inspect(ctx context.Context, m *draft.Machine, runtime cri.RuntimeServiceClient, container string) (Process, error) {
	status, err := runtime.ContainerStatus(ctx, &cri.ContainerStatusRequest{ContainerId: container, Verbose: true})
	if err != nil {
		return Process{}, err
	}
	var info struct{ PID int }
	if err := json.Unmarshal([]byte(status.GetInfo()["info"]), &info); err != nil {
		return Process{}, err
	}
	cmdline, err := m.FS.ReadFile(fmt.Sprintf("/proc/%d/cmdline", info.PID))
	if err != nil {
		return Process{}, err
	}
	if len(cmdline) == 0 {
		return Process{}, fmt.Errorf("process %d is ending", info.PID)
	}
	words := strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")
	return Process{Flags: keyfile.Flags(words), Mounts: status.GetStatus().GetMounts()}, nil
}

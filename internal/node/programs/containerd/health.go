package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/keyfile"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Topics of expectations.
const (
	// fileTopic has the path of a config.toml that changes, or whose imports do.
	fileTopic = "containerd configuration"
	// keyTopic has a wanted key as JSON, and isNew if the host was not given it before.
	keyTopic, isNew = "containerd key", "new"
	// runtimeTopic has the name of a runtime that is to start a pod, which is empty for the default one.
	runtimeTopic = "containerd runtime"
	// passwordTopic has the resolved path of a changed hosts.toml, and an endpoint in it that is sent a password.
	passwordTopic = "registry password"
	// sandboxTopic has a new sandbox image, which is empty for containerd's built-in one.
	sandboxTopic = "sandbox image"
)

// WithCRI calls use with a new connection to the host's containerd.
func WithCRI(m *draft.Machine, use func(*grpc.ClientConn) error) error {
	c, _ := Read(m.Disk())
	return WithSocket(m, c.Socket(), use)
}

// WithSocket is WithCRI for the runtime that listens at one of the host's paths.
func WithSocket(m *draft.Machine, socket string, use func(*grpc.ClientConn) error) error {
	socket, err := m.FS.Real(socket)
	if err != nil {
		return err
	}
	conn, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

func probes(m *draft.Machine, t draft.Trial) []draft.Probe {
	all := []draft.Probe{condition(m, t, cri.RuntimeReady), condition(m, t, cri.NetworkReady)}
	if t.Plan.Restarted(systemd.Containerd) {
		all[0].Steady = 500 * time.Millisecond
	}
	if len(Handlers(t.Plan)) > 0 {
		all = append(all, cniProbes(m, t)...)
	}
	for _, e := range t.Plan.Expected(sandboxTopic) {
		if t.Changed {
			all = append(all, draft.Probe{
				Name: sandboxTopic, Required: t.Plan.Restarted(systemd.Containerd), Last: true, Timeout: time.Minute,
				Check: func(ctx context.Context) error {
					return WithCRI(m, func(conn *grpc.ClientConn) error { return haveImage(ctx, conn, e.Name) })
				},
			})
		}
	}
	return all
}

func condition(m *draft.Machine, t draft.Trial, name string) draft.Probe {
	return draft.Probe{Name: "CRI " + name, Check: func(ctx context.Context) error {
		return WithCRI(m, func(conn *grpc.ClientConn) error {
			resp, err := cri.NewRuntimeServiceClient(conn).Status(ctx, &cri.StatusRequest{})
			if status.Code(err) == codes.Unimplemented {
				return draft.Hopeless{Err: systemd.Trouble(m, systemd.Containerd, t.Since, "runs without CRI")}
			} else if err != nil {
				return fmt.Errorf("containerd's CRI does not answer: %s", status.Convert(err).Message())
			}
			for _, c := range resp.GetStatus().GetConditions() {
				if c.GetType() == name && !c.GetStatus() {
					return fmt.Errorf("containerd is not %s: %s", name, c.GetMessage())
				}
			}
			return nil
		})
	}}
}

// haveImage pulls the sandbox image if need be. Without it all looks well, and no new pod starts.
func haveImage(ctx context.Context, conn *grpc.ClientConn, image string) error {
	if image == "" {
		if image = builtInImage(ctx, conn); image == "" {
			return nil
		}
	}
	images, spec := cri.NewImageServiceClient(conn), &cri.ImageSpec{Image: image}
	if have, err := images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: spec}); err == nil && have.GetImage() != nil {
		return nil
	}
	if _, err := images.PullImage(ctx, &cri.PullImageRequest{Image: spec}); err != nil {
		return fmt.Errorf("the sandbox image cannot be pulled: %s", status.Convert(err).Message())
	}
	return nil
}

// builtInImage returns the sandbox image of a containerd that tells it, as 1.x does.
func builtInImage(ctx context.Context, conn *grpc.ClientConn) string {
	config, _ := tell[keyfile.Doc](ctx, conn, "config") // with no answer there is none
	return config.Text("sandboxImage")
}

// tell returns one entry of CRI's verbose status, which is about the running process. A missing one is the zero value,
// as all are without CRI.
func tell[T any](ctx context.Context, conn *grpc.ClientConn, name string) (entry T, _ error) {
	resp, err := cri.NewRuntimeServiceClient(conn).Status(ctx, &cri.StatusRequest{Verbose: true})
	if err != nil && status.Code(err) != codes.Unimplemented {
		return entry, fmt.Errorf("containerd's CRI does not answer: %s", status.Convert(err).Message())
	}
	_ = json.Unmarshal([]byte(resp.GetInfo()[name]), &entry) // CRI promises nothing of these entries
	return entry, nil
}

// ImageDir returns a folder on the file system that the kubelet calls imagefs, or "".
func ImageDir(ctx context.Context, m *draft.Machine) (dir string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_ = WithCRI(m, func(conn *grpc.ClientConn) error {
		info, err := cri.NewImageServiceClient(conn).ImageFsInfo(ctx, &cri.ImageFsInfoRequest{})
		if all := info.GetImageFilesystems(); len(all) > 0 {
			dir = all[0].GetFsId().GetMountpoint()
		}
		return err
	})
	return dir
}

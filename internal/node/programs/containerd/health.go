package containerd

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Topics of expectations: the resolved path of a changed config.toml, and a new sandbox image,
// which is empty for containerd's built-in one.
const (
	fileTopic    = "containerd configuration"
	sandboxTopic = "sandbox image"
)

// checkFile has the host's own containerd read the new file before it is put in place.
func checkFile(ctx context.Context, m *draft.Machine, p *draft.Plan) error {
	c, _ := Read(m.Disk())
	for _, e := range p.Expected(fileTopic) {
		for _, f := range p.Files {
			// Imports that the plan has yet to write would be missed, or read as they are now.
			if f.Path != e.Name || f.After.Type != hostfs.File || len(c.Flags) == 0 || path.Base(c.Flags[0]) != "containerd" ||
				!m.FS.Exists(path.Dir(f.Path)) || len(p.Files) > 1 && strings.Contains(string(f.After.Content), "imports") {
				continue
			}
			return m.FS.Trial(path.Dir(f.Path), f.After.Content, func(trial string) error {
				if _, err := m.Run(ctx, c.Flags[0], "--config", trial, "config", "dump"); err != nil {
					return fmt.Errorf("containerd refuses the new %s: %s", f.Path, strings.ReplaceAll(err.Error(), trial, f.Path))
				}
				return nil
			})
		}
	}
	return nil
}

// WithCRI calls use with a new connection to the host's containerd.
func WithCRI(m *draft.Machine, use func(*grpc.ClientConn) error) error {
	c, _ := Read(m.Disk())
	socket, err := m.FS.Real(c.Socket())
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
	resp, _ := cri.NewRuntimeServiceClient(conn).Status(ctx, &cri.StatusRequest{Verbose: true})
	var config struct {
		SandboxImage string `json:"sandboxImage"`
	}
	_ = json.Unmarshal([]byte(resp.GetInfo()["config"]), &config)
	return config.SandboxImage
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

package containerd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/system/hostfs"
)

// emptyHost has a short path, so that a socket fits in it.
func emptyHost(t *testing.T) *draft.Machine {
	root, err := os.MkdirTemp("/tmp", "host")
	if err != nil {
		t.Fatal(err)
	}
	fs, err := hostfs.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { fs.Close(); os.RemoveAll(root) })
	return &draft.Machine{FS: fs}
}

func TestAWholeFileHasItsProgramAndImageChecked(t *testing.T) {
	const text = "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.containerd]\ndefault_runtime_name = 'x'\nruntimes.x.options.BinaryName = '/bin/x'\n"
	for program, want := range map[string]string{"/bin/x": "<nil>", "/bin/y": "runtime x needs /bin/x"} {
		kind := draft.Kind{
			Claim: func(_ context.Context, d *draft.Draft) error {
				return errors.Join(d.Own(desired.ContainerdConfigPath, draft.File([]byte(text))), d.Own(program, draft.File(nil)))
			},
			React: func(_ context.Context, d *draft.Draft) error {
				c, _ := Read(d.View)
				if !c.choosesSandbox(d) {
					t.Error("the sandbox image is not checked")
				}
				if err := checkBinary(d.View, c.DefaultRuntime(), c.DefaultRuntime()); err != nil {
					t.Errorf("with no change: %v", err)
				}
				return checkBinary(d.View, Runtime{}, c.DefaultRuntime())
			},
		}
		base := draft.Base{}
		if _, err := draft.NewPlan(t.Context(), emptyHost(t), []draft.Kind{kind}, base, base.State); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %s: %v, want %s", program, err, want)
		}
	}
}

// offline is a containerd that has no image and can pull none.
type offline struct {
	cri.UnimplementedRuntimeServiceServer
	cri.UnimplementedImageServiceServer
}

func (offline) Status(context.Context, *cri.StatusRequest) (*cri.StatusResponse, error) {
	return &cri.StatusResponse{Info: map[string]string{"config": `{"sandboxImage":"pause:built-in"}`}}, nil
}

func (offline) PullImage(_ context.Context, r *cri.PullImageRequest) (*cri.PullImageResponse, error) {
	return nil, errors.New("no " + r.GetImage().GetImage())
}

func (offline) ImageFsInfo(context.Context, *cri.ImageFsInfoRequest) (*cri.ImageFsInfoResponse, error) {
	return &cri.ImageFsInfoResponse{ImageFilesystems: []*cri.FilesystemUsage{{FsId: &cri.FilesystemIdentifier{Mountpoint: "/images"}}}}, nil
}

func TestContainerdIsAskedForWhatItsFileDoesNotSay(t *testing.T) {
	m := emptyHost(t)
	if err := m.FS.MakeDir("/run/containerd", 0o755); err != nil {
		t.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", m.FS.Dir()+"/run/containerd/containerd.sock")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	cri.RegisterRuntimeServiceServer(server, offline{})
	cri.RegisterImageServiceServer(server, offline{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	if dir := ImageDir(t.Context(), m); dir != "/images" {
		t.Errorf("images are in %q", dir)
	}
	err = WithCRI(m, func(conn *grpc.ClientConn) error { return haveImage(t.Context(), conn, "") })
	if !strings.Contains(fmt.Sprint(err), "cannot be pulled: no pause:built-in") {
		t.Errorf("the built-in image gives %v", err)
	}
}

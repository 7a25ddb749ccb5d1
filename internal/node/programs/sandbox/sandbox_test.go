package sandbox_test

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodeseal/nodeseal/internal/node/programs/sandbox"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestACutTrialLeavesNone(t *testing.T) {
	h := hosttest.New(t)
	runtime := h.ServeCRI()
	conn, err := grpc.NewClient("unix://"+h.At("/run/containerd/containerd.sock"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	h.Must(err)
	defer conn.Close()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	h.Must(sandbox.Try(ctx, cri.NewRuntimeServiceClient(conn), sandbox.Pod{Meanwhile: func(context.Context) { cancel() }}))
	if tried, left := runtime.Tried(), runtime.Sandboxes(); len(tried) != 1 || len(left) > 0 {
		t.Errorf("of %d sandboxes, %q are left", len(tried), left)
	}
}

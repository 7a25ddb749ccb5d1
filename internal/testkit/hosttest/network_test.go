package hosttest_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/testkit/hosttest"
)

func TestProbesReachOnlyWhatTheHostServes(t *testing.T) {
	var onMachine, onHost atomic.Int32
	machine := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { onMachine.Add(1) }))
	defer machine.Close()
	address := machine.Listener.Addr().(*net.TCPAddr)
	h := hosttest.New(t, desired.KubeletConfigPath, fmt.Sprintf("healthzPort: %d\n", address.Port))
	h.Apply(v1alpha1.NodeState{Files: []v1alpha1.FileState{{Path: "/a", Kind: v1alpha1.FileContent}}})
	h.Serve(address.String(), func(http.ResponseWriter, *http.Request) { onHost.Add(1) })
	h.Apply(desired.Empty())
	if onMachine.Load() != 0 || onHost.Load() == 0 {
		t.Errorf("this machine got %d requests, and the host %d", onMachine.Load(), onHost.Load())
	}
}

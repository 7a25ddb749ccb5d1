package systemd

import "testing"

func TestLastErrorPrefersTheCauseToLaterNoise(t *testing.T) {
	for want, log := range map[string]string{
		`no "cpu" left`: `E0101 10:00:00.1 1 kubelet.go:1] "Failed to start ContainerManager" err="no \"cpu\" left"
E0101 10:00:01.1 1 reflector.go:2] "Failed to watch" err="gone"
I0101 10:00:10.1 2 server.go:3] "Kubelet version"`,
		"invalid configuration: maxPods": `E0101 10:00:00.1 1 run.go:72] "command failed" err="invalid configuration: maxPods, path: &TypeMeta{Kind:}"`,
		"no snapshotter": `level=warning msg="failed to load plugin io.containerd.grpc.v1.cri" error="no snapshotter"
level=warning msg="failed to load plugin io.containerd.snapshotter.v1.devmapper" error="not configured"`,
		"no runtime": `level=warning msg="failed to load plugin" error="no runtime" id=io.containerd.cri.v1.runtime type=io.containerd.cri.v1
level=info msg=serving...`,
		"second": "first\nsecond\n\n",
		"":       "\n",
	} {
		if got := lastError(log); got != want {
			t.Errorf("got %q, want %q, from:\n%s", got, want, log)
		}
	}
}

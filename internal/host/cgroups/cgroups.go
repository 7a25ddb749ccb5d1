// Package cgroups refuses a change that leaves the kubelet and containerd's default runtime with
// different cgroup drivers. Both would start and look healthy, and no new pod would.
package cgroups

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodeseal/nodeseal/internal/host/containerd"
	"github.com/nodeseal/nodeseal/internal/host/kubelet"
	"github.com/nodeseal/nodeseal/internal/host/setting"
)

// Kind sets nothing of its own.
var Kind = setting.Kind{React: react}

func react(ctx context.Context, d *setting.Draft) error {
	if len(d.Plan().Files) == 0 || d.Provisional() {
		return nil
	}
	// An image may get containerd's half only when it boots.
	if c, _ := containerd.Read(d.View); !d.Live && !d.Exists(c.File) {
		return nil
	}
	// A host that disagrees already may use another runtime, or have its kubelet ask containerd.
	if mismatch(ctx, d.Machine, d.Host) == nil {
		return mismatch(ctx, d.Machine, d.View)
	}
	return nil
}

// mismatch leaves files that cannot be read to their own kinds.
func mismatch(ctx context.Context, m *setting.Machine, v setting.View) error {
	k, kubeletErr := kubelet.Read(ctx, m, v)
	c, containerdErr := containerd.Read(v)
	driver, runtime := k.Setting("cgroupDriver"), c.DefaultRuntime()
	known := kubeletErr == nil && containerdErr == nil && runtime.CgroupDriver != "" && (driver != "" || m.Live && len(k.Doc) > 0)
	if driver = cmp.Or(driver, "cgroupfs"); known && driver != runtime.CgroupDriver {
		return fmt.Errorf("containerd's default runtime %s would have the cgroup driver %s (by SystemdCgroup in %s) and the kubelet's cgroupDriver %s; set both in one commit",
			runtime.Name, runtime.CgroupDriver, runtime.File, driver)
	}
	return nil
}

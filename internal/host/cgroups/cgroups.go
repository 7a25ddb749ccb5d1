// Package cgroups refuses a change that leaves the kubelet and runc with different cgroup drivers.
// Both would start and look healthy, and no new pod would.
package cgroups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/host/containerd"
	"github.com/nodeseal/nodeseal/internal/host/kubelet"
	"github.com/nodeseal/nodeseal/internal/host/setting"
)

// Kind sets nothing of its own.
var Kind = setting.Kind{React: react}

func react(ctx context.Context, d *setting.Draft) error {
	names := func(k v1alpha1.KeyState) bool {
		last := k.Path[len(k.Path)-1]
		return last == "cgroupDriver" || last == "SystemdCgroup" && slices.Contains(k.Path, "runc")
	}
	if !slices.ContainsFunc(slices.Concat(d.Want.Kubelet, d.Want.Containerd), names) {
		return nil
	}
	k, err := kubelet.Read(ctx, d.Machine, d.View)
	if err != nil {
		return err
	}
	c, err := containerd.Read(d.View)
	if err != nil {
		return err
	}
	// An image may get the other half only when it boots.
	driver, runc := k.Setting("cgroupDriver"), "cgroupfs"
	if driver == "" && (!d.Live || len(k.Doc) == 0) || !d.Live && !d.Exists(c.File) {
		return nil
	}
	if c.SystemdCgroup() {
		runc = "systemd"
	}
	if driver = cmp.Or(driver, "cgroupfs"); driver != runc {
		return fmt.Errorf("containerd's cgroup driver would be %s and the kubelet's cgroupDriver %s; set both in one commit", runc, driver)
	}
	return nil
}

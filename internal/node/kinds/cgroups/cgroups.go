// Package cgroups refuses a change that leaves the kubelet and containerd's default runtime with
// different cgroup drivers. Both would start and look healthy, and no new pod would.
package cgroups

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
)

// Kind sets nothing of its own.
var Kind = draft.Kind{React: react}

// topic has one note: how the two disagreed before a change made them agree.
const topic, note = "cgroup drivers", "mismatch"

func react(ctx context.Context, d *draft.Draft) error {
	noted := d.Noted(topic)[note]
	if noted != "" {
		d.Note(topic, note, noted)
	}
	if len(d.Plan().Files) == 0 || d.Provisional() {
		return nil
	}
	// An image may get containerd's half only when it boots.
	if c, _ := containerd.Read(d.View); !d.Live && !d.Exists(c.File) {
		return nil
	}
	// A host that disagrees already may use another runtime, or have its kubelet ask containerd.
	// So it may also go back to that.
	before, _ := mismatch(ctx, d.Machine, d.Host)
	switch after, err := mismatch(ctx, d.Machine, d.View); {
	case before != "" && after == "":
		d.Note(topic, note, before)
	case before == "" && after != noted:
		return err
	}
	return nil
}

// mismatch returns the two drivers if they differ, with the error for it. It leaves files that
// cannot be read to their own kinds.
func mismatch(ctx context.Context, m *draft.Machine, v draft.View) (drivers string, _ error) {
	k, kubeletErr := kubelet.Read(ctx, m, v)
	c, containerdErr := containerd.Read(v)
	driver, runtime := k.Setting("cgroupDriver"), c.DefaultRuntime()
	known := kubeletErr == nil && containerdErr == nil && runtime.CgroupDriver != "" && (driver != "" || m.Live && len(k.Doc) > 0)
	if driver = cmp.Or(driver, "cgroupfs"); known && driver != runtime.CgroupDriver {
		return driver + " " + runtime.CgroupDriver, fmt.Errorf(
			"containerd's default runtime %s would have the cgroup driver %s (by SystemdCgroup in %s) and the kubelet's cgroupDriver %s; set both in one commit",
			runtime.Name, runtime.CgroupDriver, runtime.File, driver)
	}
	return "", nil
}

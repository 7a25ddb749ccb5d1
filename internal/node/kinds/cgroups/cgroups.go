// Package cgroups refuses a change that leaves the kubelet and one of containerd's runtimes with
// different cgroup drivers. Both would start and look healthy, and no new pod of that runtime would.
// It also lifts the limits that the kubelet leaves on the cgroup of a reservation that it no longer enforces.
package cgroups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/programs/containerd"
	"github.com/nodeseal/nodeseal/internal/node/programs/kubelet"
	"github.com/nodeseal/nodeseal/internal/node/system/systemd"
)

// Kind sets nothing of its own.
var Kind = draft.Kind{React: react, Actions: []*draft.Action{renewLimits}}

// topic has a note for each runtime that disagreed with the kubelet before a change made them agree.
const topic, defaultNote = "cgroup drivers", "mismatch"

// A mismatch is a runtime whose driver is not the kubelet's.
type mismatch struct {
	containerd.Runtime
	isDefault     bool
	kubeletDriver string
}

func (m mismatch) note() string {
	if m.isDefault {
		return defaultNote
	}
	return "runtime " + m.Name
}

func (m mismatch) drivers() string { return m.kubeletDriver + " " + m.CgroupDriver }

func (m mismatch) refusal() error {
	what := "runtime"
	if m.isDefault {
		what = "default runtime"
	}
	return fmt.Errorf("containerd's %s %s would have the cgroup driver %s (by SystemdCgroup in %s) and the kubelet's cgroupDriver %s; set both in one commit",
		what, m.Name, m.CgroupDriver, m.File, m.kubeletDriver)
}

func react(ctx context.Context, d *draft.Draft) error {
	for name, drivers := range d.Noted(topic) {
		d.Note(topic, name, drivers)
	}
	if len(d.Plan().Files) == 0 {
		return nil
	}
	runtimesBefore, errBefore := containerd.ReadAsHost(ctx, d.Machine, d.Host)
	runtimesAfter, errAfter := containerd.ReadAsHost(ctx, d.Machine, d.View)
	if err := restartKubelet(ctx, d, runtimesBefore, runtimesAfter); err != nil || d.Provisional() {
		return err
	}
	kubeletBefore, kubeletErrBefore := kubelet.Read(ctx, d.Machine, d.Host)
	kubeletAfter, kubeletErrAfter := kubelet.Read(ctx, d.Machine, d.View)
	if err := followLimits(d, kubeletBefore, kubeletAfter); err != nil {
		return err
	}
	// An image may get containerd's half only when it boots.
	if !d.Live && !d.Exists(runtimesAfter.File) {
		return nil
	}
	// Files that cannot be read are left to their own kinds.
	var before, after []mismatch
	if errBefore == nil && kubeletErrBefore == nil {
		before = mismatches(kubeletBefore, runtimesBefore, d.Live)
	}
	if errAfter == nil && kubeletErrAfter == nil {
		after = mismatches(kubeletAfter, runtimesAfter, d.Live)
	}
	for _, m := range before {
		if !slices.ContainsFunc(after, func(still mismatch) bool { return still.note() == m.note() }) {
			d.Note(topic, m.note(), m.drivers())
		}
	}
	if givesBack(d) {
		after = slices.DeleteFunc(after, func(m mismatch) bool { return !m.isDefault })
	}
	return firstNew(before, after, d.Noted(topic))
}

// givesBack reports whether the host only takes what it or its group had, which a runtime that few pods use must not block.
func givesBack(d *draft.Draft) bool {
	return !d.IsNew() || len(d.Want.Containerd)+len(d.Want.Kubelet)+len(d.Want.KubeletArgs)+len(d.Want.Files) == 0
}

// firstNew refuses a mismatch that the host does not have, and has not had. A host whose default
// runtime disagrees may not use containerd, or have its kubelet ask containerd, so it may do anything.
func firstNew(before, after []mismatch, noted map[string]string) error {
	if slices.ContainsFunc(before, func(m mismatch) bool { return m.isDefault }) {
		return nil
	}
	for _, m := range after {
		wasNoted := noted[m.note()] == m.drivers()
		if m.isDefault && wasNoted {
			return nil
		}
		has := slices.ContainsFunc(before, func(old mismatch) bool { return old.note() == m.note() })
		if !has && !wasNoted {
			return m.refusal()
		}
	}
	return nil
}

// mismatches lists the default runtime first.
func mismatches(k kubelet.Config, c containerd.Config, live bool) (all []mismatch) {
	driver := k.Setting("cgroupDriver")
	known := driver != "" || live && len(k.Doc) > 0
	if !known {
		return nil
	}
	driver = cmp.Or(driver, "cgroupfs")
	for i, runtime := range c.Runtimes() {
		if runtime.CgroupDriver != "" && runtime.CgroupDriver != driver {
			all = append(all, mismatch{Runtime: runtime, isDefault: i == 0, kubeletDriver: driver})
		}
	}
	return all
}

// restartKubelet follows a new driver of the default runtime. The kubelet takes its own from
// containerd 2, whatever its file says, and asks only when it starts.
func restartKubelet(ctx context.Context, d *draft.Draft, before, after containerd.Config) error {
	was, is := before.DefaultRuntime().CgroupDriver, after.DefaultRuntime().CgroupDriver
	if was == is || was == "" || is == "" {
		return nil
	}
	status, err := systemd.Show(ctx, d.Machine, systemd.Kubelet)
	if status.Running() {
		d.Restart(draft.Restart{Unit: systemd.Kubelet, WasRunning: true}, "containerd's cgroup driver")
	}
	return err
}

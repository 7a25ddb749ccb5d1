package desired

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

var kubeadmAreas = []area{
	listArea[v1alpha1.ComponentArgState]{
		Name:  "controlplane",
		In:    func(s *v1alpha1.NodeState) *[]v1alpha1.ComponentArgState { return &s.ComponentArgs },
		Key:   func(a v1alpha1.ComponentArgState) string { return a.Component + " --" + a.Name },
		Show:  func(a v1alpha1.ComponentArgState) string { return showArg(a) + showKept(a.Keep) },
		Keeps: func(a v1alpha1.ComponentArgState) bool { return a.Keep },
		Effect: componentEffect(func(a v1alpha1.ComponentArgState) (string, string, bool) {
			return a.Component, showArg(a), a.Keep
		}),
	},
	listArea[v1alpha1.ComponentVolumeState]{
		Name:  "controlplane",
		In:    func(s *v1alpha1.NodeState) *[]v1alpha1.ComponentVolumeState { return &s.ComponentVolumes },
		Key:   func(v v1alpha1.ComponentVolumeState) string { return v.Component + " volume " + v.Name },
		Show:  func(v v1alpha1.ComponentVolumeState) string { return showVolume(v) + showKept(v.Keep) },
		Keeps: func(v v1alpha1.ComponentVolumeState) bool { return v.Keep },
		Effect: componentEffect(func(v v1alpha1.ComponentVolumeState) (string, string, bool) {
			return v.Component, showVolume(v), v.Keep
		}),
	},
	valueArea[v1alpha1.KubeCerts]{
		Name: "kubecerts", Key: "renewbefore",
		In:   func(s *v1alpha1.NodeState) **v1alpha1.KubeCerts { return &s.KubeCerts },
		Show: func(c v1alpha1.KubeCerts) string { return string(c.RenewBefore) },
		Effect: func(before, after *v1alpha1.KubeCerts) Effect {
			if after == nil || before != nil && after.RenewBefore.Or(0) <= before.RenewBefore.Or(0) {
				return Effect{}
			}
			return Effect{Needs: v1alpha1.Restart, Restarts: slices.Clone(Components), Lasting: []string{"certificates that are due are renewed"}}
		},
	},
}

func showArg(a v1alpha1.ComponentArgState) string {
	var lines []string
	for _, value := range a.Values {
		lines = append(lines, "--"+a.Name+"="+value)
	}
	return cmp.Or(strings.Join(lines, "\n"), "absent")
}

func showVolume(v v1alpha1.ComponentVolumeState) string {
	access := "writable"
	if v.ReadOnly {
		access = "read-only"
	}
	return fmt.Sprintf("%s at %s, %s", v.HostPath, v.MountPath, access)
}

func showKept(keep bool) string {
	if keep {
		return "\nonremove: keep"
	}
	return ""
}

// componentEffect makes the Effect of a component's settings. describe gives what lands on the host as text.
func componentEffect[T any](describe func(T) (component, text string, keep bool)) func(before, after *T) Effect {
	return func(before, after *T) Effect {
		var component, was, is string
		var keep bool
		if before != nil {
			component, was, keep = describe(*before)
		}
		if after != nil {
			component, is, _ = describe(*after)
		}
		switch {
		case was == is:
			return Effect{}
		case after == nil && keep:
			return Effect{Kept: true}
		default:
			return Effect{Needs: v1alpha1.Restart, Restarts: []string{component}}
		}
	}
}

func (o *object) readKubeadm(spec v1alpha1.Kubeadm) {
	if c, at := spec.ControlPlane, specPath.Child("controlplane"); c != nil {
		o.readComponent(at.Child("apiserver"), "kube-apiserver", c.APIServer)
		o.refuseLostNodeRestriction(at.Child("apiserver"), c.APIServer)
		o.readComponent(at.Child("controllermanager"), "kube-controller-manager", c.ControllerManager)
		o.readComponent(at.Child("scheduler"), "kube-scheduler", c.Scheduler)
		o.readComponent(at.Child("etcd"), "etcd", c.Etcd)
	}
	if spec.KubeCerts != nil {
		var state v1alpha1.NodeState
		state.KubeCerts = &v1alpha1.KubeCerts{RenewBefore: v1alpha1.Duration(spec.KubeCerts.RenewBefore.Or(0).Round(time.Second).String())}
		o.set(specPath.Child("kubecerts"), state)
	}
}

func (o *object) readComponent(at *field.Path, name string, c *v1alpha1.Component) {
	if c == nil {
		return
	}
	keep := c.OnRemove == v1alpha1.KeepOnRemove
	for i, a := range c.Args {
		arg := v1alpha1.ComponentArgState{Component: name, Name: a.Name, Values: argValues(a), Keep: keep}
		for _, value := range arg.Values {
			o.checkComponentFlag(at.Child("args").Index(i), name, a.Name, value)
		}
		var state v1alpha1.NodeState
		state.ComponentArgs = append(state.ComponentArgs, arg)
		o.set(at.Child("args").Index(i), state)
	}
	mounted := map[string]string{}
	for i, v := range c.Volumes {
		volume := v1alpha1.ComponentVolumeState{
			Component: name, Name: v.Name, ReadOnly: v.ReadOnly, Keep: keep,
			HostPath: path.Clean(string(v.HostPath)), MountPath: path.Clean(string(cmp.Or(v.MountPath, v.HostPath))),
		}
		if other, taken := mounted[volume.MountPath]; taken {
			o.refuse(at.Child("volumes").Index(i), "the volume %s is also mounted at %s", other, volume.MountPath)
		}
		mounted[volume.MountPath] = v.Name
		o.volumes = append(o.volumes, volume)
		var state v1alpha1.NodeState
		state.ComponentVolumes = append(state.ComponentVolumes, volume)
		o.set(at.Child("volumes").Index(i), state)
	}
}

// argValues returns none for a flag that is to be absent.
func argValues(a v1alpha1.ComponentArg) (values []string) {
	if a.Exist != nil && !*a.Exist {
		return nil
	}
	if a.Value != nil {
		return []string{string(*a.Value)}
	}
	for _, value := range a.Values {
		values = append(values, string(value))
	}
	return values
}

// checkComponentFlag refuses a value that a component would not start with, or would lose its audit log to.
func (o *object) checkComponentFlag(at *field.Path, component, name, value string) {
	if name == "feature-gates" {
		o.checkGateFlag(at, value)
	}
	if name != "audit-log-path" || !path.IsAbs(value) || strings.HasPrefix(value, "/dev/") {
		return
	}
	holdsLog := func(v v1alpha1.ComponentVolumeState) bool {
		return v.Component == component && !v.ReadOnly && strings.HasPrefix(path.Clean(value)+"/", v.MountPath+"/")
	}
	hasVolume := func(other *object) bool { return slices.ContainsFunc(other.volumes, holdsLog) }
	o.refuseNewUnless(hasVolume, at, "the log would stay in the container, and go with it; add a writable volume at %s", path.Dir(value))
}

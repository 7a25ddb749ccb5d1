package nodestate

import (
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

const shturvalGroupLabel = "node.shturval.tech/applygroup"

// Node is what decides a node's group and desired state.
type Node struct {
	Labels map[string]string
	// ControlPlane is set when the host has a static pod manifest for the API server or etcd.
	ControlPlane bool
}

// IsBuiltIn reports whether a group exists even when Git does not define it.
func IsBuiltIn(group string) bool {
	return group == v1alpha1.ControlPlaneGroup || group == v1alpha1.WorkersGroup
}

func (o *object) readGroup(g *v1alpha1.ApplyGroup) {
	o.readSelection(g.Spec.NodeSelection)
	o.order = g.Order()
	for i, w := range g.Spec.Windows {
		at := specPath.Child("windows").Index(i)
		if schedule, err := cron.ParseStandard(w.Cron); err != nil {
			o.refuse(at.Child("cron"), "%v", err)
		} else if schedule.Next(time.Unix(0, 0)).IsZero() {
			o.refuse(at.Child("cron"), "%q names a day that never comes", w.Cron)
		}
		if _, err := time.LoadLocation(w.TimeZone); err != nil || w.TimeZone == "Local" {
			o.refuse(at.Child("timeZone"), "%q is not an IANA time zone", w.TimeZone)
		}
	}
}

// groupOf returns the name of the node's group.
func (f *Fleet) groupOf(n Node) string {
	set := labels.Set(n.Labels)
	if n.ControlPlane || set.Has("node-role.kubernetes.io/control-plane") || set.Has("node-role.kubernetes.io/master") {
		return v1alpha1.ControlPlaneGroup
	}
	for _, label := range []string{v1alpha1.ApplyGroupLabel, shturvalGroupLabel} {
		if name := set[label]; IsBuiltIn(name) || f.group(name) != nil {
			return name
		}
	}
	for _, g := range f.groups {
		// A built-in group with no selector keeps its usual members; it does not take everyone.
		if (!IsBuiltIn(g.Name) || !g.selector.Empty()) && g.selector.Matches(set) {
			return g.Name
		}
	}
	return v1alpha1.WorkersGroup
}

func (f *Fleet) group(name string) *object {
	for _, g := range f.groups {
		if g.Name == name {
			return g
		}
	}
	return nil
}

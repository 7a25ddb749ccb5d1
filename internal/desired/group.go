package desired

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/calendar"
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
	o.order = g.Order()
	for i, w := range g.Spec.Windows {
		o.readWindow(w, specPath.Child("windows").Index(i))
	}
}

func (o *object) readWindow(w v1alpha1.Window, at *field.Path) {
	zone, err := calendar.Zone(w.TimeZone)
	if err != nil {
		o.refuse(at.Child("timeZone"), "%v", err)
		zone = time.UTC
	}
	schedule, err := calendar.Parse(w.Cron, zone)
	if err != nil {
		o.refuse(at.Child("cron"), "%v", err)
		return
	}
	// The date is fixed, so that a commit gets the same verdict on any day.
	if schedule.Next(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		o.refuse(at.Child("cron"), "%q names a day that never comes", w.Cron)
	}
	if err := calendar.CheckDays(w.Cron); err != nil {
		o.refuseNew(at.Child("cron"), "%v", err)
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

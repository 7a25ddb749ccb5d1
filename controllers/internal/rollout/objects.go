package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/changes"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/schedule"
)

const (
	reasonNotFromGit = "NotFromGit"
	notFromGit       = "no GitSource applied this object, so it reaches no node; commit it to Git"
	// listedNames bounds the lists of nodes in an object's status, and of objects in a NodeConfig.
	listedNames = 100
	// While nodes are in turns, objects' statuses are written in batches, so that they never hold up the next turn for long.
	progressBatch = 32
)

// cohort is the nodes that want one state and have another.
type cohort struct {
	desired *desired.Desired
	applied string
}

// lag is what a cohort still lacks.
type lag struct {
	nodes []string
	// behind are the objects with a setting that the nodes lack.
	behind map[desired.Ref]bool
	// unowned is set when they must also lose a setting, which any changed object may have dropped.
	unowned bool
}

// writeObjects tells each object how far its own settings have got. An object that a commit did not
// change stays as it is, however its nodes change around it.
func (p *pass) writeObjects(ctx context.Context) error {
	if p.anyMismatch() || p.holdProgress {
		return nil
	}
	lags := p.lags()
	var writes []func() error
	for _, old := range p.objects {
		if configStatus(old) == nil {
			continue
		}
		status := objectStatus(old, p.sets[objectset.Owner(old)], lags[desired.RefOf(old)])
		if equality.Semantic.DeepEqual(configStatus(old), &status) {
			continue
		}
		writes = append(writes, func() error {
			obj := old.DeepCopyObject().(v1alpha1.Object)
			*configStatus(obj) = status
			if err := p.client.Status().Patch(ctx, obj, cluster.Locked(old)); err != nil {
				return client.IgnoreNotFound(fmt.Errorf("write the status of %s: %w", desired.RefOf(obj), err))
			}
			p.writes.Wrote(obj)
			return nil
		})
	}
	if p.busy && len(writes) > progressBatch {
		writes = writes[:progressBatch]
		p.wakeAt(p.progressDueAt)
	}
	err := cluster.Each(writes, func(write func() error) error { return write() })
	return errors.Join(err, p.writeIgnoredGroups(ctx))
}

func configStatus(obj v1alpha1.Object) *v1alpha1.ConfigStatus {
	switch obj := obj.(type) {
	case *v1alpha1.NodeConfigItem:
		return &obj.Status
	case *v1alpha1.KubeletConfig:
		return &obj.Status
	case *v1alpha1.ContainerdConfig:
		return &obj.Status
	default:
		return nil
	}
}

// lags returns, for each object, the cohorts that it selects.
func (p *pass) lags() map[desired.Ref][]*lag {
	cohorts := map[cohort]*lag{}
	byObject := map[desired.Ref][]*lag{}
	for _, n := range p.nodes {
		c := cohort{n.live.Desired, n.view.Status.Revision}
		if cohorts[c] == nil {
			l := p.lag(c)
			cohorts[c] = l
			for _, ref := range c.desired.Objects {
				byObject[ref] = append(byObject[ref], l)
			}
		}
		cohorts[c].nodes = append(cohorts[c].nodes, n.Node.Name)
	}
	return byObject
}

func (p *pass) lag(c cohort) *lag {
	l := &lag{behind: map[desired.Ref]bool{}, unowned: c.desired.Err != nil}
	if l.unowned || c.desired.Revision == cmp.Or(c.applied, emptyRevision) {
		return l
	}
	p.revisions.learn(c.desired.Revision, c.desired.State)
	applied := cmp.Or(p.revisions.outlines[c.applied], p.revisions.outlines[emptyRevision]) // nothing is known of one that is gone
	lacking := map[uint64]bool{}
	for _, change := range changes.Diff(applied, p.revisions.outlines[c.desired.Revision]) {
		lacking[change.Setting] = true
		l.unowned = l.unowned || change.Value == changes.Absent
	}
	for setting, owners := range c.desired.Owners {
		if lacking[setting.Hash()] {
			for _, ref := range owners {
				l.behind[ref] = true
			}
		}
	}
	return l
}

func objectStatus(obj v1alpha1.Object, owner *set, lags []*lag) v1alpha1.ConfigStatus {
	old := configStatus(obj)
	status := v1alpha1.ConfigStatus{ObservedGeneration: obj.GetGeneration(), Conditions: slices.Clone(old.Conditions)}
	settled := old.Ready && old.ObservedGeneration == obj.GetGeneration()
	for _, l := range lags {
		some := l.nodes[:min(len(l.nodes), listedNames)]
		status.Selected += int32(len(l.nodes))
		status.SelectedNodeConfigs = append(status.SelectedNodeConfigs, some...)
		if !l.behind[desired.RefOf(obj)] && (settled || !l.unowned) {
			status.Updated += int32(len(l.nodes))
			status.UpdatedNodeConfigs = append(status.UpdatedNodeConfigs, some...)
		}
	}
	for _, names := range []*[]string{&status.SelectedNodeConfigs, &status.UpdatedNodeConfigs} {
		slices.Sort(*names)
		*names = (*names)[:min(len(*names), listedNames)]
	}

	reason, message := "Progressing", fmt.Sprintf("%d of %d nodes lack it; 'kubectl get ag' says what they wait for", status.Selected-status.Updated, status.Selected)
	switch {
	case owner == nil:
		reason, message = reasonNotFromGit, notFromGit
	case owner.fault != "":
		reason, message = "Orphaned", owner.fault
	case status.Selected == 0:
		status.Ready, reason, message = true, "NoNodes", "it selects no node"
	case status.Updated == status.Selected:
		status.Ready, reason, message = true, string(schedule.ReasonDone), "on every node that it selects"
	}
	setReady(&status.Conditions, obj.GetGeneration(), status.Ready, reason, message)
	return status
}

package rollout

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
)

// This file decides which values of Secrets each node is given. A node writes its own status, so
// nothing in that, and nothing that the scheduler takes from it, such as spec.previousrevision,
// entitles the node to a value.

// freezeForValues freezes each node that cannot be given the values of its target. The revisions must have been read.
func (p *pass) freezeForValues() {
	for _, n := range p.nodes {
		if n.view.Frozen != "" {
			continue
		}
		if good, offered := n.offer(n.view.LastGood); offered && len(n.withheld(good)) > 0 {
			n.view.LastGood = ""
		}
		if n.view.Frozen = p.whyNoValues(n); n.view.Frozen == "" {
			continue
		}
		n.offers, n.view.Target, n.view.LastGood = n.offers[:0], "", ""
		if p.group(n.view.Spec.ApplyGroup) != nil {
			n.view.Group = n.view.Spec.ApplyGroup
		}
	}
}

func (n *node) withheld(o offer) []v1alpha1.SecretState {
	return o.from.Withheld(n.Traits(), o.Desired)
}

func (p *pass) whyNoValues(n *node) string {
	target, _ := n.offer(n.view.Target)
	status := &n.view.Status
	// Every agent that reports a key also knows all fields of a revision.
	reportsNoKey := len(status.Conditions) > 0 && len(status.PublicKey) == 0
	waitsForAgent := reportsNoKey && status.Revision != n.view.Target
	if waitsForAgent && slices.ContainsFunc(target.State.Files, func(f v1alpha1.FileState) bool { return f.InheritedMode }) {
		return "its agent is too old to protect a downloaded key; wait until the DaemonSet has replaced it"
	}
	if len(p.revisions.secrets[n.view.Target]) == 0 {
		return ""
	}
	for _, value := range n.withheld(target) {
		if n.goesBack() && usesCopy(p.revisions.secrets[status.Revision], value.Copy) {
			continue // its journal has the value
		}
		return fmt.Sprintf("Secret %s is for the control plane, and the node lacks the role label; if it is a control-plane node, run: kubectl label node %s %s=",
			value.Name, n.Node.Name, desired.ControlPlaneRoleLabel)
	}
	if waitsForAgent {
		return "it needs a Secret, and its agent is too old to be given one; wait until the DaemonSet has replaced it"
	}
	return ""
}

// goesBack reports whether the node's target is that of a rollback, or what it had before its last change.
func (n *node) goesBack() bool {
	spec := &n.view.Spec
	if n.view.Rollback || n.view.Target == spec.PreviousRevision {
		return true
	}
	return n.view.Target == spec.Revision && spec.Purpose == v1alpha1.GoBack
}

func usesCopy(values []v1alpha1.SecretState, copyName string) bool {
	return slices.ContainsFunc(values, func(s v1alpha1.SecretState) bool { return s.Copy == copyName })
}

// dueValues returns the values of the node's planned revision that it may read: those that the
// objects give it now, and those that they gave it before.
func (p *pass) dueValues(n *node) (due []v1alpha1.SecretState) {
	for _, value := range p.revisions.secrets[n.plan.Spec.Revision] {
		if p.wasGiven(n, value.Copy) || p.offersValue(n, value.Copy) {
			due = append(due, value)
		}
	}
	return due
}

// previousValues returns the values of the node's previous revision that it was given. A check that
// fails in the soak sends the node back to them, though no object may give them by then.
func (p *pass) previousValues(n *node) (given []v1alpha1.SecretState) {
	for _, value := range p.revisions.secrets[n.plan.Spec.PreviousRevision] {
		if p.wasGiven(n, value.Copy) {
			given = append(given, value)
		}
	}
	return given
}

// wasGiven counts a plain copy as given, since the version that made it kept no list of who got it.
func (p *pass) wasGiven(n *node, copyName string) bool {
	_, listed := n.view.Spec.Values.Find(copyName)
	return listed || p.shelf.IsPlain(copyName)
}

func (p *pass) offersValue(n *node, copyName string) bool {
	return slices.ContainsFunc(n.offers, func(o offer) bool {
		return usesCopy(p.revisions.secrets[o.Revision], copyName) && !usesCopy(n.withheld(o), copyName)
	})
}

// sealValues puts the node's values into its planned spec, so that they go out in the write that gives the turn.
func (p *pass) sealValues(n *node) {
	spec, status, old := &n.plan.Spec, &n.view.Status, n.view.Spec.Values
	uses, known := p.revisions.secrets[spec.Revision]
	keys := p.keyValues(spec.EncryptionKeys)
	due, previous := append(p.dueValues(n), keys...), p.previousValues(n)
	spec.Values = old
	// A node at rest has its values in its journal, so a new key of its agent is worth no write.
	atRest := spec.Turn <= status.Turn && spec.Revision == status.Revision
	settled := !known || (atRest && listsAll(old, due) && listsAll(old, previous))
	if settled && len(keys) == 0 {
		return
	}

	next := &v1alpha1.SealedValues{PublicKey: status.PublicKey}
	for _, value := range due {
		earlier, given := old.Find(value.Copy)
		if given && !bytes.Equal(old.PublicKey, next.PublicKey) {
			earlier = v1alpha1.SealedValue{}
		}
		if _, listed := next.Find(value.Copy); !listed {
			next.Items = append(next.Items, p.shelf.Seal(value.Copy, next.PublicKey, earlier))
		}
	}
	for _, value := range previous {
		if _, listed := next.Find(value.Copy); !listed {
			next.Items = append(next.Items, v1alpha1.SealedValue{Copy: value.Copy})
		}
	}
	spec.Values = next
	if len(uses) == 0 && len(next.Items) == 0 {
		spec.Values = nil
	}
}

func listsAll(list *v1alpha1.SealedValues, values []v1alpha1.SecretState) bool {
	for _, value := range values {
		if _, listed := list.Find(value.Copy); !listed {
			return false
		}
	}
	return true
}

package rollout

import (
	"slices"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// keyOrigins returns where the encryption keys came from that API servers have used. Those revisions
// and values are kept. Shared are the keys that Git no longer gives, so that no turn will bring them.
//
// Only the role label counts, here and for who gets them: a worker can claim anything else.
func (p *pass) keyOrigins() (all, shared []v1alpha1.KeyOrigin) {
	for _, n := range p.nodes {
		status := n.view.Status.Encryption
		if status == nil || !n.Traits().HasControlPlaneRole() {
			continue
		}
		stored := slices.DeleteFunc(slices.Clone(status.Origins), func(o v1alpha1.KeyOrigin) bool { return p.stored[o.Revision] == nil })
		all = addOrigins(all, stored)
		// A node that is dead or held will not get to say that it keeps them.
		if status.Kept || p.isToGoBack(n) {
			shared = addOrigins(shared, stored)
		}
	}
	return all, shared
}

// planEncryptionKeys tells each control-plane node of the shared keys that it lacks.
func (p *pass) planEncryptionKeys(shared []v1alpha1.KeyOrigin) {
	for _, n := range p.nodes {
		n.plan.Spec.EncryptionKeys = nil
		if len(shared) > 0 && n.Traits().HasControlPlaneRole() {
			n.plan.Spec.EncryptionKeys = n.lacks(shared)
		}
	}
}

// keyValues returns the values of Secrets behind some origins.
func (p *pass) keyValues(origins []v1alpha1.KeyOrigin) (values []v1alpha1.SecretState) {
	for _, origin := range origins {
		if value, fromSecret := p.revisions.fileSecrets[origin.Revision][origin.Path]; fromSecret {
			values = append(values, value)
		}
	}
	return values
}

func fileSecrets(state v1alpha1.NodeState) map[string]v1alpha1.SecretState {
	byPath := map[string]v1alpha1.SecretState{}
	for _, f := range state.Files {
		if f.Secret != nil {
			byPath[f.Path] = *f.Secret
		}
	}
	return byPath
}

// isToGoBack reports whether the node's target takes back what it has.
func (p *pass) isToGoBack(n *node) bool {
	from, to := p.revisions.outlines[n.view.Status.Revision], p.revisions.outlines[n.view.Target]
	if from == nil || to == nil || from == to {
		return false
	}
	return n.view.Rollback || n.view.Restoring || n.past.Step(from, to, nil).Returns
}

func (n *node) lacks(origins []v1alpha1.KeyOrigin) (lacking []v1alpha1.KeyOrigin) {
	own := n.view.Status.Encryption
	for _, origin := range origins {
		if own == nil || !slices.Contains(own.Origins, origin) {
			lacking = append(lacking, origin)
		}
	}
	return lacking
}

func addOrigins(list, more []v1alpha1.KeyOrigin) []v1alpha1.KeyOrigin {
	for _, origin := range more {
		if !slices.Contains(list, origin) {
			list = append(list, origin)
		}
	}
	return list
}

package rollout

import (
	"context"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// lendSecrets lets agents read the values that their present and next revisions use.
func (p *pass) lendSecrets(ctx context.Context) error {
	inUse, offered := map[string]bool{}, map[string]*offer{}
	for _, n := range p.nodes {
		inUse[n.view.Spec.Revision], inUse[n.plan.Spec.Revision] = true, true
		for i := range n.offers {
			offered[n.offers[i].Revision] = &n.offers[i]
		}
	}
	for _, g := range p.plan.Groups {
		for _, turn := range g.Turns {
			inUse[turn.Revision] = true
		}
	}
	states := map[string]v1alpha1.NodeState{}
	for name := range inUse {
		var err error
		if o := offered[name]; o != nil {
			states[name] = o.State
		} else if p.shelf.HasCopies() { // else an older revision has none to keep
			if states[name], err = p.state(ctx, name); err != nil {
				return err
			}
		}
	}
	return p.lender.Lend(ctx, p.shelf, states, &p.writes)
}

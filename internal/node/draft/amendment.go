package draft

import "context"

// amend lets each kind put another state in the place of the wanted one.
func (d *Draft) amend(ctx context.Context, kinds []Kind) error {
	for _, kind := range kinds {
		if kind.Amend == nil {
			continue
		}
		amendment, err := kind.Amend(ctx, d)
		if err != nil {
			return err
		}
		if amendment == nil {
			continue
		}
		d.startOver(amendment)
		if err := d.claim(ctx, kinds); err != nil {
			return err
		}
	}
	return nil
}

// startOver drops all claims. The draft keeps its picture of the disk, and its plan keeps its address.
func (d *Draft) startOver(a *Amendment) {
	next := newDraft(d.Machine, d.Base, a.Want)
	next.Host, next.disk, next.plan.stamps = d.Host, d.disk, d.plan.stamps
	next.first, next.repairs, next.before.Notes = d.first, d.repairs, d.before.Notes
	next.plan.Owned.Encryption = d.plan.Owned.Encryption
	next.plan.Owned.Secrets = d.plan.Owned.Secrets // the next plan claims the wanted state first, too
	next.Warn("%s", a.Warning)

	*d.plan = *next.plan
	next.plan = d.plan
	*d = *next
}

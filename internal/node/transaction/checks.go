package transaction

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/draft"
	"github.com/nodeseal/nodeseal/internal/node/kinds/checks"
)

// RunCheck runs a check once, outside any transaction. It may be called from several goroutines.
func (h *Host) RunCheck(ctx context.Context, c v1alpha1.CheckState) error {
	failure := checks.Run(ctx, h.Machine, c)
	if failure == nil {
		return nil
	}
	j, err := h.load()
	if err != nil {
		return err
	}
	return errors.New(draft.Redact(failure.Error(), j.Base.State, j.Base.Owned.Secrets))
}

// sortChecks notes which of the new state's checks were proven, and names the others to the user.
func (tx *transaction) sortChecks(proven []draft.Probe) {
	for _, c := range tx.Request.State.Checks {
		if hasProbe(proven, checks.ProbeName(c)) {
			tx.passed = append(tx.passed, c.Name)
		} else {
			tx.excused = append(tx.excused, c.Name)
		}
	}
}

func hasProbe(probes []draft.Probe, name string) bool {
	return slices.ContainsFunc(probes, func(p draft.Probe) bool { return p.Name == name })
}

func (tx *transaction) excuses() string {
	switch len(tx.excused) {
	case 0:
		return ""
	case 1:
		return "; warning: check " + tx.excused[0] + " was already failing, and blocks nothing"
	default:
		return "; warning: checks " + strings.Join(tx.excused, ", ") + " were already failing, and block nothing"
	}
}

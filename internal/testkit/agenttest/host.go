package agenttest

import (
	"reflect"
	"time"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/desired"
	"github.com/nodeseal/nodeseal/internal/node/agent/decide"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// A Host is a made-up machine. It reboots when its kernel arguments change, or when a file with
// onchange.reboot gets a new content. Any other change needs no more than a restart.
type Host struct {
	// Stuck keeps it in the middle of its turn.
	Stuck bool
	// StuckRebooting does so only if the turn allows a reboot.
	StuckRebooting bool
	// Drifted says that it needs a restart to match its revision again.
	Drifted bool
	// Fails, if set, is the outcome of each change that it is allowed to try.
	Fails transaction.Outcome
	// Ahead is how wrong its clock is.
	Ahead time.Duration
	// FailingCheck is what its checks say, until the next change.
	FailingCheck *v1alpha1.FailingCheck

	Journal transaction.Status
	Sources []string
	Reboots int
}

// File returns the content that the host's revision gives a file, or "" if it gives none.
func (h Host) File(path string) string {
	for _, file := range h.Journal.State.Files {
		if file.Path == path {
			return string(file.Content)
		}
	}
	return ""
}

func (h Host) facts() decide.Facts {
	facts := decide.Facts{
		Journal: &h.Journal, Outline: desired.Outline(h.Journal.State).Encode(), Sources: h.Sources, FailingCheck: h.FailingCheck,
	}
	if h.Drifted {
		facts.Drift = &decide.Drift{What: "a unit", Needs: v1alpha1.Restart}
	}
	return facts
}

func (h Host) stuck(allow v1alpha1.Disruption) bool {
	return h.Stuck || h.StuckRebooting && allow == v1alpha1.Reboot
}

// rebootsFor returns what in a state needs a reboot, or "".
func (h Host) rebootsFor(state v1alpha1.NodeState) string {
	if !reflect.DeepEqual(h.Journal.State.KernelArgs, state.KernelArgs) {
		return "a kernel argument"
	}
	for _, file := range state.Files {
		if file.OnChange != nil && file.OnChange.Reboot && string(file.Content) != h.File(file.Path) {
			return file.Path
		}
	}
	return ""
}

func (h *Host) carryOut(nc *v1alpha1.NodeConfig, state v1alpha1.NodeState) {
	result := &transaction.Result{ID: decide.TurnID(nc, nc.Spec.Turn), Revision: nc.Spec.Revision}
	cause := h.rebootsFor(state)
	reboots := cause != ""
	switch {
	case reboots && nc.Spec.NoReboot:
		result.Outcome, result.Needs = transaction.Staged, v1alpha1.Reboot
	case reboots && nc.Spec.Allow != v1alpha1.Reboot:
		result.Outcome, result.Needs, result.Message = transaction.NeedsMore, v1alpha1.Reboot, cause+" needs a reboot"
	case h.Fails != "":
		result.Outcome, result.Message = h.Fails, "the kubelet is not healthy"
		if h.Fails == transaction.RollbackFailed {
			h.Journal.Unhealthy = result.Message
		}
	default:
		result.Outcome, h.Journal.State = transaction.Committed, state
		h.Drifted, h.FailingCheck, h.Journal.Unhealthy = false, nil, ""
		h.Journal.Applied = transaction.Applied{
			Revision: nc.Spec.Revision, Commit: nc.Spec.Commit, At: time.Now().Add(h.Ahead).Truncate(time.Microsecond),
		}
		if reboots {
			h.Reboots++
		}
	}
	h.Journal.Last, h.Journal.Staged = result, result.Outcome == transaction.Staged
}

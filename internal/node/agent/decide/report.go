package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

// A verdict is the part of a status that says how the host stands.
type verdict struct {
	reason, message string
	ready           bool
	needs           v1alpha1.Disruption
	failed          string
}

// Report returns the status that follows from the facts.
func Report(nc *v1alpha1.NodeConfig, f Facts) v1alpha1.NodeConfigStatus {
	s := *nc.Status.DeepCopy()
	s.ControlPlane, s.Held = f.ControlPlane, f.Held
	s.NoTrialBoot = f.NoTrialBoot
	if f.Ending {
		s.Turn = nc.Spec.Turn
	}
	if f.Journal != nil {
		applied := f.Journal.Applied
		s.Unhealthy, s.Encryption = f.Journal.Unhealthy != "", f.Journal.Encryption
		s.Revision, s.Commit, s.AppliedAt = applied.Revision, applied.Commit, nil
		if !applied.At.IsZero() {
			s.AppliedAt = new(metav1.NewMicroTime(applied.At))
		}
	}
	if s.ReadBack = nil; nc.Spec.Mode != v1alpha1.Observe { // an observer asks about another revision
		s.ReadBack = f.Programs.Status.DeepCopy()
	}
	reportFound(nc, &s, f)
	s.FailingCheck = failingCheck(&s, f)
	v := judge(nc, s, f)
	if s.Unhealthy || timedOut(s.FailingCheck) {
		v.ready = false
	}
	if f.Ending && s.StartedTurn != s.Turn {
		v.needs = v1alpha1.NoDisruption // withdrawn
	}
	s.Ready, s.Needs, s.FailedRevision = v.ready && nc.Spec.Turn <= s.Turn, v.needs, v.failed

	state := "pending"
	if v.failed != "" && v.failed == nc.Spec.Revision {
		state = "error"
	} else if s.Revision == nc.Spec.Revision && v.reason != v1alpha1.ApplyingReason {
		state = "applied"
	}
	s.NCIState = nil
	for _, name := range nc.Spec.NodeConfigItems {
		s.NCIState = append(s.NCIState, v1alpha1.ItemState{Name: name, State: state})
	}
	setCondition(&s, v1alpha1.ConfigAppliedCondition, s.Ready, v)
	setCondition(&s, reconcilingCondition, v.reason == v1alpha1.ApplyingReason, v)
	if v.failed == "" && s.Unhealthy {
		v.reason, v.message = v1alpha1.RollbackFailedReason, "the host has not been proven healthy since a rollback failed"
	}
	setCondition(&s, stalledCondition, v.failed != "" || s.Unhealthy, v)
	return s
}

// failingCheck returns status.failingcheck. One that has timed out stays while nothing runs it, until a turn is taken up.
func failingCheck(s *v1alpha1.NodeConfigStatus, f Facts) *v1alpha1.FailingCheck {
	switch {
	case s.StartedTurn > s.Turn:
		return nil
	case timedOut(s.FailingCheck) && !f.Checking:
		return s.FailingCheck
	default:
		return f.FailingCheck
	}
}

func timedOut(c *v1alpha1.FailingCheck) bool { return c != nil && c.TimedOut }

func setCondition(s *v1alpha1.NodeConfigStatus, name string, holds bool, v verdict) {
	c := metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: v.reason, Message: transaction.Line(v.message)}
	if !holds && name != v1alpha1.ConfigAppliedCondition {
		meta.RemoveStatusCondition(&s.Conditions, name)
		return
	} else if !holds {
		c.Status = metav1.ConditionFalse
	}
	if old := meta.FindStatusCondition(s.Conditions, name); old != nil {
		c.ObservedGeneration = old.ObservedGeneration // a new generation alone is not worth a write
	}
	meta.SetStatusCondition(&s.Conditions, c)
}

func judge(nc *v1alpha1.NodeConfig, s v1alpha1.NodeConfigStatus, f Facts) verdict {
	if s.StartedTurn > s.Turn && s.StartedTurn == nc.Spec.Turn {
		return verdict{reason: v1alpha1.ApplyingReason, message: fmt.Sprintf("applying revision %.12s", nc.Spec.Revision)}
	}
	v, pending := judgeLastTurn(nc, s, f)
	switch {
	case nc.Spec.Mode == v1alpha1.Observe && (f.Journal == nil || !f.Journal.Staged):
		return observed(nc, f)
	case pending && (v.failed != "" || v.reason == v1alpha1.RebootPendingReason):
		return v
	case !pending:
		v = judgeDrift(nc, s, f)
	}
	if s.Unhealthy && f.Journal != nil {
		v.message += "; unhealthy since a rollback failed: " + f.Journal.Unhealthy
	}
	if c := s.FailingCheck; timedOut(c) {
		v.message += "; check " + c.Name + " failed in the soak"
	} else if c != nil {
		v.message += "; check " + c.Name + " is failing"
	}
	for _, warning := range f.Warnings {
		v.message += "; warning: " + warning
	}
	if nc.Spec.Hold || f.Held {
		by := "the Node's annotation " + v1alpha1.HoldAnnotation
		if f.Held {
			by = "the file /var/lib/nodeseal/hold"
		}
		if v.reason != v1alpha1.AppliedReason {
			by += "; " + v.message
		}
		v.reason, v.message = v1alpha1.HeldReason, "on hold by "+by
	}
	return v
}

// judgeLastTurn returns what the last turn left pending, if anything: a failure, a reboot, or a need.
func judgeLastTurn(nc *v1alpha1.NodeConfig, s v1alpha1.NodeConfigStatus, f Facts) (verdict, bool) {
	last := f.resultOf(nc, s.StartedTurn)
	ours := last != nil
	if old := meta.FindStatusCondition(s.Conditions, stalledCondition); !ours && old != nil && s.FailedRevision != "" {
		// The failure never reached the journal, and the agent has restarted since.
		return verdict{reason: old.Reason, message: old.Message, failed: s.FailedRevision}, true
	}
	if (!ours || last.Outcome == Held) && f.Journal != nil {
		last, ours = f.Journal.Last, false
	}
	if last == nil {
		return verdict{}, false
	}
	v := verdict{reason: string(last.Outcome), message: last.Message, needs: last.Needs}
	switch {
	case last.Outcome == transaction.NeedsMore:
		if s.Found != nil && s.Found.Turn == last.ID && last.Revision != nc.Spec.Revision {
			return v, false // the store has forgotten the revision that asked
		}
		gone := last.Revision == s.Revision && f.Drift == nil && !f.Ending
		return v, ours && s.StartedTurn == s.Turn && !gone
	case last.Outcome == transaction.Staged:
		return v, true
	case !last.Outcome.Failed() && last.Outcome != Mismatched:
		return v, false
	case !ours && !isTurn(last.ID):
		return v, false // a failure of "nodeseal apply" is no failure of a turn
	case f.Journal != nil && f.Journal.RebootOwed && last.Outcome == transaction.RolledBack:
		v.reason, v.needs = v1alpha1.RebootPendingReason, v1alpha1.Reboot
		v.message = "reboot the node again to finish the rollback: " + v.message
	case last.Outcome == transaction.Refused:
		v.reason = v1alpha1.RolledBackReason
	}
	if s.Unhealthy && v.reason == v1alpha1.RolledBackReason {
		v.reason = v1alpha1.RollbackFailedReason // an earlier one did, and the host is not over it
	}
	v.failed = last.Revision
	return v, true
}

func judgeDrift(nc *v1alpha1.NodeConfig, s v1alpha1.NodeConfigStatus, f Facts) verdict {
	v := verdict{reason: v1alpha1.DriftedReason}
	switch d := f.Drift; {
	case f.JournalErr != nil:
		v.message = f.JournalErr.Error()
	case f.Journal.Unsettled:
		v.message = "a transaction cannot be settled; see the journal of nodeseal-transaction.service"
	case d != nil && d.Err != nil && d.What == "":
		v.message = d.Err.Error()
	case d != nil && d.Err != nil:
		v.message = fmt.Sprintf("drifted: %s; %v", d.What, d.Err)
	case d != nil:
		v.message = "drifted: " + d.What
		if Repairs(nc, f, d) && d.Needs != v1alpha1.NoDisruption && nc.Spec.Revision == s.Revision {
			v.needs = d.Needs
			v.message += "; the repair needs a " + strings.ToLower(string(d.Needs))
		}
	case len(f.unmet()) > 0:
		v.message = strings.Join(f.unmet(), "; ")
		if Enforces(nc, f) && nc.Spec.Revision == s.Revision {
			v.needs = f.Programs.Needs
		}
	case !slices.Contains([]string{"", s.Revision}, nc.Spec.Revision):
		v.reason, v.message = v1alpha1.AppliedReason, fmt.Sprintf("waiting for a turn to revision %.12s", nc.Spec.Revision)
	default:
		v.reason, v.message, v.ready = v1alpha1.AppliedReason, cmp.Or(f.Journal.Applied.Message, "nothing has been applied"), true
	}
	return v
}

func observed(nc *v1alpha1.NodeConfig, f Facts) verdict {
	v := verdict{reason: v1alpha1.ObservedReason}
	switch d := f.Drift; {
	case f.JournalErr != nil:
		v.message = f.JournalErr.Error()
	case nc.Spec.Revision == "" || f.Ending:
		v.message = "nothing to compare the host with yet"
	case d == nil && len(f.Programs.Unmet) > 0:
		v.message = "no file would change, but " + strings.Join(f.Programs.Unmet, "; ")
	case d == nil:
		v.message, v.ready = "nothing would change", true
	case errors.Is(d.Err, ErrMismatch):
		v.reason, v.message = v1alpha1.DigestMismatchReason, d.Err.Error()
	case d.Err != nil:
		v.message = "would be refused: " + d.Err.Error()
	case d.Needs != v1alpha1.NoDisruption:
		v.message = fmt.Sprintf("would change %s, with a %s", d.What, strings.ToLower(string(d.Needs)))
	default:
		v.message = "would change " + d.What
	}
	return v
}

package agent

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

// Conditions for tools that wait on kstatus. Each is present only while it is true.
const (
	reconcilingCondition = "Reconciling"
	stalledCondition     = "Stalled"
)

// facts are what the agent knows of its host. All that it decides follows from them and the NodeConfig.
type facts struct {
	// Journal is nil beside JournalErr.
	Journal            *host.Status
	JournalErr         error
	Held, ControlPlane bool
	Unrecorded         *host.Result
	// Drift is how the host differs from its revision, or in Observe mode from spec.revision.
	Drift *drift
	// Warnings tell of what is wrong with the host, and that no turn will mend.
	Warnings []string
	// Ending says that the open turn is over.
	Ending bool
}

type drift struct {
	What  string
	Needs v1alpha1.Disruption
	// Err is why the host could not be compared, or repaired.
	Err error
}

// turnID names a turn to the host. A NodeConfig that is rebuilt counts from 0 again, under a new UID.
func turnID(nc *v1alpha1.NodeConfig, turn int64) string { return fmt.Sprintf("%s/%d", nc.UID, turn) }

func (f facts) resultOf(id string) *host.Result {
	if f.Journal != nil && f.Journal.Last != nil && f.Journal.Last.ID == id {
		return f.Journal.Last
	}
	if f.Unrecorded != nil && f.Unrecorded.ID == id {
		return f.Unrecorded
	}
	return nil
}

type move int

const (
	watch move = iota
	takeUp
	carryOut
	endTurn
)

func nextMove(nc *v1alpha1.NodeConfig, f facts) move {
	switch started := nc.Status.StartedTurn == nc.Spec.Turn; {
	case nc.Spec.Turn <= nc.Status.Turn:
		return watch
	case started && f.resultOf(turnID(nc, nc.Spec.Turn)) == nil:
		return carryOut
	case started || nc.Spec.Withdrawn || nc.Spec.Revision == "":
		return endTurn
	case nc.Spec.Hold || f.Held || nc.Spec.Mode == v1alpha1.Observe:
		return watch
	default:
		return takeUp
	}
}

// leaves reports whether the time has come to take Nodeseal off the host.
func leaves(nc *v1alpha1.NodeConfig, f facts) bool {
	held := f.Held || nc.Spec.Hold && nc.Spec.Leave != v1alpha1.LeaveKeep // to keep, the controller holds every node
	return nc.Spec.Leave != "" && nc.Spec.Turn <= nc.Status.Turn && !held
}

// left returns the status after an attempt to leave. The rest of it stays, though the journal may be gone.
func left(nc *v1alpha1.NodeConfig, err error) v1alpha1.NodeConfigStatus {
	s := *nc.Status.DeepCopy()
	c := metav1.Condition{
		Type: v1alpha1.ConfigAppliedCondition, Status: metav1.ConditionTrue, ObservedGeneration: nc.Generation,
		Reason: v1alpha1.LeftReason, Message: "Nodeseal has left the host",
	}
	if err != nil {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, v1alpha1.DriftedReason, host.Line("cannot leave the host: "+err.Error())
	}
	meta.SetStatusCondition(&s.Conditions, c)
	return s
}

func enforces(nc *v1alpha1.NodeConfig, f facts) bool {
	return cmp.Or(nc.Spec.Mode, v1alpha1.Enforce) == v1alpha1.Enforce && !nc.Spec.Hold && !f.Held
}

// A verdict is the part of a status that says how the host stands.
type verdict struct {
	reason, message string
	ready           bool
	needs           v1alpha1.Disruption
	failed          string
}

// report returns the status that follows from the facts.
func report(nc *v1alpha1.NodeConfig, f facts) v1alpha1.NodeConfigStatus {
	s := *nc.Status.DeepCopy()
	s.ControlPlane, s.Held = f.ControlPlane, f.Held
	if f.Ending {
		s.Turn = nc.Spec.Turn
	}
	if f.Journal != nil {
		applied := f.Journal.Applied
		s.Revision, s.Commit, s.AppliedAt = applied.Revision, applied.Commit, nil
		if !applied.At.IsZero() {
			s.AppliedAt = new(metav1.NewMicroTime(applied.At))
		}
	}
	v := judge(nc, s, f)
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
	setCondition(&s, stalledCondition, v.failed != "", v)
	return s
}

func setCondition(s *v1alpha1.NodeConfigStatus, name string, holds bool, v verdict) {
	c := metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: v.reason, Message: host.Line(v.message)}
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

func judge(nc *v1alpha1.NodeConfig, s v1alpha1.NodeConfigStatus, f facts) verdict {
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
func judgeLastTurn(nc *v1alpha1.NodeConfig, s v1alpha1.NodeConfigStatus, f facts) (verdict, bool) {
	last := f.resultOf(turnID(nc, s.StartedTurn))
	ours := last != nil
	if old := meta.FindStatusCondition(s.Conditions, stalledCondition); !ours && old != nil && s.FailedRevision != "" {
		// The failure never reached the journal, and the agent has restarted since.
		return verdict{reason: old.Reason, message: old.Message, failed: s.FailedRevision}, true
	}
	if (!ours || last.Outcome == held) && f.Journal != nil {
		last, ours = f.Journal.Last, false
	}
	if last == nil {
		return verdict{}, false
	}
	v := verdict{reason: string(last.Outcome), message: last.Message, needs: last.Needs}
	switch {
	case last.Outcome == host.NeedsMore:
		gone := last.Revision == s.Revision && f.Drift == nil && !f.Ending
		return v, ours && s.StartedTurn == s.Turn && !gone
	case last.Outcome == host.Staged:
		return v, true
	case !last.Outcome.Failed() && last.Outcome != mismatched:
		return v, false
	case !ours && !strings.Contains(last.ID, "/"):
		return v, false // a failure of "nodeseal apply" is no failure of a turn
	case f.Journal != nil && f.Journal.RebootOwed && last.Outcome == host.RolledBack:
		v.reason, v.needs = v1alpha1.RebootPendingReason, v1alpha1.Reboot
		v.message = "reboot the node again to finish the rollback: " + v.message
	case last.Outcome == host.Refused:
		v.reason = v1alpha1.RolledBackReason
	}
	v.failed = last.Revision
	return v, true
}

func judgeDrift(nc *v1alpha1.NodeConfig, s v1alpha1.NodeConfigStatus, f facts) verdict {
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
		if enforces(nc, f) && d.Needs != v1alpha1.NoDisruption && nc.Spec.Revision == s.Revision {
			v.needs = d.Needs
			v.message += "; the repair needs a " + strings.ToLower(string(d.Needs))
		}
	case !slices.Contains([]string{"", s.Revision}, nc.Spec.Revision):
		v.reason, v.message = v1alpha1.AppliedReason, fmt.Sprintf("waiting for a turn to revision %.12s", nc.Spec.Revision)
	default:
		v.reason, v.message, v.ready = v1alpha1.AppliedReason, cmp.Or(f.Journal.Applied.Message, "nothing has been applied"), true
	}
	return v
}

func observed(nc *v1alpha1.NodeConfig, f facts) verdict {
	v := verdict{reason: v1alpha1.ObservedReason}
	switch d := f.Drift; {
	case f.JournalErr != nil:
		v.message = f.JournalErr.Error()
	case nc.Spec.Revision == "" || f.Ending:
		v.message = "nothing to compare the host with yet"
	case d == nil:
		v.message, v.ready = "nothing would change", true
	case errors.Is(d.Err, errMismatch):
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

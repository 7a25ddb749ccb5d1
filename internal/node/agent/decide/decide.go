// Package decide holds what an agent does and reports, given its NodeConfig and its host. It is pure.
package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
	"github.com/nodeseal/nodeseal/internal/turn"
)

// Outcomes that only the agent gives a turn.
const (
	Mismatched transaction.Outcome = v1alpha1.DigestMismatchReason
	Held       transaction.Outcome = v1alpha1.HeldReason
)

// ErrMismatch says that a revision is not what its name promises.
var ErrMismatch = errors.New("does not match its digest")

// Conditions for tools that wait on kstatus. Each is present only while it is true.
const (
	reconcilingCondition = "Reconciling"
	stalledCondition     = "Stalled"
)

// Facts are what the agent knows of its host. All that it decides follows from them and the NodeConfig.
type Facts struct {
	// Journal is nil beside JournalErr.
	Journal            *transaction.Status
	JournalErr         error
	Held, ControlPlane bool
	Unrecorded         *transaction.Result
	// Drift is how the host differs from its revision, or in Observe mode from spec.revision.
	Drift *Drift
	// Warnings tell of what is wrong with the host, and that no turn will mend.
	Warnings []string
	// Unmet is what the host lacks of its revision, and no turn will give it.
	Unmet []string
	// Ending says that the open turn is over.
	Ending bool
	// Outline is the encoded outline of Journal.State, and Sources are the GitSources that it came from.
	Outline []byte
	Sources []string
	// FailingCheck is the check that fails in the soak, if one does.
	FailingCheck *v1alpha1.FailingCheck
	// Checking is set while the checks run, so that FailingCheck is news even if it is nil.
	Checking bool
	// HandsOffAt is when the node was last seen held or observed, if it was.
	HandsOffAt time.Time
}

// Drift is how a host differs from a revision.
type Drift struct {
	What  string
	Needs v1alpha1.Disruption
	// LacksKey says that another node's API server has used an encryption key that this one has not got.
	LacksKey bool
	// Err is why the host could not be compared, or repaired.
	Err error
}

// TurnID names a turn to the host. A NodeConfig that is rebuilt counts from 0 again, under a new UID.
func TurnID(nc *v1alpha1.NodeConfig, turn int64) string { return fmt.Sprintf("%s/%d", nc.UID, turn) }

// numberOf is the reverse of TurnID. It is false unless r is the result of a turn that nc gave.
func numberOf(nc *v1alpha1.NodeConfig, r *transaction.Result) (int64, bool) {
	if r == nil {
		return 0, false
	}
	uid, digits, found := strings.Cut(r.ID, "/")
	if !found || uid != string(nc.UID) {
		return 0, false
	}
	number, err := strconv.ParseInt(digits, 10, 64)
	return number, err == nil
}

func (f Facts) resultOf(nc *v1alpha1.NodeConfig, wanted int64) *transaction.Result {
	if number, ours := lastTurn(nc, f); ours && number == wanted {
		return f.Journal.Last
	}
	if number, ours := numberOf(nc, f.Unrecorded); ours && number == wanted {
		return f.Unrecorded
	}
	return nil
}

// A Move is what an agent does next.
type Move int

// The values of Move.
const (
	// Watch looks at the host and reports.
	Watch Move = iota
	// TakeUp claims the open turn.
	TakeUp
	// CarryOut has the host run the turn that is claimed.
	CarryOut
	// EndTurn reports with Facts.Ending.
	EndTurn
)

// NextMove returns the move that the turn's state allows.
func NextMove(nc *v1alpha1.NodeConfig, f Facts) Move {
	if surprises(nc, f) {
		return Watch // the controller learns of it before any turn goes on
	}
	state := turn.Reported(&nc.Spec, &nc.Status)
	switch {
	case state.Allows(turn.Answer):
		return EndTurn
	case state.Allows(turn.TakeUp):
		return answerOffer(nc, f)
	case !state.InFlight():
		return Watch
	case f.resultOf(nc, nc.Spec.Turn) == nil:
		return CarryOut
	default:
		return EndTurn
	}
}

func answerOffer(nc *v1alpha1.NodeConfig, f Facts) Move {
	switch {
	case nc.Spec.Revision == "":
		return EndTurn
	case HandsOff(nc, f):
		return Watch
	case nc.Status.Found != nil && nc.Status.Found.Turn != "" && nc.Status.Found.Turn != nc.Spec.Acknowledged:
		return Watch // the turn may be for objects that are older than the host
	default:
		return TakeUp
	}
}

// HandsOff reports whether nothing may be started on the host.
func HandsOff(nc *v1alpha1.NodeConfig, f Facts) bool {
	return nc.Spec.Hold || f.Held || nc.Spec.Mode == v1alpha1.Observe
}

// Leaves reports whether the time has come to take Nodeseal off the host.
func Leaves(nc *v1alpha1.NodeConfig, f Facts) bool {
	held := f.Held || nc.Spec.Hold && nc.Spec.Leave != v1alpha1.LeaveKeep // to keep, the controller holds every node
	return nc.Spec.Leave != "" && nc.Spec.Turn <= nc.Status.Turn && !held
}

// Left returns the status after an attempt to leave. The rest of it stays, though the journal may be gone.
func Left(nc *v1alpha1.NodeConfig, err error) v1alpha1.NodeConfigStatus {
	s := *nc.Status.DeepCopy()
	c := metav1.Condition{
		Type: v1alpha1.ConfigAppliedCondition, Status: metav1.ConditionTrue, ObservedGeneration: nc.Generation,
		Reason: v1alpha1.LeftReason, Message: "Nodeseal has left the host",
	}
	if s.Encryption != nil && s.Encryption.Kept {
		c.Message += "; its API server keeps its encryption keys, with their flag and volume"
	}
	if err != nil {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, v1alpha1.DriftedReason, transaction.Line("cannot leave the host: "+err.Error())
	}
	meta.SetStatusCondition(&s.Conditions, c)
	return s
}

// Enforces reports whether drift is to be repaired.
func Enforces(nc *v1alpha1.NodeConfig, f Facts) bool {
	return cmp.Or(nc.Spec.Mode, v1alpha1.Enforce) == v1alpha1.Enforce && !nc.Spec.Hold && !f.Held
}

// Repairs is Enforces for one drift. A missing encryption key is repaired in ApplyOnce mode too.
func Repairs(nc *v1alpha1.NodeConfig, f Facts, d *Drift) bool {
	if d.LacksKey {
		return !HandsOff(nc, f)
	}
	return Enforces(nc, f)
}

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

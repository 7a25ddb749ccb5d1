// Package decide holds what an agent does and reports, given its NodeConfig and its host. It is pure.
package decide

import (
	"cmp"
	"errors"
	"fmt"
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
	// NoTrialBoot says why the boot loader cannot try a change for one boot.
	NoTrialBoot string
	// Drift is how the host differs from its revision, or in Observe mode from spec.revision.
	Drift *Drift
	// Warnings tell of what is wrong with the host, and that no turn will mend.
	Warnings []string
	// Unmet is what the host lacks of its revision, and no turn will give it.
	Unmet []string
	// Programs is what the host's programs say of the revision that Drift is about.
	Programs Programs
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

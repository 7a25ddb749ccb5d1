package turn

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

// Reported returns the state as far as a NodeConfig tells it, which is all that an agent can know.
func Reported(spec *v1alpha1.NodeConfigSpec, status *v1alpha1.NodeConfigStatus) State {
	open := spec.Turn > status.Turn
	switch {
	case open && status.StartedTurn == spec.Turn:
		return Applying
	case open && spec.Withdrawn:
		return Withdrawn
	case open:
		return Offered
	case status.FailedRevision != "":
		return Failed
	case Reason(status) == v1alpha1.RebootPendingReason:
		return Staged
	case status.Needs != v1alpha1.NoDisruption:
		return Asking
	default:
		return Idle
	}
}

// Reason returns the reason that the agent gives for its host. It is empty until the agent has reported.
func Reason(status *v1alpha1.NodeConfigStatus) string {
	if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConfigAppliedCondition); c != nil {
		return c.Reason
	}
	return ""
}

// Of returns the state that a NodeConfig, the node's record and its marks add up to. The record may be nil.
func Of(spec *v1alpha1.NodeConfigSpec, status *v1alpha1.NodeConfigStatus, record *Record, marks []v1alpha1.Mark) State {
	reported := Reported(spec, status)
	if record == nil || record.Turn < spec.Turn {
		if slices.ContainsFunc(marks, func(m v1alpha1.Mark) bool { return IsFailure(m.Kind) && m.Turn == spec.Turn }) {
			return Failed
		}
		return reported
	}
	told := record.Turn <= max(spec.Turn, status.Turn)
	atWork := reported == Applying && told // else the NodeConfig is a stale one, of an earlier turn
	switch {
	case atWork && record.State == Away:
		return Away
	case atWork:
		return Applying
	case record.State == Returning || record.State == Soaking:
		return record.State
	case told:
		return reported
	case record.State == Draining || record.State == Staged:
		return record.State
	default:
		return Reserved
	}
}

// IsFailure reports whether a mark of this kind says that the node's turn failed.
func IsFailure(kind v1alpha1.MarkKind) bool {
	switch kind {
	case v1alpha1.DownInSoak, v1alpha1.NeverEnded, v1alpha1.NotApplied, v1alpha1.CheckFailed:
		return true
	default:
		return false
	}
}

// Cause puts into words a failure that only the controller knows of. It is empty for any other mark.
func Cause(m v1alpha1.Mark) string {
	switch m.Kind {
	case v1alpha1.CheckFailed:
		return "check " + m.Message + " failed while it soaked"
	case v1alpha1.DownInSoak:
		return "it went down while it soaked"
	case v1alpha1.NeverEnded:
		return "it never ended its turn"
	default:
		return ""
	}
}

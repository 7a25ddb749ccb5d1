package sync

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/source"
	"github.com/nodeseal/nodeseal/source/trust"
)

// Reasons of Ready, besides those of packages source and trust.
const (
	reasonApplied        = "Applied"
	reasonSuspended      = "Suspended"
	reasonSecretNotFound = "SecretNotFound"
	reasonInvalidKeys    = "InvalidKeys"
	reasonFetchFailed    = "FetchFailed"
	reasonRenderFailed   = "RenderFailed"
	reasonInvalid        = "InvalidConfiguration"
	reasonConflict       = "Conflict"
	reasonOwnedElsewhere = "OwnedElsewhere"
	reasonDryRunFailed   = "DryRunFailed"
	reasonApplyFailed    = "ApplyFailed"
)

// failure is an error with its policy.
type failure struct {
	reason string
	err    error
	// stalled is set when trying again is useless until a person changes something.
	stalled bool
	// tentative is set while it is too early to tell the forge that the commit is refused.
	tentative bool
}

func fetchFailure(err error) *failure {
	f := &failure{reason: reasonFetchFailed, err: err}
	if cause := new(source.Error); errors.As(err, &cause) {
		f.reason = cause.Reason
		f.stalled = f.reason == source.ReasonInvalidRequest || f.reason == source.ReasonInvalidCredentials
	}
	return f
}

// at names the commit that err is about.
func at(revision string, err error) error {
	return fmt.Errorf("%s was not applied: %w", objectset.Short(revision), err)
}

func markSuspended(src *v1alpha1.GitSource) {
	src.Status.ObservedGeneration = src.Generation
	conditions.Delete(src, fluxmeta.StalledCondition)
	conditions.MarkFalse(src, v1alpha1.ReadyCondition, reasonSuspended, "nothing is polled or applied while spec.suspend is set")
}

// recordApplied notes that a commit's objects are all in the cluster. This is what lets them reach nodes.
func recordApplied(src *v1alpha1.GitSource, run *poll) {
	if src.Status.AppliedDigest != run.rendered.digest {
		conditions.MarkFalse(src, v1alpha1.RolledOutCondition, fluxmeta.ProgressingReason, "the rollout is about to start")
	} else if conditions.IsTrue(src, v1alpha1.RolledOutCondition) {
		src.Status.LastRolledOutRevision = run.revision
	}
	if src.Status.Baseline = baselineOf(src); pastOf(src) == (past{}) {
		src.Status.Baseline = &v1alpha1.Baseline{Revision: run.revision, Path: run.rendered.path}
	}
	src.Status.AppliedDigest, src.Status.LastAppliedRevision = run.rendered.digest, run.revision
}

// recordPoll notes how a poll went. trouble is what went wrong with the cluster just now, if anything.
func recordPoll(src *v1alpha1.GitSource, run *poll, trouble *failure) {
	src.Status.ObservedGeneration, src.Status.Baseline = src.Generation, baselineOf(src)
	src.Status.LastHandledReconcileAt = cmp.Or(run.requestedAt, src.Status.LastHandledReconcileAt)
	if run.revision != "" {
		src.Status.LastVerifiedRevision, src.Status.AnchoredBy = run.revision, anchoredBy(src)
	}
	refusal := recordVerdict(src, run)
	recordRefused(src, run)

	conditions.Delete(src, fluxmeta.StalledCondition)
	f := cmp.Or(trouble, refusal, run.failure, run.rejected)
	if f == nil {
		message := fmt.Sprintf("applied %s (%d objects)", objectset.Short(run.revision), len(run.rendered.objects))
		if warnings := slices.Concat(run.warnings, run.rendered.warnings); len(warnings) > 0 {
			message += "; warning: " + strings.Join(warnings, "; ")
		}
		conditions.MarkTrue(src, v1alpha1.ReadyCondition, reasonApplied, "%s", cluster.Brief(message))
		return
	}
	message := cluster.Brief(f.err.Error())
	if applied := src.Status.LastAppliedRevision; applied != "" {
		message += "; staying at " + objectset.Short(applied)
	}
	conditions.MarkFalse(src, v1alpha1.ReadyCondition, f.reason, "%s", message)
	if f.stalled {
		conditions.MarkTrue(src, fluxmeta.StalledCondition, f.reason, "%s", message)
	}
}

// recordRefused lists the commits that a poll turned away. One that reached no verdict changes nothing.
func recordRefused(src *v1alpha1.GitSource, run *poll) {
	if run.verdict == nil {
		return
	}
	var refused []v1alpha1.RefusedCommit
	add := func(commit, reason, message string) {
		if commit != "" && !slices.ContainsFunc(refused, func(r v1alpha1.RefusedCommit) bool { return r.Commit == commit }) {
			refused = append(refused, v1alpha1.RefusedCommit{Commit: commit, Reason: reason, Message: cluster.Brief(message)})
		}
	}
	if f := cmp.Or(run.failure, run.rejected); f != nil && !f.tentative {
		add(run.verdict.Deploy, f.reason, strings.TrimPrefix(f.err.Error(), at(run.revision, errors.New("")).Error()))
	}
	if r := run.verdict.Refusal; r != nil {
		add(r.Commit, string(r.Reason), r.Cause)
		add(run.verdict.Tip, string(r.Reason), fmt.Sprintf("commit %.7s: %s", r.Commit, r.Cause))
	}
	src.Status.Refused = refused
}

// recordVerdict sets Verified and KeysExpiring, and returns the refusal if there is one.
func recordVerdict(src *v1alpha1.GitSource, run *poll) *failure {
	verdict := run.verdict
	switch {
	case verdict == nil && run.failure.stalled:
		conditions.MarkFalse(src, v1alpha1.VerifiedCondition, run.failure.reason, "%s", cluster.Brief(run.failure.err.Error()))
		return nil
	case verdict == nil:
		conditions.MarkUnknown(src, v1alpha1.VerifiedCondition, run.failure.reason, "the repository could not be read")
		return nil
	}

	var lapsing []string
	for _, key := range verdict.Expiring {
		if key.At.Sub(run.finished) < trust.ExpiryWarning {
			lapsing = append(lapsing, fmt.Sprintf("the key %s of %s lapses on %s", key.Fingerprint, key.Person, key.At.UTC().Format(time.DateOnly)))
		}
	}
	if len(lapsing) > 0 {
		conditions.MarkTrue(src, v1alpha1.KeysExpiringCondition, "KeyExpiring", "%s", cluster.Brief(strings.Join(lapsing, "; ")+"; extend or replace it"))
	} else {
		conditions.Delete(src, v1alpha1.KeysExpiringCondition)
	}

	switch refusal := verdict.Refusal; {
	case refusal != nil:
		conditions.MarkFalse(src, v1alpha1.VerifiedCondition, string(refusal.Reason), "%s", cluster.Brief(refusal.Error()))
		return &failure{reason: string(refusal.Reason), err: refusal, stalled: true}
	case src.Spec.Verify.Mode == v1alpha1.VerifyNone:
		conditions.MarkFalse(src, v1alpha1.VerifiedCondition, "VerificationOff", "verify.mode is None: whoever can push to the repository is root on the nodes")
	case len(verdict.Signers) > 0:
		conditions.MarkTrue(src, v1alpha1.VerifiedCondition, "Approved", "%s", cluster.Brief(verdict.Deploy+" is signed by "+strings.Join(verdict.Signers, ", ")))
	case !conditions.IsTrue(src, v1alpha1.VerifiedCondition) || !strings.HasPrefix(conditions.GetMessage(src, v1alpha1.VerifiedCondition), verdict.Deploy):
		// The anchor is not judged again, so its signers are known only from what was said of it before.
		conditions.MarkTrue(src, v1alpha1.VerifiedCondition, "Approved", "%s is trusted as the anchor", verdict.Deploy)
	default:
		kept := *conditions.Get(src, v1alpha1.VerifiedCondition)
		conditions.MarkTrue(src, v1alpha1.VerifiedCondition, kept.Reason, "%s", kept.Message)
	}
	return nil
}

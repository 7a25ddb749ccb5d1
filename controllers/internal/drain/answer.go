package drain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// An Answer is what the API server said to an eviction, or to the dry run of one.
type Answer struct {
	Verdict Verdict
	// Why is the cause of a refusal.
	Why string
}

// Verdict is the kind of an Answer.
type Verdict int

// The values of Verdict.
const (
	// Refused is also the verdict on a pod that nobody has asked about.
	Refused Verdict = iota
	// Hooked is a refusal by an admission webhook. Some, such as KubeVirt's, move the pod themselves
	// once its eviction is asked for in earnest, and never for a dry run.
	Hooked
	// Allowed says that the pod may be evicted.
	Allowed
	// Going says that the pod goes, or has gone, with no more help.
	Going
)

// AnswerOf reads the error of an eviction.
func AnswerOf(err error, dryRun bool) Answer {
	budget, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case err == nil && dryRun:
		return Answer{Verdict: Allowed}
	case err == nil, apierrors.IsNotFound(err):
		return Answer{Verdict: Going}
	case apierrors.IsConflict(err): // another pod has its name by now
		return Answer{Verdict: Going}
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause): // the namespace's controller deletes it
		return Answer{Verdict: Going}
	case byBudget:
		return Answer{Refused, budget.Message} // it names the budget
	case strings.HasPrefix(err.Error(), "admission webhook "):
		return Answer{Hooked, err.Error()}
	default:
		return Answer{Refused, err.Error()}
	}
}

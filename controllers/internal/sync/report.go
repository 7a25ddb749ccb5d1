package sync

import (
	"context"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/controllers/internal/cluster"
	"github.com/nodeseal/nodeseal/controllers/internal/objectset"
	"github.com/nodeseal/nodeseal/internal/desired"
)

var (
	syncs = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "nodeseal_syncs_total", Help: "Polls, by result: applied, unchanged, refused or failed.",
	}, []string{"source", "result"})
	refusals = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "nodeseal_refusals_total", Help: "Commits refused for their signatures or their content, each counted once.",
	}, []string{"source", "reason"})
	renders = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "nodeseal_renders_total", Help: "Renders. A commit that touches nothing of an overlay needs none.",
	}, []string{"source"})
	pollSeconds = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "nodeseal_poll_duration_seconds", Help: "Time to fetch, verify and render.", Buckets: prometheus.ExponentialBuckets(0.01, 4, 8),
	}, []string{"source"})
	lastFetch = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodeseal_last_fetch_timestamp_seconds", Help: "When the repository was last read and judged.",
	}, []string{"source"})
	keyExpiry = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "nodeseal_key_expiry_timestamp_seconds", Help: "When each signing key that has an end of validity lapses.",
	}, []string{"source", "person", "fingerprint"})
)

func forgetMetrics(source string) {
	for _, vec := range []*prometheus.MetricVec{syncs.MetricVec, refusals.MetricVec, renders.MetricVec, pollSeconds.MetricVec, lastFetch.MetricVec, keyExpiry.MetricVec} {
		vec.DeletePartialMatch(prometheus.Labels{"source": source})
	}
}

// changed reports whether a condition says something new.
func changed(old, src *v1alpha1.GitSource, condition string) bool {
	return conditions.GetMessage(old, condition) != conditions.GetMessage(src, condition)
}

// count adds a poll to the metrics, given the status before and after it.
func count(old, src *v1alpha1.GitSource, run *poll) {
	result := "unchanged"
	switch refused := run.verdict != nil && conditions.IsStalled(src); {
	case refused:
		if result = "refused"; changed(old, src, v1alpha1.ReadyCondition) {
			refusals.WithLabelValues(src.Name, conditions.GetReason(src, v1alpha1.ReadyCondition)).Inc()
		}
	case !conditions.IsTrue(src, v1alpha1.ReadyCondition):
		result = "failed"
	case old.Status.LastAppliedRevision != src.Status.LastAppliedRevision:
		result = "applied"
	}
	syncs.WithLabelValues(src.Name, result).Inc()
	pollSeconds.WithLabelValues(src.Name).Observe(run.finished.Sub(run.started).Seconds())
	if run.verdict == nil {
		return
	}
	lastFetch.WithLabelValues(src.Name).Set(float64(run.finished.Unix()))
	keyExpiry.DeletePartialMatch(prometheus.Labels{"source": src.Name})
	for _, key := range run.verdict.Expiring {
		keyExpiry.WithLabelValues(src.Name, strings.ToValidUTF8(key.Person, "?"), key.Fingerprint).Set(float64(key.At.Unix()))
	}
}

// announce records an event for each new piece of bad news in the status.
func (r *reconciler) announce(ctx context.Context, old, src *v1alpha1.GitSource) {
	if changed(old, src, v1alpha1.ReadyCondition) {
		log.FromContext(ctx).Info(conditions.GetMessage(src, v1alpha1.ReadyCondition))
	}
	for condition, bad := range map[string]bool{
		v1alpha1.ReadyCondition:        conditions.IsFalse(src, v1alpha1.ReadyCondition) && !src.Spec.Suspend,
		v1alpha1.VerifiedCondition:     conditions.IsFalse(src, v1alpha1.VerifiedCondition) && src.Spec.Verify.Mode == v1alpha1.VerifyNone,
		v1alpha1.KeysExpiringCondition: conditions.IsTrue(src, v1alpha1.KeysExpiringCondition),
	} {
		if bad && changed(old, src, condition) {
			r.recorder.Eventf(src, nil, corev1.EventTypeWarning, conditions.GetReason(src, condition), "Sync", "%s", cluster.Brief(conditions.GetMessage(src, condition)))
		}
	}
}

func (r *reconciler) announceChanges(src *v1alpha1.GitSource, set *rendering, revision string, changes []change) {
	names := make([]string, len(changes))
	for i, c := range changes {
		if c.want != nil {
			names[i] = desired.RefOf(c.want).String()
		} else {
			names[i] = desired.RefOf(c.have).String() + " (pruned)"
		}
	}
	kind, reason := corev1.EventTypeNormal, reasonApplied
	if revision == src.Status.LastAppliedRevision && set.digest == src.Status.AppliedDigest {
		kind, reason = corev1.EventTypeWarning, "PutBack"
	}
	r.recorder.Eventf(src, nil, kind, reason, "Sync", "%s", cluster.Brief(objectset.Short(revision)+": "+strings.Join(names, ", ")))
}

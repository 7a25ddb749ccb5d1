package forge

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	statusRequests = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "nodeseal_commit_statuses_total", Help: "Requests to set a commit status, by result: Sent, or the reason of the failure.",
	}, []string{"source", "result"})
	// It has no label for the source, which a stranger would choose.
	webhookRequests = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "nodeseal_webhook_requests_total", Help: "Webhook deliveries, by the HTTP status of the answer.",
	}, []string{"code"})
)

func countRequest(source string, p *problem) {
	result := "Sent"
	if p != nil {
		result = p.reason
	}
	statusRequests.WithLabelValues(source, result).Inc()
}

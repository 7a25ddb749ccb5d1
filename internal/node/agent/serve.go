package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
	"github.com/nodeseal/nodeseal/internal/node/transaction"
)

type metrics struct {
	registry     *prometheus.Registry
	transactions *prometheus.CounterVec
	seconds      prometheus.Histogram
	errors       prometheus.Counter
	state        *prometheus.GaugeVec
	reason       string
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	return &metrics{
		registry: registry,
		transactions: with.NewCounterVec(prometheus.CounterOpts{
			Name: "nodeseal_agent_transactions_total", Help: "Turns and drift repairs, by outcome.",
		}, []string{"cause", "outcome"}),
		seconds: with.NewHistogram(prometheus.HistogramOpts{
			Name: "nodeseal_agent_transaction_seconds", Help: "How long transactions took, rollback included.",
			Buckets: prometheus.ExponentialBuckets(0.25, 2, 11),
		}),
		errors: with.NewCounter(prometheus.CounterOpts{
			Name: "nodeseal_agent_api_errors_total", Help: "Requests to the API server that failed and were repeated.",
		}),
		state: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "nodeseal_agent_state", Help: "1 for the reason of the ConfigApplied condition.",
		}, []string{"reason"}),
	}
}

func (m *metrics) transaction(cause string, outcome transaction.Outcome, began time.Time) {
	m.transactions.WithLabelValues(cause, string(outcome)).Inc()
	m.seconds.Observe(time.Since(began).Seconds())
}

func (m *metrics) observe(status v1alpha1.NodeConfigStatus) {
	if reason := meta.FindStatusCondition(status.Conditions, v1alpha1.ConfigAppliedCondition).Reason; reason != m.reason {
		m.state.WithLabelValues(reason).Set(1)
		m.state.DeleteLabelValues(m.reason)
		m.reason = reason
	}
}

// serve listens until ctx ends. The agent is live even while the API server is away: a restart
// would not help, and a transaction may be waiting for its word.
func (a *agent) serve(ctx context.Context, opts Options) error {
	metrics, health := http.NewServeMux(), http.NewServeMux()
	metrics.Handle("GET /metrics", promhttp.HandlerFor(a.metrics.registry, promhttp.HandlerOpts{}))
	health.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	health.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !a.api.informer.HasSynced() {
			http.Error(w, "the API server has not been reached", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	for handler, address := range map[http.Handler]string{metrics: opts.MetricsAddr, health: opts.HealthAddr} {
		if address == "" || address == "0" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
		context.AfterFunc(ctx, func() { server.Close() })
		go func() { _ = server.Serve(listener) }() // it ends only by Close
	}
	return nil
}

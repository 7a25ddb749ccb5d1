package controllers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/nodeseal/nodeseal/api/v1alpha1"
)

var (
	sourceCondition = prometheus.NewDesc("nodeseal_source_condition",
		"Each condition of a GitSource, with its reason: 1 if it is true, else 0.", []string{"source", "condition", "reason"}, nil)
	sourceRefused = prometheus.NewDesc("nodeseal_source_refused_commits",
		"Commits that a GitSource turns away at present, by reason.", []string{"source", "reason"}, nil)
	sourceInterval = prometheus.NewDesc("nodeseal_source_interval_seconds",
		"The time between two polls. A suspended GitSource has none.", []string{"source"}, nil)
)

// sourceMetrics reads the GitSources at each scrape, so its series survive a restart and go with their source.
type sourceMetrics struct{ cache client.Reader }

// Start runs on the leader alone, so that replicas do not double the series.
func (m sourceMetrics) Start(context.Context) error { return metrics.Registry.Register(m) }

func (sourceMetrics) Describe(out chan<- *prometheus.Desc) {
	out <- sourceCondition
	out <- sourceRefused
	out <- sourceInterval
}

func (m sourceMetrics) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var sources v1alpha1.GitSourceList
	if err := m.cache.List(ctx, &sources); err != nil {
		out <- prometheus.NewInvalidMetric(sourceCondition, err)
		return
	}
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, src := range sources.Items {
		for _, c := range src.Status.Conditions {
			var value float64
			if c.Status == metav1.ConditionTrue {
				value = 1
			}
			gauge(sourceCondition, value, src.Name, c.Type, c.Reason)
		}
		refused := map[string]float64{}
		for _, r := range src.Status.Refused {
			refused[r.Reason]++
		}
		for reason, count := range refused {
			gauge(sourceRefused, count, src.Name, reason)
		}
		if !src.Spec.Suspend {
			gauge(sourceInterval, src.Spec.Interval.Or(30*time.Second).Seconds(), src.Name)
		}
	}
}

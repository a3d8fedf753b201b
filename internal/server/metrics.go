package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tidegate/tidegate/policy"
)

// Metrics counts decisions, and serves the counts in Prometheus's format.
type Metrics struct {
	http.Handler
	requests [policy.Denied + 1]prometheus.Counter
}

// NewMetrics returns metrics at zero.
func NewMetrics() *Metrics {
	requests := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "tidegate_requests_total",
		Help: "Requests decided, by outcome.",
	}, []string{"outcome"})
	registry := prometheus.NewRegistry()
	registry.MustRegister(requests, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m := &Metrics{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
	for outcome := range m.requests {
		m.requests[outcome] = requests.WithLabelValues(policy.Outcome(outcome).String())
	}
	return m
}

// Observe counts d.
func (m *Metrics) Observe(d *policy.Decision) { m.requests[d.Outcome].Inc() }

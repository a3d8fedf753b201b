package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/metrics"
	"github.com/tidegate/tidegate/policy"
)

func Example() {
	m := metrics.New()
	p, err := policy.Load("rules.yaml", policy.WithObserver(m.Observe))
	if err != nil {
		log.Fatal(err)
	}
	m.WatchPolicy(p)
	prometheus.MustRegister(m)
	http.Handle("/metrics", promhttp.Handler())
}

func ExampleCollector_ObserveLimiter() {
	m := metrics.New()
	lim, err := tidegate.New(tidegate.Limit{Count: 2, Per: time.Minute},
		tidegate.WithName("api"), tidegate.WithObserver(m.ObserveLimiter))
	if err != nil {
		log.Fatal(err)
	}
	m.WatchLimiter(lim)

	for range 3 {
		if _, err := lim.Allow(context.Background(), "user:42"); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(m.Counts("api").Allowed, m.Counts("api").Refused)
	// Output: 2 1
}

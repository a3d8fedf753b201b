package main

import (
	"net/http"
	"sync"
	"time"
)

// provider stands in for a third party that enforces its quota strictly, over any span of time.
type provider struct {
	count int
	per   time.Duration

	mu       sync.Mutex
	arrivals []time.Time
}

func (p *provider) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.arrivals); n >= p.count && time.Since(p.arrivals[n-p.count]) < p.per {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	p.arrivals = append(p.arrivals, time.Now())
}

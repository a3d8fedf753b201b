package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-chi/httprate"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/policy"
)

const (
	plenty         = 1_000_000_000
	middlewareSpan = 20 * time.Millisecond
)

func compareMiddleware() error {
	fmt.Println("| Middleware | Addresses | Cores | httprate, ns | One limiter, ns | Rules file, ns | Target |\n|---|---|---|---|---|---|---|")
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, clients := range []int{1, 10_000} {
		for _, scenario := range []struct {
			name          string
			count, status int
		}{{"admitting", plenty, http.StatusOK}, {"refusing", 1, http.StatusTooManyRequests}} {
			handlers, err := middlewares(scenario.count)
			if err != nil {
				return err
			}
			for cores := 1; cores <= 2; cores++ {
				runtime.GOMAXPROCS(cores)
				var trials []trial
				for _, h := range handlers {
					trials = append(trials, callDirectly(h, clients, cores, scenario.status))
				}
				rates, ratios, err := race(trials...)
				if err != nil {
					return err
				}
				fmt.Printf("| %s | %d | %d | %.0f | %.0f (%.1f×) | %.0f (%.1f×) | 2× |\n",
					scenario.name, clients, cores, 1e9/rates[0], 1e9/rates[1], ratios[1], 1e9/rates[2], ratios[2])
			}
		}
	}
	return nil
}

// middlewares returns httprate and our two kinds, each allowing count an hour to each address.
func middlewares(count int) ([]http.Handler, error) {
	lim, err := tidegate.New(tidegate.Limit{Count: int64(count), Per: time.Hour})
	if err != nil {
		return nil, err
	}
	p, err := policy.ForLimit(fmt.Sprintf("%d/hour", count))
	if err != nil {
		return nil, err
	}
	byRules, err := httplimit.FromPolicy(p)
	if err != nil {
		return nil, err
	}
	rival := httprate.LimitBy(count, time.Hour, func(r *http.Request) (string, error) {
		host, _, err := net.SplitHostPort(r.RemoteAddr)
		return httprate.CanonicalizeIP(host), err
	})
	return []http.Handler{rival(empty), httplimit.New(lim)(empty), byRules(empty)}, nil
}

// sink is a ResponseWriter that costs next to nothing.
type sink struct {
	header http.Header
	status int
	_      [64]byte // keeps two cores' sinks off one cache line
}

func (s *sink) Header() http.Header         { return s.header }
func (s *sink) Write(p []byte) (int, error) { return len(p), nil }
func (s *sink) WriteHeader(status int)      { s.status = status }

func (s *sink) serve(h http.Handler, r *http.Request) int {
	clear(s.header)
	s.status = http.StatusOK
	h.ServeHTTP(s, r)
	return s.status
}

func callDirectly(h http.Handler, clients, cores, want int) trial {
	peers := make([]string, clients)
	for i := range peers {
		peers[i] = clientAddr(i) + ":50000"
		(&sink{header: http.Header{}}).serve(h, &http.Request{RemoteAddr: peers[i], URL: new(url.URL)})
	}
	return func() (float64, error) {
		var calls, wrong atomic.Int64
		var callers sync.WaitGroup
		began := time.Now()
		for core := range cores {
			callers.Go(func() {
				w, r := &sink{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/orders/7", nil)
				n := 0
				for ; n%256 != 0 || time.Since(began) < middlewareSpan; n++ {
					r.RemoteAddr = peers[(n*7919+core*clients/2)%clients]
					if w.serve(h, r) != want {
						wrong.Add(1)
					}
				}
				calls.Add(int64(n))
			})
		}
		callers.Wait()
		if wrong.Load() > 0 {
			return 0, fmt.Errorf("%d of %d answers were not %d", wrong.Load(), calls.Load(), want)
		}
		return float64(calls.Load()) / time.Since(began).Seconds(), nil
	}
}

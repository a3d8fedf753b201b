package proxy

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/httplimit"
	"github.com/tidegate/tidegate/policy"
)

// provider notes when each request arrives, is slow to accept those at /backlog, is sent those at /stalled late,
// and asks for a pause at /busy.
type provider struct {
	mu       sync.Mutex
	arrivals []time.Time
	handler  http.Handler
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	trace, stalled := httptrace.ContextClientTrace(r.Context()), r.URL.Path == "/stalled"
	trace.GotConn(httptrace.GotConnInfo{Reused: stalled})
	if stalled {
		time.Sleep(200 * time.Millisecond)
	}
	trace.WroteRequest(httptrace.WroteRequestInfo{})
	if r.URL.Path == "/backlog" {
		time.Sleep(200 * time.Millisecond)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arrivals = append(p.arrivals, time.Now())
	res := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(""))}
	switch {
	case r.Header.Get("X-Forwarded-For") != "":
		res.StatusCode = http.StatusTeapot
	case r.URL.Path == "/busy":
		res.StatusCode, res.Header["Retry-After-Ms"] = 529, []string{"7000"}
	}
	return res, nil
}

func outboundTo(t *testing.T, rules string) *provider { return outboundWithJitter(t, rules, 0) }

func outboundWithJitter(t *testing.T, rules string, jitter time.Duration) *provider {
	pol, err := policy.Parse("rules", []byte(rules), policy.WithOutbound())
	if err != nil {
		t.Fatal(err)
	}
	upstream, _ := ParseUpstream("provider.test")
	forward, err := New(Options{Upstream: upstream, Outbound: true, Jitter: jitter, Policy: pol, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	limit, err := httplimit.FromPolicy(pol)
	if err != nil {
		t.Fatal(err)
	}
	p := &provider{handler: limit(forward)}
	forward.pacer.base = p
	return p
}

// call sends requests all at once, and returns how many got each status.
func (p *provider) call(t *testing.T, path string, times int) map[int]int {
	statuses := make(chan int, times)
	for range times {
		go func() {
			w := httptest.NewRecorder()
			p.handler.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
			statuses <- w.Code
		}()
	}
	got := map[int]int{}
	for range times {
		got[<-statuses]++
	}
	return got
}

func TestOutboundCallsWaitForEveryQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := outboundTo(t, "rules: [{name: minute, limit: 30/min}, {name: second, limit: 10/s}]")
		if got := p.call(t, "/", 100); got[http.StatusOK] != 100 {
			t.Fatalf("got %v", got)
		}
		slices.SortFunc(p.arrivals, time.Time.Compare)
		for count, per := range map[int]time.Duration{30: time.Minute, 10: time.Second} {
			for i := count; i < len(p.arrivals); i++ {
				if span := p.arrivals[i].Sub(p.arrivals[i-count]); span <= per {
					t.Errorf("%d arrived within %v", count+1, span)
				}
			}
		}
		if took := p.arrivals[99].Sub(p.arrivals[0]); took > 190*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestWaitingForANarrowQuotaNeitherPassesNorHoldsUpAWideOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := outboundTo(t, "rules: [{name: account, limit: 10/s}, {name: search, match: {path: /search}, limit: 10/3s}]")
		searched := make(chan map[int]int)
		go func() { searched <- p.call(t, "/search", 20) }()
		time.Sleep(2600 * time.Millisecond)
		began := time.Now()
		if others := p.call(t, "/", 10); others[http.StatusOK] != 10 || time.Since(began) > 0 {
			t.Errorf("the others got %v after %v", others, time.Since(began))
		}
		if got := <-searched; got[http.StatusOK] != 20 {
			t.Fatalf("the searches got %v", got)
		}
		for i := 10; i < len(p.arrivals); i++ {
			if span := p.arrivals[i].Sub(p.arrivals[i-10]); span <= time.Second {
				t.Errorf("11 arrived within %v", span)
			}
		}
	})
}

func TestModelCallThatNeverLeftCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := outboundTo(t, "llm:\nrules: [{name: budget, limit: 5000/day, cost: tokens}, {name: pace, limit: 1/10s, queue: {size: 9, wait: 7s}}]")
		ask := func(patience time.Duration) *httptest.ResponseRecorder {
			defer func() { _ = recover() }() // which is how a handler hangs up
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			defer time.AfterFunc(patience, leave).Stop()
			w, body := httptest.NewRecorder(), strings.NewReader(`{"model":"small","max_tokens":2000}`)
			p.handler.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/messages", body))
			return w
		}
		ask(time.Hour)
		if w := ask(time.Hour); w.Code != http.StatusTooManyRequests || !strings.Contains(w.Body.String(), "rate_limit_error") {
			t.Errorf("with no turn in time: %d %s", w.Code, w.Body)
		}
		time.Sleep(5 * time.Second)
		if w := ask(time.Second); w != nil {
			t.Errorf("a worker that left got %d %s", w.Code, w.Body)
		}
		if w := ask(time.Hour); w.Code != http.StatusOK || len(p.arrivals) != 2 {
			t.Errorf("%d %s, and %d arrivals", w.Code, w.Body, len(p.arrivals))
		}
	})
}

func TestOutboundAllowsForLateArrivals(t *testing.T) {
	for _, c := range []struct {
		path         string
		jitter, span time.Duration
	}{{"/backlog", 0, time.Second}, {"/stalled", 0, time.Second}, {"/", 400 * time.Millisecond, 1400 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			p := outboundWithJitter(t, "rules: [{name: pace, limit: 5/s}]", c.jitter)
			p.call(t, c.path, 5)
			p.call(t, "/", 1)
			if span := p.arrivals[5].Sub(p.arrivals[0]); span < c.span || span > c.span+100*time.Millisecond {
				t.Errorf("%+v: 6 arrived within %v", c, span)
			}
		})
	}
}

func TestOneRefusalPausesEveryWorker(t *testing.T) {
	for _, rules := range []string{"rules: [{name: pace, limit: 100/s}]", "rules: [{name: budget, limit: 100/day}]"} {
		synctest.Test(t, func(t *testing.T) {
			p := outboundTo(t, rules)
			if busy, rest := p.call(t, "/busy", 1), p.call(t, "/", 5); busy[529] != 1 || rest[http.StatusOK] != 5 {
				t.Fatalf("got %v and %v", busy, rest)
			}
			if pause := p.arrivals[1].Sub(p.arrivals[0]); pause < 7*time.Second || pause > 8*time.Second {
				t.Errorf("the pause was %v", pause)
			}
		})
	}
}

func TestOutboundBudgetsAndShortQueuesRefuse(t *testing.T) {
	for _, rules := range []string{"rules: [{name: r, limit: 3/day}]", "rules: [{name: r, limit: 3/min, queue: {size: 9, wait: 5s}}]"} {
		synctest.Test(t, func(t *testing.T) {
			p, began := outboundTo(t, rules), time.Now()
			if got := p.call(t, "/", 5); got[http.StatusOK] != 3 || got[http.StatusTooManyRequests] != 2 || time.Since(began) > 5*time.Second {
				t.Errorf("%s: got %v after %v", rules, got, time.Since(began))
			}
		})
	}
}

package client_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/client"
	"github.com/tidegate/tidegate/internal/front/api"
	"github.com/tidegate/tidegate/policy"
)

const latency = 10 * time.Millisecond

// distant is the real API, a round trip away in virtual time.
type distant struct {
	mux      *http.ServeMux
	requests atomic.Int64
	noBatch  bool
}

func (d *distant) RoundTrip(r *http.Request) (*http.Response, error) {
	d.requests.Add(1)
	time.Sleep(latency)
	w := httptest.NewRecorder()
	if d.noBatch && r.URL.Path == "/v1/batch" {
		http.NotFound(w, r)
	} else {
		d.mux.ServeHTTP(w, r)
	}
	return w.Result(), nil
}

func dial(rules string) (*client.Client, *distant) {
	d := &distant{mux: http.NewServeMux()}
	(&api.API{Policy: must(policy.Parse("rules", []byte(rules)))}).Register(d.mux)
	return must(client.New(client.Config{URL: "http://tidegate", Transport: d, Timeout: time.Minute})), d
}

func TestChecksThatWaitTogetherShareARequest(t *testing.T) {
	for _, noBatch := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c, server := dial("rules: [{name: r, key: user, limit: 100/day}]")
			server.noBatch = noBatch
			var allowed, faults atomic.Int64
			var callers sync.WaitGroup
			for i := range 300 {
				callers.Go(func() {
					req := user("a")
					if i%10 == 0 {
						req.Cost = 101
					}
					d, err := c.Check(t.Context(), req)
					if problem, ok := errors.AsType[*client.Error](err); ok && problem.Status == http.StatusBadRequest && i%10 == 0 {
						faults.Add(1)
					} else if d.Allowed {
						allowed.Add(1)
					} else if d.Status != http.StatusTooManyRequests || d.RetryAfter == 0 {
						t.Errorf("got %+v, %v", d, err)
					}
				})
			}
			callers.Wait()
			if allowed.Load() != 100 || faults.Load() != 30 || !noBatch && server.requests.Load() > 10 {
				t.Errorf("%d allowed and %d faults in %d requests", allowed.Load(), faults.Load(), server.requests.Load())
			}
		})
	}
}

func TestACheckThatQueuesHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := dial("rules: [{name: q, match: {user: slow}, limit: 1/s, queue: {size: 30, wait: 30s}}, {name: all, limit: 999/day}]")
		var callers sync.WaitGroup
		for i := range 40 {
			callers.Go(func() {
				began, id := time.Now(), []string{"slow", "quick"}[i%2]
				if d := must(c.Check(t.Context(), user(id))); !d.Allowed || id == "quick" && time.Since(began) > 2*latency {
					t.Errorf("%s got %+v after %v", id, d, time.Since(began))
				}
			})
		}
		callers.Wait()
		if left := must(c.Peek(t.Context(), user("quick"))).Limits[0].Remaining; left != 999-40 {
			t.Errorf("%d are left", left)
		}
	})
}

func TestChecksStillCombineAfterOthersHaveQueued(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, server := dial("rules: [{name: q, match: {user: slow}, limit: 99/s, queue: {size: 30, wait: 30s}}]")
		for _, id := range []string{"slow", "quick"} {
			server.requests.Store(0)
			var callers sync.WaitGroup
			for range 50 {
				callers.Go(func() { must(c.Check(t.Context(), user(id))) })
			}
			callers.Wait()
		}
		if n := server.requests.Load(); n > 5 {
			t.Errorf("50 checks took %d requests", n)
		}
	})
}

func TestACheckThatIsSentAgainKeepsToTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 3 * latency
		_, server := dial("rules: [{name: q, limit: 1000/s, burst: 1, queue: {size: 99, wait: 1s}}]")
		c := must(client.New(client.Config{URL: "http://tidegate", Transport: server, Timeout: timeout}))
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				began := time.Now()
				if _, _ = c.Check(t.Context(), user("a")); time.Since(began) > timeout {
					t.Errorf("a check took %v", time.Since(began))
				}
			})
		}
		callers.Wait()
	})
}

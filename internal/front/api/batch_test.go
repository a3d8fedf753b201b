package api

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/internal/front/api/wire"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
	"github.com/tidegate/tidegate/policy"
	"github.com/tidegate/tidegate/redisstore"
)

type batcher struct {
	*testing.T
	mux    *http.ServeMux
	policy *policy.Policy
}

func newBatcher(t *testing.T, rules string, opts ...policy.Option) batcher {
	p, err := policy.Parse("rules", []byte(rules), opts...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	b := batcher{t, http.NewServeMux(), p}
	(&API{Policy: p}).Register(b.mux)
	return b
}

func (b batcher) post(path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	b.mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	return w
}

func (b batcher) results(options string, checks ...string) []wire.Result {
	b.Helper()
	w := b.post("/v1/batch", `{`+options+`"checks": [`+strings.Join(checks, ",")+`]}`)
	var answer struct{ Results []wire.Result }
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil || len(answer.Results) != len(checks) {
		b.Fatalf("%d %.300s: %v", w.Code, w.Body, err)
	}
	return answer.Results
}

func TestABatchAnswersAsItsChecksWouldOneByOne(t *testing.T) {
	const rules = `rules: [{name: a, key: user, limit: 9/365d, algorithm: fixed-window}, {name: b, key: org, limit: 300/365d, algorithm: sliding-log}]`
	store := openRedis(t, redistest.Start(t).URL()+"?timeout=30s")
	bad := []string{`7`, `{"cost": -1}`, `{"cost": 1, "cost": 2}`, `{"user": "a"}`, `{"cost": 10}`, "{\"attributes\": {\"user\": \"\xff\"}}"}
	for name, batched := range map[string]batcher{"memory": newBatcher(t, rules), "Redis": newBatcher(t, rules, policy.WithStore(store))} {
		single, random := newBatcher(t, rules), rand.New(rand.NewPCG(1, 2))
		for _, size := range []int{50, 1, 0, 900} {
			checks := make([]string, size)
			for i := range checks {
				checks[i] = fmt.Sprintf(`{"attributes": {"user": "%d", "org": "o"}, "cost": %d}`, random.IntN(size), random.IntN(5))
				if random.IntN(8) == 0 {
					checks[i] = bad[random.IntN(len(bad))]
				}
			}
			for i, got := range batched.results("", checks...) {
				w := single.post("/v1/check", checks[i])
				var want wire.Answer
				_ = json.Unmarshal(w.Body.Bytes(), &want) // a problem has no limits
				if got.Status != w.Code || got.Allowed != want.Allowed || (got.Error != "") != (w.Code == http.StatusBadRequest) ||
					got.Allowed && (*got.Limits[0].Remaining != *want.Limits[0].Remaining || *got.Limits[1].Remaining != *want.Limits[1].Remaining) {
					t.Fatalf("%s, check %d of %d, %s: got %+v, want %s", name, i, size, checks[i], got, w.Body)
				}
			}
		}
	}
}

func openRedis(t *testing.T, url string) *redisstore.Store {
	store, err := redisstore.Open(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func TestABatchIsOneRoundTrip(t *testing.T) {
	url := redistest.Start(t).URL() + "?timeout=30s&prefix="
	for name, rules := range map[string]string{
		"plain":     `rules: [{name: a, key: user, limit: 9/min}, {name: b, limit: 999/min}]`,
		"queue":     `rules: [{name: a, key: user, limit: 9/min, queue: {size: 5, wait: 9s}}, {name: b, limit: 999/min, concurrency: 1}]`,
		"bans":      `rules: [{name: a, key: ip, limit: 9/min, ban: 1h}]`,
		"mixed":     `rules: [{name: a, match: {path: /0}, key: user, limit: 9/min, algorithm: sliding-log}, {name: b, match: {path: /1}, limit: 999/min}]`,
		"strangers": `{attributes: {id: {from: header.X-Id, required: true}}, rules: [{name: a, key: id, limit: 9/min}, {name: b, key: ip, limit: 9/min}]}`,
	} {
		store := openRedis(t, url+name)
		b := newBatcher(t, rules, policy.WithStore(store))
		checks := make([]string, 300)
		for i := range checks {
			checks[i] = fmt.Sprintf(`{"attributes": {"user": "%d", "ip": "10.0.0.%d", "path": "/%d"}}`, i, i%200, i%3)
		}
		checks[7] = "7"
		before := store.Stats().RoundTrips
		results := b.results("", checks...)
		if trips := store.Stats().RoundTrips - before; trips != 1 {
			t.Errorf("%s took %d", name, trips)
		}
		for i, got := range results {
			if got.Allowed != (i != 7 && name != "strangers") || got.Degraded {
				t.Fatalf("%s, check %d: got %+v", name, i, got)
			}
		}
	}
}

func TestABatchIsOneRoundTripOnceItsMonthsAreKnown(t *testing.T) {
	store := openRedis(t, redistest.Start(t).URL()+"?timeout=30s")
	b := newBatcher(t, `rules: [{name: a, key: user, limit: 3/month, renews: since}]`, policy.WithStore(store))
	var checks []string
	since := time.Now().AddDate(0, 0, -10).Format(time.DateOnly) // so that no month ends during the test
	for i := range 40 {
		checks = append(checks, fmt.Sprintf(`{"attributes": {"user": "%d", "since": %q}}`, i%20, since))
	}
	b.results("", checks...)
	before := store.Stats().RoundTrips
	for i, got := range b.results("", checks...) {
		if got.Allowed != (i < 20) {
			t.Errorf("check %d got %+v", i, got)
		}
	}
	if trips := store.Stats().RoundTrips - before; trips != 1 {
		t.Errorf("it took %d", trips)
	}
}

func TestChecksOnRedisQueueInOrderAndLeaveTheirSeats(t *testing.T) {
	store := openRedis(t, redistest.Start(t).URL()+"?timeout=30s")
	b := newBatcher(t, `rules: [{name: q, key: user, limit: 1/h, burst: 1, queue: {size: 2, wait: 3h}}]`, policy.WithStore(store))
	ann, bob := `{"attributes": {"user": "ann"}}`, `{"attributes": {"user": "bob"}}`
	before := store.Stats().RoundTrips
	ctx, leave := context.WithCancel(t.Context())
	w, answered := httptest.NewRecorder(), make(chan struct{})
	go func() {
		defer close(answered)
		body := `{"checks": [` + strings.Join([]string{ann, ann, ann, ann, bob}, ",") + `]}`
		b.mux.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/v1/batch", strings.NewReader(body)))
	}()
	waiting := func() int { return b.policy.Stats().Rules[0].Rate.Waiters }
	redistest.Eventually(t, "two checks wait", func() bool { return store.Stats().RoundTrips > before && waiting() == 2 })
	leave()
	<-answered
	var answer struct{ Results []wire.Result }
	if err := json.Unmarshal(w.Body.Bytes(), &answer); err != nil {
		t.Fatal(err)
	}
	if r := answer.Results; !r[0].Allowed || r[1].Error == "" || r[2].Error == "" || r[3].Status != http.StatusTooManyRequests || !r[4].Allowed || waiting() != 0 {
		t.Errorf("got %s, with %d still waiting", w.Body, waiting())
	}
}

func TestABatchKeepsItsOrderWhileRedisIsDown(t *testing.T) {
	server := redistest.Start(t)
	b := newBatcher(t, `rules: [{name: a, limit: 10/day}]`, policy.WithStore(openRedis(t, server.URL())))
	server.Kill()
	for i, got := range b.results("", slices.Repeat([]string{"{}"}, 30)...) {
		if !got.Degraded || got.Allowed != (i < 10) {
			t.Fatalf("check %d got %+v", i, got)
		}
	}
}

// A refused check gives back what its earlier steps took. No check behind it may be refused for that.
func TestChecksOfSeveralStepsKeepTheirOrder(t *testing.T) {
	for name, c := range map[string]struct{ url, lease string }{
		"a Cluster": {redistest.StartCluster(t).URL(), "false"},
		"a lease":   {redistest.Start(t).URL(), "true"},
	} {
		store := openRedis(t, c.url+"?timeout=30s")
		b := newBatcher(t, `rules: [{name: all, limit: 100/365d, lease: `+c.lease+`}, {name: each, match: {path: /a}, key: user, limit: 1/365d}]`,
			policy.WithStore(store))
		var checks []string
		for i := range 400 { // of 20 users, some have a slot that is charged after the shared limit's
			checks = append(checks, fmt.Sprintf(`{"attributes": {"path": "/a", "user": "%d"}}`, i/20))
			if i%20 == 19 {
				checks = append(checks, "{}")
			}
		}
		for i, got := range b.results("", checks...) {
			if want := i%21 == 0 || i%21 == 20; got.Allowed != want {
				t.Fatalf("%s, check %d: got %+v", name, i, got)
			}
		}
	}
}

func TestABanStopsTheChecksBehindIt(t *testing.T) {
	url := redistest.Start(t).URL() + "?timeout=30s&prefix="
	const rules = `rules: [{name: a, key: user, limit: 5/365d, plans: {pro: 50/365d}, ban: 1h}, {name: all, limit: 7/365d}]`
	const three, bob = `{"attributes": {"user": "ann"}, "cost": 3}`, `{"attributes": {"user": "bob"}, "cost": 4}`
	for name, next := range map[string]string{
		"same":    three,
		"cheaper": `{"attributes": {"user": "ann"}}`,
		"plan":    `{"attributes": {"user": "ann", "plan": "pro"}, "cost": 3}`,
	} {
		got := newBatcher(t, rules, policy.WithStore(openRedis(t, url+name))).results("", three, three, next, bob)
		if !got[0].Allowed || got[1].Allowed || got[2].Limits[0].Reason != "banned" || !got[3].Allowed {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestACheckThatFindsNoSlotLeavesItsQuotaToTheNext(t *testing.T) {
	url := redistest.Start(t).URL() + "?timeout=30s&prefix="
	const ann, bob = `{"attributes": {"user": "ann"}}`, `{"attributes": {"user": "bob"}}`
	for _, field := range []string{"concurrency", "fleet_concurrency"} {
		b := newBatcher(t, `rules: [{name: a, key: user, `+field+`: 1}, {name: all, limit: 2/365d}]`, policy.WithStore(openRedis(t, url+field)))
		b.post("/v1/acquire", ann)
		if got := b.results("", ann, bob); got[0].Status != http.StatusServiceUnavailable || !got[1].Allowed {
			t.Errorf("%s: got %+v", field, got)
		}
	}
}

func TestAFloodsRefusalTellsWhatEarlierChecksHaveLeft(t *testing.T) {
	store := openRedis(t, redistest.Start(t).URL()+"?timeout=30s")
	b := newBatcher(t, `rules: [{name: a, key: user, limit: 1/365d}, {name: all, limit: 9/365d}]`, policy.WithStore(store))
	const ann, bob = `{"attributes": {"user": "ann"}}`, `{"attributes": {"user": "bob"}}`
	b.results("", slices.Repeat([]string{ann}, 50)...) // from now on the node refuses her without asking Redis
	if got := b.results("", bob, ann)[1]; got.Allowed || got.RetryAfterMS == 0 || *got.Limits[1].Remaining != 7 {
		t.Errorf("got %+v, with %d left", got, *got.Limits[1].Remaining)
	}
}

func TestChecksInAnyOrderShareRoundTripsOnACluster(t *testing.T) {
	store := openRedis(t, redistest.StartCluster(t).URL()+"?timeout=30s")
	b := newBatcher(t, `rules: [{name: a, key: user, limit: 9/min}, {name: b, limit: 999/min}]`, policy.WithStore(store))
	checks := make([]string, 100)
	for i := range checks {
		checks[i] = fmt.Sprintf(`{"attributes": {"user": "%d"}}`, i)
	}
	before := store.Stats().RoundTrips
	b.results(`"any_order": true,`, checks...)
	// The first steps take one for each primary, and the second steps at most one each. In order it is nearly 200.
	if trips := store.Stats().RoundTrips - before; trips > 110 {
		t.Errorf("it took %d", trips)
	}
}

func TestChecksInABatchQueueSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(t, `rules: [{name: q, match: {user: "*"}, key: user, limit: 1/s, queue: {size: 5, wait: 9s}}]`)
		ann, bob := `{"attributes": {"user": "ann"}}`, `{"attributes": {"user": "bob"}}`
		if got := b.results(`"skip_queues": true,`, ann, "{}"); !got[0].Skipped || got[0].Allowed || !got[1].Allowed {
			t.Errorf("got %+v", got)
		}
		began := time.Now()
		for i, got := range b.results(`"timeout_ms": 2500,`, ann, ann, ann, ann, bob, bob, bob) {
			if got.Allowed != (i != 3) {
				t.Errorf("check %d got %+v", i, got)
			}
		}
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}

func TestABatchPastItsLimitsChargesNothing(t *testing.T) {
	b := newBatcher(t, `rules: [{name: a, limit: 1/day}]`)
	for body, want := range map[string]int{
		`{"checks": [{}` + strings.Repeat(",{}", wire.MaxChecks) + `]}`:   http.StatusBadRequest,
		`{"checks": [{}]` + strings.Repeat(" ", wire.MaxBatchBytes) + `}`: http.StatusRequestEntityTooLarge,
		`{"checks": [{}, {]}`: http.StatusBadRequest,
		`{"checks": {}}`:      http.StatusBadRequest,
	} {
		if w := b.post("/v1/batch", body); w.Code != want {
			t.Errorf("%.40s: %d %s", body, w.Code, w.Body)
		}
	}
	if !b.results("", "{}")[0].Allowed {
		t.Error("something was charged")
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(`{"checks": [{"attributes": {"user": "a"}, "cost": 2}, 7, {"costs": {"t": 1}}], "skip_queues": true, "timeout_ms": 5}`)
	f.Fuzz(func(t *testing.T, body string) {
		w := newBatcher(t, `rules: [{name: a, key: user, limit: 3/day}]`).post("/v1/batch", body)
		if w.Code >= http.StatusInternalServerError || !json.Valid(w.Body.Bytes()) {
			t.Errorf("%d %s", w.Code, w.Body)
		}
	})
}

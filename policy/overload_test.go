package policy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/policy"
)

// bubble runs a test in virtual time.
func bubble(t *testing.T, file string, test func(*testing.T, gate)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, load(t, file)) })
}

// crowd sends the requests in order and without waiting for answers. Each allowed one works for
// the given time. It returns how long each waited, or its outcome if it was refused.
func (g gate) crowd(work time.Duration, reqs ...policy.Request) []string {
	began, answers := time.Now(), make([]string, len(reqs))
	var all sync.WaitGroup
	for i, req := range reqs {
		all.Go(func() {
			d := g.decide(req)
			if answers[i] = d.Outcome.String(); d.Allowed() {
				answers[i] = time.Since(began).String()
				equal(g.t, "delay", d.Delay, time.Since(began))
				time.Sleep(work)
				d.Done(policy.Result{})
			}
		})
		synctest.Wait()
	}
	all.Wait()
	return answers
}

func TestConcurrencyAndRateKeepEachOthersQuota(t *testing.T) {
	g := load(t, "rules: [{name: rate, key: user, limit: 2/hour}, {name: slots, concurrency: 1}]")
	first := g.decide(with("user=a"))
	for range 5 {
		d := g.decide(with("user=b"))
		equal(t, "refusal", fmt.Sprint(d.Outcome.HTTPStatus(), d.RetryAfter > 0, d.Limits[0].Remaining), "503 true 2")
		d.Done(policy.Result{})
	}
	first.Done(policy.Result{})
	first.Done(policy.Result{})
	for _, want := range []policy.Outcome{policy.Allowed, policy.Allowed, policy.Limited} {
		d := g.decide(with("user=b"))
		equal(t, "outcome", d.Outcome, want)
		d.Done(policy.Result{})
	}
	g.passes(1, 2, with("user=c"))
}

func TestConcurrencyPerKeyAndWithoutAFleet(t *testing.T) {
	g := load(t, "rules: [{name: all, fleet_concurrency: 3}, {name: user, key: user, concurrency: 2}]")
	g.passes(2, 3, with("user=a"))
	g.passes(1, 3, with("user=b"))
	equal(t, "in flight", g.Stats().Rules[1].Slots.InFlight, 3)
}

func TestReusingADecisionFreesItsSlots(t *testing.T) {
	g := load(t, "rules: [{name: r, concurrency: 1}]")
	var d policy.Decision
	for range 3 {
		must(t, g.Decide(t.Context(), new(with()), &d))
		equal(t, "allowed", d.Allowed() && d.NeedsDone(), true)
	}
}

func TestQueues(t *testing.T) {
	const priorities = "\npriorities: {high: {path: /checkout}, low: {path: /browse}}"
	for _, c := range []struct{ rule, want string }{
		{"concurrency: 1, queue: {size: 3, wait: 1m}}]", "0s 1s 2s 3s unavailable"},
		{"concurrency: 1, queue: {size: 3, wait: 1m}}]" + priorities, "0s 2s unavailable 3s 1s"},
		{"limit: 1/s, queue: {size: 3, wait: 1m}}]", "0s 1s 2s 3s limited"},
		{"limit: 1/s, queue: {size: 3, wait: 2s}}]", "0s 1s 2s limited limited"},
		{"limit: 1/s, queue: {size: 3, wait: 1m}}]" + priorities, "0s 1s limited 3s 2s"},
		{"limit: 2/s, algorithm: fixed-window, queue: {size: 2, wait: 1m}}]", "0s 0s 1s 1s limited"},
		{"limit: 100/s, algorithm: leaky-bucket, burst: 4}]", "0s 10ms 20ms 30ms limited"},
	} {
		bubble(t, "rules: [{name: r, "+c.rule, func(t *testing.T, g gate) {
			got := g.crowd(time.Second, with(), with(), with("path=/browse"), with(), with("path=/checkout"))
			equal(t, c.rule, strings.Join(got, " "), c.want)
		})
	}
}

func TestLeavingAQueueGivesEverythingBack(t *testing.T) {
	for _, rule := range []string{"concurrency: 1", "limit: 1/s", "limit: 1/s, algorithm: sliding-log"} {
		bubble(t, "rules: [{name: day, limit: 10/day}, {name: r, "+rule+", queue: {size: 5, wait: 1m}}]", func(t *testing.T, g gate) {
			g.decide(with())
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			equal(t, rule, errors.Is(g.Decide(ctx, new(with()), new(policy.Decision)), context.Canceled), true)
			stats := g.Stats().Rules[1]
			equal(t, rule, fmt.Sprint(g.remaining(with()), stats.Rate.Waiters, stats.Slots.Queued), "9 0 0")
		})
	}
}

func TestAHopelessDeadlineIsRefusedAtOnce(t *testing.T) {
	for _, algorithm := range []string{"token-bucket", "sliding-log"} {
		bubble(t, "rules: [{name: r, limit: 1/s, queue: {wait: 1m}, algorithm: "+algorithm+"}]", func(t *testing.T, g gate) {
			g.decide(with())
			ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
			defer cancel()
			began, d := time.Now(), new(policy.Decision)
			must(t, g.Decide(ctx, new(with()), d))
			equal(t, algorithm, fmt.Sprint(d.Outcome, time.Since(began)), "limited 0s")
		})
	}
}

func TestBookDoesNotSleep(t *testing.T) {
	g, _ := simulate(t, "rules: [{name: r, limit: 1/hour, queue: {size: 2, wait: 1d}}]")
	var d policy.Decision
	for _, want := range []string{"allowed 0s", "allowed 1h0m0s", "allowed 2h0m0s", "limited 0s"} {
		must(t, g.Book(t.Context(), new(with()), &d))
		equal(t, "booking", fmt.Sprint(d.Outcome, d.Delay), want)
	}
}

func TestBookKeepsAWindowsQueueToItsSize(t *testing.T) {
	const file = "rules: [{name: r, key: user, limit: 1/min, algorithm: sliding-log, queue: {size: 2, wait: 1h}}]"
	g, clock := simulate(t, file)
	book := func(user string, want ...string) {
		t.Helper()
		for _, want := range want {
			var d policy.Decision
			must(t, g.Book(t.Context(), new(with("user="+user)), &d))
			equal(t, "booking", fmt.Sprint(d.Outcome, d.Delay), want)
		}
	}
	book("a", "allowed 0s", "allowed 1m0s", "allowed 2m0s", "limited 0s")
	book("b", "allowed 0s", "allowed 1m0s")
	g.reload(file)
	book("a", "limited 0s")
	*clock = clock.Add(time.Minute)
	book("a", "allowed 2m0s", "limited 0s")
}

func TestBreaker(t *testing.T) {
	const file = "rules: [{name: r, limit: 100/day, breaker: {failures: 50%, min_requests: 4, open_for: 5s, probes: 1}}]"
	bubble(t, file, func(t *testing.T, g gate) {
		for _, status := range []int{200, 404, 500, 503} {
			g.decide(with()).Done(policy.Result{Status: status})
		}
		g.reload(file)
		d := g.decide(with())
		equal(t, "open", fmt.Sprint(d.Outcome, d.Limits[0].Reason, d.RetryAfter.Round(time.Second), g.remaining(with())), "unavailable breaker_open 5s 96")
		time.Sleep(6 * time.Second)
		g.decide(with()).Done(policy.Result{Status: http.StatusOK})
		g.passes(5, 5, with())
	})
}

func TestWarmUp(t *testing.T) {
	g, clock := simulate(t, "rules: [{name: r, limit: 300/s, burst: 30, warm_up: 10s}]")
	second := func() (passed int) {
		for range 1000 {
			if *clock = clock.Add(time.Millisecond); g.decide(with()).Allowed() {
				passed++
			}
		}
		return passed
	}
	cold := second()
	for range 10 {
		second()
	}
	warm := second()
	*clock = clock.Add(time.Minute)
	if again := second(); cold > 130 || warm != 300 || again != cold {
		t.Errorf("%d passed when cold, %d when warm and %d after a rest", cold, warm, again)
	}
	*clock = clock.Add(time.Minute)
	g.passes(1, 1, policy.Request{Cost: 30})
}

func TestAdaptiveRateFollowsLatency(t *testing.T) {
	g, clock := simulate(t, "rules: [{name: r, limit: 1000/s, adaptive: {min: 20%}}]")
	serve := func(latency, span time.Duration) float64 {
		for end := clock.Add(span); clock.Before(end); {
			var inFlight []*policy.Decision
			for range 20 {
				inFlight = append(inFlight, g.decide(with()))
			}
			*clock = clock.Add(latency)
			for _, d := range inFlight {
				d.Done(policy.Result{})
			}
		}
		return g.Stats().Rules[0].Scale
	}
	equal(t, "healthy", serve(25*time.Millisecond, 5*time.Second), 1)
	if slow := serve(250*time.Millisecond, 3*time.Second); slow >= 1 || slow < 0.2 {
		t.Errorf("scale = %v under ten times the latency", slow)
	}
	equal(t, "recovered", serve(25*time.Millisecond, 30*time.Second), 1)
}

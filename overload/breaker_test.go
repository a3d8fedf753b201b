package overload_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/overload"
)

type breakerStory struct {
	*testing.T
	*overload.Breaker
}

func withBreaker(t *testing.T, cfg overload.BreakerConfig, story func(breakerStory)) {
	synctest.Test(t, func(t *testing.T) {
		b, err := overload.NewBreaker(cfg)
		if err != nil {
			t.Fatal(err)
		}
		story(breakerStory{t, b})
	})
}

func (s breakerStory) begin() *overload.Call {
	s.Helper()
	call, err := s.Allow()
	if err != nil {
		s.Fatal(err)
	}
	return call
}

func (s breakerStory) calls(n int, outcome overload.Outcome) {
	s.Helper()
	for range n {
		call := s.begin()
		call.Done(outcome)
		call.Done(overload.Failed) // must not count
	}
}

func (s breakerStory) refuses() time.Duration {
	s.Helper()
	_, err := s.Allow()
	return wantRefusal(s.T, err, overload.BreakerOpen)
}

func (s breakerStory) is(want overload.BreakerState) {
	s.Helper()
	if got, _ := s.State(); got != want {
		s.Fatalf("the breaker is %v, want %v", got, want)
	}
}

func TestBreakerOpensProbesAndCloses(t *testing.T) {
	withBreaker(t, overload.BreakerConfig{}, func(s breakerStory) {
		s.calls(10, overload.Success)
		s.calls(100, overload.Ignored)
		s.calls(9, overload.Failed)
		s.is(overload.Closed)
		s.calls(1, overload.Failed)
		s.is(overload.Open)

		time.Sleep(2 * time.Second)
		retry := s.refuses()
		if _, untilProbe := s.State(); retry != untilProbe || retry != 3*time.Second {
			s.Fatalf("retry after %v, probe after %v, want 3s", retry, untilProbe)
		}
		time.Sleep(retry)
		s.calls(1, overload.Failed)
		time.Sleep(s.refuses())

		s.calls(10, overload.Ignored)
		s.calls(2, overload.Success)
		last := s.begin()
		s.refuses()
		s.is(overload.HalfOpen)
		last.Done(overload.Success)
		s.is(overload.Closed)
	})
}

func TestBreakerForgetsOldFailures(t *testing.T) {
	withBreaker(t, overload.BreakerConfig{}, func(s breakerStory) {
		s.calls(19, overload.Failed)
		time.Sleep(11 * time.Second)
		s.calls(19, overload.Failed)
		s.is(overload.Closed)
	})
}

func TestBreakerCountsCallsSlowerThanItsWindow(t *testing.T) {
	withBreaker(t, overload.BreakerConfig{Slow: time.Second, MinRequests: 2, Probes: 1}, func(s breakerStory) {
		a, b, straggler := s.begin(), s.begin(), s.begin()
		time.Sleep(time.Minute)
		a.Done(overload.Success)
		b.Done(overload.Success)
		time.Sleep(s.refuses())
		s.is(overload.HalfOpen)
		straggler.Done(overload.Failed) // not a probe
		s.is(overload.HalfOpen)
	})
}

func TestEndlessProbeDoesNotJamTheBreaker(t *testing.T) {
	withBreaker(t, overload.BreakerConfig{MinRequests: 1, Probes: 1}, func(s breakerStory) {
		s.calls(1, overload.Failed)
		time.Sleep(s.refuses())
		s.begin()
		s.refuses()
		time.Sleep(5 * time.Second)
		s.calls(1, overload.Success)
		s.is(overload.Closed)
	})
}

func TestInvalidBreakers(t *testing.T) {
	for _, cfg := range []overload.BreakerConfig{{Failures: 50}, {Failures: math.NaN()}, {Probes: -1}, {Window: -1}} {
		if _, err := overload.NewBreaker(cfg); err == nil {
			t.Errorf("accepted %+v", cfg)
		}
	}
}

func TestStreamIsNotASlowCall(t *testing.T) {
	withBreaker(t, overload.BreakerConfig{Slow: time.Second, MinRequests: 1}, func(s breakerStory) {
		call := s.begin()
		time.Sleep(time.Minute)
		call.Stream()
		call.Done(overload.Failed)
		s.is(overload.Closed)
	})
}

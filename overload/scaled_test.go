package overload_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/overload"
)

func TestWarmUpClimbsAfterAStartAndAfterAnIdleSpell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		warmUp, err := overload.NewWarmUp(overload.WarmUpConfig{Period: 4 * second})
		if err != nil {
			t.Fatal(err)
		}
		limiter, err := tidegate.New(tidegate.Limit{Count: 300, Per: second, Burst: 6})
		if err != nil {
			t.Fatal(err)
		}
		scaled := overload.Scale(limiter, warmUp)
		passes := func(wants ...float64) {
			t.Helper()
			for i, want := range wants {
				passed := 0.0
				for range 1000 {
					if d, err := scaled.Allow(t.Context(), "k"); err == nil && d.Allowed {
						passed++
					}
					time.Sleep(ms)
				}
				if math.Abs(passed-want) > 7 { // a burst, and rounding
					t.Errorf("second %d: %v passed, want %v", i, passed, want)
				}
			}
		}
		time.Sleep(2 * second) // the climb starts with the first request
		passes(125, 175, 225, 275, 300)
		time.Sleep(3 * second)
		passes(300)
		time.Sleep(4 * second)
		passes(125, 175)
	})
}

// limitRate puts a token bucket with an adaptive rate in place of the limiter.
func (s *simulation) limitRate(perSecond float64) *overload.AdaptiveRate {
	rate, err := overload.NewAdaptiveRate(overload.AdaptiveRateConfig{Clock: s.clock})
	if err != nil {
		s.Fatal(err)
	}
	const burst = 20
	tokens, filled := 0.0, -time.Hour
	s.admit = func() (func(overload.Outcome), bool) {
		start := s.now
		tokens, filled = min(tokens+(start-filled).Seconds()*perSecond*rate.Factor(), burst), start
		if tokens < 1 {
			return nil, false
		}
		tokens--
		return func(outcome overload.Outcome) { rate.Observe(s.now-start, outcome) }, true
	}
	return rate
}

func TestAdaptiveRateFollowsCapacity(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = 10
		rate := s.limitRate(3000)
		s.shedsNothing(s.offer(500, 5*second))
		s.offer(3000, 15*second)
		if r := s.offer(3000, 20*second); r.goodput() < 850 || r.p99() > 200*ms {
			s.Errorf("with a capacity of 1000/s: %v", r)
		}
		s.workers = 100
		s.offer(3000, 15*second)
		if got := rate.Factor(); got != 1 {
			s.Errorf("the factor is %v with capacity to spare", got)
		}
	})
}

func TestAdaptiveRateRecoversWhenWorkIsOnlySlower(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = endless
		rate := s.limitRate(1000)
		s.offer(2000, 5*second)
		s.work = s.about(100 * ms)
		if r := s.offer(2000, 10*second); rate.Factor() != 1 || r.goodput() < 850 {
			s.Errorf("factor %v, %v", rate.Factor(), r)
		}
	})
}

func TestAdaptiveRateIgnoresAMixOfEndpoints(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = endless
		rate := s.limitRate(1000)
		for _, share := range []float64{0, 0.05, 0.5} {
			s.work = s.mixed(s.about(ms), s.about(500*ms), share)
			if s.offer(500, 10*second); rate.Factor() != 1 {
				s.Errorf("factor %v with %v slow", rate.Factor(), share)
			}
		}
	})
}

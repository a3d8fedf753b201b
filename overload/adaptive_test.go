package overload_test

import (
	"flag"
	"math"
	"testing"
	"time"

	"github.com/tidegate/tidegate/overload"
)

var seeds = flag.Int("seeds", 1, "how many seeds each simulation runs with")

const (
	second  = time.Second
	endless = math.MaxInt
)

// services span the sizes, speeds and spreads that need to work untuned.
var services = map[string]struct {
	workers int
	mean    time.Duration
	p99     time.Duration
	settle  time.Duration // how long the limit may take to follow
	work    func(*simulation) func() time.Duration
}{
	"pool":        {50, 20 * ms, 22 * ms, 5 * second, func(s *simulation) func() time.Duration { return s.about(20 * ms) }},
	"one core":    {1, 5 * ms, 5500 * time.Microsecond, 5 * second, func(s *simulation) func() time.Duration { return s.about(5 * ms) }},
	"two cores":   {2, 2 * ms, 2200 * time.Microsecond, 5 * second, func(s *simulation) func() time.Duration { return s.about(2 * ms) }},
	"small pool":  {8, 50 * ms, 55 * ms, 5 * second, func(s *simulation) func() time.Duration { return s.about(50 * ms) }},
	"exponential": {16, 20 * ms, 92 * ms, 5 * second, func(s *simulation) func() time.Duration { return s.exponential(20 * ms) }},
	"slow":        {200, second, 1100 * ms, 40 * second, func(s *simulation) func() time.Duration { return s.about(second) }},
	"mixed": {40, 24 * ms, 216 * ms, 10 * second, func(s *simulation) func() time.Duration {
		return s.mixed(s.about(4444*time.Microsecond), s.about(200*ms), 0.1)
	}},
}

// eachService runs a story on every service.
func eachService(t *testing.T, story func(s *simulation, capacity float64, p99, settle time.Duration)) {
	t.Parallel()
	for name, service := range services {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *simulation) {
				s.workers, s.work = service.workers, service.work(s)
				story(s, float64(service.workers)/service.mean.Seconds(), service.p99, service.settle)
			})
		})
	}
}

func TestAdaptiveLimitFollowsCapacity(t *testing.T) {
	eachService(t, func(s *simulation, capacity float64, p99, settle time.Duration) {
		follows := func(capacity float64, p99 time.Duration) {
			s.Helper()
			s.offer(3*capacity, settle)
			s.copes(s.offer(3*capacity, settle), capacity, p99)
		}
		s.shedsNothing(s.offer(capacity/2, settle))
		follows(capacity, p99)

		s.workers *= 2
		follows(2*capacity, p99)
		s.workers /= 2
		follows(capacity, p99)

		work := s.work
		s.work = func() time.Duration { return 2 * work() }
		follows(capacity/2, 2*p99)
		s.work = work
		follows(capacity, p99)

		s.offer(capacity/2, settle)
		s.shedsNothing(s.offer(capacity/2, settle))
	})
}

func TestAdaptiveLimitStartsUnderOverload(t *testing.T) {
	eachService(t, func(s *simulation, capacity float64, p99, settle time.Duration) {
		s.offer(3*capacity, settle)
		s.copes(s.offer(3*capacity, settle), capacity, p99)
	})
}

func TestAdaptiveLimitShedsNothingWhenHealthy(t *testing.T) {
	eachService(t, func(s *simulation, capacity float64, _, settle time.Duration) {
		s.shedsNothing(s.offer(capacity/2, 4*settle))
		s.shedsNothing(s.offer(capacity/100, 4*settle))
		s.shedsNothing(s.offer(capacity*0.8, 2*settle))
		s.shedsNothing(s.offerBursts(s.workers+1, capacity/3, 4*settle))
	})
}

func TestAdaptiveLimitDoesNotDrift(t *testing.T) {
	t.Parallel()
	s := newSimulation(t, 0)
	s.offer(6000, 5*second)
	var first report
	for minute := range 30 {
		r := s.offer(6000, time.Minute)
		if minute == 0 {
			first = r
		}
		if r.highLimit >= 150 || r.highLimit > first.highLimit*11/10 || r.goodput() < 0.9*5000 {
			t.Fatalf("minute %d: %v; the first: %v", minute, r, first)
		}
		if raceDetector { // which makes 11 million requests take too long
			break
		}
	}
}

func TestCancelledCallsAreNotSamples(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.patience = s.mixed(s.about(0), s.about(ms), 0.3)
		s.shedsNothing(s.offer(2500, 10*second))
		s.offer(10000, 3*second)
		s.copes(s.offer(10000, 3*second), 0.7*5000, 11*ms)
	})
}

func TestCallsThatFailStillNeedTheirSlots(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.admit = func() (func(overload.Outcome), bool) {
			slot, err := s.limiter.TryAcquire("")
			return func(outcome overload.Outcome) {
				if s.rng.Float64() < 0.4 {
					outcome = overload.Failed
				}
				slot.Release(outcome)
			}, err == nil
		}
		s.shedsNothing(s.offer(2500, 3*second))
		s.offer(15000, 3*second)
		s.copes(s.offer(15000, 5*second), 5000, 11*ms)
	})
}

func TestLargeBurstsAreNotOverload(t *testing.T) {
	simulate(t, func(s *simulation) {
		for range 5 {
			s.shedsNothing(s.offer(1000, second))
			s.shedsNothing(s.offer(15000, 200*ms))
			s.shedsNothing(s.offer(1000, second))
			s.shedsNothing(s.offer(2e6, ms))
		}
	})
}

func TestMixOfEndpointsIsNotOverload(t *testing.T) { simulate(t, shiftTheMix) }

func shiftTheMix(s *simulation) {
	s.workers = endless
	for _, share := range []float64{0.05, 0, 0.3, 0.01, 0.8, 0} {
		s.work = s.mixed(s.about(ms), s.about(500*ms), share)
		s.shedsNothing(s.offer(500, 10*second))
		s.work = s.mixed(s.exponential(ms), s.exponential(500*ms), share/2)
		s.shedsNothing(s.offer(500, 10*second))
	}
}

// With these seeds, regular slow calls surge while a few irregular ones are still out.
func TestSurgeOfMoreRegularCallsIsNotOverload(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{42, 86, 87} {
		shiftTheMix(newSimulation(t, seed))
	}
}

func TestFastAndSlowCallsThatShareWorkers(t *testing.T) {
	t.Parallel()
	for _, mix := range []struct {
		fast, slow time.Duration
		share      float64
	}{{2 * ms, 200 * ms, 0.1}, {2 * ms, 200 * ms, 0.5}, {20 * ms, 200 * ms, 0.3}, {10 * ms, 400 * ms, 0.3}} {
		for seed := range uint64(20) {
			s := newSimulation(t, seed)
			s.workers, s.work = 8, s.mixed(s.about(mix.fast), s.about(mix.slow), mix.share)
			capacity := 8 / (mix.fast.Seconds()*(1-mix.share) + mix.slow.Seconds()*mix.share)
			s.shedsNothing(s.offer(capacity/2, 3*second))
			s.offer(3*capacity, 25*mix.slow)
			s.copes(s.offer(3*capacity, 100*mix.slow), capacity, mix.slow*11/10)
		}
	}
}

func TestOverloadIsSeenAfterTheSlowCallsHaveGone(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers, s.work = 8, s.about(second)
		s.offer(4, 20*second)
		s.work = s.about(10 * ms)
		s.offer(400, 30*second)
		s.offer(2400, 3*second)
		s.copes(s.offer(2400, 3*second), 800, 11*ms)
	})
}

// Each poll waits for news of its own, for 30 s at most. The news comes at one pace, and then at another.
func TestLongPollsAreNotOverload(t *testing.T) {
	t.Parallel()
	for _, news := range [][2]time.Duration{{20 * second, 20 * second}, {200 * ms, 10 * second}, {200 * ms, time.Hour}, {2 * second, time.Hour}} {
		for seed := range uint64(8) {
			for _, looping := range []bool{false, true} {
				s := newSimulation(t, seed)
				s.workers = endless
				others := s.beside([]string{"", "api"}[seed%2], 50, 20*ms)
				s.work = func() time.Duration {
					return min(s.exponential(news[min(s.now/(30*second), 1)])(), 30*second)
				}
				if looping {
					s.shedsNothing(s.loop(200, 150*second))
				} else {
					s.shedsNothing(s.offer(20, 90*second))
					s.shedsNothing(s.offer(120, 60*second))
				}
				if *others > 0 {
					t.Errorf("news every %v, seed %d: %d other calls were shed", news, seed, *others)
				}
			}
		}
	}
}

// The stragglers of a long tail come back late just as a surge of slow calls begins.
func TestSurgeAfterALongTailIsNotOverload(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		s := newSimulation(t, seed)
		s.workers, s.work = endless, s.exponential(500*ms)
		s.offer(10, 30*second)
		s.work = s.about(500 * ms)
		s.shedsNothing(s.offer(400, 2*second))
	}
}

// Just after the start, the first slow calls come back among the stragglers of the fast ones.
func TestFewSlowCallsAmongIrregularOnesAreNotOverload(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		for _, polls := range []bool{false, true} {
			s := newSimulation(t, seed)
			slow := s.logNormal(600*ms, 0.5)
			if polls {
				slow = s.exponential(30 * second)
			}
			s.workers, s.work = endless, s.mixed(s.logNormal(20*ms, 0.5), slow, 0.1)
			s.shedsNothing(s.offer(400, 10*second))
		}
	}
}

func TestColdStartOfASlowServiceIsNotOverload(t *testing.T) {
	simulate(t, func(s *simulation) {
		stage := s.exponential(250 * ms)
		s.workers, s.work = endless, func() time.Duration { return stage() + stage() + stage() + stage() }
		s.shedsNothing(s.offer(500, 20*second))
	})
}

func TestSlowerWorkWithRoomToSpareFollowsLittlesLaw(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = endless
		for _, latency := range []time.Duration{20 * ms, 2 * second} {
			s.work = s.about(latency)
			if r := s.offer(1000, 30*second); r.shed > 3000 {
				s.Errorf("finding out was costly: %v", r)
			}
			r := s.offer(1000, 10*second)
			s.shedsNothing(r)
			if want := 1000 * latency.Seconds(); math.Abs(r.meanInFlight()/want-1) > 0.05 {
				s.Errorf("%.0f in flight on average, want %.0f", r.meanInFlight(), want)
			}
		}
	})
}

func TestOverloadByClientsThatWaitForAnswers(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.shedsNothing(s.loop(25, 2*second))
		s.after(5*second, func() { s.report = report{length: 3 * second} })
		s.copes(s.loop(500, 8*second), 5000, 11*ms)
	})
}

func TestOverloadThatMakesEveryCallerGiveUp(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers, s.patience = 20, s.about(100*ms)
		s.shedsNothing(s.offer(1000, 2*second))
		s.offer(6000, 8*second)
		s.copes(s.offer(6000, 3*second), 2000, 11*ms)
	})
}

func TestOverloadBehindFastEndpoints(t *testing.T) {
	simulate(t, func(s *simulation) {
		var cached func()
		cached = func() {
			if slot, err := s.limiter.TryAcquire(""); err == nil {
				s.after(ms/10, func() { slot.Release(overload.Success) })
			}
			s.after(s.exponential(ms/2)(), cached)
		}
		cached()
		s.workers = 10
		s.shedsNothing(s.offer(500, 3*second))
		s.offer(3000, 10*second) // this looks like a shift in the mix for longer
		s.copes(s.offer(3000, 5*second), 1000, 11*ms)
	})
}

func TestAdaptiveLimitRecoversFromAStall(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = 10
		s.offer(3000, 5*second)
		s.workers = 0
		s.offer(3000, 10*second)
		if got := s.limiter.Stats().InFlight; got > 200 {
			s.Errorf("%d piled up", got)
		}
		s.workers = 10
		s.startWork()
		s.offer(3000, 5*second)
		s.copes(s.offer(3000, 5*second), 1000, 11*ms)
	})
}

func TestStreamsDoNotUseUpAnAdaptiveLimit(t *testing.T) {
	for name, mark := range map[string]func(overload.Slot){"marked": overload.Slot.Stream, "unmarked": func(overload.Slot) {}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *simulation) {
				s.workers = 10
				for i := range 300 {
					slot := admitted(s.T, s.limiter, "")
					mark(slot)
					s.after(20*second+time.Duration(i)*10*ms, func() { slot.Release(overload.Ignored) })
				}
				s.shedsNothing(s.offer(500, 5*second))
				s.offer(3000, 5*second)
				s.copes(s.offer(3000, 5*second), 1000, 11*ms)
				s.offer(3000, 10*second)
				s.copes(s.offer(3000, 5*second), 1000, 11*ms)
			})
		})
	}
}

func TestFloorAndCeilingSurviveAReload(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = 10
		s.offer(3000, 5*second)
		learned := s.limiter.Stats().Limit
		configure(s.T, s.limiter, overload.Config{Adaptive: &overload.Adaptive{Max: 500}})
		if got := s.limiter.Stats().Limit; got != learned || learned > 30 {
			s.Errorf("the limit went from %d to %d", learned, got)
		}
		for _, bounds := range []overload.Adaptive{{Min: 40, Max: 60}, {Min: 2, Max: 5}} {
			configure(s.T, s.limiter, overload.Config{Adaptive: &bounds})
			if r := s.offer(3000, 5*second); r.lowLimit < bounds.Min || r.highLimit > bounds.Max {
				s.Errorf("%+v: %v", bounds, r)
			}
		}
	})
}

func TestOverloadIsForgottenAfterASilence(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = 10
		s.offer(3000, 5*second)
		s.advance(s.now + time.Minute)
		s.shedsNothing(s.offer(2e5, ms))
	})
}

func TestTwoCoresAreNotHeldToOneSlot(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		s := newSimulation(t, seed)
		s.workers, s.work = 2, s.about(2*ms)
		s.offer(500, 2*second)
		s.offer(3000, 4*second)
		s.work = s.about(4 * ms)
		s.offer(1500, 5*second)
		s.copes(s.offer(1500, 5*second), 500, 4400*time.Microsecond)
	}
}

func TestSingleSlotGivesWayWhenCapacityGrows(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = 1
		s.offer(300, 5*second)
		s.offer(4000, 5*second)
		if r := s.offer(4000, 4*second); r.goodput() < 90 || r.meanInFlight() > 1.2 {
			s.Errorf("%.1f in flight, want 1: %v", r.meanInFlight(), r)
		}
		s.workers = 10
		s.offer(4000, 5*second)
		s.copes(s.offer(4000, 2*second), 1000, 11*ms)
	})
}

func TestFloodIsCutOffSoonerThanABurstWouldEnd(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = 10
		s.offer(500, 2*second)
		if r := s.offer(20000, 250*ms); r.shed == 0 {
			s.Errorf("%d piled up: %v", s.limiter.Stats().InFlight, r)
		}
	})
}

func TestServiceThatSlowsToAHaltIsLimited(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.workers = 10
		s.offer(500, 2*second)
		s.offer(3000, 200*ms)
		s.workers = 0
		if s.offer(3000, 2*second); s.limiter.Stats().InFlight > 2000 {
			s.Errorf("%d piled up", s.limiter.Stats().InFlight)
		}
	})
}

func TestBriefWorkIsSampledUntilItIsInTrouble(t *testing.T) {
	const brief = 50 * time.Microsecond
	simulate(t, func(s *simulation) {
		reads := 0
		s.limiter = newLimiter(s.T, overload.Config{Adaptive: &overload.Adaptive{}, Clock: func() time.Time {
			reads++
			return s.clock()
		}})
		s.workers, s.work = 2, s.about(brief)
		s.offer(10_000, second)
		reads = 0
		r := s.offer(10_000, second)
		if s.shedsNothing(r); reads > r.done/5 {
			s.Errorf("%d readings of the clock: %v", reads, r)
		}
		s.offer(120_000, 2*second)
		s.copes(s.offer(120_000, second), 40_000, brief*11/10)

		s.offer(5000, 3*second)
		s.work = s.about(ms)
		s.offer(6000, 5*second)
		s.copes(s.offer(6000, 2*second), 2000, ms*11/10)
	})
}

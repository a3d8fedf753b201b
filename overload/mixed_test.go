package overload_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/testkit/sweep"
	"github.com/tidegate/tidegate/overload"
)

func TestSlowCallsAreShedAndFastOnesAreNot(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		for _, c := range []sweep.Case{sweep.Mixed(200, true, seed), sweep.Mixed(20, true, seed), sweep.Mixed(200, false, seed)} {
			if r := c.Run(); !c.Meets(r) {
				t.Errorf("%+v: %+v", c, r)
			}
		}
	}
}

// The whole sweep is in bench/overload, and docs/benchmarks.md says where it falls short.
func TestSweepOfMixedTraffic(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		c := sweep.Draw(seed)
		if r := c.Run(); !c.Meets(r) {
			t.Errorf("%+v: %+v", c, r)
		}
	}
}

// Slow calls are new to a limiter that has just started, and pile up before the first comes back.
func TestNothingIsShedJustAfterTheStart(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		c := sweep.Case{Seed: seed, Workers: 32, Latency: 2 * second, Irregular: seed%4 > 0, Lead: 20 * second, Classes: seed%3 > 0}
		c.HealthyRate, c.HealthyLatency = float64(seed%5), 20*ms
		if r := c.Run(); r.ShedEarly > 0 {
			t.Errorf("%+v: %+v", c, r)
		}
	}
}

func TestSurgeWithWorkersToSpareIsNotOverload(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		if c := sweep.Draw(seed); c.Latency >= 50*ms && c.RunSurge() > 0 {
			t.Errorf("%+v: calls were shed", c)
		}
	}
}

// Calls that have timed out are no longer in flight, but the service is still at work on them.
func TestBacklogHiddenByTimeoutsIsSeen(t *testing.T) {
	t.Parallel()
	c := sweep.Case{Workers: 4, Latency: 10 * ms, Timeout: 100 * ms}
	if r := c.Run(); !c.Meets(r) {
		t.Errorf("%+v", r)
	}
}

// A first guess is easily too low here: two have routes with few calls each, and one has calls slower than any known.
func TestLowFirstGuessIsCorrected(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{102, 408, 227} {
		c := sweep.Draw(seed)
		if r := c.Run(); !c.Meets(r) {
			t.Errorf("%+v: %+v", c, r)
		}
	}
}

// classed sends the simulation's requests in the classes that name gives.
func (s *simulation) classed(name func() string) {
	s.admit = func() (func(overload.Outcome), bool) {
		slot, err := s.limiter.Try(overload.Request{Class: name()})
		return slot.Release, err == nil
	}
}

// beside keeps up calls of a class that needs no worker, and counts those that are shed.
func (s *simulation) beside(class string, rate float64, latency time.Duration) (shed *int) {
	shed = new(int)
	var next func()
	next = func() {
		if slot, err := s.limiter.Try(overload.Request{Class: class}); err != nil {
			*shed++
		} else {
			s.after(latency, func() { slot.Release(overload.Success) })
		}
		s.after(s.exponential(time.Duration(float64(second)/rate))(), next)
	}
	next()
	return shed
}

func TestInventedClassesNeitherEscapeNorCrowdOutOthers(t *testing.T) {
	for name, uses := range map[string]int{"each used once": 1, "each used for a while": 200} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(s *simulation) {
				sent := 0
				s.classed(func() string { sent++; return strconv.Itoa(sent / uses) })
				s.workers = 10
				shed := s.beside("cached", 200, ms/10)
				s.shedsNothing(s.offer(500, 3*second))
				s.offer(3000, 10*second)
				s.copes(s.offer(3000, 10*second), 1000, 11*ms)
				if *shed > 0 {
					s.Errorf("%d healthy calls were shed", *shed)
				}
			})
		})
	}
}

func TestInventedClassesTakeNoMemory(t *testing.T) {
	s := newSimulation(t, 0)
	heapAfter := func(from, to int) int64 {
		for i := from; i < to; i++ {
			slot, _, _ := s.limiter.Join(overload.Request{Class: strconv.Itoa(i)})
			s.now += ms
			slot.Release(overload.Success)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	if before, after := heapAfter(0, 1000), heapAfter(1000, 100_000); after-before > 2<<20 {
		t.Errorf("the heap grew by %d bytes", after-before)
	}
	runtime.KeepAlive(s)
}

func TestSparedClassIsLimitedOnceItQueues(t *testing.T) {
	simulate(t, func(s *simulation) {
		class := "first"
		s.classed(func() string { return class })
		s.workers = 10
		s.offer(500, 3*second)
		class = "second"
		s.offer(500, 3*second)
		s.offer(3000, 5*second)
		class = "first"
		s.offer(3000, second)
		s.copes(s.offer(3000, 5*second), 1000, 11*ms)
	})
}

func TestSlowHealthyClassIsSpared(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.classed(func() string { return "search" })
		s.workers = 10
		shed := s.beside("report", 50, 2*second)
		s.shedsNothing(s.offer(500, 15*second))
		s.offer(3000, 3*second)
		s.copes(s.offer(3000, 5*second), 1000, 11*ms)
		if *shed > 0 {
			s.Errorf("%d healthy calls were shed", *shed)
		}
	})
}

func TestSparedClassPassesTheQueueButNotTheCeiling(t *testing.T) {
	simulate(t, func(s *simulation) {
		const ceiling = 500
		configure(s.T, s.limiter, overload.Config{Adaptive: &overload.Adaptive{Max: ceiling}, Queue: overload.Queue{Size: 10, Wait: time.Minute}})
		s.workers = 10
		s.beside("cached", 200, ms/10)
		s.offer(500, 3*second)
		s.offer(3000, 5*second)
		for s.limiter.Stats().Queued == 0 {
			_, _, _ = s.limiter.Join(overload.Request{})
		}
		for range 2 * ceiling {
			_, _ = s.limiter.Try(overload.Request{Class: "cached"})
		}
		if got := s.limiter.Stats().InFlight; got != ceiling {
			s.Errorf("%d in flight, want %d", got, ceiling)
		}
	})
}

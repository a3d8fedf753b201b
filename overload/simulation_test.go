package overload_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/testkit/sweep"
	"github.com/tidegate/tidegate/overload"
)

const ms = time.Millisecond

// A simulation is a pool of workers with an endless queue, behind a limiter,
// on a virtual clock. Tests change its fields between runs.
type simulation struct {
	*testing.T
	rng    *rand.Rand
	now    time.Duration
	events sweep.Timeline

	limiter *overload.Limiter
	admit   func() (release func(overload.Outcome), ok bool)

	workers  int
	work     func() time.Duration
	patience func() time.Duration // after which a caller cancels; nil or 0 for never
	busy     int
	backlog  []func()

	report report
}

// A report covers one run.
type report struct {
	length              time.Duration
	shed, done          int
	latencies           []time.Duration
	lowLimit, highLimit int
	area                float64
}

func (r report) goodput() float64      { return float64(r.done) / r.length.Seconds() }
func (r report) meanInFlight() float64 { return r.area / r.length.Seconds() }

func (r report) p99() time.Duration {
	if len(r.latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(r.latencies))[len(r.latencies)*99/100]
}

func (r report) String() string {
	return fmt.Sprintf("goodput %.0f/s, p99 %v, shed %d, limit %d to %d", r.goodput(), r.p99().Round(ms/10), r.shed, r.lowLimit, r.highLimit)
}

// simulate runs a story with several seeds.
func simulate(t *testing.T, story func(*simulation)) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { story(newSimulation(t, seed)) })
	}
}

func newSimulation(t *testing.T, seed uint64) *simulation {
	s := &simulation{T: t, rng: rand.New(rand.NewPCG(seed, 1))}
	s.limiter = newLimiter(t, overload.Config{Adaptive: &overload.Adaptive{}, Clock: s.clock})
	s.admit = func() (func(overload.Outcome), bool) {
		slot, err := s.limiter.TryAcquire("")
		return slot.Release, err == nil
	}
	s.workers, s.work = 50, s.about(10*ms)
	return s
}

func (s *simulation) clock() time.Time { return time.Unix(0, 0).Add(s.now) }

// about is within a tenth of mean.
func (s *simulation) about(mean time.Duration) func() time.Duration {
	return func() time.Duration { return time.Duration(float64(mean) * (0.9 + s.rng.Float64()/5)) }
}

func (s *simulation) exponential(mean time.Duration) func() time.Duration {
	return func() time.Duration { return time.Duration(float64(mean) * s.rng.ExpFloat64()) }
}

func (s *simulation) logNormal(median time.Duration, sigma float64) func() time.Duration {
	return func() time.Duration { return time.Duration(float64(median) * math.Exp(sigma*s.rng.NormFloat64())) }
}

// mixed is slow for the given share of calls, and otherwise fast.
func (s *simulation) mixed(fast, slow func() time.Duration, share float64) func() time.Duration {
	return func() time.Duration {
		if s.rng.Float64() < share {
			return slow()
		}
		return fast()
	}
}

// offer sends requests at random moments, at a mean rate a second.
func (s *simulation) offer(rate float64, length time.Duration) report {
	return s.offerBursts(1, rate, length)
}

// offerBursts is offer with the requests in groups that arrive at once.
func (s *simulation) offerBursts(size int, rate float64, length time.Duration) report {
	gap := s.exponential(time.Duration(float64(size) / rate * float64(time.Second)))
	return s.run(length, func(end time.Duration) {
		for at := s.now + gap(); at < end; at += gap() {
			s.advance(at)
			for range size {
				s.request(nil)
			}
		}
	})
}

// loop has each client send its next request when the last is answered.
func (s *simulation) loop(clients int, length time.Duration) report {
	return s.run(length, func(end time.Duration) {
		var next func()
		next = func() {
			if s.now < end && !s.request(next) {
				s.after(20*ms, next)
			}
		}
		for range clients {
			next()
		}
	})
}

func (s *simulation) run(length time.Duration, send func(end time.Duration)) report {
	limit, end := s.limiter.Stats().Limit, s.now+length
	s.report = report{length: length, lowLimit: limit, highLimit: limit}
	send(end)
	s.advance(end)
	s.Logf("to %v: %v", s.now, s.report)
	return s.report
}

func (s *simulation) request(answered func()) bool {
	release, ok := s.admit()
	if !ok {
		s.report.shed++
		return false
	}
	start, cancelled, ended := s.now, false, false
	if s.patience != nil {
		if patience := s.patience(); patience > 0 {
			s.after(patience, func() {
				if cancelled = !ended; cancelled {
					release(overload.Ignored)
				}
			})
		}
	}
	s.backlog = append(s.backlog, func() {
		if ended = true; cancelled { // the worker's time was wasted
			return
		}
		release(overload.Success)
		s.record(s.now - start)
		if answered != nil {
			answered()
		}
	})
	s.startWork()
	return true
}

func (s *simulation) record(latency time.Duration) {
	r, limit := &s.report, s.limiter.Stats().Limit
	r.done++
	r.area += latency.Seconds()
	r.latencies = append(r.latencies, latency)
	r.lowLimit, r.highLimit = min(r.lowLimit, limit), max(r.highLimit, limit)
}

func (s *simulation) startWork() {
	for s.busy < s.workers && len(s.backlog) > 0 {
		done := s.backlog[0]
		s.backlog = s.backlog[1:]
		s.busy++
		s.after(s.work(), func() {
			s.busy--
			done()
			s.startWork()
		})
	}
}

func (s *simulation) after(d time.Duration, do func()) { s.events.At(s.now+d, do) }

func (s *simulation) advance(to time.Duration) { s.events.Run(&s.now, to) }

func (s *simulation) shedsNothing(r report) {
	s.Helper()
	if r.shed > 0 {
		s.Errorf("want nothing shed: %v", r)
	}
}

// copes wants 90% of capacity at no more than three times the unloaded p99.
func (s *simulation) copes(r report, capacity float64, unloadedP99 time.Duration) {
	s.Helper()
	if r.goodput() < 0.9*capacity || r.p99() > 3*unloadedP99 {
		s.Errorf("want 90%% of %.0f/s within 3 × %v: %v", capacity, unloadedP99, r)
	}
}

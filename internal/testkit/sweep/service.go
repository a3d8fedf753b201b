package sweep

import (
	"cmp"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tidegate/tidegate/overload"
)

const never = time.Duration(1 << 62)

// A call is one request, from its arrival to its end.
type call struct {
	slot    overload.Slot
	work    time.Duration
	pooled  bool // it needs a worker
	arrived time.Duration
	began   time.Duration // its work; never, while it waits
	running bool
	ended   bool // for its client
}

// A stream is one kind of traffic, with random arrivals.
type stream struct {
	class         func() string
	latency       time.Duration
	pooled        bool
	before, after float64 // calls a second, on either side of the onset
}

// A service is a pool of workers with an endless queue, behind a limiter.
type service struct {
	Case
	rng    *rand.Rand
	admit  func(stream) (overload.Slot, error)
	now    time.Duration
	events Timeline

	idle       int // workers
	backlog    []*call
	sinceOnset []*call // the first that needed a worker

	onset, from, to time.Duration // of the overload, and of the span that is measured
	useful          time.Duration // of the workers, in that span
	healthy, served int
	shed            int
	result          Result
}

// Run offers the case half its capacity, and then three times its capacity, behind an adaptive limit.
func (c Case) Run() Result { return newService(c).runAdaptive() }

// RunSurge sends the traffic of Run to six times the workers, so that it ends at half their
// capacity. It returns how many calls were shed, which should be none.
func (c Case) RunSurge() (shed int) {
	s := newService(c)
	s.idle *= 6
	s.runAdaptive()
	return s.shed
}

func (s *service) runAdaptive() Result {
	limiter, _ := overload.New(overload.Config{Adaptive: &overload.Adaptive{}, Clock: s.clock})
	s.admit = func(st stream) (overload.Slot, error) {
		slot, _, err := limiter.Join(overload.Request{Class: st.class()})
		return slot, err
	}
	s.run()
	s.result.Limit = limiter.Stats().Limit
	return s.result
}

func newService(c Case) *service {
	s := &service{Case: c, idle: c.Workers, rng: rand.New(rand.NewPCG(c.Seed, 1))}
	s.onset = cmp.Or(c.Lead, max(3*time.Second, 30*c.Latency, 5*c.HealthyLatency))
	s.from = s.onset + max(3*time.Second, 5*c.Latency)
	s.to = s.from + max(3*time.Second, 10*c.Latency)
	return s
}

func (s *service) clock() time.Time { return time.Unix(0, int64(s.now)) }

func (s *service) run() {
	for _, st := range s.streams() {
		s.send(st)
	}
	s.events.Run(&s.now, s.to+5*s.Latency)
	s.result.Goodput = float64(s.useful) / float64(s.to-s.from) / float64(s.Workers)
	s.result.Healthy = float64(s.served+1) / float64(s.healthy+1)
}

func (s *service) streams() []stream {
	capacity := float64(s.Workers) / s.Latency.Seconds()
	pooled := stream{s.name("pooled"), s.Latency, true, capacity / 2, 3 * capacity}
	if s.Sudden {
		pooled.before = 0
	}
	if s.Routes > 1 && s.Classes {
		pooled.class = func() string { return strconv.Itoa(s.rng.IntN(s.Routes)) }
	}
	if s.HealthyRate == 0 {
		return []stream{pooled}
	}
	rate := s.HealthyRate * capacity
	return []stream{pooled, {s.name("healthy"), s.HealthyLatency, false, rate, rate}}
}

func (s *service) name(class string) func() string {
	if !s.Classes {
		class = []string{"", "shared"}[s.Seed%2]
	}
	return func() string { return class }
}

// send schedules a stream's next call, which schedules the one after.
func (s *service) send(st stream) {
	rate := st.after
	if s.now < s.onset {
		rate = st.before
	}
	gap := s.rng.ExpFloat64() / rate
	if s.now < s.onset && gap > (s.onset-s.now).Seconds() {
		s.after(s.onset-s.now, func() { s.send(st) })
		return
	}
	s.after(time.Duration(gap*float64(time.Second)), func() {
		s.arrive(st)
		s.send(st)
	})
}

func (s *service) arrive(st stream) {
	slot, err := s.admit(st)
	if !st.pooled && s.now >= s.onset {
		if s.healthy++; err == nil {
			s.served++
		}
	}
	if err != nil {
		if s.shed++; s.now < s.onset {
			s.result.ShedEarly++
		}
		return
	}
	c := &call{slot: slot, work: s.draw(st.latency), pooled: st.pooled, arrived: s.now, began: never}
	if !c.pooled {
		s.after(c.work, func() { slot.Release(overload.Success) })
		return
	}
	if s.Timeout > 0 {
		s.after(s.Timeout, func() { s.giveUp(c) })
	}
	if s.now >= s.onset && len(s.sinceOnset) < 100*s.Workers {
		s.sinceOnset = append(s.sinceOnset, c)
	}
	s.backlog = append(s.backlog, c)
	s.startWork()
}

func (s *service) draw(mean time.Duration) time.Duration {
	if s.Irregular {
		return time.Duration(float64(mean) * (s.rng.ExpFloat64() + s.rng.ExpFloat64()) / 2)
	}
	return time.Duration(float64(mean) * (0.9 + s.rng.Float64()/5))
}

func (s *service) giveUp(c *call) {
	c.ended = true
	c.slot.Release(overload.Ignored)
	if s.Cancels {
		s.stopWork(c)
	}
}

func (s *service) startWork() {
	for s.idle > 0 && len(s.backlog) > 0 {
		c := s.backlog[0]
		if s.backlog = s.backlog[1:]; c.ended && s.Cancels {
			continue
		}
		s.idle--
		c.began, c.running = s.now, true
		s.after(c.work, func() {
			if !c.ended {
				s.useful += max(min(s.now, s.to)-max(c.began, s.from), 0)
				c.slot.Release(overload.Success)
			}
			s.stopWork(c)
		})
	}
}

func (s *service) stopWork(c *call) {
	if c.running {
		c.running = false
		s.idle++
		s.startWork()
	}
}

func (s *service) after(d time.Duration, do func()) { s.events.At(s.now+d, do) }

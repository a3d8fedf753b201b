package overload_test

import (
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidegate/tidegate/overload"
)

// A processor is a Go server on one core, with a virtual clock that only work moves. Like the
// runtime, it notices requests and preempts work only every 10 ms, or when a goroutine yields
// or ends. Unlike the runtime, it schedules them the same way every time.
type processor struct {
	*simulation
	runnable []func() (struct{}, bool) // each resumes a request, and reports whether it has more to do
	yield    func(struct{}) bool       // of the request that is running
	next     time.Duration             // the next arrival
}

const timeSlice, overhead = 10 * ms, 50 * time.Microsecond

func onOneProcessor(t *testing.T, story func(*processor)) {
	simulate(t, func(s *simulation) {
		p := &processor{simulation: s}
		p.limiter.SetYield(p.gosched)
		story(p)
		for len(p.runnable) > 0 {
			p.step()
		}
	})
}

// gosched sends the running request to the back of the run queue.
func (p *processor) gosched() {
	yield := p.yield
	yield(struct{}{})
	p.yield = yield
}

// step runs the first request in the run queue until it yields or ends.
func (p *processor) step() {
	resume := p.runnable[0]
	p.runnable = p.runnable[1:]
	if _, more := resume(); more {
		p.runnable = append(p.runnable, resume)
	}
}

// offer sends requests that each compute for about cost, at a share of capacity.
func (p *processor) offer(load float64, cost, length time.Duration) report {
	gap, work := p.exponential(time.Duration(float64(cost)/load)), p.about(cost)
	p.report = report{length: length}
	for end := p.now + length; p.now < end; {
		if len(p.runnable) > 0 {
			p.step()
		} else {
			p.now = p.next
		}
		for ; p.next <= p.now; p.next += gap() {
			p.start(p.next, work())
		}
	}
	p.Logf("%v of work at %v times capacity: %v", cost, load, p.report)
	return p.report
}

// start puts a request at the back of the run queue, as the network poller does.
func (p *processor) start(sent, cost time.Duration) {
	resume, _ := iter.Pull(func(yield func(struct{}) bool) {
		p.yield = yield
		p.serve(sent, cost)
	})
	p.runnable = append(p.runnable, resume)
}

func (p *processor) serve(sent, cost time.Duration) {
	p.now += overhead
	slot, err := p.limiter.Acquire(p.Context(), overload.Request{})
	if err != nil {
		p.report.shed++
		return
	}
	for ; cost > timeSlice; cost -= timeSlice {
		p.now += timeSlice
		p.gosched()
	}
	p.now += cost
	slot.Release(overload.Success)
	p.record(p.now - sent)
}

func TestServiceBoundByOneProcessor(t *testing.T) {
	onOneProcessor(t, func(p *processor) {
		p.shedsNothing(p.offer(0.5, 6*ms, 5*second))
		for _, cost := range []time.Duration{6 * ms, 12 * ms, 6 * ms, 25 * ms, 2 * ms} {
			p.offer(3, cost, 5*second)
			p.copes(p.offer(3, cost, 5000*cost), 1/cost.Seconds(), cost*11/10+overhead)
		}
		p.offer(0.5, 6*ms, 20*second)
		p.shedsNothing(p.offer(0.5, 6*ms, 5*second))
	})
}

func TestBacklogInTheSchedulerIsShedAndABurstIsNot(t *testing.T) {
	onOneProcessor(t, func(p *processor) {
		p.shedsNothing(p.offer(0.8, 6*ms, 20*second))
		p.shedsNothing(p.offer(0.3, 6*ms, 2*second))
		for range 40 {
			p.start(p.now, 6*ms)
		}
		p.shedsNothing(p.offer(0.3, 6*ms, 2*second))
		// At worst a request waits out one burst in its socket, and one in the scheduler.
		if r := p.offer(3, 6*ms, 3*second); slices.Max(r.latencies) > 850*ms {
			p.Errorf("a request waited %v: %v", slices.Max(r.latencies), r)
		}
	})
}

func TestAcquireYieldsToTheRealScheduler(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	s := newSimulation(t, 0)
	s.offer(1000, second)
	var ran atomic.Bool
	go ran.Store(true)
	// One yield may come straight back, and this is too brief to be preempted.
	for range 20 {
		slot, err := s.limiter.Acquire(t.Context(), overload.Request{})
		if err != nil {
			t.Fatal(err)
		}
		slot.Release(overload.Ignored)
	}
	if !ran.Load() {
		t.Error("another goroutine did not get to run")
	}
}

package overload_test

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidegate/tidegate/overload"
)

// A processor is a Go server on one core, with the real scheduler and a virtual
// clock that only work moves. Like the runtime, it notices requests and
// preempts work only every 10 ms, or when a goroutine ends.
type processor struct {
	*simulation
	live    atomic.Int64
	turn    chan struct{} // guards the rest
	next    time.Duration // the next arrival
	gap     func() time.Duration
	cost    func() time.Duration
	elapsed atomic.Int64
}

const timeSlice, overhead = 10 * ms, 50 * time.Microsecond

func onOneProcessor(t *testing.T, story func(*processor)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for seed := range uint64(*seeds) {
		p := &processor{simulation: &simulation{T: t, rng: rand.New(rand.NewPCG(seed, 1))}, turn: make(chan struct{}, 1)}
		p.limiter = newLimiter(t, overload.Config{Adaptive: &overload.Adaptive{}, Clock: func() time.Time { return time.Unix(0, p.elapsed.Load()) }})
		story(p)
	}
}

func (p *processor) alone(do func()) {
	p.turn <- struct{}{}
	do()
	<-p.turn
}

// offer sends requests that each compute for about cost, at a share of capacity.
func (p *processor) offer(load float64, cost, length time.Duration) report {
	p.alone(func() {
		p.gap, p.cost = p.exponential(time.Duration(float64(cost)/load)), p.about(cost)
		p.report = report{}
	})
	start := p.elapsed.Load()
	for ; p.elapsed.Load() < start+int64(length); runtime.Gosched() {
		if p.live.Load() == 0 {
			p.spend(p.next - p.now)
		}
	}
	var r report
	p.alone(func() { r = p.report })
	r.length = time.Duration(p.elapsed.Load() - start)
	p.Logf("%v of work at %v times capacity: %v", cost, load, r)
	return r
}

// spend moves the clock, and starts the requests that came meanwhile.
func (p *processor) spend(d time.Duration) {
	p.alone(func() {
		p.now = time.Duration(p.elapsed.Add(int64(d)))
		for ; p.next <= p.now; p.next += p.gap() {
			p.live.Add(1)
			go p.serve(p.next, p.cost())
		}
	})
}

func (p *processor) serve(sent, cost time.Duration) {
	defer p.live.Add(-1)
	runtime.Gosched() // to the back of the run queue, where the network poller puts it
	p.spend(overhead)
	slot, err := p.limiter.Acquire(p.Context(), overload.Request{})
	if err != nil {
		p.alone(func() { p.report.shed++ })
		return
	}
	for ; cost > timeSlice; cost -= timeSlice {
		p.spend(timeSlice)
		runtime.Gosched()
	}
	p.spend(cost)
	slot.Release(overload.Success)
	p.alone(func() { p.record(p.now - sent) })
}

func TestServiceBoundByOneProcessor(t *testing.T) {
	onOneProcessor(t, func(p *processor) {
		p.shedsNothing(p.offer(0.5, 6*ms, 5*second))
		for _, cost := range []time.Duration{6 * ms, 12 * ms, 6 * ms, 25 * ms, 2 * ms} {
			p.offer(3, cost, 5*second)
			unloaded := cost*11/10 + overhead
			if raceDetector { // which shuffles the run queue
				unloaded = unloaded * 4 / 3
			}
			p.copes(p.offer(3, cost, 5000*cost), 1/cost.Seconds(), unloaded)
		}
		p.offer(0.5, 6*ms, 20*second)
		p.shedsNothing(p.offer(0.5, 6*ms, 5*second))
	})
}

func TestBacklogInTheSchedulerIsShedAndABurstIsNot(t *testing.T) {
	onOneProcessor(t, func(p *processor) {
		p.shedsNothing(p.offer(0.8, 6*ms, 20*second))
		p.shedsNothing(p.offer(0.3, 6*ms, 2*second))
		p.alone(func() {
			for range 40 {
				p.live.Add(1)
				go p.serve(p.now, 6*ms)
			}
		})
		p.shedsNothing(p.offer(0.3, 6*ms, 2*second))
		// At worst a request waits out one burst in its socket, and one in the scheduler.
		if r := p.offer(3, 6*ms, 3*second); slices.Max(r.latencies) > 850*ms {
			p.Errorf("a request waited %v: %v", slices.Max(r.latencies), r)
		}
	})
}

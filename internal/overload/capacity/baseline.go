package capacity

import "math"

// baseline follows the latencies of a service that is not queueing. They are 0 until known.
type baseline struct {
	latencies
	quick   latencies // the calls that were set aside
	span    float64   // the time over which they were seen
	slowest float64   // the latency of recent calls at their slowest
}

// memory is the time in which what was learned fades, in seconds.
func (b *baseline) memory() float64 { return 60 * max(b.weighted(), 1) }

// learn takes in the calls that ended in the time elapsed. One straggler is not believed.
func (b *baseline) learn(calls, quick latencies, elapsed float64) {
	if b.count == 0 {
		b.slowest = calls.weighted()
	}
	kept, seen := math.Exp(-elapsed/b.memory()), calls.atMost(2*slowFactor*max(b.weighted(), b.slowest))
	b.slowest = max(b.slowest*math.Exp(-elapsed/20/max(b.slowest, tiny)), calls.weighted())
	b.latencies, b.quick, b.span = b.times(kept).plus(seen), b.quick.times(kept).plus(quick), kept*b.span+elapsed
}

// settled reports whether it has lasted long enough to have seen the slower calls too.
func (b *baseline) settled() bool { return b.span > 5*b.weighted() }

// inFlight is how much work is usually in flight.
func (b *baseline) inFlight() float64 { return b.sum / max(b.span, tiny) }

package capacity

import "time"

// Rate estimates the share of a configured rate that a service can take.
//
// It cuts the share when latency stays high or CPU or memory runs out, and
// lets it climb back otherwise.
type Rate struct {
	floor  float64
	gauge  Gauge
	factor float64

	window, last window
	base         baseline
	warm         bool
	slow         streak
	cutAt        float64
	cutFrom      float64 // the throughput before the last cut of this slow spell
}

// NewRate returns an estimator whose share starts at 1 and stays above floor.
func NewRate(floor float64, gauge Gauge) *Rate {
	return &Rate{floor: floor, gauge: gauge, factor: 1}
}

// Factor is the present share.
func (r *Rate) Factor() float64 { return r.factor }

// Finished records that work ended.
func (r *Rate) Finished(at time.Duration, s Sample) {
	now, w := at.Seconds(), &r.window
	if r.base.mean() == 0 && w.count == 0 {
		*w = newWindow(now, 0)
	}
	w.advance(now, 0)
	w.add(s, r.base.mean())
	if w.spans(max(r.base.mean(), 2*shortestWindow)) {
		r.judge(w, r.gauge(at))
		r.factor = min(max(r.factor, r.floor), 1)
		r.last, *w = *w, newWindow(now, 0)
	}
}

func (r *Rate) judge(w *window, pressure Pressure) {
	const (
		cut   = 0.8
		climb = 0.15 // a second
	)
	if !r.warm {
		// The first work to finish is the quickest, not the typical. Until the
		// slower work is finishing too, throughput climbs steeply.
		if r.warm = w.pace() < 1.1*r.last.pace(); !r.warm {
			r.base.latencies = w.latencies
		}
	} else if 2*slowFactor*w.weighted() < r.base.weighted() {
		r.base.latencies = w.latencies // a queue never makes work faster
	} else if !w.allSlow() {
		r.base.learn(w.latencies, latencies{}, w.length())
	}
	r.slow.extend(w, w.allSlow())
	// In a queue, latency grows each second by the share of arrivals that is too much.
	excess := (w.mean() - r.last.mean()) / w.length()
	seconds := min(w.length(), 1)

	switch {
	case pressure.memoryBound() || pressure.cpuBound():
		r.factor *= 1 - seconds/2
	case r.slow.windows == 0:
		r.factor *= 1 + climb*seconds
		r.cutFrom = 0
	case !r.slow.lasted(burstTime, w), w.start-w.mean() < r.cutAt:
		// A burst, or work admitted before the last cut.
	case w.collapsed():
		r.factor, r.cutAt = r.factor/2, w.end
	case excess < -0.1:
		// The queue is draining.
	case excess < 0.1 && (w.throughput() < 0.9*r.cutFrom || r.factor <= r.floor):
		// Less work has not made it faster, so this is no queue.
		r.base = baseline{latencies: w.latencies}
	default:
		r.factor *= cut * min(max(1-excess, 0.25), 1)
		r.cutAt, r.cutFrom = w.end, w.throughput()
	}
}

package capacity

// baseline follows the mean latency of a service that is not queueing.
type baseline struct {
	latency float64 // 0 until known

	warm       bool
	throughput float64 // of the last window, until warm
}

func (b *baseline) learn(w *window) {
	const (
		fallTime = 0.5 // seconds; a queue never makes work faster, so trust a fall
		riseTime = 60
	)
	if w.succeeded < fewestSamples {
		return
	}
	latency := w.latency()
	if !b.warm {
		// The first work to finish is the quickest, not the typical. Until the
		// slower work is finishing too, throughput climbs steeply.
		if b.warm = w.throughput() < 1.5*b.throughput; !b.warm {
			b.latency, b.throughput = latency, w.throughput()
		}
		return
	}
	over := fallTime
	if latency > b.latency {
		over = riseTime
	}
	weight := min(w.length()/over, 0.25)
	b.latency += (min(latency, slowFactor*b.latency) - b.latency) * weight
}

func (b *baseline) set(w *window) { b.latency, b.warm = w.latency(), true }

func (b *baseline) exceeded(w *window) bool {
	return w.collapsed() || w.latency() > slowFactor*b.latency
}

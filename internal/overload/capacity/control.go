package capacity

import (
	"cmp"
	"slices"
)

const (
	// The limit is this many times the work that the service does at once. The
	// excess keeps it busy, and lets throughput show when capacity has grown.
	headroom         = 1.3
	cpuBoundHeadroom = 1.15

	probeDepth    = 0.75 // a probe's limit, as a share of the work done at once
	probeInterval = 2    // seconds, at least
	calmTime      = 1    // seconds without excess demand before limiting ends
)

type phase uint8

const (
	off      phase = iota
	draining       // the limit is a first guess, under which the backlog clears
	probing        // the limit is low, to see latency without a queue
	holding        // the limit is just above capacity
)

// control sets the limit for as long as overload lasts.
type control struct {
	phase  phase
	target float64 // the limit for work that succeeds
	other  float64 // slots taken up by the rest
	single singleSlot

	base  latencies  // without a queue
	best  [8]float64 // the latest throughputs, newest first
	calm  streak     // windows without excess demand
	short int        // windows in a row with throughput far below the best

	window   window                                // the open one
	before   struct{ throughput, latency float64 } // the limit was last cut
	settling bool                                  // work admitted under a higher limit is still in flight

	cleared, clearingSince    float64 // the calls of the first backlog that have succeeded
	cutAt, lastDone, lastFull float64
	measuredAt, untilProbe    float64 // of the base
}

// limit is 0 while the control is off.
func (c *control) limit() float64 {
	if c.phase == off {
		return 0
	}
	return max(c.target+c.other, 1+c.single.early)
}

// start begins to limit inFlight calls, some of them stuck, on the verdict of a watch.
func (c *control) start(now float64, inFlight, stuck int, t *watch, v verdict) {
	pace := max(t.most/t.base.mean(), tiny)
	*c = control{base: t.base.latencies, other: float64(stuck), best: [8]float64{pace}, lastDone: now, window: newWindow(now, inFlight)}
	w := &window{start: now - t.span, end: now, latencies: t.recent}
	if v == suspect {
		// If the work has merely become slower, a shallow probe shows it at little cost.
		c.cut(probing, w, probeDepth*float64(inFlight-stuck))
		return
	}
	c.base, c.untilProbe = t.unqueued(now), 20*t.base.weighted()
	c.cleared, c.clearingSince = 2*t.most, now-2*t.base.mean() // the watch's pace counts for two latencies
	c.cut(draining, w, c.guess())
}

// guess is the limit while draining. One that is a little high costs only latency,
// so it can stand until the service has recovered.
func (c *control) guess() float64 { return 1.5*c.atOnce() + 2 }

func (c *control) cut(p phase, w *window, target float64) {
	c.cutAt, c.lastFull = w.end, w.end
	c.before.throughput, c.before.latency = w.throughput(), w.weighted()
	// Rounding up a little keeps a limit of two from being probed at one.
	c.phase, c.settling, c.target = p, true, max(target+0.25, 1)
}

func (c *control) arrived(now float64, inFlight, limit int) {
	c.window.advance(now, inFlight)
	c.window.arrivals++
	if c.phase == holding {
		c.single.arrived(now, inFlight, c.base.mean())
	}
	// Windows close only when work ends, so silence is minded here.
	long := c.silence()
	if inFlight < limit {
		if now-c.lastFull > 2*long {
			c.phase = off
		}
		return
	}
	c.window.turnedAway++
	if c.lastFull = now; now > c.lastDone+long {
		// Work that never ends must not keep out the work that would give samples.
		c.other, c.lastDone, c.settling, c.window = float64(inFlight), now, true, newWindow(now, inFlight)
	}
}

// silence is how long nothing may happen before that is news.
func (c *control) silence() float64 { return max(calmTime, 4*c.base.weighted()) }

func (c *control) finished(now float64, inFlight, limit int, s Sample, pressure Pressure) {
	w, latency := &c.window, s.Latency.Seconds()
	c.lastDone = now
	if c.single.finished(now, latency/c.base.mean()) && c.phase == holding {
		c.target = 1
	}
	w.advance(now, inFlight+1)
	began := now - latency
	if c.phase == draining && began < c.cutAt && inFlight >= limit && s.Result == Succeeded {
		// A backlog keeps the service busy, so the pace at which it clears is the capacity.
		c.cleared++
		c.best[0] = max(c.cleared/(now-c.clearingSince), tiny)
		c.target = c.guess()
	}
	if c.settling && inFlight >= limit {
		*w = newWindow(now, inFlight)
	}
	if began < c.cutAt || c.settling && began < w.start {
		return
	}
	if w.add(s, c.base.weighted()); c.settling {
		// Measuring starts once the slots are turning over again, with the slow calls too.
		turning := w.sum+w.lostSum > (w.area-c.other*w.length())/4
		if w.length() > c.base.weighted() && turning || w.length() > c.silence() {
			*w, c.settling = newWindow(now, inFlight), false
		}
		return
	}
	if !c.seenEnough(w) {
		return
	}
	c.learnOther(w)
	switch {
	case w.collapsed():
		c.cut(probing, w, c.target/2)
	case c.phase == draining:
		c.drained(w, pressure)
	case c.phase == probing:
		c.probed(w, pressure)
	default:
		c.held(w, limit, pressure)
	}
	*w = newWindow(now, inFlight)
}

func (c *control) seenEnough(w *window) bool {
	const goodNoise, worstNoise, longEnough = 0.07, 0.2, 0.5
	// Where a few calls are much slower than the rest, a short window may see none of them end.
	if w.sum+w.lostSum < 0.6*(w.area-c.other*w.length()) && w.length() < c.silence() {
		return false
	}
	slowest := max(c.base.weighted(), min(w.weighted(), 20*w.mean()))
	return w.spans(2*slowest) && (w.noise() <= goodNoise || w.noise() <= worstNoise && w.length() >= longEnough)
}

// drained judges the first guess.
func (c *control) drained(w *window, pressure Pressure) {
	c.best[0] = max(c.best[0], w.throughput())
	switch {
	case w.weighted() <= 2.5*c.base.weighted():
		c.base = w.atMost(c.base.weighted())
	case w.lost == 0 && w.throughput() < 0.8*c.best[0]:
		c.base = w.latencies // the guess left the service short of work, so this is no queue
	default:
		c.cut(probing, w, 0.6*c.target) // either the guess or the base is wrong
		return
	}
	c.measuredAt = w.end
	c.hold(w, pressure)
}

func (c *control) probed(w *window, pressure Pressure) {
	// A probe that cut latency but not throughput may have left some of the queue.
	kept := w.throughput() / c.before.throughput / (1 + w.noise())
	queueing := w.turnedAway > 0 && w.weighted() < 0.9*c.before.latency && kept > 0.9
	c.best[0] = max(c.best[0], w.throughput())
	if queueing && c.target >= 1.5 {
		c.cut(probing, w, c.target*max(min(c.base.weighted()/w.weighted(), 0.6), 0.25))
		return
	}
	// Probing costs throughput, so it gets a tenth of the time at most.
	c.base, c.calm, c.short = w.latencies, streak{}, 0
	c.measuredAt, c.untilProbe = w.end, max(probeInterval, 10*w.length())
	c.hold(w, pressure)
}

func (c *control) held(w *window, limit int, pressure Pressure) {
	// Only a window that kept the service busy says what it can do.
	busy, best := w.turnedAway > 0 && w.meanInFlight() > float64(limit)/2, slices.Max(c.best[:])
	c.calm.extend(w, !busy || float64(w.arrivals)/w.length() < 0.9*best)
	if w.mean()*(1+3*w.noise()) < 0.8*c.base.mean() {
		c.base = w.latencies // the work has become quicker
	}
	if c.short++; !busy || w.throughput()*(1+2*w.noise()) >= 0.7*best && w.weighted() < 4*c.base.weighted() {
		c.short = 0
	}
	switch {
	case c.calm.lasted(calmTime, w):
		c.phase = off
	case c.short >= 2:
		// Either there are fewer workers or the work is slower. A probe tells which.
		c.best = [8]float64{w.throughput()}
		c.cut(probing, w, probeDepth*c.atOnce())
	case busy && c.short == 0 && w.end >= c.measuredAt+c.untilProbe:
		// One window is too noisy to set a probe by, or to judge it against.
		typical := slices.Sorted(slices.Values(c.best[:]))[len(c.best)/2]
		typical = cmp.Or(typical, w.throughput())
		c.cut(probing, w, probeDepth*typical*c.base.mean())
		c.before.throughput = typical
	case busy:
		copy(c.best[1:], c.best[:])
		c.best[0] = 0
		fallthrough
	default:
		c.best[0] = max(c.best[0], w.throughput())
		c.hold(w, pressure)
	}
}

func (c *control) hold(w *window, pressure Pressure) {
	gain := headroom
	if pressure.cpuBound() {
		gain = cpuBoundHeadroom
	}
	// A limit set by noisy figures errs on the high side.
	c.phase, c.target = holding, max((gain+w.noise())*c.atOnce()+0.5, 2)
	if c.single.holds(w, c.base.mean()) {
		c.target = 1
	} else if c.single.suffices {
		c.target = 2 // with more, calls would wait on two cores too, and so end the offer
	}
}

// atOnce is how much work the service does at once without queueing any.
func (c *control) atOnce() float64 { return slices.Max(c.best[:]) * c.base.mean() }

func (c *control) learnOther(w *window) {
	c.other += (w.unexplained() - c.other) / 4
	// Too high a figure lets a queue form, so it falls at once, unless by chance.
	c.other = min(c.other, w.unexplained()+w.noise()*c.atOnce())
}

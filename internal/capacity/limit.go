package capacity

import (
	"math"
	"slices"
	"time"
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
	watching phase = iota // no overload: the limit is the ceiling
	probing               // the limit is low, to see latency without a queue
	holding               // the limit is just above capacity
)

// Limit estimates a concurrency limit.
//
// It limits nothing until it sees overload. Then, as BBR does, it takes
// capacity to be the best recent throughput times the latency without a queue.
// That latency cannot be seen under load, and guessing it makes a limit drift,
// so it is measured: every so often the limit is lowered until throughput
// falls, which shows that nothing is waiting.
type Limit struct {
	floor, ceiling int
	gauge          Gauge

	phase  phase
	target float64 // the limit for work that succeeds
	other  float64 // slots taken up by the rest
	memory memoryCap
	value  int

	window   window
	settling bool // the window still holds work admitted under a higher limit
	lastDone float64
	spread   spread

	watch watch
	base  baseline
	best  recentBest
	short int // windows in a row with throughput far below the best

	// Where one slot keeps the service busy, a second only doubles the latency.
	// It is offered now and then, and withdrawn as soon as anything waits.
	oneSuffices bool
	oneUntil    float64

	probeStart, nextProbe float64
	probedFrom            float64 // the latency before the probe
	calm                  streak
}

// NewLimit returns an estimator that stays between floor and ceiling.
func NewLimit(floor, ceiling int, gauge Gauge) *Limit {
	l := &Limit{gauge: gauge}
	l.SetBounds(floor, ceiling)
	return l
}

// SetBounds changes the floor and ceiling, and keeps what was learned.
func (l *Limit) SetBounds(floor, ceiling int) {
	l.floor, l.ceiling = floor, ceiling
	l.publish()
}

// Value is the present limit.
func (l *Limit) Value() int { return l.value }

// Latency is the mean latency without a queue, or 0 if it is not known yet.
func (l *Limit) Latency() time.Duration { return time.Duration(l.base.latency * float64(time.Second)) }

// Arrived records that work wants to join inFlight others.
func (l *Limit) Arrived(at time.Duration, inFlight int) {
	now := at.Seconds()
	l.window.advance(now, inFlight)
	l.window.arrivals++
	if inFlight < l.value {
		return
	}
	l.window.turnedAway++
	if l.phase != watching && now-l.lastDone > max(calmTime, 4*l.spread.turnover(l.base.latency)) {
		// Work that never ends must not keep out the work that would give samples.
		l.other, l.lastDone, l.settling = float64(inFlight), now, true
		l.window = newWindow(now, inFlight)
		l.publish()
	}
}

// Finished records that work ended and left inFlight others.
func (l *Limit) Finished(at time.Duration, inFlight int, s Sample) {
	now, w := at.Seconds(), &l.window
	l.lastDone = now
	if l.base.latency == 0 && w.succeeded == 0 || l.settling && inFlight >= l.value {
		*w = newWindow(now, inFlight)
	}
	w.advance(now, inFlight+1)
	if l.phase == probing && !l.settling && s.Latency.Seconds() > 2*(now-l.probeStart) {
		return // a straggler from long before, which says nothing about the probe
	}
	w.add(s, l.base.latency)
	if l.phase == holding && l.oneSuffices && l.target > 1 && s.Latency.Seconds() > 1.5*l.base.latency {
		l.target, l.oneUntil = 1, now+probeInterval
		l.publish()
	}

	switch {
	case l.settling:
		if w.ended < l.value || w.length() < l.spread.turnover(l.base.latency) {
			return
		}
		l.settling = false
	case l.phase == watching && w.spans(l.base.latency), l.phase != watching && l.spread.enough(w):
		l.judge(w, l.gauge(at))
	default:
		return
	}
	*w = newWindow(now, inFlight)
}

func (l *Limit) judge(w *window, pressure Pressure) {
	l.spread.learn(w)
	switch l.phase {
	case watching:
		l.watched(w, pressure)
	case probing:
		l.probed(w, pressure)
	case holding:
		l.held(w, pressure)
	}
	l.memory.follow(w, pressure)
	l.publish()
}

func (l *Limit) watched(w *window, pressure Pressure) {
	l.base.learn(w, l.spread.noise(w))
	if !l.base.exceeded(w) && w.ended >= w.arrivals {
		l.learnOther(w) // a growing backlog is unexplained too
	}
	switch l.watch.judge(w, &l.base, pressure) {
	case overloaded:
		l.best.reset(w.throughput())
		l.probe(w, max(probeDepth*l.atOnce(), w.meanInFlight()/16))
		l.probedFrom = math.Inf(1) // measured latency lags a growing queue
	case suspect:
		// If the work has merely become slower, a shallow probe shows it at little cost.
		l.best.reset(w.throughput())
		l.probe(w, probeDepth*(w.meanInFlight()-l.other))
	case healthy:
	}
}

func (l *Limit) probe(w *window, target float64) {
	l.probeStart, l.probedFrom = w.end, w.latency()
	l.phase, l.settling, l.target = probing, true, max(target+0.25, 1)
}

func (l *Limit) probed(w *window, pressure Pressure) {
	l.learnOther(w)
	if l.stillQueueing(w) && l.target >= 1.5 && l.value > l.floor {
		l.best.raise(w.throughput())
		l.probe(w, max(l.target/8, min(l.target/2, probeDepth*l.atOnce())))
		return
	}
	if w.succeeded > 0 {
		l.base.set(w)
	}
	l.best.raise(w.throughput())
	l.phase, l.calm, l.short = holding, streak{}, 0
	l.nextProbe = w.end + max(probeInterval, 10*w.length())
	l.hold(w, pressure)
}

// stillQueueing reports whether a probe shortened a queue and may not have emptied it.
func (l *Limit) stillQueueing(w *window) bool {
	switch {
	case w.collapsed():
		return true
	case w.turnedAway == 0 || w.latency() > 0.9*l.probedFrom:
		return false
	}
	// Throughput also falls when work that bypasses the queue is shed, so a
	// latency that is far above the base and falling fast is not believed yet.
	return w.throughput() > 0.9*l.best.value() || w.latency() > 1.5*l.base.latency && w.latency() < 0.7*l.probedFrom
}

func (l *Limit) held(w *window, pressure Pressure) {
	// Only a window that kept the service busy says what it can do.
	busy := w.turnedAway > 0 && w.meanInFlight() > float64(l.value)/2
	l.calm.extend(w, !busy || w.offered() < 0.9*l.best.value())
	l.learnOther(w)
	if w.succeeded >= fewestSamples && w.latency()*(1+3*l.spread.noise(w)) < 0.8*l.base.latency {
		l.base.set(w)
	}

	if busy && w.throughput()*(1+2*l.spread.noise(w)) < 0.7*l.best.value() {
		l.short++
	} else {
		l.short = 0
	}
	switch {
	case l.calm.lasted(calmTime, w):
		l.phase, l.watch = watching, watch{}
	case l.short >= 2 || w.collapsed():
		// Either there are fewer workers or the work is slower. A probe tells which.
		l.best.reset(w.throughput())
		l.probe(w, probeDepth*l.atOnce())
	case !busy:
		l.best.raise(w.throughput())
		l.hold(w, pressure)
	case w.end >= l.nextProbe && l.short == 0:
		l.probe(w, probeDepth*min(l.atOnce(), w.throughput()*l.base.latency))
	default:
		l.best.add(w.throughput())
		l.hold(w, pressure)
	}
}

func (l *Limit) hold(w *window, pressure Pressure) {
	gain := headroom
	if pressure.cpuBound() {
		gain = cpuBoundHeadroom
	}
	// A limit set by noisy figures errs on the high side.
	l.target = (gain+l.spread.noise(w))*l.atOnce() + 0.5
	entering := w.peak == 1 && w.succeeded > 0 && w.spread() < 0.1
	l.oneSuffices = (l.oneSuffices || entering) && w.meanInFlight() > 0.93 && w.meanInFlight() < 1.3
	if l.oneSuffices && w.end < l.oneUntil {
		l.target = 1
	}
}

// atOnce is how much work the service does at once without queueing any.
func (l *Limit) atOnce() float64 { return l.best.value() * l.base.latency }

func (l *Limit) learnOther(w *window) {
	if w.collapsed() {
		l.other = 0
		return
	}
	l.other += (w.unexplained() - l.other) / 4
	// Too high a figure lets a queue form, so it falls at once, unless by chance.
	l.other = min(l.other, w.unexplained()+l.spread.noise(w)*l.atOnce())
}

func (l *Limit) publish() {
	value := l.memory.apply(float64(l.ceiling))
	if l.phase != watching {
		value = min(value, math.Round(l.target+l.other))
	}
	l.value = l.ceiling
	if value < float64(l.ceiling) {
		l.value = max(int(value), l.floor)
	}
}

// recentBest is the highest of the last few throughputs.
type recentBest struct {
	recent [8]float64
	last   int
}

func (b *recentBest) value() float64 { return slices.Max(b.recent[:]) }

func (b *recentBest) reset(throughput float64) { *b = recentBest{recent: [8]float64{throughput}} }

// raise counts a throughput without ageing the others.
func (b *recentBest) raise(throughput float64) {
	b.recent[b.last] = max(b.recent[b.last], throughput)
}

func (b *recentBest) add(throughput float64) {
	b.last = (b.last + 1) % len(b.recent)
	b.recent[b.last] = throughput
}

// memoryCap squeezes the work in flight for as long as memory is nearly full.
type memoryCap struct {
	cap float64 // 0 for none
}

func (m *memoryCap) follow(w *window, pressure Pressure) {
	// Halve or double in about a second, which gives a collector time to respond.
	step := math.Exp2(min(w.length(), 1))
	switch {
	case pressure.memoryBound():
		m.cap = max(m.apply(float64(w.peak))/step, 1)
	case m.cap > 4*float64(w.peak):
		m.cap = 0
	default:
		m.cap *= step
	}
}

func (m *memoryCap) apply(limit float64) float64 {
	if m.cap == 0 {
		return limit
	}
	return min(limit, m.cap)
}

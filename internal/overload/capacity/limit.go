package capacity

import (
	"math"
	"time"
)

// tickLength is the least time between two looks at the work in flight, in seconds.
const tickLength = shortestWindow / 2

// Limit estimates a concurrency limit.
//
// It limits nothing until it sees overload, in one class or in the small ones together.
// Then, as BBR does, it takes capacity to be the best recent throughput times
// the latency without a queue. That latency cannot be seen under load, and
// guessing it makes a limit drift, so it is measured: every so often the limit
// is lowered until throughput falls, which shows that nothing is waiting.
type Limit struct {
	floor, ceiling int
	gauge          Gauge
	memory         memoryCap
	value          int
	usual          int // work in flight that is no cause for concern, if that work is brief

	window  window   // of all the work, since the last tick
	base    baseline // likewise, while none is crowded
	classes classes
	small   watch   // of the classes that are not large
	control control // of the work that is not spared
}

// NewLimit returns an estimator that stays between floor and ceiling.
func NewLimit(floor, ceiling int, gauge Gauge) *Limit {
	l := &Limit{gauge: gauge, classes: classes{byID: map[ClassID]*Class{}}}
	l.classes.use(0)
	l.SetBounds(floor, ceiling)
	return l
}

// SetBounds changes the floor and ceiling, and keeps what was learned.
func (l *Limit) SetBounds(floor, ceiling int) {
	l.floor, l.ceiling = floor, ceiling
	l.publish()
}

// Value is the present limit on all work in flight, for work that is not spared.
func (l *Limit) Value() int { return min(l.value+l.classes.spared, l.Ceiling()) }

// Ceiling is the present limit for work that is spared.
func (l *Limit) Ceiling() int { return l.bound(l.memory.most) }

// Latency is the mean latency without a queue, or 0 if it is not known yet.
func (l *Limit) Latency() time.Duration { return time.Duration(l.base.mean() * float64(time.Second)) }

// Untimed is how much work may be in flight with only a sample of it reported.
// It is 0 unless the service is healthy and its work is [Brief]. Trouble shows
// in the sample or as work in flight beyond this, and so ends the sampling
// before any throughput is relied on.
func (l *Limit) Untimed() int { return min(l.usual, l.value-1) }

// Arrived records that work wants to join inFlight others, and reports whether it is spared.
func (l *Limit) Arrived(at time.Duration, inFlight int, id ClassID) (spared bool) {
	c := l.classes.use(id)
	if inFlight >= l.ceiling {
		l.window.turnedAway++
	}
	l.tick(at, inFlight)
	if l.control.phase == off {
		return false
	}
	if c.review(l.control.base.weighted(), l.control.phase == draining); !c.spared {
		l.control.arrived(at.Seconds(), inFlight-l.classes.spared, l.value)
		l.follow()
	}
	return c.spared
}

// Began records that work was admitted. Its class goes to [Limit.Finished] or [Class.Leave].
func (l *Limit) Began(at time.Duration, id ClassID) *Class {
	c := l.classes.find(id)
	c.count(at, 1)
	return c
}

// Yielded records that work of a class, which may be nil, waited for a processor before
// it began, with inFlight in flight counting itself. It reports whether to shed that work.
//
// Slow work may just be slow, but such a wait is a queue beyond doubt.
func (l *Limit) Yielded(at, waited time.Duration, inFlight int, c *Class) (shed bool) {
	if waited <= 2*slowFactor*l.Latency() {
		return false
	}
	if c != nil {
		c.watch.crowd.yielded, l.small.crowd.yielded = true, l.small.crowd.yielded || !c.large
	}
	l.tick(at, inFlight)
	return inFlight > l.Value()
}

// Finished records that work ended and left inFlight others. Its class may be nil.
func (l *Limit) Finished(at time.Duration, inFlight int, c *Class, s Sample) {
	l.window.advance(at.Seconds(), inFlight+1)
	l.window.add(s, 0)
	if c != nil {
		c.Leave(at - s.Latency)
		c.watch.add(at.Seconds(), s)
		if !c.large {
			l.small.add(at.Seconds(), s)
		}
	}
	if l.control.phase != off && !c.Spared() {
		l.control.finished(at.Seconds(), inFlight-l.classes.spared, l.value, s, l.gauge(at))
		l.follow()
	}
	l.tick(at, inFlight)
}

// tick has every watch judge its work, if it is time to.
func (l *Limit) tick(at time.Duration, inFlight int) {
	w := &l.window
	if w.advance(at.Seconds(), inFlight); w.length() < tickLength {
		return
	}
	pressure, small, crowded := l.gauge(at), latencies{}, false
	for _, c := range l.classes.all {
		t := &c.watch
		if c.ages.advance(at); c.ages.weighted() > streamTime(t.base.weighted()) {
			c.ages.writeOff()
		}
		if !c.large && c.busy() && !l.small.crowded() {
			c.large, l.small = true, watch{}
		}
		if !c.large {
			small = small.plus(c.ages.latencies)
		}
		if v := t.tick(w, c.ages.latencies, pressure); v != healthy {
			// One of many small classes has few calls to go by, so it waits until none is on time.
			if c.queueing = true; c.large || 2*c.inFlight > inFlight || t.queuedAt == w.end {
				l.engage(inFlight, t, v)
			}
		}
		crowded = crowded || t.crowded()
	}
	if v := l.small.tick(w, small, pressure); v != healthy {
		l.engage(inFlight, &l.small, v)
	}

	if l.usual = 0; l.control.phase == off && !crowded && !l.small.crowded() {
		if l.base.learn(w.latencies, latencies{}, w.length()); w.count > 0 && max(w.mean(), l.base.mean()) < Brief.Seconds() {
			l.usual = leastCrowd + int(2*w.meanInFlight())
		}
	}
	l.memory.follow(w, pressure)
	l.window = newWindow(w.end, inFlight)
	l.publish()
}

// engage starts limiting on the verdict of a watch.
func (l *Limit) engage(inFlight int, t *watch, v verdict) {
	if l.control.phase != off {
		return
	}
	limited := 0.0
	for _, c := range l.classes.all {
		c.queueing = t == &c.watch || c.watch.base.count == 0 || c.swollen() || c.watch.crowded()
		if c.review(t.base.weighted(), true); !c.spared {
			limited += c.ages.count
		}
	}
	inFlight -= l.classes.spared
	l.control.start(l.window.end, inFlight, max(inFlight-int(limited), 0), t, v)
}

// follow takes up what the control has decided.
func (l *Limit) follow() {
	if l.control.phase == off {
		// The work may have become slower for good, so what was queueing starts afresh.
		l.small = watch{}
		for _, c := range l.classes.all {
			if c.spare(false); c.queueing {
				c.watch, c.large = watch{}, false
			}
		}
	}
	l.publish()
}

func (l *Limit) publish() { l.value = min(l.bound(l.control.limit()), l.Ceiling()) }

// bound brings a limit between the floor and the ceiling. Zero is no limit.
func (l *Limit) bound(limit float64) int {
	if limit == 0 || limit >= float64(l.ceiling) {
		return l.ceiling
	}
	return max(int(math.Round(limit)), l.floor)
}

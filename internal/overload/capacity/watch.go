package capacity

import "math"

const (
	burstTime = 0.45 // seconds; a backlog that clears sooner than this was a burst
	doubtTime = 2    // seconds for which to put up with a backlog that is not growing

	deepest    = 3.9 // latencies; a backlog that takes longer to clear is overload
	leastFlood = 16  // calls in flight, which chance alone does not gather at half load
	leastCrowd = 4   // calls; fewer say nothing
)

// verdict is what a watch makes of some work.
type verdict uint8

const (
	healthy    verdict = iota
	suspect            // it has become slow: a standing queue, or just slower work
	overloaded         // it arrives faster than it is done
)

// A watch asks one thing of some work: are the calls in flight coming back when they usually do?
// If they are, a crowd of them is only more traffic. If not, it is a queue, and by Little's law
// its size over the throughput is how long it will take to clear.
//
// Calls far quicker than the rest are set aside, so no number of them hides the slow ones.
type watch struct {
	base  baseline
	crowd crowd
	ages  latencies // of the work in flight at the last tick

	unlearned, unlearnedQuick latencies // the calls since the last tick that met no queue

	// These sums fade in about a latency.
	span   float64   // the time that they cover
	recent latencies // the calls that came back
	aged   float64   // the total age of the work in flight, over that time
	quick  float64   // the time taken by calls that were set aside

	most                        float64 // the most work lately seen done at once
	onlyQuick                   float64 // the time taken by calls set aside since any other came back
	onTimeAt, quickAt, queuedAt float64
}

// A crowd is a spell with far more in flight than is being done.
type crowd struct {
	since, until float64
	onTime       float64   // the calls that came back on time
	late         latencies // the calls that succeeded, but not on time
	first, last  float64   // when they began
	lost         float64   // the calls that were late and did not succeed
	yielded      bool      // calls have waited for a processor, which is a queue beyond doubt
}

// add keeps only the slowest kind of late call. Mixed with the stragglers of a quicker kind, a few
// slow calls would pass for many of a latency that none has, and beside which all of them are late.
func (c *crowd) add(began, latency float64) {
	const apart = 4
	switch late := c.late.weighted(); {
	case latency < late/apart:
		return
	case latency > late*apart:
		c.late, c.first, c.last = latencies{}, began, began
	}
	c.first, c.last = min(c.first, began), max(c.last, began)
	c.late.add(latency)
}

func (t *watch) crowded() bool   { return t.crowd.until > t.crowd.since }
func (t *watch) memory() float64 { return max(1.5*t.base.mean(), shortestWindow) }

// working is how much work is being done at once: the throughput times the usual latency.
func (t *watch) working() float64 { return t.recent.count / max(t.span, t.memory()/2) * t.base.mean() }

func (t *watch) add(now float64, s Sample) {
	latency, usual := max(s.Latency.Seconds(), 1e-9), t.base.weighted()
	switch {
	case latency < usual/3:
		t.quick, t.onlyQuick, t.quickAt = t.quick+latency, t.onlyQuick+latency, now
		t.unlearnedQuick.add(latency)
		return
	case latency <= 1.15*usual:
		t.onTimeAt = now
		t.crowd.onTime++
	case s.Result == Succeeded:
		if latency < t.ages.mean() {
			t.onTimeAt = now // it overtook much of the crowd, as no call in a queue can
		}
		t.crowd.add(now-latency, latency)
	default:
		if !s.stream(usual) {
			t.crowd.lost++
		}
		return
	}
	t.recent.add(latency)
	if t.onlyQuick = 0; now-latency > t.queuedAt {
		t.unlearned.add(latency)
	}
}

// tick judges the work that is in flight at the end of a window, given its ages.
func (t *watch) tick(w *window, ages latencies, pressure Pressure) (v verdict) {
	t.ages, t.span, t.aged = ages, t.span+w.length(), t.aged+ages.sum*w.length()
	t.most = max(t.most*math.Exp(-w.length()/t.base.memory()), t.working())
	if backlog := ages.count - t.quick/t.span; t.base.count > 0 && backlog <= slowFactor*t.working()+leastCrowd {
		t.learn(w)
	} else {
		v = t.judge(w.end, backlog, pressure.cpuBound() || w.turnedAway > 0)
	}
	kept := math.Exp(-w.length() / t.memory())
	t.span, t.recent, t.aged, t.quick = kept*t.span, t.recent.times(kept), kept*t.aged, kept*t.quick
	t.unlearned, t.unlearnedQuick = latencies{}, latencies{}
	return v
}

// learn follows the usual latency while there is no crowd.
func (t *watch) learn(w *window) {
	t.base.learn(t.unlearned, t.unlearnedQuick, w.length())
	t.crowd = crowd{since: w.end}
	switch usual := t.base.weighted(); {
	case min(t.onlyQuick, w.end-t.onTimeAt) > 10*usual:
		*t = watch{} // the slow calls have gone
	case t.base.mean() < 0.6*usual:
		// Slower calls have come, beside which the earlier ones are quick.
		t.base, t.recent = baseline{latencies: latencies{1, usual, usual * usual}, span: usual}, latencies{}
	}
}

func (t *watch) judge(now, backlog float64, hurried bool) verdict {
	c, usual, late := &t.crowd, t.base.weighted(), t.crowd.late.weighted()
	// The late calls are of a slower kind if others join the crowd and still come back on time,
	// or if latency jumped. In a queue it climbs.
	overtaken := t.onTimeAt > c.since+2.5*usual+shortestWindow
	climbing := t.recent.weighted() > 1.3*late
	jumped := late > max(4*usual, burstTime) && !climbing
	if usual == 0 || !c.yielded && (overtaken || jumped) {
		t.rebase(now, backlog)
		return healthy
	}
	quiet, patience := now-max(t.onTimeAt, c.since), float64(doubtTime)
	if c.until = now; c.yielded || quiet > 2*usual && t.surprise(quiet) > 3 {
		t.queuedAt = now
	}
	if hurried {
		patience = burstTime
	}
	// A service may go on with calls whose clients have left.
	deep := backlog+c.lost >= max(leastFlood, t.most*max(deepest, 1+burstTime/t.base.mean()))
	lasting := quiet > max(patience, 4*usual) && t.allLate(quiet)
	switch {
	case deep && (c.yielded || t.overdue(now) || t.allLate(quiet)), lasting && climbing:
		return overloaded
	case lasting:
		return suspect
	}
	return healthy
}

// overdue reports whether under half as many calls have come back as their ages call for, and not
// by chance. That shows before any is late, but it takes a settled baseline of calls like these.
func (t *watch) overdue(now float64) bool {
	mean, usual, spread, age := t.base.mean(), t.base.weighted(), t.base.deviation(), t.ages.weighted()
	// Late calls far older than the crowd are stragglers from before it, and did not wait in it.
	waited := t.crowd.late.count > 1 && t.crowd.late.weighted() < 2*age
	// Calls more regular than those known have no early ones, so they are not yet missing.
	oldEnough := waited || min(age, t.recent.weighted()) > 1.1*(mean-0.6*spread) && t.recent.deviation() >= spread/4
	familiar := t.base.settled() && age > burstTime/2 && age < usual+min(now-t.onTimeAt, 2*usual)
	// A service with too much to do goes on doing it. Long polls that have no news do not.
	busy := t.working() > 0.85*t.base.inFlight()
	// Little's law for squares: the squares of the latencies add up to twice the ages over time.
	due, back := 2*t.aged/(mean*usual), t.recent.count
	return oldEnough && familiar && busy && due-back > max(back, 2.1*math.Sqrt(due))
}

// allLate reports whether calls have stopped coming back on time, having been quiet for longer
// than chance would have them. That takes longer to show, but needs only a few calls for a baseline.
func (t *watch) allLate(quiet float64) bool {
	least := 3.0
	if t.base.settled() {
		least += 2 * t.base.inFlight() // more than the stragglers from before the crowd
	} else if t.crowd.lost == 0 && t.recent.weighted() < t.ages.weighted() {
		return false // a queue would let its oldest calls out first
	}
	return t.crowd.late.count+t.crowd.lost >= least && quiet > max(t.base.weighted(), burstTime/3) && t.surprise(quiet) > 9
}

// surprise is the logarithm of the odds against no call being on time for so long by chance.
func (t *watch) surprise(quiet float64) float64 {
	return (t.base.count + t.crowd.onTime) * math.Log1p(quiet/(t.base.span+max(t.onTimeAt-t.crowd.since, 0)))
}

// unqueued is a guess at the latencies that the calls in the crowd would have without it.
func (t *watch) unqueued(now float64) latencies {
	base, mean := t.base.latencies, t.base.mean()
	if !t.base.settled() && t.crowd.lost == 0 {
		// Where latencies vary, the first calls of a kind to come back are its quickest and most alike.
		// But if calls are timing out, a guess that is too high is the worse mistake.
		spread := base.deviation() / mean
		base.sumSq *= 1 + min(2*spread, 0.3)
		base = base.stretched(max(min(t.crowd.late.weighted()/mean/1.2, 1+10*base.deviation()/mean, 3), 1))
	}
	if silent := now - t.quickAt; silent > mean/2 && silent*t.base.quick.count > 5*t.base.span {
		return base.plus(t.base.quick) // the quick calls have stopped, so they stand in the queue too
	}
	if t.base.settled() {
		base.count *= base.weighted() / mean // the more latencies vary, the more of these calls were set aside
	}
	return base
}

// rebase takes the late calls for the usual ones, once they are more than the quickest few.
func (t *watch) rebase(now, backlog float64) {
	calls, span := t.crowd.late, t.crowd.last-t.crowd.first
	// Counting them by their time leaves out any stragglers of a quicker kind.
	if calls.sum/max(calls.weighted(), tiny) < min(max(leastCrowd, backlog/5), 32) {
		return
	}
	base := baseline{latencies: calls, span: max(span, tickLength)}
	*t = watch{base: base, crowd: crowd{since: now}, span: max(span, calls.weighted()), recent: calls, quick: t.quick}
}

package capacity

import "math"

const (
	shortestWindow = 0.05
	fewestSamples  = 8

	// Work is slow if it takes this many times the base latency.
	slowFactor = 2
)

// latencies sums up calls that succeeded.
type latencies struct{ count, sum, sumSq float64 }

// mean is the latency that Little's law holds for.
func (l latencies) mean() float64 { return l.sum / max(l.count, tiny) }

// weighted is the latency of the calls that fill the slots. Each call counts by
// the time that it took, so no number of fast calls hides the slow ones.
func (l latencies) weighted() float64 { return l.sumSq / max(l.sum, tiny) }

// deviation is the standard deviation.
func (l latencies) deviation() float64 { return math.Sqrt(l.mean() * max(l.weighted()-l.mean(), 0)) }

// noise is the standard error of the mean, as a share of it.
func (l latencies) noise() float64 {
	const widest = 20 // or one straggler would outweigh any number of samples
	return math.Sqrt(min(max(l.weighted()/max(l.mean(), tiny)-1, 0), widest) / max(l.count, 1))
}

func (l *latencies) add(latency float64) { *l = l.plus(latencies{1, latency, latency * latency}) }

func (l latencies) plus(m latencies) latencies {
	return latencies{l.count + m.count, l.sum + m.sum, l.sumSq + m.sumSq}
}

// times makes each call count for k calls.
func (l latencies) times(k float64) latencies { return latencies{k * l.count, k * l.sum, k * l.sumSq} }

// stretched makes each call take k times as long.
func (l latencies) stretched(k float64) latencies {
	return latencies{l.count, k * l.sum, k * k * l.sumSq}
}

// atMost scales the latencies down, if need be, to the given weighted one.
func (l latencies) atMost(weighted float64) latencies {
	return l.stretched(min(weighted/max(l.weighted(), tiny), 1))
}

const tiny = 1e-12

// A window sums up the work of a short span.
type window struct {
	start, end float64

	arrivals, turnedAway int
	peak                 int     // of the work in flight
	area                 float64 // work in flight, integrated over time
	idle                 float64 // time with none

	latencies
	prompt        float64 // calls that succeeded, and were not slow
	lost, lostSum float64 // calls that were late and then failed or were abandoned, and their time
}

func newWindow(now float64, inFlight int) window {
	return window{start: now, end: now, peak: inFlight}
}

// advance extends the window to now, with inFlight in flight meanwhile.
func (w *window) advance(now float64, inFlight int) {
	if now > w.end {
		w.area += float64(inFlight) * (now - w.end)
		if inFlight == 0 {
			w.idle += now - w.end
		}
		w.end = now
	}
	w.peak = max(w.peak, inFlight)
}

func (w *window) add(s Sample, base float64) {
	latency := max(s.Latency.Seconds(), 1e-9)
	slow := base > 0 && latency > slowFactor*base
	// Callers may give up before their calls look slow, if the base has some of a queue in it.
	gaveUp := base > 0 && latency > base && s.Result == Abandoned
	switch {
	case s.Result == Succeeded:
		w.latencies.add(latency)
		if !slow {
			w.prompt++
		}
	case (slow || gaveUp) && !s.stream(base):
		w.lost, w.lostSum = w.lost+1, w.lostSum+latency
	}
}

func (w *window) length() float64       { return max(w.end-w.start, tiny) }
func (w *window) throughput() float64   { return w.count / w.length() }
func (w *window) meanInFlight() float64 { return w.area / w.length() }

// pace is the throughput of the calls that fill the slots.
func (w *window) pace() float64 { return w.sum / max(w.weighted(), tiny) / w.length() }

// unexplained is the work in flight that neither successes nor timeouts account for:
// a growing backlog, and calls that are stuck, or will soon be cancelled or fail.
func (w *window) unexplained() float64 { return max(w.area-w.sum-w.lostSum, 0) / w.length() }

// allSlow reports whether hardly any of the work that ended escaped a queue.
func (w *window) allSlow() bool { return w.prompt < 0.1*(w.count+w.lost) }

// collapsed reports whether most time now goes to work that times out.
func (w *window) collapsed() bool { return w.lostSum > w.sum }

// spans reports whether the window has the length and the samples to say anything.
func (w *window) spans(length float64) bool {
	return w.count+w.lost >= fewestSamples && w.length() >= max(length, shortestWindow)
}

// A streak is a run of windows.
type streak struct {
	first   window
	windows int
}

func (s *streak) extend(w *window, holds bool) {
	if !holds {
		s.windows = 0
	} else if s.windows++; s.windows == 1 {
		s.first = *w
	}
}

func (s *streak) lasted(length float64, w *window) bool {
	return s.windows >= 3 && w.end-s.first.end >= length
}

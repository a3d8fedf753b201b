package capacity

// singleSlot handles the service that one slot keeps busy, such as a Go process
// on one core, whose sockets hold the next request ready. A second slot would
// only double its latency. One is offered now and then, in case capacity has
// grown, and withdrawn as soon as anything waits.
type singleSlot struct {
	suffices bool
	until    float64 // when the second slot is offered again
}

// holds learns from a window, and reports whether to keep to one slot.
func (s *singleSlot) holds(w *window) bool {
	// Only where latency is regular does one slow call show a wait.
	regular := w.peak == 1 && w.succeeded > 0 && w.spread() < 0.1
	alwaysOne := w.meanInFlight() > 0.93 && w.meanInFlight() < 1.3
	s.suffices = (s.suffices || regular) && alwaysOne
	return s.suffices && w.end < s.until
}

// withdraws reports whether a call that took so many times the base latency ends the offer.
func (s *singleSlot) withdraws(now, slowdown float64) bool {
	if !s.suffices || now < s.until || slowdown < 1.5 {
		return false
	}
	s.until = now + probeInterval
	return true
}

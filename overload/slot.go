package overload

import (
	"sync/atomic"
	"time"
)

// Slot is the right to run one piece of work. It may be copied: the first
// Release of any copy frees it, and the rest do nothing. The zero Slot, which
// comes with every error, holds nothing.
type Slot struct {
	ticket  *ticket
	serial  uint64
	tracked bool // granted under the lock, which then guards the ticket's booking
	yields  bool // see adaptive.arrived
}

// A ticket is reused from slot to slot, and belongs to the one whose serial
// it shows.
type ticket struct {
	serial  atomic.Uint64
	limiter *Limiter
	booking
}

// booking is what a limiter recorded when it granted a slot under its lock.
type booking struct {
	key    *keyState
	start  time.Duration
	stream bool
}

func (l *Limiter) newSlot() Slot {
	t := l.tickets.Get().(*ticket)
	return Slot{ticket: t, serial: t.serial.Load()}
}

// Release frees the slot. An adaptive limit learns from the outcome, and the
// queue learns how long work takes from all but [Ignored] work.
func (s Slot) Release(outcome Outcome) {
	t := s.ticket
	if t == nil || !t.serial.CompareAndSwap(s.serial, s.serial+1) {
		return
	}
	l := t.limiter
	if s.tracked {
		now := l.now()
		l.mu.Lock()
		l.finish(t.booking, outcome, now)
		l.mu.Unlock()
	} else if l.inFlight.Add(-1); l.queued.Load() > 0 {
		now := l.now()
		l.mu.Lock()
		l.dispatch(now)
		l.mu.Unlock()
	}
	l.tickets.Put(t)
}

// Stream marks the work as long-lived, such as a WebSocket or server-sent
// events. It keeps its slot, but its duration is no sample, and under an
// adaptive limit it counts only towards the ceiling.
func (s Slot) Stream() {
	if !s.tracked {
		return
	}
	t, l := s.ticket, s.ticket.limiter
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.serial.Load() == s.serial && !t.stream {
		t.stream = true
		l.streams++
		l.dispatch(now)
	}
}

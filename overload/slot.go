package overload

import (
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/overload/capacity"
)

// Slot is the right to run one piece of work. It may be copied: the first
// Release of any copy frees it, and the rest do nothing. The zero Slot, which
// comes with every error, holds nothing.
type Slot struct {
	ticket *ticket
	serial uint64
	tally  *atomic.Uint64 // what counted it, if not Limiter.inFlight
	timed  bool
}

// A ticket is reused from slot to slot, and belongs to the one whose serial it
// shows. Serials are even, and a stream's ticket shows one more.
type ticket struct {
	serial  atomic.Uint64
	limiter *Limiter

	id    keyID         // of a slot on a tally
	key   *keyState     // of a timed slot, as is
	start time.Duration // when it was granted
	class *capacity.Class

	overall, inKey *account // what it is charged to, if anything
	cost           int64
}

func (l *Limiter) newSlot() Slot {
	t := l.tickets.Get().(*ticket)
	return Slot{ticket: t, serial: t.serial.Load()}
}

// Release frees the slot. An adaptive limit learns from the outcome, and the
// queue learns how long work takes from all but [Ignored] work.
func (s Slot) Release(outcome Outcome) {
	t := s.ticket
	if t == nil {
		return
	}
	l := t.limiter
	switch {
	case !t.serial.CompareAndSwap(s.serial, s.serial+2):
		if !t.serial.CompareAndSwap(s.serial+1, s.serial+2) {
			return
		}
		l.finish(s, Ignored, true)
	case s.timed:
		l.finish(s, outcome, false)
	case s.tally != nil:
		if s.tally.Add(^uint64(0))&closed != 0 {
			l.finish(s, outcome, false)
		}
	default:
		if l.inFlight.add(-1); l.queued.Load() > 0 {
			now := l.now()
			l.mu.Lock()
			l.dispatch(now)
			l.mu.Unlock()
		}
	}
	l.tickets.Put(t)
}

// finish frees a slot that is on the limiter's books, and passes it on.
func (l *Limiter) finish(s Slot, outcome Outcome, stream bool) {
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()

	var key *keyState
	if s.timed {
		key = s.ticket.key
	} else if s.tally != nil {
		key = l.keys[s.ticket.id]
	}
	if stream {
		l.streams--
	} else if s.timed {
		l.learn(key, s.ticket.class, max(now-s.ticket.start, 0), outcome, now)
	}
	l.discharge(s.ticket, now)
	l.free(key, now)
}

// Stream marks the work as long-lived, such as a WebSocket or server-sent
// events. It keeps its slot, but its duration is no sample, and under an
// adaptive limit it counts only towards the ceiling.
func (s Slot) Stream() {
	if s.ticket == nil || s.tally != nil {
		return
	}
	l := s.ticket.limiter
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.ticket.serial.CompareAndSwap(s.serial, s.serial+1) {
		if l.streams++; s.timed {
			s.ticket.class.Leave(s.ticket.start)
		}
		l.dispatch(now)
	}
}

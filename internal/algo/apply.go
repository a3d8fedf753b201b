package algo

import "time"

// Entry is one key while a store holds it still. Ops on the same key share one Entry.
type Entry struct {
	State State
	// Seen is the clock at the key's last change. The key's time never falls
	// below it, so no span is credited twice.
	Seen int64
}

// Step pairs an op with its key.
type Step struct {
	*Op
	*Entry
}

// Apply decides the steps as one call and fills in their results.
func Apply(steps []Step, now int64) {
	passed, delay, extra := true, time.Duration(0), int64(MaxCount)
	for i, s := range steps {
		s.Result = Result{}
		s.catchUp(s.Limit, now)
		if s.Verb != Take {
			continue
		}
		s.weigh(now, wanted(steps[:i], s.Entry)+s.Cost)
		if !s.Advisory {
			passed, delay = passed && !s.Refused(), max(delay, s.Delay)
		}
		if s.Extra > 0 {
			extra = min(extra, s.Extra, (s.remaining(s.Limit, now)-wanted(steps[:i+1], s.Entry)+1)/2)
		}
	}
	if !passed || delay > 0 {
		extra = 0
	}
	for _, s := range steps {
		if passed && s.Verb == Take && s.Patience > 0 && !s.Advisory {
			s.Delay = delay
		}
		if !s.DryRun && (s.Always || passed && !s.Refused()) {
			s.commit(now, max(extra, 0))
		}
	}
	for _, s := range steps {
		s.Remaining, s.ResetAfter = s.remaining(s.Limit, now), s.resetAfter(s.Limit, now)
	}
}

// wanted returns what the weighed steps would take from a key.
func wanted(steps []Step, key *Entry) (cost int64) {
	for _, s := range steps {
		if s.Entry == key && s.Verb == Take && !s.Refused() {
			cost += s.Cost
		}
	}
	return cost
}

// Take is [Apply] for the commonest case: one impatient Take, of between 1 and the capacity.
func (e *Entry) Take(l *Limit, now, cost int64) (v Verdict) {
	e.catchUp(l, now)
	clock := e.clock(now)
	if turn := e.State.turn(l, clock, cost); turn > clock {
		v.RetryAfter = duration(turn - now)
	} else {
		e.State.charge(l, clock, clock, cost)
		e.Seen = clock
	}
	if !v.Refused() || l.mayRefuseWithRoom(cost) {
		v.Remaining = e.remaining(l, now)
	}
	v.ResetAfter = e.resetAfter(l, now)
	return v
}

// mayRefuseWithRoom reports whether anything can remain when cost is refused.
func (l *Limit) mayRefuseWithRoom(cost int64) bool { return cost > 1 || l.Algorithm == LeakyBucket }

// clock returns the key's own time.
func (e *Entry) clock(now int64) int64 { return max(now, e.Seen) }

func (e *Entry) remaining(l *Limit, now int64) int64 {
	return max(l.Capacity-e.State.Used(l, e.clock(now)), 0)
}

func (e *Entry) resetAfter(l *Limit, now int64) time.Duration {
	if rests := e.State.RestsAt(l); rests > e.clock(now) {
		return duration(rests - now)
	}
	return 0
}

// catchUp adapts the key to a clock that was set back and to a changed rate.
func (e *Entry) catchUp(l *Limit, now int64) {
	if e.Seen-now > l.per {
		// Waiting for the clock to come back would lock the key out.
		e.State.rebase(l, e.Seen, now)
		e.Seen = now
	}
	if b, ok := e.State.(*Bucket); ok && b.retune(l, e.clock(now)) {
		e.Seen = e.clock(now)
	}
}

// weigh sets a Take's RetryAfter or its Delay. The cost includes those of the call's earlier ops on the key.
func (s Step) weigh(now, cost int64) {
	l, clock := s.Limit, s.clock(now)
	if cost > l.Capacity || l.Count == 0 {
		s.RetryAfter = l.Per
		return
	}
	turn := s.State.turn(l, clock, cost)
	accepted := turn - int64(min(s.Patience, Horizon))
	if b, ok := s.State.(*Bucket); ok && l.Algorithm == LeakyBucket {
		accepted = max(accepted, b.hasRoom(l, cost)) // the queue's length is bounded too
	}
	if accepted > clock {
		s.RetryAfter = duration(accepted - now)
		return
	}
	if turn > clock {
		s.Delay = duration(turn - now)
	}
	if s.Patience > 0 {
		s.Delay = max(s.Delay, s.Earliest)
	}
}

func (s Step) commit(now, extra int64) {
	l, clock, cost := s.Limit, s.clock(now), s.Cost
	switch {
	case s.Verb == Reset:
		s.State.reset()
	case l.Count == 0:
		return
	case s.Verb == Cancel && s.Prior != nil && s.State.restore(l, clock, s.Receipt, cost, *s.Prior):
		s.Moved = cost
	case s.Verb == Refund || s.Verb == Cancel:
		if b, ok := s.State.(*Bucket); ok && s.Verb == Cancel && !b.isLatest(s.Receipt) {
			return
		}
		if !s.State.refund(l, clock, s.Receipt, cost) {
			return
		}
		s.Moved = cost
	default:
		if s.Verb != Take || s.Refused() {
			used := s.State.Used(l, clock)
			if s.Verb == Fill {
				cost -= used
			}
			cost = min(cost, l.MostUsed-used)
		} else if s.Extra > 0 {
			cost += extra
		}
		if cost <= 0 {
			return
		}
		if s.Delay > 0 {
			s.Prior = new(s.State.prior())
		}
		s.Receipt, s.Moved = s.State.charge(l, clock, max(clock, now+int64(s.Delay)), cost), cost
	}
	s.Seen = clock
}

package algo

// moment is an exact time or duration: Tick − Slack/count nanoseconds, with
// 0 ≤ Slack < count. Tick alone is the value rounded up.
type moment struct{ Tick, Slack int64 }

func (m moment) plus(d moment, count int64) moment {
	if slack := m.Slack + d.Slack; slack < count {
		return moment{m.Tick + d.Tick, slack}
	}
	return moment{m.Tick + d.Tick - 1, m.Slack + d.Slack - count}
}

func (m moment) minus(d moment, count int64) moment {
	if m.Slack >= d.Slack {
		return moment{m.Tick - d.Tick, m.Slack - d.Slack}
	}
	return moment{m.Tick - d.Tick + 1, m.Slack - d.Slack + count}
}

// refillTime returns how long the bucket takes to gain units.
func (l *Limit) refillTime(units int64) moment {
	tick, remainder := mulAddDiv(units, l.per, l.Count-1, l.Count)
	return moment{tick, l.Count - 1 - remainder}
}

// Bucket is the state of a token or leaky bucket, kept as the moment at which
// it will be full again (the generic cell rate algorithm).
type Bucket struct {
	Full moment
	// Count is the count per period that the bucket has refilled at since its
	// last charge. A changed limit takes over at the key's next call.
	Count int64
}

// Take is [Apply] for the commonest case, one impatient Take, by value so that
// a store can try it without a lock. The bucket's Count must be the limit's,
// and cost between 1 and the capacity.
func (b Bucket) Take(l *Limit, now, cost int64) (Bucket, Verdict) {
	var v Verdict
	if turn := b.turn(l, now, cost); turn > now {
		v.RetryAfter = duration(turn - now)
	} else {
		b.charge(l, now, now, cost)
	}
	if v.RetryAfter == 0 || cost > 1 || l.Algorithm == LeakyBucket {
		v.Remaining = max(l.Capacity-b.Used(l, now), 0)
	}
	v.ResetAfter = duration(b.Full.Tick - now)
	return b, v
}

// Used implements [State].
func (b *Bucket) Used(l *Limit, now int64) int64 {
	if b.Full.Tick <= now {
		return 0
	}
	return b.debt(now, l.per).Tick
}

// debt divides what the bucket lacks, in units × nanoseconds of the period, by divisor.
func (b *Bucket) debt(now, divisor int64) moment {
	quotient, remainder := mulAddDiv(b.Full.Tick-now-1, b.Count, b.Count-b.Full.Slack-1, divisor)
	return moment{quotient + 1, divisor - 1 - remainder}
}

// RestsAt implements [State].
func (b *Bucket) RestsAt(*Limit) int64 { return b.Full.Tick }

// A leaky bucket lets a request leave only when all before it have drained.
func (b *Bucket) turn(l *Limit, now, cost int64) int64 {
	if l.Algorithm == LeakyBucket && cost > 0 {
		return max(now, b.Full.Tick)
	}
	return max(now, b.hasRoom(l, cost))
}

// hasRoom returns when cost will fit in the burst.
func (b *Bucket) hasRoom(l *Limit, cost int64) int64 {
	rest := l.rest
	if cost != 1 {
		rest = l.refillTime(l.Capacity - cost)
	}
	return b.Full.minus(rest, l.Count).Tick
}

func (b *Bucket) charge(l *Limit, now, at, cost int64) Receipt {
	// A booked turn keeps its fraction of a nanosecond, or a full queue would drift.
	if b.Full.Tick < at || b.Full.Tick <= now {
		b.Full = moment{Tick: at}
	}
	refill := l.one
	if cost != 1 {
		refill = l.refillTime(cost)
	}
	b.Full, b.Count = b.Full.plus(refill, l.Count), l.Count
	return Receipt{b.Full.Tick, b.Full.Slack}
}

// What has been refilled since the charge is not refunded a second time.
func (b *Bucket) refund(l *Limit, now int64, r Receipt, amount int64) bool {
	outstanding := r.or(b.Full.Tick) - now
	if outstanding <= 0 || b.Full.Tick <= now {
		return false
	}
	refill := l.refillTime(amount)
	if refill.Tick > outstanding {
		refill = moment{Tick: outstanding}
	}
	b.Full = b.Full.minus(refill, l.Count)
	return true
}

// isLatest reports whether nothing is booked behind r. Giving back an earlier
// turn would let a newcomer act at the same time as those later ones.
func (b *Bucket) isLatest(r Receipt) bool { return b.Full == moment{r.At, r.Slack} }

// retune restates the bucket's debt at a changed rate, and reports whether it had to.
func (b *Bucket) retune(l *Limit, now int64) bool {
	if b.Count == l.Count || l.Count == 0 {
		return false
	}
	if b.Full.Tick <= now {
		b.reset()
		return false
	}
	refill := b.debt(now, l.Count)
	if refill.Tick > int64(Horizon) {
		refill = moment{Tick: int64(Horizon)}
	}
	b.Full, b.Count = moment{now + refill.Tick, refill.Slack}, l.Count
	return true
}

func (b *Bucket) rebase(_ *Limit, from, to int64) { b.Full.Tick -= from - to }

func (b *Bucket) reset() { *b = Bucket{} }

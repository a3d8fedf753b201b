package memory

import "github.com/tidegate/tidegate/internal/limit/algo"

// Now returns the time on the key table's clock.
func (kt *KeyTable) Now() int64 { return kt.clock.now() }

// update locks one key while change runs.
func (kt *KeyTable) update(hash uint64, now int64, change func(*algo.Entry)) {
	k := kt.hold(hash)
	defer heldKeys.Put(k)
	k.open(now)
	change(k.entry)
	k.unlock(now)
}

// Standing returns where a key stands, and adds no key.
func (kt *KeyTable) Standing(l *algo.Limit, hash uint64, now int64) (v algo.Verdict) {
	s := kt.home(hash)
	word := algo.Rested
	if i, found := s.find(hash); found {
		word = s.slot(i).load()
	}
	if isPacked(word) {
		v.Remaining, v.ResetAfter = s.packing.Standing(l, word, now)
	} else {
		kt.update(hash, now, func(e *algo.Entry) { v.Remaining, v.ResetAfter = e.Standing(l, now) })
	}
	return v
}

// Restate is [algo.Entry.Restate], for a key table that mirrors a shared store.
func (kt *KeyTable) Restate(l *algo.Limit, hash uint64, now int64, v algo.Verdict, mayFree bool) {
	if !mayFree && v.Remaining > kt.Standing(l, hash, now).Remaining {
		return // most answers about a busy key are out of date, and so need not lock it
	}
	kt.update(hash, now, func(e *algo.Entry) { e.Restate(l, now, v, mayFree) })
	kt.sweepIfDue(now)
}

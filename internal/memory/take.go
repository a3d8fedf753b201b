package memory

import "github.com/tidegate/tidegate/internal/algo"

// Take decides one impatient [algo.Take] of at least one unit, and at most the
// limit's capacity. It is a short cut for a [Group] of that op.
func (g *Ledger) Take(l *algo.Limit, key string, cost int64) algo.Verdict {
	hash := g.hash(key)
	s, i, found := g.home(hash).Load(), 0, false
	if s != nil {
		i, found = s.probe(hash)
	}
	if !found {
		s, i = g.findOrAdd(hash)
	}
	slot := s.slots.at(i)
	for tries := 0; ; tries++ {
		word := slot.load()
		switch {
		case word == locked:
			backOff(tries)
			continue
		case word == moved:
			s.awaitRebuild()
			return g.Take(l, key, cost)
		case !isPacked(word) || l.Count != g.packing.count:
			return g.takeLocked(l, hash, s, i, cost)
		}
		// Read after the word, the clock is never behind the call that wrote it.
		now := g.clock.now()
		bucket, verdict := g.packing.unpack(word).Take(l, now, cost)
		if !verdict.Refused() {
			next, fits := g.packing.pack(bucket)
			if !fits {
				return g.takeLocked(l, hash, s, i, cost)
			}
			if !slot.swap(word, next) {
				backOff(tries)
				continue
			}
		}
		g.sweepIfDue(now)
		return verdict
	}
}

func (g *Ledger) takeLocked(l *algo.Limit, hash uint64, s *shard, i int, cost int64) algo.Verdict {
	word := s.slots.at(i).seize(locked)
	for ; word == moved; word = s.slots.at(i).seize(locked) {
		s.awaitRebuild()
		s, i = g.findOrAdd(hash)
	}
	entry := algo.Entry{State: s.column().at(i)}
	if isPacked(word) {
		*entry.State.(*algo.Bucket) = g.packing.unpack(word)
	} else {
		entry.Seen = seenIn(word)
	}
	now := g.clock.now()
	verdict := entry.Take(l, now, cost)
	s.slots.at(i).store(g.packing.wordFor(&entry, now))
	g.sweepIfDue(now)
	return verdict
}

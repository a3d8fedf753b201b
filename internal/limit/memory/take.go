package memory

import (
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/spin"
)

// Take decides one impatient [algo.Take] of at least one unit, and at most the
// limit's capacity. It is a short cut for a [Group] of that op.
func (kt *KeyTable) Take(l *algo.Limit, key string, cost int64) algo.Verdict {
	hash := kt.Hash(key)
	s := kt.home(hash)
	i, found := s.find(hash)
	if !found {
		s, i = kt.findOrAdd(hash)
	}
	s.warmEntry(i)
	for slot, tries := s.slot(i), 0; ; tries++ {
		switch word := slot.load(); {
		case isPacked(word):
			// Read after the word, the clock is never behind the call that wrote it.
			// The two branches here each save the commonest case a call.
			var now int64
			if kt.clock == nil {
				now = monotonic()
			} else {
				now = kt.clock.now()
			}
			var next algo.Word
			var verdict algo.Verdict
			if l.IsBucket {
				next, verdict = s.packing.TakeBucket(l, word, now, cost)
			} else {
				next, verdict = s.packing.Take(l, word, now, cost)
			}
			if next == algo.Spills {
				if !slot.swap(word, locked) {
					break
				}
				verdict = (&heldKey{table: kt, hash: hash, shard: s, index: i, word: word}).take(l, now, cost)
			} else if next == word {
				slot.markRefused()
			} else if slot.swap(word, next) {
				kt.changed(hash)
			} else {
				break
			}
			kt.sweepIfDue(now)
			return verdict
		case word == moved:
			s.awaitRebuild()
			return kt.Take(l, key, cost)
		case word == spilled:
			// Neither the entry nor its State is ever replaced. Read before the lock,
			// they are fetched from memory while the slot is.
			if entry := s.entry(i); entry.State != nil && slot.swap(spilled, locked) {
				now, seen := kt.clock.now(), entry.Seen
				verdict := entry.Take(l, now, cost)
				if !verdict.Refused() || entry.Seen > seen { // a refusal can restate a bucket at a new rate
					kt.changed(hash)
				}
				slot.store(spilled)
				if verdict.Refused() {
					slot.markRefused()
				}
				kt.sweepIfDue(now)
				return verdict
			}
		}
		spin.BackOff(tries)
	}
}

// take is [KeyTable.Take] for a locked key whose next state may need an entry. It unlocks the key.
func (k *heldKey) take(l *algo.Limit, now, cost int64) algo.Verdict {
	k.open(now)
	verdict := k.entry.Take(l, now, cost)
	if verdict.Refused() {
		k.shard.slot(k.index).markRefused()
	}
	k.unlock(now)
	return verdict
}

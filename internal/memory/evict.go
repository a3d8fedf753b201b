package memory

import (
	"cmp"
	"slices"
)

// sampleSize is how many keys an eviction judges the rest by.
const sampleSize = 128

// over is positive if k is more worth keeping than b. It ranks by usage before time, since in a
// window a client being refused rests no later than one seen once. The last tie is broken by bits
// that do not pick the slot, or the survivors would clump.
func (k resident) over(b resident) int64 {
	return cmp.Or(k.used-b.used, k.restsAt-b.restsAt, int64(uint32(k.hash>>16))-int64(uint32(b.hash>>16)))
}

func (g *Ledger) isCrowded(keys []resident) bool { return len(keys) > g.shardKeys/8*7 }

// evict drops the rested keys and, if that is not enough, about the least used quarter of the rest.
func (g *Ledger) evict(s *shard, keys []resident, now int64) []resident {
	for i := range keys {
		if k := &keys[i]; k.word == spilled {
			e := k.entry(s)
			k.used = e.State.Used(g.limit, max(now, e.Seen))
		} else {
			k.used = s.packing.Used(k.word, now)
		}
	}
	keys = slices.DeleteFunc(keys, func(k resident) bool { return k.used == 0 })
	live := len(keys)
	for g.isCrowded(keys) {
		var sample [sampleSize]resident
		for i := range sample {
			sample[i] = keys[i*len(keys)/sampleSize]
		}
		slices.SortFunc(sample[:], func(a, b resident) int { return cmp.Compare(a.over(b), 0) })
		bar := sample[sampleSize/4]
		keys = slices.DeleteFunc(keys, func(k resident) bool { return k.over(bar) <= 0 })
	}
	g.evictions.Add(int64(live - len(keys)))
	return keys
}

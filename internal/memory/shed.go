package memory

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// grace is how long a rested key keeps its slot while there is room, so
	// that a client well under its limit is not added anew on every call.
	grace = int64(10 * time.Second)
	// sweepEvery is how often each shard is looked at, as long as calls come.
	sweepEvery = int64(time.Minute)
	// A sweep judges a shard by a glance at this many keys, and an eviction by a sample.
	glanceSize, sampleSize = 8, 128
)

// standing is how much would be lost by dropping a key.
type standing struct {
	used, restsAt int64
	slot          slot
	index         int
}

// compare ranks by usage before time, since in a window a client being refused
// rests no later than one seen once. The last tie is broken by bits that do
// not pick the slot, or the survivors would clump.
func (k standing) compare(b standing) int {
	if k.used != b.used {
		return cmp.Compare(k.used, b.used)
	}
	return cmp.Or(cmp.Compare(k.restsAt, b.restsAt), cmp.Compare(uint32(k.slot.hash>>16), uint32(b.slot.hash>>16)))
}

// standing describes the key at index, whose word the caller has seized.
func (g *Ledger) standing(s *shard, index int, word uint64, now int64) standing {
	key := standing{slot: slot{s.slots.at(index).hash, word}, index: index}
	if isPacked(word) {
		bucket := g.packing.unpack(word)
		key.used, key.restsAt = bucket.Used(g.limit, now), bucket.RestsAt(g.limit)
	} else {
		state, seen := s.column().at(index), seenIn(word)
		key.used, key.restsAt = state.Used(g.limit, max(now, seen)), max(state.RestsAt(g.limit), seen)
	}
	return key
}

func (k standing) isStale(now int64) bool { return k.restsAt+grace < now }

var standings = sync.Pool{New: func() any { return new([]standing) }}

// rebuild returns a shard with the keys of old that are worth keeping, and room for more.
// The caller holds old.mu.
func (g *Ledger) rebuild(old *shard, now int64) *shard {
	buffer := standings.Get().(*[]standing)
	defer standings.Put(buffer)
	keys := slices.Grow((*buffer)[:0], int(old.keys.Load()))
	*buffer = keys
	for i := range old.slots.size {
		if old.slots.at(i).hash != 0 {
			if key := g.standing(old, i, old.slots.at(i).seize(moved), now); !key.isStale(now) {
				keys = append(keys, key)
			}
		}
	}
	if g.isCrowded(keys) && int(old.room) == g.shardKeys {
		keys = g.evict(keys)
	}
	s := g.newShard(len(keys))
	for _, key := range keys {
		i, _ := s.probe(key.slot.hash)
		if *s.slots.at(i) = key.slot; !isPacked(key.slot.word) {
			s.column().set(i, old.column().at(key.index))
		}
	}
	s.keys.Store(int32(len(keys)))
	return s
}

func (g *Ledger) isCrowded(keys []standing) bool { return len(keys) > g.shardKeys/8*7 }

// evict drops the rested keys and, if that is not enough, about the least used quarter of the rest.
func (g *Ledger) evict(keys []standing) []standing {
	keys = slices.DeleteFunc(keys, func(k standing) bool { return k.used == 0 })
	live := len(keys)
	for g.isCrowded(keys) {
		var sample [sampleSize]standing
		for i := range sample {
			sample[i] = keys[i*len(keys)/sampleSize]
		}
		slices.SortFunc(sample[:], standing.compare)
		keys = slices.DeleteFunc(keys, func(k standing) bool { return k.compare(sample[sampleSize/4]) <= 0 })
	}
	g.evictions.Add(int64(live - len(keys)))
	return keys
}

// sweepIfDue lets the ledger shrink after a busy spell. Callers do the work, a shard at a time.
func (g *Ledger) sweepIfDue(now int64) {
	if now >= g.nextSweep.Load() {
		g.sweep(now)
	}
}

func (g *Ledger) sweep(now int64) {
	due := g.nextSweep.Load()
	if now < due || !g.nextSweep.CompareAndSwap(due, max(due, now-sweepEvery)+sweepEvery>>g.shardBits) {
		return
	}
	home := &g.shards[g.swept.Add(1)%uint32(len(g.shards))]
	if s := home.Load(); s != nil && s.mu.TryLock() {
		defer s.mu.Unlock()
		g.shrink(home, s, now)
	}
}

// shrink rebuilds s if three quarters of its keys seem stale. The caller holds s.mu.
func (g *Ledger) shrink(home *atomic.Pointer[shard], s *shard, now int64) {
	if home.Load() != s {
		return
	}
	sampled, stale := 0, 0
	for i := 0; i < s.slots.size && sampled < glanceSize; i++ {
		if slot := s.slots.at(i); slot.hash != 0 {
			word := slot.seize(locked)
			if sampled++; g.standing(s, i, word, now).isStale(now) {
				stale++
			}
			slot.store(word)
		}
	}
	if stale > 0 && 4*stale >= 3*sampled {
		home.Store(g.rebuild(s, now))
	}
}

package memory

import (
	"sync"
	"sync/atomic"
)

const minSlots = 8

// shard is an open-addressed table that readers search without a lock. Keys
// are only ever added to it; it grows and sheds keys by being replaced.
type shard struct {
	slots  slotArray
	states atomic.Pointer[column] // nil until a key needs it
	room   int32

	mu   sync.Mutex // for adding keys and rebuilding; never taken while a slot is locked
	keys atomic.Int32
}

// newShard returns a shard that keys will fill to half at most, or to the ledger's cap.
func (g *Ledger) newShard(keys int) *shard {
	size := minSlots
	for size < 2*keys && size/4*3 < g.shardKeys {
		size *= 2
	}
	slots, states := newSlots(g.limit, size)
	s := &shard{slots: slots, room: int32(min(size/4*3, g.shardKeys))}
	if states != nil {
		s.states.Store(&states)
	}
	return s
}

// probe returns the index of hash, or of the empty slot where it belongs.
// Stepping by exclusive-or tries all of one cache line before the next.
func (s *shard) probe(hash uint64) (index int, found bool) {
	for step := 0; ; step++ {
		index = (int(hash) ^ step) & (s.slots.size - 1)
		if held := atomic.LoadUint64(&s.slots.at(index).hash); held == hash || held == 0 {
			return index, held != 0
		}
	}
}

func (g *Ledger) home(hash uint64) *atomic.Pointer[shard] {
	return &g.shards[int(hash>>48)&(len(g.shards)-1)]
}

// findOrAdd returns where hash is. The caller must hold no slot.
func (g *Ledger) findOrAdd(hash uint64) (*shard, int) {
	for home := g.home(hash); ; {
		s := home.Load()
		if s == nil {
			home.CompareAndSwap(nil, g.newShard(0))
			continue
		}
		if i, found := s.probe(hash); found {
			return s, i
		}
		g.add(home, s, hash)
	}
}

// add puts hash in s, or makes room for another try.
func (g *Ledger) add(home *atomic.Pointer[shard], s *shard, hash uint64) {
	now := g.clock.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	i, found := s.probe(hash)
	switch {
	case found || home.Load() != s:
	case s.keys.Load() == s.room:
		home.Store(g.rebuild(s, now))
	default:
		s.slots.at(i).word = g.newWord(now)
		atomic.StoreUint64(&s.slots.at(i).hash, hash)
		s.keys.Add(1)
	}
}

// newWord returns the word of a key first seen now.
func (g *Ledger) newWord(now int64) uint64 {
	if word, fits := g.packing.pack(g.packing.rested(now)); fits && g.packing.count != 0 {
		return word
	}
	return wordSeen(now)
}

// awaitRebuild returns once a shard with a moved slot has been replaced.
func (s *shard) awaitRebuild() {
	s.mu.Lock()
	defer s.mu.Unlock()
}

// column returns the shard's states, making those of buckets on first use.
func (s *shard) column() column {
	if s.states.Load() == nil {
		states := column(make(buckets, s.slots.size))
		s.states.CompareAndSwap(nil, &states)
	}
	return *s.states.Load()
}

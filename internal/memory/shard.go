package memory

import (
	"sync"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/algo"
)

const minSlots = 8

// shard is an open-addressed table that readers search without a lock. Keys
// are only ever added to it; it grows and sheds keys by being replaced.
type shard struct {
	slots  []slot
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
	return &shard{slots: make([]slot, size), room: int32(min(size/4*3, g.shardKeys))}
}

// probe returns the index of hash, or of the empty slot where it belongs.
func (s *shard) probe(hash uint64) (index int, found bool) {
	for i, mask := hash, uint64(len(s.slots)-1); ; i++ {
		if held := atomic.LoadUint64(&s.slots[i&mask].hash); held == hash || held == 0 {
			return int(i & mask), held == hash
		}
	}
}

func (g *Ledger) home(hash uint64) *atomic.Pointer[shard] { return &g.shards[hash>>(64-g.shardBits)] }

// find returns the slot of hash, or nil.
func (g *Ledger) find(hash uint64) (*shard, *slot) {
	if s := g.home(hash).Load(); s != nil {
		if i, found := s.probe(hash); found {
			return s, &s.slots[i]
		}
	}
	return nil, nil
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
		s.slots[i].word = g.newWord(now)
		atomic.StoreUint64(&s.slots[i].hash, hash)
		s.keys.Add(1)
	}
}

// newWord returns the word of a key first seen now.
func (g *Ledger) newWord(now int64) uint64 {
	var rested algo.Bucket
	rested.Full.Tick = now
	if word, fits := g.packing.pack(rested); fits && g.packing.count != 0 {
		return word
	}
	return wordSeen(now)
}

// awaitRebuild returns once a shard with a moved slot has been replaced.
func (s *shard) awaitRebuild() {
	s.mu.Lock()
	defer s.mu.Unlock()
}

// column returns the shard's states, making them on first use.
func (s *shard) column(l *algo.Limit) column {
	if s.states.Load() == nil {
		states := newColumn(l, len(s.slots))
		s.states.CompareAndSwap(nil, &states)
	}
	return *s.states.Load()
}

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
	slots   []slot // a power of two
	packing *algo.Packing
	entries atomic.Pointer[[]*algo.Entry] // by slot; nil until a key spills
	room    int32

	mu   sync.Mutex // for adding keys and rebuilding; never taken while a slot is locked
	keys atomic.Int32
}

// newShard returns a shard that keys will fill to half at most, or to the ledger's cap.
func (g *Ledger) newShard(keys int) *shard {
	size := minSlots
	for size < 2*keys && size/4*3 < g.shardKeys {
		size *= 2
	}
	s := &shard{slots: make([]slot, size), packing: g.packing.Load(), room: int32(min(size/4*3, g.shardKeys))}
	clear(s.slots) // Read first, as probing does, each new page would fault twice.
	return s
}

func (s *shard) size() uint { return uint(len(s.slots)) }

func (s *shard) slot(i uint) *slot { return &s.slots[i] }

// find returns the index of hash, or of the empty slot where it belongs.
// Stepping by exclusive-or tries all of one cache line before the next.
func (s *shard) find(hash uint64) (index uint, found bool) {
	for step := uint(0); ; step++ {
		index = (uint(hash) ^ step) & uint(len(s.slots)-1)
		if held := atomic.LoadUint64(&s.slots[index].hash); held == hash || held == 0 {
			return index, held != 0
		}
	}
}

func (g *Ledger) home(hash uint64) *atomic.Pointer[shard] {
	return &g.shards[int(hash>>48)&(len(g.shards)-1)]
}

// findOrAdd returns where hash is. The caller must hold no slot.
func (g *Ledger) findOrAdd(hash uint64) (*shard, uint) {
	if s := g.home(hash).Load(); s != nil {
		if i, found := s.find(hash); found {
			return s, i
		}
	}
	return g.add(hash)
}

func (g *Ledger) add(hash uint64) (*shard, uint) {
	for home := g.home(hash); ; {
		if s := home.Load(); s == nil {
			home.CompareAndSwap(nil, g.newShard(0))
		} else if i, added := g.tryAdd(home, s, hash); added {
			return s, i
		}
	}
}

// tryAdd puts hash in s, or makes room for another try.
func (g *Ledger) tryAdd(home *atomic.Pointer[shard], s *shard, hash uint64) (index uint, added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, _ := s.find(hash)
	switch {
	case home.Load() != s:
		return 0, false
	case s.slot(i).hash == hash:
	case s.keys.Load() == s.room:
		home.Store(g.rebuild(s, g.clock.now()))
		return 0, false
	default:
		atomic.StoreUint64(&s.slot(i).hash, hash)
		s.keys.Add(1)
	}
	return i, true
}

// awaitRebuild returns once a shard with a moved slot has been replaced.
func (s *shard) awaitRebuild() {
	s.mu.Lock()
	defer s.mu.Unlock()
}

// entry returns the state of a spilled key, whose slot the caller has seized.
func (s *shard) entry(i uint) *algo.Entry { return (*s.entries.Load())[i] }

// keep returns the word for a key whose slot the caller has seized. If that is spilled, s now owns e.
func (g *Ledger) keep(s *shard, i uint, e *algo.Entry, now int64) algo.Word {
	if !g.mayGoBack {
		if word := s.packing.Pack(e, now); word != spilled {
			return word
		}
	}
	if s.entries.Load() == nil {
		s.entries.CompareAndSwap(nil, new(make([]*algo.Entry, s.size())))
	}
	(*s.entries.Load())[i] = e
	return spilled
}

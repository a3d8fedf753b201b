// Package memory keeps limits' state in process, in bounded tables that need
// no goroutine and nothing closed.
//
// A key is a seeded 63-bit hash beside one word. Its whole state usually packs
// into that word, so admitting is one compare-and-swap and refusing only
// reads. Any other state spills into an entry, and the word is its lock.
package memory

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/limit/algo"
)

// Bounds on the keys of one key table.
const (
	DefaultKeys = 3_000_000
	MinKeys     = 1000 // so that one eviction makes room for the largest group
)

// keysPerShard bounds the pause of rebuilding a shard.
const keysPerShard = 12_288

// KeyTable holds the keys of limits that have one name and one shape.
type KeyTable struct {
	// Every call reads these.
	directory atomic.Pointer[directory]
	kept      *Kept // nil unless a keeper saves the key table
	clock     Clock
	nextSweep atomic.Int64
	// The directory of a key table that has never split lies here. Among many small key tables, that saves two cache misses.
	first     directory
	only      [1]atomic.Pointer[shard]
	mayGoBack bool // the clock may, so nothing is packed

	order      uint64      // groups lock key tables in this order
	limit      *algo.Limit // for its shape only; each op brings its own count
	maxShards  uint16
	shardKeys  int
	packing    atomic.Pointer[algo.Packing] // for new shards
	publishing sync.Mutex
	swept      atomic.Uint32
	evictions  atomic.Int64
	evicted    atomic.Pointer[func()]
}

var tables atomic.Uint64

// NewKeyTable returns an empty key table for at most maxKeys keys, which must be MinKeys or more.
func NewKeyTable(limit *algo.Limit, maxKeys int, clock Clock) *KeyTable {
	shardBits := min(bits.Len(uint((maxKeys-1)/keysPerShard)), 15)
	kt := &KeyTable{
		maxShards: 1 << shardBits,
		clock:     clock,
		order:     tables.Add(1),
		limit:     limit,
		shardKeys: maxKeys >> shardBits,
	}
	if limit.Zone != nil && clock == nil {
		process.followWall()
	}
	kt.packing.Store(algo.NewPacking(limit, clock.now()))
	kt.first = kt.only[:]
	kt.directory.Store(&kt.first)
	kt.publish(kt.newShard(span{0, 1}, 0))
	return kt
}

// Keys returns how many keys are held, some of which may be rested.
func (kt *KeyTable) Keys() (keys int) {
	for s := range kt.shards() {
		keys += int(s.keys.Load())
	}
	return keys
}

// Evictions returns how many keys were evicted while they still had usage.
func (kt *KeyTable) Evictions() int64 { return kt.evictions.Load() }

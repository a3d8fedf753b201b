package memory

import "github.com/tidegate/tidegate/internal/algo"

// heldKey is a key on its way through locate, lock and unlock.
type heldKey struct {
	ledger *Ledger
	hash   uint64
	// scratch is where a packed bucket is opened. Without it, that is in the column.
	scratch *algo.Bucket

	shard *shard
	index int
	word  uint64
	entry algo.Entry
}

func (k *heldKey) locate() { k.shard, k.index = k.ledger.findOrAdd(k.hash) }

func (k *heldKey) slot() *slot { return &k.shard.slots[k.index] }

func (k *heldKey) stored() algo.State { return k.shard.column(k.ledger.limit).at(k.index) }

// lock holds the key and opens its entry. It fails if the shard is being rebuilt.
func (k *heldKey) lock() bool {
	if k.word = k.slot().seize(locked); k.word == moved {
		return false
	}
	if !isPacked(k.word) {
		k.entry = algo.Entry{State: k.stored(), Seen: int64(k.word - firstSeen)}
		return true
	}
	bucket := k.scratch
	if bucket == nil {
		bucket = k.stored().(*algo.Bucket)
	}
	*bucket = k.ledger.packing.unpack(k.word)
	k.entry = algo.Entry{State: bucket}
	return true
}

// release unlocks a key that was not changed.
func (k *heldKey) release() { k.slot().store(k.word) }

// unlock writes the entry back, packed if it can be.
func (k *heldKey) unlock(now int64) {
	word := wordSeen(k.entry.Seen)
	if b, ok := k.entry.State.(*algo.Bucket); ok {
		packing := &k.ledger.packing
		if b.Full.Tick <= now && packing.count != 0 {
			*b = algo.Bucket{Count: packing.count}
			b.Full.Tick = now
		}
		if packedWord, fits := packing.pack(*b); fits && b.Count == packing.count && b.Count != 0 {
			word = packedWord
		} else if b == k.scratch {
			*k.stored().(*algo.Bucket) = *b
		}
	}
	k.slot().store(word)
}

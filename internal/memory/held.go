package memory

import "github.com/tidegate/tidegate/internal/algo"

// heldKey is a key on its way through locate, lock and unlock.
type heldKey struct {
	ledger *Ledger
	hash   uint64

	shard   *shard
	index   int
	word    uint64
	entry   algo.Entry
	scratch algo.Bucket // where a packed word is opened
}

func (k *heldKey) locate() { k.shard, k.index = k.ledger.findOrAdd(k.hash) }

func (k *heldKey) slot() *slot { return k.shard.slots.at(k.index) }

// lock holds the key and opens its entry. It fails if the shard is being rebuilt.
func (k *heldKey) lock() bool {
	switch k.word = k.slot().seize(locked); {
	case k.word == moved:
		return false
	case isPacked(k.word):
		k.scratch = k.ledger.packing.unpack(k.word)
		k.entry = algo.Entry{State: &k.scratch}
	default:
		k.entry = algo.Entry{State: k.shard.column().at(k.index), Seen: seenIn(k.word)}
	}
	return true
}

// release unlocks a key that was not changed.
func (k *heldKey) release() { k.slot().store(k.word) }

// unlock writes the entry back.
func (k *heldKey) unlock(now int64) {
	word := k.ledger.packing.wordFor(&k.entry, now)
	if isPacked(k.word) && !isPacked(word) {
		k.shard.column().set(k.index, &k.scratch)
	}
	k.slot().store(word)
}

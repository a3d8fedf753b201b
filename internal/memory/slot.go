package memory

import (
	"runtime"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/algo"
)

// slot is a key. Its hash is written once.
type slot struct{ hash, word uint64 }

// A slot's word is the key's whole state, or one of these.
const (
	spilled = algo.Spills + iota // the state is an entry beside the slot
	locked                       // held by a caller, who will write the next word
	moved                        // gone to a rebuilt shard, or dropped
)

func isPacked(word algo.Word) bool { return word-spilled > moved-spilled }

func (s *slot) load() algo.Word      { return algo.Word(atomic.LoadUint64(&s.word)) }
func (s *slot) store(word algo.Word) { atomic.StoreUint64(&s.word, uint64(word)) }

func (s *slot) swap(old, next algo.Word) bool {
	return atomic.CompareAndSwapUint64(&s.word, uint64(old), uint64(next))
}

// seize replaces the word with mark and returns it, or returns moved.
func (s *slot) seize(mark algo.Word) algo.Word {
	for tries := 0; ; tries++ {
		word := s.load()
		if word == moved || word != locked && s.swap(word, mark) {
			return word
		}
		backOff(tries)
	}
}

// backOff leaves a contended slot alone for a few microseconds. Its cache line
// then stays with one core for many calls, instead of moving on every call.
func backOff(tries int) {
	if tries > 4 {
		runtime.Gosched() // the holder may have been preempted
		return
	}
	var idle atomic.Int32
	for range 600 {
		idle.Add(1)
	}
}

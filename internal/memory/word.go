package memory

import (
	"math/bits"
	"runtime"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/algo"
)

// slot is a key. Its hash is written once, after its word.
type slot struct{ hash, word uint64 }

// A slot's word is one of these.
const (
	locked    = 0       // held by a caller, who will write the next word
	moved     = 1       // gone to a rebuilt shard, or dropped
	firstSeen = 2       // and above: the state is in the column, and this is its Seen
	packed    = 1 << 63 // and above: the word is the whole state
)

func isPacked(word uint64) bool  { return word >= packed }
func seenIn(word uint64) int64   { return int64(word - firstSeen) }
func wordSeen(seen int64) uint64 { return firstSeen + uint64(seen) }

func (s *slot) load() uint64               { return atomic.LoadUint64(&s.word) }
func (s *slot) store(word uint64)          { atomic.StoreUint64(&s.word, word) }
func (s *slot) swap(old, next uint64) bool { return atomic.CompareAndSwapUint64(&s.word, old, next) }

// seize replaces the word with mark and returns it, or returns moved.
func (s *slot) seize(mark uint64) uint64 {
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

// packing writes buckets of one rate as a word: nanoseconds since an epoch,
// then the fraction of a nanosecond. A bucket that does not fit goes to the
// column, so packing changes speed and size but never an answer.
type packing struct {
	count int64 // 0 if nothing is packed
	epoch int64
	grain int64 // every fraction at this rate is a multiple of it
	shift uint8 // bits of fraction
}

func newPacking(l *algo.Limit, epoch int64) packing {
	grain := l.Count
	for rest := int64(l.Per); rest != 0; {
		grain, rest = rest, grain%rest
	}
	return packing{count: l.Count, epoch: epoch, grain: grain, shift: uint8(bits.Len64(uint64(l.Count/grain - 1)))}
}

func (p *packing) pack(b algo.Bucket) (word uint64, fits bool) {
	ticks := uint64(b.Full.Tick - p.epoch)
	word = packed | ticks<<(p.shift&63)
	if b.Full.Slack != 0 {
		if b.Full.Slack%p.grain != 0 {
			return 0, false
		}
		word |= uint64(b.Full.Slack / p.grain)
	}
	return word, ticks < packed>>(p.shift&63)
}

func (p *packing) unpack(word uint64) (b algo.Bucket) {
	b.Full.Tick = p.epoch + int64((word-packed)>>(p.shift&63))
	b.Full.Slack = int64(word&(1<<(p.shift&63)-1)) * p.grain
	b.Count = p.count
	return b
}

// wordFor returns the word for an entry: packed if it can be, and otherwise its Seen.
func (p *packing) wordFor(e *algo.Entry, now int64) uint64 {
	if p.count != 0 {
		b := *e.State.(*algo.Bucket)
		if b.Full.Tick <= now {
			b = p.rested(now)
		}
		if word, fits := p.pack(b); fits && b.Count == p.count {
			return word
		}
	}
	return wordSeen(e.Seen)
}

// rested returns a full bucket that remembers when it was last seen.
func (p *packing) rested(now int64) (b algo.Bucket) {
	b.Full.Tick, b.Count = now, p.count
	return b
}

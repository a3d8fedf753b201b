package leasing

import (
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/algo"
)

// block is quota that the centre has charged and this node may spend.
type block struct {
	size    int64
	expires time.Duration
	// forgotten is when the centre stops counting the block, and a refund is no use.
	forgotten time.Duration
	receipt   algo.Receipt
	holding   algo.Receipt // of its charge to the holding limit
	tallied   int64        // of what was spent, the part already counted as demand

	// Spending writes only left, which has a cache line to itself.
	_    [64]byte
	left atomic.Int64
	_    [56]byte
}

// closed is left once a block has been given up.
const closed = -1

func (b *block) available(now time.Duration) int64 {
	if now >= b.expires {
		return 0
	}
	return max(b.left.Load(), 0)
}

// take removes up to want units. low reports that this took the block down to
// its last third, which is the time to ask for the next.
func (b *block) take(want int64, now time.Duration) (got int64, low bool) {
	for {
		left := b.available(now)
		if got = min(want, left); got == 0 {
			return 0, false
		}
		if b.left.CompareAndSwap(left, left-got) {
			mark := b.size / 3
			return got, mark > 0 && left > mark && left-got <= mark
		}
	}
}

// putBack undoes a take. A block never grows past its size, which is all that
// the holding limit knows of.
func (b *block) putBack(units int64) bool {
	for {
		left := b.left.Load()
		if left == closed || left+units > b.size {
			return false
		}
		if b.left.CompareAndSwap(left, left+units) {
			return true
		}
	}
}

// close ends the block and returns what was unspent, to the first caller only.
func (b *block) close() int64 { return max(b.left.Swap(closed), 0) }

// blocks are a key's blocks, oldest first. There are seldom more than two.
type blocks []*block

func (bs blocks) available(now time.Duration) (units int64) {
	for _, b := range bs {
		units += b.available(now)
	}
	return units
}

// spend takes cost from the oldest blocks, all or none, and returns the first
// that gave any. low reports that the newest has just run low.
func (bs blocks) spend(cost int64, now time.Duration) (from *block, low bool) {
	for i, b := range bs {
		got, ranLow := b.take(cost, now)
		if got == cost {
			return b, ranLow && i == len(bs)-1
		}
		if got == 0 {
			continue
		}
		if from, low = bs[i+1:].spend(cost-got, now); from != nil {
			return b, low
		}
		b.putBack(got)
		break
	}
	return nil, false
}

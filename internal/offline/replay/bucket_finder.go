package replay

import (
	"math/bits"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
)

// bucketFinder searches, since a bucket with a higher count also refills faster. The burst keeps
// its proportion to the count.
type bucketFinder struct {
	count, burst int64
	per          time.Duration
	wait         time.Duration // the longest in a leaky bucket
	reorders     bool          // so any request may be the last to leave
	oversized    sync.Map      // of *algo.Limit, by count
}

// A wait depends on what is ahead of each request, which a sum would lose.
func (f *bucketFinder) canSum() bool { return f.wait == 0 }

func (f *bucketFinder) needOfOne(cost int64) int64 { return f.holding(cost) }

// lowestFirstPasses is how many passes try the least count still possible, before the search turns to halving.
const lowestFirstPasses = 5

// The peak only falls as the count rises, so the need lies between the count tried and the count
// that holds its peak. It is also no less than the steepest climb takes, and most often just that.
func (f *bucketFinder) need(d demands) int64 {
	least, most := f.holding(d.largest), int64(algo.MaxCount)
	tried := least
	for passes := 1; ; passes++ {
		peak, steepest, longest := f.try(tried, d)
		if holding := max(f.holding(peak), f.draining(tried, longest)); holding <= tried {
			least, most = max(least, f.holding(peak), f.draining(tried, longest-1)), tried // the wait was rounded up
		} else {
			least, most = tried+1, min(most, holding)
		}
		switch least = f.allowing(steepest, least, most); {
		case least >= most:
			return most
		case passes <= lowestFirstPasses:
			tried = least
		default:
			tried = (least + most) / 2
		}
	}
}

// climb is the units asked for from one moment to another.
type climb struct{ from, to, units int64 }

// try runs the demands through a bucket of that count with room to spare. It returns the bucket's
// peak, the climb that led to it, and the longest that a leaky one made a request wait.
func (f *bucketFinder) try(count int64, d demands) (peak int64, steepest climb, longest time.Duration) {
	limit, bucket := f.oversizedAt(count), new(algo.Bucket)
	key := algo.Entry{State: bucket}
	var c climb               // since the bucket was last unused
	var deepest time.Duration // the longest that it has been from unused
	for now, cost := range d.all {
		ahead := time.Duration(bucket.RestsAt(limit) - now)
		if longest = max(longest, ahead); ahead <= 0 {
			c = climb{from: now}
		} else if f.reorders {
			longest = max(longest, ahead+time.Duration(now-c.from))
		}
		c.to, c.units = now, min(c.units+cost, algo.MaxCount)
		used := int64(algo.MaxCount)
		if peak+cost <= limit.Capacity || cost <= limit.Capacity && key.Ask(limit, now, cost) == 0 {
			key.Charge(limit, now, cost)
			depth := time.Duration(bucket.RestsAt(limit) - now)
			if depth < deepest {
				continue
			}
			used, deepest = bucket.Used(limit, now), depth
		}
		if used > peak {
			peak, steepest = used, c
		}
	}
	return peak, steepest, longest
}

func (f *bucketFinder) oversizedAt(count int64) *algo.Limit {
	limit, known := f.oversized.Load(count)
	if !known {
		c := algo.Config{Count: count, Per: f.per}
		c.Burst = min(mustLimit(c).MostUsed, algo.MaxCount)
		limit = mustLimit(c)
		if count <= 10_000 { // the counts that many clients share
			f.oversized.Store(count, limit)
		}
	}
	return limit.(*algo.Limit)
}

func (f *bucketFinder) burstAt(count int64) int64 { return max(scale(count, f.burst, f.count, 0), 1) }

// holding returns the least count whose bucket holds that many units at once.
func (f *bucketFinder) holding(units int64) int64 {
	if units <= 1 {
		return 1
	}
	return scale(units, f.count, f.burst, f.burst-1)
}

// draining returns the least count that drains in the longest wait what another count takes a while to.
func (f *bucketFinder) draining(count int64, while time.Duration) int64 {
	if f.wait == 0 || while <= 0 {
		return 1
	}
	return scale(count, int64(while), int64(f.wait), int64(f.wait)-1)
}

// allowing returns the first count from least up to most whose burst and refill add up to a climb.
func (f *bucketFinder) allowing(c climb, least, most int64) int64 {
	for least < most {
		if count := (least + most) / 2; f.burstAt(count)+scale(count, c.to-c.from, int64(f.per), 0) >= c.units {
			most = count
		} else {
			least = count + 1
		}
	}
	return least
}

// scale returns (n × num + up) / den, or the highest count if that is less.
func scale(n, num, den, up int64) int64 {
	high, low := bits.Mul64(uint64(n), uint64(num))
	low, carry := bits.Add64(low, uint64(up), 0)
	if high += carry; high >= uint64(den) {
		return algo.MaxCount
	}
	quotient, _ := bits.Div64(high, low, uint64(den))
	return int64(min(quotient, algo.MaxCount))
}

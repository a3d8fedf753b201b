package replay

import (
	"time"

	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/offline/heap"
)

// A limitFinder finds the least limit of one kind that would have refused a client nothing. It runs the
// client's requests through the production algorithm with room to spare, and watches the usage.
type limitFinder interface {
	need(demands) int64
	// needOfOne returns the need of a client that made only one demand.
	needOfOne(amount int64) int64
	// canSum reports whether the amounts of one moment may be seen as their sum.
	canSum() bool
}

// rateFinder returns nil for a rule with no rate limit.
func rateFinder(f *rules.File, r *rules.Rule) limitFinder {
	switch {
	case r.Limit == nil:
		return nil
	case r.Limit.Algorithm.IsBucket():
		b := &bucketFinder{count: max(r.Limit.Count, 1), burst: max(r.Limit.Burst, 1), per: r.Limit.Per}
		if r.Limit.Spaces {
			b.wait, b.reorders = r.Queue.Wait, reorders(f, r)
		}
		return b
	}
	oversized := r.Limit.Config
	if r.Renews != nil { // whichever day a client's month starts on, this window covers it
		oversized = algo.Config{Algorithm: algo.SlidingWindow, Per: 32 * algo.Day, Cells: 32}
	}
	oversized.Count = algo.MaxCount
	return windowFinder{mustLimit(oversized)}
}

// reorders reports whether a rule's queue may let later requests go first.
func reorders(f *rules.File, r *rules.Rule) bool {
	return r.Queue.Size > 0 && (r.Queue.Fair != nil || f.Priorities != nil)
}

func mustLimit(c algo.Config) *algo.Limit {
	limit, err := algo.NewLimit(c)
	if err != nil {
		panic(err) // only the numbers of a valid limit were changed, and within their bounds
	}
	return limit
}

// windowFinder needs one pass, since what a window counts does not depend on its limit.
type windowFinder struct{ oversized *algo.Limit }

func (windowFinder) canSum() bool { return true }

func (windowFinder) needOfOne(cost int64) int64 { return min(cost, algo.MaxCount) }

func (f windowFinder) need(d demands) (peak int64) {
	window := algo.NewEntry(f.oversized)
	for time, cost := range d.all {
		v := window.Take(f.oversized, time, min(cost, algo.MaxCount))
		if v.Refused() {
			return algo.MaxCount
		}
		peak = max(peak, f.oversized.Capacity-v.Remaining)
	}
	return peak
}

// slotFinder finds the most requests in flight at once. Its amounts come from [slotAmount].
type slotFinder struct{}

// slotAmount returns how long after arriving a request may still have its slot, plus 1, since an amount
// of 0 is none. Under a leaky bucket, it takes its slot only after its wait.
func slotAmount(r *rules.Rule, duration time.Duration) int64 {
	if duration = max(duration, 0); r.Limit != nil && r.Limit.Spaces {
		duration += r.Queue.Wait
	}
	return int64(duration) + 1
}

func (slotFinder) canSum() bool { return false }

func (slotFinder) needOfOne(int64) int64 { return 1 }

func (slotFinder) need(d demands) (peak int64) {
	ends := heap.Of[int64]{Before: func(a, b int64) bool { return a < b }}
	for time, amount := range d.all {
		for len(ends.Items) > 0 && ends.Items[0] <= time {
			ends.Pop()
		}
		ends.Push(time + amount - 1)
		peak = max(peak, int64(len(ends.Items)))
	}
	return peak
}

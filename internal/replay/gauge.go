package replay

import (
	"math/bits"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/algo"
	"github.com/tidegate/tidegate/internal/rules"
)

// A gauge finds the least limit of one kind that would have refused a client nothing. It runs the
// client's requests through the production algorithm with room to spare, and watches the usage.
type gauge interface {
	newProbe() probe
	// adds reports whether the amounts of one moment may be seen as their sum.
	adds() bool
}

// A probe is a gauge at work on one client.
type probe interface {
	see(time, amount int64)
	// need returns the least limit, or 0 to be shown the same requests again.
	need() int64
}

// rateGauge returns nil for a rule with no rate limit.
func rateGauge(r *rules.Rule) gauge {
	switch {
	case r.Limit == nil:
		return nil
	case r.Limit.Algorithm.IsBucket():
		g := &bucketGauge{count: max(r.Limit.Count, 1), burst: max(r.Limit.Burst, 1), per: r.Limit.Per}
		if r.Limit.Algorithm == algo.LeakyBucket {
			g.wait = r.Queue.Wait
		}
		return g
	}
	roomy := r.Limit.Config
	roomy.Count = algo.MaxCount
	return windowGauge{mustLimit(roomy)}
}

func mustLimit(c algo.Config) *algo.Limit {
	limit, err := algo.NewLimit(c)
	if err != nil {
		panic(err) // only the numbers of a valid limit were changed, and within their bounds
	}
	return limit
}

// windowGauge needs one pass, since what a window counts does not depend on its limit.
type windowGauge struct{ roomy *algo.Limit }

func (windowGauge) adds() bool { return true }

func (g windowGauge) newProbe() probe {
	p := &windowProbe{op: algo.Op{Limit: g.roomy}}
	switch {
	case g.roomy.Algorithm == algo.FixedWindow:
		p.entry.State = new(algo.Fixed)
	case g.roomy.Algorithm == algo.SlidingLog:
		p.entry.State = new(algo.Log)
	case g.roomy.Algorithm == algo.WeightedWindow:
		p.entry.State = new(algo.Weighted)
	case g.roomy.Cells <= algo.DefaultCells:
		p.entry.State = new(algo.FewCells)
	default:
		p.entry.State = new(algo.ManyCells)
	}
	return p
}

type windowProbe struct {
	entry algo.Entry
	op    algo.Op
	peak  int64
}

func (p *windowProbe) see(time, cost int64) {
	p.op.Cost = cost
	algo.Apply([]algo.Step{{Op: &p.op, Entry: &p.entry}}, time)
	p.peak = max(p.peak, usage(p.op.Limit, p.op.Verdict))
}

func (p *windowProbe) need() int64 { return p.peak }

func usage(roomy *algo.Limit, v algo.Verdict) int64 {
	if v.Refused() {
		return algo.MaxCount
	}
	return roomy.Capacity - v.Remaining
}

// bucketGauge searches, since a bucket with a higher count also refills faster. The burst keeps
// its proportion to the count.
type bucketGauge struct {
	count, burst int64
	per          time.Duration
	wait         time.Duration // the longest in a leaky bucket
	roomy        sync.Map      // of *algo.Limit, by count
}

// A wait depends on what is ahead of each request, which a sum would lose.
func (g *bucketGauge) adds() bool { return g.wait == 0 }

func (g *bucketGauge) newProbe() probe {
	p := &bucketProbe{gauge: g, least: 1, most: algo.MaxCount}
	p.try(g.count)
	return p
}

func (g *bucketGauge) burstAt(count int64) int64 { return max(scale(count, g.burst, g.count, 0), 1) }

// holding returns the least count whose bucket holds that many units at once.
func (g *bucketGauge) holding(units int64) int64 {
	if units <= 1 {
		return 1
	}
	return scale(units, g.count, g.burst, g.burst-1)
}

// draining returns the least count that drains in the longest wait what another count takes a while to.
func (g *bucketGauge) draining(count int64, while time.Duration) int64 {
	if g.wait == 0 || while <= 0 {
		return 1
	}
	return scale(count, int64(while), int64(g.wait), int64(g.wait)-1)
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

type bucketProbe struct {
	gauge       *bucketGauge
	least, most int64 // the need lies between them
	passes      int

	roomy  *algo.Limit
	bucket algo.Bucket
	peak   int64
	// A leaky bucket will be empty a while after the last request, and has made one wait for longest.
	last           int64
	while, longest time.Duration
}

func (p *bucketProbe) try(count int64) {
	limit, known := p.gauge.roomy.Load(count)
	if !known {
		c := algo.Config{Count: count, Per: p.gauge.per}
		c.Burst = min(mustLimit(c).MostUsed, algo.MaxCount)
		limit = mustLimit(c)
		if count <= 10_000 { // the counts that many clients share
			p.gauge.roomy.Store(count, limit)
		}
	}
	p.roomy, p.bucket, p.peak = limit.(*algo.Limit), algo.Bucket{Count: count}, 0
	p.last, p.while, p.longest = 0, 0, 0
}

func (p *bucketProbe) see(now, cost int64) {
	verdict := algo.Verdict{RetryAfter: 1}
	if cost <= p.roomy.Capacity {
		p.bucket, verdict = p.bucket.Take(p.roomy, now, cost)
	}
	p.peak = max(p.peak, usage(p.roomy, verdict))
	p.longest = max(p.longest, p.while-time.Duration(now-p.last))
	p.last, p.while = now, verdict.ResetAfter
}

// The peak only falls as the count rises, so the need lies between the count tried and the count
// that holds its peak. That narrows the search from both sides, and most clients take two passes.
func (p *bucketProbe) need() int64 {
	tried, forPeak := p.roomy.Count, p.gauge.holding(p.peak)
	holding := max(forPeak, p.gauge.draining(tried, p.longest))
	if holding <= tried {
		p.least, p.most = max(p.least, forPeak, p.gauge.draining(tried, p.longest-1)), tried // the wait was rounded up
	} else {
		p.least, p.most = tried+1, min(p.most, holding)
	}
	switch p.passes++; {
	case p.least >= p.most:
		return p.most
	case p.passes == 1:
		p.try(min(holding, p.most-1))
	default:
		p.try((p.least + p.most) / 2)
	}
	return 0
}

// slotGauge finds the most requests in flight at once. Its amounts are durations.
type slotGauge struct{}

func (slotGauge) adds() bool { return false }

func (slotGauge) newProbe() probe {
	return &slotProbe{ends: heap[int64]{before: func(a, b int64) bool { return a < b }}}
}

type slotProbe struct {
	ends heap[int64]
	peak int
}

func (p *slotProbe) see(time, duration int64) {
	for len(p.ends.items) > 0 && p.ends.items[0] <= time {
		p.ends.pop()
	}
	p.ends.push(time + duration)
	p.peak = max(p.peak, len(p.ends.items))
}

func (p *slotProbe) need() int64 { return int64(p.peak) }

package replay

import (
	"math"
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
	// alone returns the need of a client that made only one demand.
	alone(amount int64) int64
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

func (windowGauge) alone(cost int64) int64 { return min(cost, algo.MaxCount) }

func (g windowGauge) newProbe() probe {
	return &windowProbe{entry: *algo.NewEntry(g.roomy), roomy: g.roomy}
}

type windowProbe struct {
	entry algo.Entry
	roomy *algo.Limit
	peak  int64
}

func (p *windowProbe) see(time, cost int64) {
	p.peak = max(p.peak, usage(p.roomy, p.entry.Take(p.roomy, time, min(cost, algo.MaxCount))))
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

func (g *bucketGauge) alone(cost int64) int64 { return g.holding(cost) }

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
	bucket *algo.Entry
	// The bucket was last unused at began, and took climb from such a time to its peak.
	peak, began, climb int64
	// It will be unused a while after the last request. A leaky one has made one wait for longest.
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
	p.roomy, p.peak = limit.(*algo.Limit), 0
	p.bucket = algo.NewEntry(p.roomy)
	p.last, p.while, p.longest = 0, 0, 0
}

func (p *bucketProbe) see(now, cost int64) {
	verdict := algo.Verdict{RetryAfter: 1}
	if cost <= p.roomy.Capacity {
		verdict = p.bucket.Take(p.roomy, now, cost)
	}
	ahead := p.while - time.Duration(now-p.last)
	if p.longest = max(p.longest, ahead); ahead <= 0 {
		p.began = now
	}
	if used := usage(p.roomy, verdict); used > p.peak {
		p.peak, p.climb = used, now-p.began
	}
	p.last, p.while = now, verdict.ResetAfter
}

// The peak only falls as the count rises, so the need lies between the count tried and the count
// that holds its peak. That narrows the search from both sides.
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
	case p.passes <= guesses:
		p.try(min(max(p.guess(), p.gauge.draining(tried, p.longest), p.least), p.most-1))
	default:
		p.try((p.least + p.most) / 2)
	}
	return 0
}

// guesses is how many passes go by guess before the search falls back on halving.
const guesses = 5

// guess returns about the count whose burst and refill together would just meet the climb to the peak.
func (p *bucketProbe) guess() int64 {
	g := p.gauge
	periods := float64(p.climb) / float64(g.per)
	demand := float64(p.peak) + float64(p.roomy.Count)*periods
	return int64(min(math.Ceil(demand/(float64(g.burst)/float64(g.count)+periods)), algo.MaxCount))
}

// slotGauge finds the most requests in flight at once. Its amounts are durations.
type slotGauge struct{}

func (slotGauge) adds() bool { return false }

func (slotGauge) alone(int64) int64 { return 1 }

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

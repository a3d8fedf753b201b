package replay

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

type demand struct{ time, cost int64 }

func admitsAll(g *bucketFinder, count int64, demands []demand) bool {
	config := algo.Config{Count: count, Per: g.per, Burst: g.burstAt(count)}
	if g.wait > 0 {
		config.Algorithm = algo.LeakyBucket
	}
	limit := mustLimit(config)
	entry, op := algo.NewEntry(limit), algo.Op{Limit: limit, Patience: g.wait}
	for _, d := range demands {
		op.Cost = d.cost
		if algo.Apply([]algo.Step{{Op: &op, Entry: entry}}, d.time); op.Refused() {
			return false
		}
	}
	return true
}

func TestBucketFinderFindsTheLeastCount(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	for range 5000 {
		g := &bucketFinder{count: 1 + random.Int64N(200), burst: 1 + random.Int64N(200), per: time.Duration(1+random.IntN(90)) * time.Second}
		if random.IntN(3) == 0 {
			g.wait = time.Duration(1+random.IntN(10)) * time.Second
		}
		tick, dearest := []int64{1, 1e6, 1e9}[random.IntN(3)], []int64{1, 5, 100_000}[random.IntN(3)]
		demands, now := make([]demand, 1+random.IntN(40)), start.UnixNano()
		for i := range demands {
			now += random.Int64N(2) * random.Int64N(8e9) / tick * tick
			demands[i] = demand{now, 1 + random.Int64N(dearest)}
		}
		k := client{table: &table{finder: g}}
		for _, d := range demands {
			k.add(entry{amount: d.cost}, d.time, new(spool.File))
		}
		k.findNeed(t.Context(), new(spool.Cursor))
		need := k.need
		if !admitsAll(g, need, demands) || need > 1 && admitsAll(g, need-1, demands) {
			t.Fatalf("%d per %v, burst %d, wait %v: found %d for %v", g.count, g.per, g.burst, g.wait, need, demands)
		}
	}
}

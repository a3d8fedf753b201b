package memory

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/internal/algo"
)

func limitOf(t *testing.T, a algo.Algorithm, count int64, per time.Duration) *algo.Limit {
	t.Helper()
	l, err := algo.NewLimit(algo.Config{Algorithm: a, Count: count, Per: per})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// eachAlgorithm runs a test in virtual time, which stands still on a window's edge until it sleeps.
func eachAlgorithm(t *testing.T, test func(*testing.T, algo.Algorithm)) {
	for _, a := range algo.Algorithms {
		t.Run(a.String(), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, a) }) })
	}
}

func touch(g *Ledger, l *algo.Limit, prefix string, keys int) {
	for i := range keys {
		g.Take(l, prefix+strconv.Itoa(i), 1)
	}
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The suite holds groups to the exact model, and this holds the short cut to groups.
func TestTakeAnswersAsAGroupDoes(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a algo.Algorithm) {
		r := rand.New(rand.NewPCG(1, uint64(a)))
		for _, count := range []int64{1, 7, 100, 999_983, 999_999_999_989} {
			limits := []*algo.Limit{limitOf(t, a, count, 3*time.Second), limitOf(t, a, count+3, 3*time.Second)}
			short, long, l := NewLedger(limits[0], MinKeys, nil), NewLedger(limits[0], MinKeys, nil), limits[0]
			long.mayGoBack = true
			var group Group
			for step := range 2000 {
				if r.IntN(100) == 0 {
					l = limits[r.IntN(2)]
				}
				time.Sleep(time.Duration(r.IntN(2)) * time.Duration(r.Int64N(int64(8*time.Second)>>r.IntN(12))))
				op := algo.Op{Limit: l, Cost: 1 + int64(r.IntN(2))*r.Int64N(count)}
				group.Add(long, "key", &op)
				group.Apply()
				if got := short.Take(l, "key", op.Cost); got != op.Verdict {
					t.Fatalf("count %d, step %d: got %+v, want %+v", count, step, got, op.Verdict)
				}
			}
		}
	})
}

func TestOnePassesPerKeyWhileTheTableGrowsAndSweeps(t *testing.T) {
	for _, a := range []algo.Algorithm{algo.TokenBucket, algo.SlidingLog} {
		synctest.Test(t, func(t *testing.T) {
			l := limitOf(t, a, 1, time.Hour)
			g := NewLedger(l, 100_000, nil)
			touch(g, l, "stale", 5000)
			time.Sleep(2 * time.Hour) // so that a sweep of every shard is due
			var passed [10_000]atomic.Int32
			var wg sync.WaitGroup
			for worker := range 64 {
				wg.Go(func() {
					for n := range passed {
						i := (n + worker%4*2500) % len(passed)
						if !g.Take(l, strconv.Itoa(i), 1).Refused() {
							passed[i].Add(1)
						}
					}
				})
			}
			wg.Wait()
			for i := range passed {
				if n := passed[i].Load(); n != 1 {
					t.Fatalf("%v: %d passed for key %d", a, n, i)
				}
			}
		})
	}
}

func TestGroupsAreAtomicBesideShortCutsAndEvictions(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		big, small := limitOf(t, algo.TokenBucket, 5000, time.Hour), limitOf(t, algo.FixedWindow, 2000, time.Hour)
		bucket, window := NewLedger(big, MinKeys, nil), NewLedger(small, MinKeys, nil)
		bucket.Take(big, "hot", 10) // heavier than the flood, so never evicted
		window.Take(small, "hot", 10)
		var grouped, alone atomic.Int64
		var wg sync.WaitGroup
		for worker := range 8 {
			wg.Go(func() {
				var group Group
				for i := range 1000 {
					first, second := algo.Op{Limit: big, Cost: 1}, algo.Op{Limit: small, Cost: 1}
					group.Add(window, "hot", &second)
					group.Add(bucket, "hot", &first)
					group.Add(bucket, strconv.Itoa(worker*1000+i), &algo.Op{Limit: big, Cost: 1})
					if group.Apply(); !first.Refused() && !second.Refused() {
						grouped.Add(1)
					}
					if !bucket.Take(big, "hot", 1).Refused() {
						alone.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if grouped.Load() != 1990 || alone.Load() != 3000 {
			t.Errorf("%d groups and %d lone calls passed, want 1990 and 3000", grouped.Load(), alone.Load())
		}
	})
}

func TestAFloodOfNewKeysFreesNobody(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a algo.Algorithm) {
		l := limitOf(t, a, 100, time.Hour)
		g, flood := NewLedger(l, 10_000, nil), 100_000
		if a == algo.TokenBucket {
			flood = 1_000_000
		}
		g.Take(l, "A", 100)
		time.Sleep(time.Second)
		touch(g, l, "", flood)
		if !g.Take(l, "A", 1).Refused() {
			t.Error("A was freed")
		}
		if keys := g.Keys(); keys > 10_000 || int64(keys)+g.Evictions() != int64(flood)+1 {
			t.Errorf("%d keys are held and %d were evicted", keys, g.Evictions())
		}
	})
}

func TestRestedKeysMakeRoomFirst(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a algo.Algorithm) {
		l := limitOf(t, a, 1, time.Second)
		g := NewLedger(l, MinKeys, nil)
		for round := range 10 {
			touch(g, l, strconv.Itoa(round)+":", 800)
			time.Sleep(2 * time.Second)
		}
		if g.Evictions() != 0 {
			t.Errorf("%d live keys were evicted", g.Evictions())
		}
	})
}

func TestTheTableShrinksAfterABusySpell(t *testing.T) {
	eachAlgorithm(t, func(t *testing.T, a algo.Algorithm) {
		l := limitOf(t, a, 10, time.Second)
		g := NewLedger(l, DefaultKeys, nil)
		touch(g, l, "", 20_000)
		for range 1000 {
			time.Sleep(200 * time.Millisecond)
			g.Take(l, "steady", 1)
		}
		if g.Keys() != 1 {
			t.Errorf("%d keys are still held", g.Keys())
		}
	})
}

func TestSweepsKeepALongSlidingLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limitOf(t, algo.SlidingLog, 6, 30*algo.Day)
		g := NewLedger(l, MinKeys, nil)
		g.Take(l, "key", 6)
		for day := range 29 {
			time.Sleep(algo.Day)
			if !g.Take(l, "key", 1).Refused() {
				t.Fatalf("passed on day %d", day+1)
			}
		}
	})
}

func TestMemoryFollowsUse(t *testing.T) {
	for _, c := range []struct {
		limit      *algo.Limit
		keys, most int
	}{
		{limitOf(t, algo.SlidingLog, 1_000_000, time.Minute), 200, 200_000},
		{limitOf(t, algo.TokenBucket, 7, 3*time.Hour), 250_000, 40 * 250_000},
	} {
		before := heapBytes()
		g := NewLedger(c.limit, DefaultKeys, nil)
		touch(g, c.limit, "", c.keys)
		if used := heapBytes() - before; used > int64(c.most) || g.Keys() != c.keys {
			t.Errorf("%v: %d keys take %d bytes, want at most %d", c.limit.Algorithm, g.Keys(), used, c.most)
		}
	}
}

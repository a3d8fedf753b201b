package soak

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/tidegate/tidegate"
)

func TestTenMillionKeys(t *testing.T) {
	onlyWhenAsked(t)
	const keys, defaultCap = 10_000_000, 3_000_000
	report := newTable(t, "algorithm", "calls a key", "keys held", "live MiB", "stated MiB", "peak heap MiB")
	for _, c := range []struct {
		algorithm tidegate.Algorithm
		calls     int // for each key
		statedMiB int // in docs/guarantees.md
	}{
		{tidegate.TokenBucket, 1, 64},
		{tidegate.FixedWindow, 1, 64},
		{tidegate.SlidingWindow, 1, 64},
		{tidegate.SlidingLog, 1, 64},
		{tidegate.SlidingLog, 2, 280 + 2*16*defaultCap>>20}, // the second call spills
	} {
		before := liveBytes()
		lim, err := tidegate.New(tidegate.Limit{Count: 10, Per: 365 * 24 * time.Hour, Algorithm: c.algorithm})
		if err != nil {
			t.Fatal(err)
		}
		allowed := func(key string) bool {
			d, err := lim.Allow(t.Context(), key)
			if err != nil {
				t.Fatal(err)
			}
			return d.Allowed
		}
		for range 10 {
			allowed("spent")
		}
		peak := 0
		for i := range keys {
			if i%50_000 == 0 {
				peak = max(peak, (heapBytes()-before)>>20)
			}
			for range c.calls {
				if !allowed(strconv.Itoa(i)) {
					t.Fatalf("%v refused new key %d", c.algorithm, i)
				}
			}
		}
		live, held := (liveBytes()-before)>>20, lim.Stats().Keys
		if live > c.statedMiB || held > defaultCap {
			t.Errorf("%v holds %d keys in %d MiB, over %d keys or %d MiB", c.algorithm, held, live, defaultCap, c.statedMiB)
		}
		if peak > c.statedMiB*9/4 {
			t.Errorf("%v took the heap to %d MiB, well over twice %d", c.algorithm, peak, c.statedMiB)
		}
		if allowed("spent") {
			t.Errorf("%v: the flood freed a key that was being refused", c.algorithm)
		}
		report.row(c.algorithm, c.calls, held, live, c.statedMiB, peak)
	}
}

func liveBytes() int {
	runtime.GC()
	runtime.GC() // empties the pools
	return heapBytes()
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

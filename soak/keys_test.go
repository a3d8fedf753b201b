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
	report := newTable(t, "algorithm", "keys held", "live MiB", "stated MiB")
	for _, c := range []struct {
		algorithm tidegate.Algorithm
		statedMiB int // in docs/guarantees.md
	}{
		{tidegate.TokenBucket, 64},
		{tidegate.FixedWindow, 160},
		{tidegate.SlidingWindow, 480},
		{tidegate.SlidingLog, 192 + 16*defaultCap>>20},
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
		for i := range keys {
			if !allowed(strconv.Itoa(i)) {
				t.Fatalf("%v refused new key %d", c.algorithm, i)
			}
		}
		live, held := (liveBytes()-before)>>20, lim.Stats().Keys
		if live > c.statedMiB || held > defaultCap {
			t.Errorf("%v holds %d keys in %d MiB, over %d keys or %d MiB", c.algorithm, held, live, defaultCap, c.statedMiB)
		}
		if allowed("spent") {
			t.Errorf("%v: the flood freed a key that was being refused", c.algorithm)
		}
		report.row(c.algorithm, held, live, c.statedMiB)
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

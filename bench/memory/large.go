package main

import (
	"fmt"
	"hash/maphash"
	"iter"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate"
)

// large yields key sets that are too large for a core's own caches, which is where a token bucket has least to gain.
func large(yield func(workload) bool) {
	const address = "2001:db8::%08x" // 18 bytes
	for _, c := range []struct {
		keys, count int
		period      time.Duration
		format      string
		inOrder     bool
	}{
		{200_000, 1, time.Hour, "user:%d", false},
		{200_000, 30_000_000, long, "user:%d", false},
		{400_000, 1, 30 * long, strings.Repeat("k", 56) + "%08d", false},
		{400_000, 5000, time.Hour, strings.Repeat("k", 56) + "%08d", false},
		{700_000, 1, long, address, false},
		{700_000, 999_983, time.Hour, address, false},
		{700_000, 1, long, address, true},
		{700_000, 1000, time.Minute, address, true},
	} {
		w, order := uniform("", c.format, c.keys, c.count), "at random"
		if c.inOrder {
			w.stream, order = drawn(w.known, func(i int) int { return i }), "in order"
		}
		w.period = c.period
		w.name = fmt.Sprintf("%d keys of %d bytes %s, %d per %v", c.keys, len(w.known[c.keys-1]), order, c.count, c.period)
		if !yield(w) {
			return
		}
	}
}

// floor is no limiter, but the least that an exact one does: it hashes the key, reads its word, reads
// the clock and, to admit, swaps the word. It has 16 bytes a key with no gaps, and ignores collisions.
func floor(keys int) contender {
	return contender{"floor", func(count int, _ time.Duration) (func(string) bool, func()) {
		slots, seed, began := make([]struct{ _, word atomic.Int64 }, keys), maphash.MakeSeed(), time.Now()
		return func(key string) bool {
			i, _ := bits.Mul64(maphash.String(seed, key), uint64(keys))
			word := slots[i].word.Load()
			now := int64(time.Since(began))
			return (word == 0 || count > 1) && slots[i].word.CompareAndSwap(word, now)
		}, func() {}
	}}
}

// logFloor is floor for a sliding log. A log has no fixed size, so the slot can only say where it ends.
// This locks the slot, and writes the time there. It never grows a log, nor drops what has expired.
func logFloor(keys int) contender {
	return contender{"floor", func(int, time.Duration) (func(string) bool, func()) {
		slots, seed, began := make([]struct{ end, lock atomic.Int64 }, keys), maphash.MakeSeed(), time.Now()
		logs := make([][4]int64, keys)
		for i, place := range rand.Perm(keys) {
			slots[i].end.Store(int64(place))
		}
		return func(key string) bool {
			i, _ := bits.Mul64(maphash.String(seed, key), uint64(keys))
			locked := slots[i].lock.CompareAndSwap(0, 1)
			logs[slots[i].end.Load()][0] = int64(time.Since(began))
			slots[i].lock.Store(0)
			return locked
		}, func() {}
	}}
}

func compareLarge() {
	fmt.Printf("\nWorst: %.2f× (target: 1.2×)\n\n", compareWithFloor(tidegate.TokenBucket, floor, large))
	million := uniform("1,000,000 keys, admitting", "user:%d", 1_000_000, plenty)
	fmt.Printf("\nWorst: %.2f× (target: 1×)\n", compareWithFloor(tidegate.SlidingLog, logFloor, slices.Values([]workload{million})))
}

// compareWithFloor prints a table, and returns the algorithm's worst ratio.
func compareWithFloor(a tidegate.Algorithm, floor func(keys int) contender, workloads iter.Seq[workload]) float64 {
	fmt.Printf("| Scenario, on one core | Fastest rival, ns | %v | Floor |\n|---|---|---|---|\n", a)
	var ratios []float64
	for w := range workloads {
		field := enter(w, append([]contender{ours(a), floor(len(w.known))}, rivals...))
		times := race(w, field, 1)
		best := slices.Min(times[2:])
		fmt.Printf("| %s | %.0f (%s) | %.0f (%.1f×) | %.0f (%.1f×) |\n",
			w.name, best, field[slices.Index(times, best)].name, times[0], best/times[0], times[1], best/times[1])
		ratios = append(ratios, best/times[0])
		for _, e := range field {
			e.stop()
		}
	}
	return slices.Min(ratios)
}

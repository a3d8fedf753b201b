package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidegate/tidegate/overload"
)

func compareSlots() {
	const limit, rounds = 100, 41
	ctx, cancel := context.WithCancel(context.Background()) // as a request's is
	defer cancel()

	sem := semaphore.NewWeighted(limit)
	keys := make([]string, 1<<13)
	for i := range keys {
		keys[i] = fmt.Sprint("user:", i)
	}
	ours := func(cfg overload.Config, keys []string) func(int) {
		lim := must(overload.New(cfg))
		return func(i int) {
			slot, _ := lim.Acquire(ctx, overload.Request{Key: keys[i&(len(keys)-1)]})
			slot.Release(overload.Success)
		}
	}
	field := []struct {
		name string
		pair func(int)
	}{
		{"x/sync/semaphore", func(int) {
			if sem.Acquire(ctx, 1) == nil {
				sem.Release(1)
			}
		}},
		{"fixed", ours(overload.Config{Limit: limit}, keys[:1])},
		{"fixed, with a queue", ours(overload.Config{Limit: limit, Queue: overload.Queue{Size: limit, Wait: time.Second}}, keys[:1])},
		{"per key", ours(overload.Config{PerKey: limit}, keys[:1])},
		{"per key, 8,192 keys", ours(overload.Config{PerKey: limit}, keys)},
		{"adaptive", ours(overload.Config{Adaptive: &overload.Adaptive{}}, keys[:1])},
		{"per key and overall, all timed", ours(overload.Config{Limit: limit, PerKey: limit}, keys[:1])},
	}

	fmt.Println("| Limiter | Goroutines | ns a pair | Speed against the semaphore | Allocations |\n|---|---|---|---|---|")
	for _, goroutines := range []int{1, runtime.GOMAXPROCS(0)} {
		times := make([][]float64, len(field))
		for range rounds {
			for i, entrant := range field {
				times[i] = append(times[i], timePairs(entrant.pair, goroutines))
			}
		}
		median := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[rounds/2] }
		for i, entrant := range field {
			fmt.Printf("| %s | %d | %.1f | %.2f× | %.0f |\n",
				entrant.name, goroutines, median(i), median(0)/median(i), testing.AllocsPerRun(1000, func() { entrant.pair(0) }))
		}
	}
	fmt.Println("\nTarget: at least 1× and no allocation.")
}

// timePairs returns the nanoseconds for one acquire and release.
func timePairs(pair func(int), goroutines int) float64 {
	const each = 50_000
	var wg sync.WaitGroup
	begin := time.Now()
	for range goroutines {
		wg.Go(func() {
			for i := range each {
				pair(i)
			}
		})
	}
	wg.Wait()
	return float64(time.Since(begin)) / float64(each*goroutines)
}

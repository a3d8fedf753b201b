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
	ours := func(cfg overload.Config) func() {
		lim := must(overload.New(cfg))
		return func() {
			slot, _ := lim.Acquire(ctx, overload.Request{Key: "user:42"})
			slot.Release(overload.Success)
		}
	}
	field := []struct {
		name string
		pair func()
	}{
		{"x/sync/semaphore", func() {
			if sem.Acquire(ctx, 1) == nil {
				sem.Release(1)
			}
		}},
		{"fixed", ours(overload.Config{Limit: limit})},
		{"fixed, with a queue", ours(overload.Config{Limit: limit, Queue: overload.Queue{Size: limit, Wait: time.Second}})},
		{"per key", ours(overload.Config{PerKey: limit})},
		{"adaptive", ours(overload.Config{Adaptive: &overload.Adaptive{}})},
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
				entrant.name, goroutines, median(i), median(0)/median(i), testing.AllocsPerRun(1000, entrant.pair))
		}
	}
	fmt.Println("\nTarget: at least 1× and no allocation.")
}

// timePairs returns the nanoseconds for one acquire and release.
func timePairs(pair func(), goroutines int) float64 {
	const each = 50_000
	var wg sync.WaitGroup
	begin := time.Now()
	for range goroutines {
		wg.Go(func() {
			for range each {
				pair()
			}
		})
	}
	wg.Wait()
	return float64(time.Since(begin)) / float64(each*goroutines)
}

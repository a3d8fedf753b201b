package main

import (
	"context"
	"time"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	ulule "github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"

	"github.com/tidegate/tidegate"
)

// contender makes a keyed limiter of count per period, on its default settings.
type contender struct {
	name string
	make func(count int, period time.Duration) (allow func(key string) bool, stop func())
}

var ctx = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ours(a tidegate.Algorithm) contender {
	return contender{a.String(), func(count int, period time.Duration) (func(string) bool, func()) {
		lim := must(tidegate.New(tidegate.Limit{Count: int64(count), Per: period, Algorithm: a}))
		return func(key string) bool {
			d, _ := lim.Allow(ctx, key)
			return d.Allowed
		}, func() {}
	}}
}

var rivals = []contender{
	{"x/time/rate", func(count int, period time.Duration) (func(string) bool, func()) {
		limiters := newKeyedRate(count, period)
		return func(key string) bool { return limiters.of(key).Allow() }, func() {}
	}},
	{"go-limiter", func(count int, period time.Duration) (func(string) bool, func()) {
		store := must(memorystore.New(&memorystore.Config{Tokens: uint64(count), Interval: period}))
		return func(key string) bool {
			_, _, _, ok, _ := store.Take(ctx, key)
			return ok
		}, func() { _ = store.Close(ctx) }
	}},
	{"throttled", func(count int, period time.Duration) (func(string) bool, func()) {
		quota := throttled.RateQuota{MaxRate: throttled.PerDuration(count, period), MaxBurst: count - 1}
		lim := must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)), quota))
		return func(key string) bool {
			limited, _, err := lim.RateLimitCtx(ctx, key, 1)
			return err == nil && !limited
		}, func() {}
	}},
	{"ulule", func(count int, period time.Duration) (func(string) bool, func()) {
		lim := ulule.New(ululememory.NewStore(), ulule.Rate{Period: period, Limit: int64(count)})
		return func(key string) bool {
			state, _ := lim.Get(ctx, key)
			return !state.Reached
		}, func() {}
	}},
	// httprate decides only inside its middleware. This is its counter alone,
	// without the lock and second clock reading that the middleware adds.
	{"httprate", func(count int, period time.Duration) (func(string) bool, func()) {
		counter := httprate.NewLocalLimitCounter(period)
		return func(key string) bool {
			now := time.Now().UTC()
			window := now.Truncate(period)
			current, previous, _ := counter.Get(key, window, window.Add(-period))
			if float64(previous)*float64(period-now.Sub(window))/float64(period)+float64(current) >= float64(count) {
				return false
			}
			return counter.Increment(key, window) == nil
		}, func() {}
	}},
}

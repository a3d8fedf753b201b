package main

import (
	"fmt"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
	"golang.org/x/time/rate"

	"github.com/tidegate/tidegate"
)

// form is a way of asking, as each side writes it. Of the rivals, only x/time/rate has them all.
type form struct {
	name   string
	ours   func(lim [3]*tidegate.Limiter, key string) bool
	theirs func(lim [3]keyedRate, key string) bool
}

const largeCost = 4000

var forms = []form{
	{"A cost of 4,000", func(lim [3]*tidegate.Limiter, key string) bool {
		return must(lim[0].AllowN(ctx, key, largeCost)).Allowed
	}, func(lim [3]keyedRate, key string) bool {
		return lim[0].of(key).AllowN(time.Now(), largeCost)
	}},
	{"Wait, with no need to", func(lim [3]*tidegate.Limiter, key string) bool {
		return must(lim[0].Wait(ctx, key)).Allowed
	}, func(lim [3]keyedRate, key string) bool {
		return lim[0].of(key).Wait(ctx) == nil
	}},
	{"Peek", func(lim [3]*tidegate.Limiter, key string) bool {
		return must(lim[0].Peek(ctx, key)).Allowed
	}, func(lim [3]keyedRate, key string) bool {
		return lim[0].of(key).Tokens() >= 1
	}},
	{"Reserve and settle for less", func(lim [3]*tidegate.Limiter, key string) bool {
		return must(lim[0].Reserve(ctx, key, largeCost)).Settle(ctx, 1) == nil
	}, func(lim [3]keyedRate, key string) bool {
		estimated := time.Now()
		lim[0].of(key).ReserveN(estimated, largeCost).CancelAt(estimated)
		return lim[0].of(key).Allow()
	}},
	{"Three limits, against three calls", func(lim [3]*tidegate.Limiter, key string) bool {
		return must(tidegate.Group{{Limiter: lim[0], Key: key}, {Limiter: lim[1], Key: key}, {Limiter: lim[2], Key: key}}.Allow(ctx)).Allowed
	}, func(lim [3]keyedRate, key string) bool {
		return lim[0].of(key).Allow() && lim[1].of(key).Allow() && lim[2].of(key).Allow()
	}},
	{"The same, one of them for all keys", func(lim [3]*tidegate.Limiter, key string) bool {
		return must(tidegate.Group{{Limiter: lim[0]}, {Limiter: lim[1], Key: key}, {Limiter: lim[2], Key: key}}.Allow(ctx)).Allowed
	}, func(lim [3]keyedRate, key string) bool {
		return lim[0].of("").Allow() && lim[1].of(key).Allow() && lim[2].of(key).Allow()
	}},
}

// keyedRate is x/time/rate in an xsync map.
type keyedRate struct {
	limiters *xsync.Map[string, *rate.Limiter]
	refill   rate.Limit
	burst    int
}

func newKeyedRate(count int, period time.Duration) keyedRate {
	return keyedRate{xsync.NewMap[string, *rate.Limiter](), rate.Limit(float64(count) / period.Seconds()), count}
}

func (k keyedRate) of(key string) *rate.Limiter {
	lim, ok := k.limiters.Load(key)
	if !ok {
		lim, _ = k.limiters.LoadOrStore(key, rate.NewLimiter(k.refill, k.burst))
	}
	return lim
}

func (f form) contenders() []contender {
	return []contender{{"ours", func(count int, period time.Duration) (func(string) bool, func()) {
		var lim [3]*tidegate.Limiter
		for i := range lim {
			lim[i] = must(tidegate.New(tidegate.Limit{Count: int64(count), Per: period}))
		}
		return func(key string) bool { return f.ours(lim, key) }, func() {}
	}}, {"theirs", func(count int, period time.Duration) (func(string) bool, func()) {
		lim := [3]keyedRate{newKeyedRate(count, period), newKeyedRate(count, period), newKeyedRate(count, period)}
		return func(key string) bool { return f.theirs(lim, key) }, func() {}
	}}}
}

func compareForms() {
	fmt.Println("| Call | Cores | x/time/rate, ns | Tidegate, ns | Ratio |\n|---|---|---|---|---|")
	w := uniform("10,000 keys", "user:%d", 10_000, plenty)
	for _, f := range forms {
		field := enter(w, f.contenders())
		for cores := 1; cores <= 2; cores++ {
			times := race(w, field, cores)
			fmt.Printf("| %s | %d | %.0f | %.0f | %.1f× |\n", f.name, cores, times[1], times[0], times[1]/times[0])
		}
	}
}

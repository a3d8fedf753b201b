package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
	ulule "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/bench/internal/lab"
	"github.com/tidegate/tidegate/redisstore"
)

// decider decides one request, which has a key for each limit.
type decider func(ctx context.Context, keys []string) (allowed bool, err error)

// contender makes a decider for a number of limits alike.
type contender struct {
	name string
	make func(l *lab.Lab, client redis.UniversalClient, limit tidegate.Limit, limits int) decider
}

var (
	ours   = contender{"tidegate", newTidegate}
	rivals = []contender{{"redis_rate", newRedisRate}, {"ulule", newUlule}}
)

func newTidegate(l *lab.Lab, client redis.UniversalClient, limit tidegate.Limit, limits int) decider {
	store, err := redisstore.New(client, redisstore.WithTimeout(patience))
	l.Check(err)
	l.Cleanup(func() { _ = store.Close() })
	limiters := make([]*tidegate.Limiter, limits)
	for i := range limiters {
		limiters[i], err = tidegate.New(limit, tidegate.WithName(fmt.Sprint("limit-", i)), tidegate.WithStore(store))
		l.Check(err)
	}
	return func(ctx context.Context, keys []string) (bool, error) {
		if limits == 1 {
			return outcome(limiters[0].Allow(ctx, keys[0]))
		}
		group := make(tidegate.Group, 0, 3)
		for i, key := range keys {
			group = append(group, tidegate.Charge{Limiter: limiters[i], Key: key, Cost: 1})
		}
		d, err := group.Allow(ctx)
		return outcome(d.Decision, err)
	}
}

func outcome(d tidegate.Decision, err error) (bool, error) {
	if d.Degraded {
		return false, errors.New("a decision was made without Redis")
	}
	return d.Allowed, err
}

func newRedisRate(_ *lab.Lab, client redis.UniversalClient, limit tidegate.Limit, _ int) decider {
	lim, rate := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: int(limit.Count), Burst: int(limit.Count), Period: limit.Per}
	return inTurn(func(ctx context.Context, key string) (bool, error) {
		result, err := lim.Allow(ctx, key, rate)
		return err == nil && result.Allowed > 0, err
	})
}

func newUlule(l *lab.Lab, client redis.UniversalClient, limit tidegate.Limit, _ int) decider {
	store, err := ulule.NewStore(client)
	l.Check(err)
	lim := limiter.New(store, limiter.Rate{Limit: limit.Count, Period: limit.Per})
	return inTurn(func(ctx context.Context, key string) (bool, error) {
		result, err := lim.Get(ctx, key)
		return !result.Reached, err
	})
}

// inTurn asks once for each key, since neither rival has groups.
func inTurn(allow func(context.Context, string) (bool, error)) decider {
	return func(ctx context.Context, keys []string) (bool, error) {
		for _, key := range keys {
			if allowed, err := allow(ctx, key); !allowed || err != nil {
				return false, err
			}
		}
		return true, nil
	}
}

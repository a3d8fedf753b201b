package main

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate"
	"github.com/tidegate/tidegate/bench/internal/lab"
)

// floors are scripts that do a part of a decision and nothing in Go, so no limiter that does that part can be faster.
var floors = []contender{
	// Reads the server's clock and a key, and writes the key.
	{"bare script", bare(`redis.call('TIME') redis.call('GET', KEYS[1])
		redis.call('SET', KEYS[1], ARGV[1], 'PX', '1000') return ARGV[1]`)},
	// Also keeps a copy of its reply, as it takes to charge exactly once.
	{"and a copy", bare(`redis.call('TIME') redis.call('MGET', KEYS[1], KEYS[2])
		redis.call('SET', KEYS[1], ARGV[1], 'PX', '1000') redis.call('SETRANGE', KEYS[2], '0', ARGV[1]) return ARGV[1]`, "reply")},
	// Also reads those three as numbers, and writes a value and an expiry that follow from them. It checks nothing.
	{"and numbers", bare(`local call, pack, unpack = redis.call, struct.pack, struct.unpack
		local time, values = call('TIME'), call('MGET', KEYS[1], KEYS[2])
		local now, run, count, per, cost = time[1] * 1e6 + time[2], unpack('<dddd', ARGV[1])
		local last_run = unpack('<d', values[2] or ARGV[1])
		local magic, seen, full, slack = unpack('<Bdddd', values[1] or ARGV[1])
		local value = pack('<Bdddd', magic, now, now + cost, slack, count)
		call('SET', KEYS[1], value, 'PXAT', string.format('%d', now / 1000 + 1000))
		local reply = pack('<ddc0', run, now, value)
		call('SETRANGE', KEYS[2], '0', reply) return reply`, "reply")},
}

func bare(source string, moreKeys ...string) func(*lab.Lab, redis.UniversalClient, tidegate.Limit, int) decider {
	return func(_ *lab.Lab, client redis.UniversalClient, _ tidegate.Limit, _ int) decider {
		script, value := redis.NewScript(source), make([]byte, 33)
		return inTurn(func(ctx context.Context, key string) (bool, error) {
			return true, script.Run(ctx, client, append([]string{key}, moreKeys...), value).Err()
		})
	}
}

package redisstore

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/testkit/redistest"
)

// below returns a number under 2^bits, of any size, and often all ones.
func below(r *rand.Rand, bits int) int64 {
	top := int64(1) << (bits - r.IntN(bits)*r.IntN(2))
	return []int64{r.Int64N(top), r.Int64N(top), top - 1}[r.IntN(3)]
}

func TestMulAddDivIsExact(t *testing.T) {
	t.Parallel()
	const each = `local out = {}
	for i = 1, #ARGV, 4 do
	  out[(i + 1) / 2], out[(i + 3) / 2] = mul_add_div(ARGV[i] + 0, ARGV[i + 1] + 0, ARGV[i + 2] + 0, ARGV[i + 3] + 0)
	end
	return out`
	r := rand.New(rand.NewPCG(1, 1))
	command, expected := []any{"EVAL", lua("prelude") + each, 0}, []any{}
	for len(expected) < 20_000 {
		a, b, c, d := below(r, 53), below(r, 53), below(r, 47), max(below(r, 47), 1)
		sum := new(big.Int).Mul(big.NewInt(a), big.NewInt(b))
		if q, rest := sum.QuoRem(sum.Add(sum, big.NewInt(c)), big.NewInt(d), new(big.Int)); q.BitLen() <= 53 {
			command, expected = append(command, a, b, c, d), append(expected, q.Int64(), rest.Int64())
		}
	}
	for i, got := range redistest.Start(t).Do(command...).([]any) {
		if got != expected[i] {
			t.Fatalf("mul_add_div%v gave %v, want %v", command[3+i/2*4:][:4], got, expected[i])
		}
	}
}

// someLimit returns a limit of any size, whose state is a string.
func someLimit(r *rand.Rand, algorithm algo.Algorithm, per time.Duration) *algo.Limit {
	for {
		c := algo.Config{Algorithm: algorithm, Count: 1 + below(r, 39), Per: per}
		switch {
		case algorithm.IsBucket():
			c.Burst = below(r, 39)
		case algorithm == algo.SlidingWindow && per > time.Second:
			c.Cells = 60
		case algorithm == algo.FixedWindow && per == algo.Day:
			c.Zone = time.FixedZone("east", 3600)
		}
		if l, err := algo.NewLimit(c); err == nil {
			return l
		}
	}
}

// The same calls go to two sets of keys: as plain calls, which are merged and answered in Go, and to
// apply.lua, which decides and answers each. Results, receipts, stored values and expiries must all be equal.
func TestPlainCallsEqualAnyOthers(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s, r, now := newClocked(t, server.Client()), rand.New(rand.NewPCG(2, 2)), time.Unix(2e9, 0)
	s.calendars.now = func() time.Time { return now }
	algorithms := slices.DeleteFunc(slices.Clone(algo.Algorithms), func(a algo.Algorithm) bool { return a == algo.SlidingLog })
	merged := 0
	for _, per := range []time.Duration{time.Second, time.Hour, algo.Day} {
		limits := make([]*algo.Limit, len(algorithms))
		for step := range 250 {
			for i, algorithm := range algorithms {
				if limits[i] == nil || r.IntN(30) == 0 {
					limits[i] = someLimit(r, algorithm, per)
				}
			}
			jump := time.Duration(r.Int64N(int64(2*per)) >> r.IntN(12)).Truncate(time.Microsecond)
			now = now.Add([]time.Duration{jump, jump, jump, 0, -jump}[r.IntN(5)])
			server.Do("HSET", "clock", "seconds", now.Unix(), "micros", now.Nanosecond()/1000)

			var b batch
			var calls [2][]call
			for range 1 + r.IntN(4) {
				var group []store.Op
				for _, i := range r.Perm(len(limits))[:max(r.IntN(6)-2, 1)] {
					op := algo.Op{Limit: limits[i], Cost: 1 + r.Int64N(limits[i].Capacity)>>r.IntN(6)}
					group = append(group, store.Op{Op: op, Key: fmt.Sprint(r.IntN(2))})
				}
				for range max(r.IntN(16)-7, 1) {
					for side, name := range []string{"plain", "other"} {
						c := call{scriptCall: b.scriptCallFor(0, name == "plain", false)}
						for _, op := range group {
							op.Name = name
							c.ops, c.keys = append(c.ops, &op), append(c.keys, s.addressOf(&op))
						}
						c.first = c.scriptCall.add(c.ops, c.keys)
						calls[side], merged = append(calls[side], c), merged+min(c.first.Behind, 1)
					}
				}
			}
			want(t, "the round trip", s.whole.roundTrip(&b, time.Now()), nil)

			valueOf := func(key address) [2]string {
				name := string(s.keyspace.appendKey(nil, key))
				return [2]string{s.client.Get(t.Context(), name).Val(), s.client.HGet(t.Context(), "expiries", name).Val()}
			}
			for n, plain := range calls[0] {
				other := calls[1][n]
				want(t, "plain", plain.scriptCall.answer(plain.ops, plain.first), nil)
				want(t, "other", other.scriptCall.answer(other.ops, other.first), nil)
				for i, op := range plain.ops {
					want(t, "the op", op.Op, other.ops[i].Op)
					if plain.first.Behind == 0 {
						want(t, "the value and its expiry", valueOf(plain.keys[i]), valueOf(other.keys[i]))
					}
					if t.Failed() {
						t.Fatalf("step %d, call %d, limit %+v", step, n, op.Limit.Config)
					}
				}
			}
		}
	}
	if merged == 0 {
		t.Error("no takes were merged")
	}
}

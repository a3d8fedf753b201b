package overload_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidegate/tidegate/overload"
)

func newLimiter(t testing.TB, cfg overload.Config) *overload.Limiter {
	t.Helper()
	l, err := overload.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func admitted(t *testing.T, l *overload.Limiter, key string) overload.Slot {
	t.Helper()
	slot, err := l.TryAcquire(key)
	if err != nil {
		t.Fatalf("key %q: %v", key, err)
	}
	return slot
}

func refused(t *testing.T, l *overload.Limiter, key string) {
	t.Helper()
	_, err := l.TryAcquire(key)
	wantRefusal(t, err, overload.LimitReached)
}

func wantRefusal(t *testing.T, err error, reason overload.Reason) (retryAfter time.Duration) {
	t.Helper()
	refusal, ok := errors.AsType[*overload.Refusal](err)
	if !ok || refusal.Reason != reason || refusal.RetryAfter <= 0 {
		t.Fatalf("got %v, want a refusal for %s", err, reason)
	}
	return refusal.RetryAfter
}

func wantStats(t *testing.T, l *overload.Limiter, want overload.Stats) {
	t.Helper()
	if got := l.Stats(); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func configure(t *testing.T, l *overload.Limiter, cfg overload.Config) {
	t.Helper()
	if err := l.Configure(cfg); err != nil {
		t.Error(err)
	}
}

func TestOverallAndPerKeyLimits(t *testing.T) {
	l := newLimiter(t, overload.Config{Limit: 3, PerKey: 2})
	a1, a2 := admitted(t, l, "a"), admitted(t, l, "a")
	refused(t, l, "a")
	b := admitted(t, l, "b")
	refused(t, l, "c")
	wantStats(t, l, overload.Stats{InFlight: 3, Limit: 3, Keys: 2})

	for _, slot := range []overload.Slot{a1, a2, b} {
		slot.Release(overload.Success)
	}
	wantStats(t, l, overload.Stats{Limit: 3})
}

func TestReleasingTwiceFreesOneSlot(t *testing.T) {
	for _, cfg := range []overload.Config{{Limit: 1}, {Limit: 5}, {PerKey: 1}, {PerKey: 5}} {
		l := newLimiter(t, cfg)
		first := admitted(t, l, "k")
		copied := first
		first.Release(overload.Success)
		admitted(t, l, "k") // reuses whatever the first one held
		first.Release(overload.Failed)
		copied.Stream()
		copied.Release(overload.Success)
		overload.Slot{}.Release(overload.Success)
		if got := l.Stats().InFlight; got != 1 {
			t.Errorf("%+v: %d in flight, want 1", cfg, got)
		}
	}
}

func TestConfigureKeepsWorkInFlight(t *testing.T) {
	l := newLimiter(t, overload.Config{Limit: 3})
	a, b := admitted(t, l, ""), admitted(t, l, "")
	configure(t, l, overload.Config{Limit: 1, PerKey: 1})
	a.Release(overload.Success)
	refused(t, l, "")
	b.Release(overload.Success)
	c := admitted(t, l, "")
	configure(t, l, overload.Config{Limit: 2})
	admitted(t, l, "")
	refused(t, l, "")
	c.Release(overload.Success)
	wantStats(t, l, overload.Stats{InFlight: 1, Limit: 2})
}

func TestInvalidConfigs(t *testing.T) {
	for name, cfg := range map[string]overload.Config{
		"no limit":           {},
		"negative":           {Limit: -1},
		"fixed and adaptive": {Limit: 1, Adaptive: &overload.Adaptive{}},
		"floor over ceiling": {Adaptive: &overload.Adaptive{Min: 5, Max: 4}},
		"negative floor":     {Adaptive: &overload.Adaptive{Min: -1}},
		"endless wait":       {Limit: 1, Queue: overload.Queue{Size: 1}},
		"endless queue":      {Limit: 1, Queue: overload.Queue{Wait: time.Second}},
	} {
		if _, err := overload.New(cfg); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestAcquireAndReleaseDoNotAllocate(t *testing.T) {
	for _, cfg := range []overload.Config{{Limit: 10}, {PerKey: 1}, {PerKey: 5}, {Adaptive: &overload.Adaptive{}}} {
		l := newLimiter(t, cfg)
		allocs := testing.AllocsPerRun(1000, func() {
			slot, _ := l.Acquire(t.Context(), overload.Request{Key: "k"})
			slot.Release(overload.Success)
		})
		if allocs != 0 {
			t.Errorf("%+v: %v allocations", cfg, allocs)
		}
	}
}

func TestLimitsHoldUnderContention(t *testing.T) {
	const limit, keys = 4, 3
	for _, perKey := range []int{0, 2} {
		cfg := overload.Config{Limit: limit, PerKey: perKey, Queue: overload.Queue{Size: 8, Wait: time.Hour}}
		l := newLimiter(t, cfg)
		var all atomic.Int64
		var byKey [keys]atomic.Int64
		work := func(key int, slot overload.Slot) {
			n, forKey := all.Add(1), byKey[key].Add(1)
			if n > limit || perKey > 0 && forKey > int64(perKey) {
				t.Errorf("%d in flight, %d for one key", n, forKey)
			}
			runtime.Gosched()
			all.Add(-1)
			byKey[key].Add(-1)
			go slot.Stream()
			go slot.Release(overload.Failed)
			slot.Release(overload.Success)
		}

		var wg sync.WaitGroup
		for seed := range uint64(16) {
			wg.Go(func() {
				rng := rand.New(rand.NewPCG(seed, 0))
				for range 500 {
					ctx, cancel := context.WithCancel(t.Context())
					switch rng.IntN(10) {
					case 0:
						go cancel()
					case 1:
						configure(t, l, cfg)
					}
					key := rng.IntN(keys)
					if slot, err := l.Acquire(ctx, overload.Request{Key: strconv.Itoa(key), Priority: rng.IntN(3)}); err == nil {
						work(key, slot)
					}
					cancel()
				}
			})
		}
		wg.Wait()
		for deadline := time.Now().Add(5 * time.Second); l.Stats().InFlight > 0 && time.Now().Before(deadline); {
			runtime.Gosched() // a second releaser may have won and still be at it
		}
		wantStats(t, l, overload.Stats{Limit: limit})
	}
}

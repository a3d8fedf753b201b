package overload_test

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidegate/tidegate/overload"
)

// There are enough keys for many to share a tally.
func TestKeysAreCountedExactlyThroughReloads(t *testing.T) {
	type held struct {
		key  string
		slot overload.Slot
	}
	rng := rand.New(rand.NewPCG(1, 1))
	cfg := overload.Config{PerKey: 3}
	l := newLimiter(t, cfg)
	var slots []held
	counts := map[string]int{}
	for step := range 60_000 {
		if step%2000 == 1999 {
			wantStats(t, l, overload.Stats{InFlight: len(slots), Limit: cfg.Limit, Keys: len(counts)})
			cfg = overload.Config{PerKey: 1 + rng.IntN(4), Limit: rng.IntN(3) / 2 * 1000}
			configure(t, l, cfg)
		}
		if i := rng.IntN(3000); i < len(slots) {
			h := slots[i]
			h.slot.Release(overload.Success)
			h.slot.Release(overload.Success)
			slots[i], slots = slots[len(slots)-1], slots[:len(slots)-1]
			if counts[h.key]--; counts[h.key] == 0 {
				delete(counts, h.key)
			}
			continue
		}
		key := strconv.Itoa(rng.IntN(1 + rng.IntN(2000)))
		if counts[key] >= cfg.PerKey || cfg.Limit > 0 && len(slots) >= cfg.Limit {
			refused(t, l, key)
			continue
		}
		slots = append(slots, held{key, admitted(t, l, key)})
		counts[key]++
	}
}

func TestKeyWithALargeLimitGetsAllOfIt(t *testing.T) {
	l := newLimiter(t, overload.Config{PerKey: 3000})
	for range 3000 {
		admitted(t, l, "k")
	}
	refused(t, l, "k")
}

func TestKeysAloneHoldUnderContention(t *testing.T) {
	cfg := overload.Config{PerKey: 3}
	l := newLimiter(t, cfg)
	var byKey [4]atomic.Int64
	var wg sync.WaitGroup
	for worker := range 16 {
		wg.Go(func() {
			for i := range 3000 {
				if worker == 0 && i%100 == 0 {
					configure(t, l, cfg)
				}
				key := (worker + i/7) % len(byKey)
				slot, err := l.TryAcquire(strconv.Itoa(key))
				if err != nil {
					continue
				}
				if n := byKey[key].Add(1); n > int64(cfg.PerKey) {
					t.Errorf("%d in flight for one key", n)
				}
				runtime.Gosched()
				byKey[key].Add(-1)
				slot.Release(overload.Success)
			}
		})
	}
	wg.Wait()
	wantStats(t, l, overload.Stats{})
}

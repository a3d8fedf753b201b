package tidegate_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate"
)

// crowd has n callers wait at once, and returns when those who got a turn went ahead, in order.
func crowd(t *testing.T, n int, wait func() error) (turns []time.Duration) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	start := time.Now()
	for range n {
		wg.Go(func() {
			err := wait()
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				turns = append(turns, time.Since(start))
				return
			}
			expectError(t, err, tidegate.ErrNoTurn)
			expect(t, "time taken to refuse", time.Since(start), 0)
		})
	}
	wg.Wait()
	slices.Sort(turns)
	return turns
}

func waitOn(ctx context.Context, lim *tidegate.Limiter) func() error {
	return func() error {
		_, err := lim.Wait(ctx, "a")
		return err
	}
}

// join puts a caller in line, and returns how to make it give up.
func join(t *testing.T, lim *tidegate.Limiter, cost int64) (leave func()) {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := lim.WaitN(ctx, "a", cost)
		expectError(t, err, context.Canceled)
	}()
	synctest.Wait()
	return cancel
}

func TestWaitSpendsTheBurstAndThenPaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := crowd(t, 25, waitOn(t.Context(), newLimiter(t, limit{Count: 1, Per: time.Second, Burst: 2})))
		expect(t, "second, third and last", [3]time.Duration{turns[1], turns[2], turns[24]}, [3]time.Duration{0, time.Second, 23 * time.Second})
	})
}

func TestALeakyBucketIsABoundedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := crowd(t, 200, waitOn(t.Context(), newLimiter(t, limit{Count: 100, Per: time.Second, Burst: 50, Algorithm: tidegate.LeakyBucket})))
		expect(t, "taken", len(turns), 50)
		for i, turn := range turns {
			expect(t, "turn", turn, time.Duration(i)*10*time.Millisecond)
		}
	})
}

func TestWaitFailsAtOnceBeyondItsBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		perSecond := limit{Count: 1, Per: time.Second}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		expect(t, "before a deadline", len(crowd(t, 10, waitOn(ctx, newLimiter(t, perSecond)))), 3)
		expect(t, "within the longest wait", len(crowd(t, 10, waitOn(t.Context(), newLimiter(t, perSecond, tidegate.WithMaxWait(4*time.Second))))), 5)

		lim := newLimiter(t, perSecond, tidegate.WithMaxWaiters(6))
		passes(t, lim, "a", 1)
		expect(t, "seated", len(crowd(t, 10, waitOn(t.Context(), lim))), 6)
		expect(t, "waiters left", lim.Stats().Waiters, 0)
	})
}

func TestACancelledLineIsGivenBackInAnyOrder(t *testing.T) {
	for _, a := range []tidegate.Algorithm{tidegate.TokenBucket, tidegate.FixedWindow, tidegate.SlidingLog, tidegate.SlidingWindow} {
		synctest.Test(t, func(t *testing.T) {
			lim := newLimiter(t, limit{Count: 3, Per: time.Second, Algorithm: a})
			passes(t, lim, "a", 3)
			before := must(lim.Peek(t.Context(), "a"))
			var line []func()
			for range 200 {
				line = append(line, join(t, lim, 1))
			}
			for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(line)) {
				line[i]()
			}
			synctest.Wait()
			expect(t, a.String(), must(lim.Peek(t.Context(), "a")), before)
		})
	}
}

func TestACancelledTurnNeverDoublesALaterOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t, limit{Count: 1, Per: time.Second, Burst: 10})
		passes(t, lim, "a", 10)
		leaveB, leaveC := join(t, lim, 10), join(t, lim, 10)
		defer leaveC()
		leaveB()
		synctest.Wait()
		expect(t, "the next turn for 10", must(lim.AllowN(t.Context(), "a", 10)).RetryAfter, 30*time.Second)
	})
}

func TestAGroupWaitsForATurnThatSuitsEveryLimit(t *testing.T) {
	forEachPlacement(t, func(t *testing.T, place placement) {
		group := tidegate.Group{
			{Limiter: place(0, limit{Count: 2, Per: time.Second, Algorithm: tidegate.SlidingLog}), Key: "a", Cost: 1},
			{Limiter: place(1, limit{Count: 4, Per: time.Minute, Algorithm: tidegate.FixedWindow}), Key: "b", Cost: 1},
		}
		var turns []time.Duration
		start := time.Now()
		for range 8 {
			must(group.Wait(t.Context()))
			turns = append(turns, time.Since(start)/time.Second)
		}
		if want := []time.Duration{0, 0, 1, 1, 60, 60, 61, 61}; !slices.Equal(turns, want) {
			t.Errorf("went ahead after %d seconds, want %d", turns, want)
		}
	})
}

package overload_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidegate/tidegate/overload"
)

type answer struct {
	slot overload.Slot
	err  error
}

// join starts an Acquire and returns once it is answered or waiting.
func join(ctx context.Context, l *overload.Limiter, key string, priority int) <-chan answer {
	answered := make(chan answer, 1)
	go func() {
		slot, err := l.Acquire(ctx, overload.Request{Key: key, Priority: priority})
		answered <- answer{slot, err}
	}()
	synctest.Wait()
	return answered
}

func served(t *testing.T, waiter <-chan answer) overload.Slot {
	t.Helper()
	a := <-waiter
	if a.err != nil {
		t.Fatal(a.err)
	}
	return a.slot
}

// bothKinds runs a test with one slot overall and with one slot per key.
func bothKinds(t *testing.T, queue overload.Queue, test func(*testing.T, *overload.Limiter)) {
	for name, cfg := range map[string]overload.Config{"overall": {Limit: 1}, "per key": {PerKey: 1}} {
		cfg.Queue = queue
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, newLimiter(t, cfg)) })
		})
	}
}

func TestQueueServesByPriorityThenArrival(t *testing.T) {
	bothKinds(t, overload.Queue{Size: 10, Wait: time.Minute}, func(t *testing.T, l *overload.Limiter) {
		slot := admitted(t, l, "")
		var waiters []<-chan answer
		for _, priority := range []int{0, 5, -1, 5, 0} {
			waiters = append(waiters, join(t.Context(), l, "", priority))
		}
		for _, want := range []int{1, 3, 0, 4, 2} {
			slot.Release(overload.Success)
			synctest.Wait()
			if got := slices.IndexFunc(waiters, func(w <-chan answer) bool { return len(w) > 0 }); got != want {
				t.Fatalf("waiter %d was served, want %d", got, want)
			}
			slot = served(t, waiters[want])
		}
	})
}

func TestFullQueueShedsTheLowestPriority(t *testing.T) {
	bothKinds(t, overload.Queue{Size: 2, Wait: time.Minute}, func(t *testing.T, l *overload.Limiter) {
		slot := admitted(t, l, "")
		older, newer := join(t.Context(), l, "", 0), join(t.Context(), l, "", 0)
		wantRefusal(t, (<-join(t.Context(), l, "", 0)).err, overload.QueueFull)
		checkout := join(t.Context(), l, "", 1)
		wantRefusal(t, (<-newer).err, overload.Displaced)
		slot.Release(overload.Success)
		served(t, checkout).Release(overload.Success)
		served(t, older)
	})
}

func TestWaitIsBounded(t *testing.T) {
	bothKinds(t, overload.Queue{Size: 1, Wait: 2 * time.Second}, func(t *testing.T, l *overload.Limiter) {
		admitted(t, l, "")
		start := time.Now()
		wantRefusal(t, (<-join(t.Context(), l, "", 0)).err, overload.QueueTimeout)
		if waited := time.Since(start); waited != 2*time.Second {
			t.Errorf("waited %v", waited)
		}
	})
}

func TestCallerThatHasGoneLeavesTheQueue(t *testing.T) {
	bothKinds(t, overload.Queue{Size: 1, Wait: time.Minute}, func(t *testing.T, l *overload.Limiter) {
		slot := admitted(t, l, "")
		ctx, cancel := context.WithCancel(t.Context())
		gone := join(ctx, l, "", 0)
		cancel()
		if err := (<-gone).err; !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		next := join(t.Context(), l, "", 0)
		slot.Release(overload.Success)
		served(t, next)
	})
}

func TestHopelessRequestIsRefusedAtOnce(t *testing.T) {
	bothKinds(t, overload.Queue{Size: 10, Wait: 2500 * time.Millisecond}, func(t *testing.T, l *overload.Limiter) {
		slot := admitted(t, l, "")
		time.Sleep(time.Second)
		slot.Release(overload.Success)
		admitted(t, l, "")
		join(t.Context(), l, "", 0)

		// Second in line means two seconds of waiting and one of work.
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 2900*time.Millisecond)
		defer cancel()
		if retry := wantRefusal(t, (<-join(ctx, l, "", 0)).err, overload.Deadline); retry != 2*time.Second {
			t.Errorf("retry after %v, want 2s", retry)
		}
		join(ctx, l, "", 1) // first in line is soon enough
		wantRefusal(t, (<-join(t.Context(), l, "", 0)).err, overload.Deadline)
		if queued := l.Stats().Queued; queued != 2 || time.Since(start) != 0 {
			t.Errorf("%d queued after %v, want 2 at once", queued, time.Since(start))
		}
	})
}

func TestWaiterIsRefusedOnceItsDeadlineCannotBeMet(t *testing.T) {
	bothKinds(t, overload.Queue{Size: 10, Wait: time.Minute}, func(t *testing.T, l *overload.Limiter) {
		refusedAfter := func(deadline, want time.Duration) {
			t.Helper()
			start := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			wantRefusal(t, (<-join(ctx, l, "", 0)).err, overload.Deadline)
			if waited := time.Since(start); waited != want {
				t.Errorf("with %v to spare it waited %v, want %v", deadline, waited, want)
			}
		}
		slot := admitted(t, l, "")
		refusedAfter(time.Second, 900*time.Millisecond) // nothing is known of the work yet
		slot.Release(overload.Success)
		admitted(t, l, "")
		refusedAfter(3*time.Second, 2100*time.Millisecond)
	})
}

func TestBusyKeyDoesNotHoldUpOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, overload.Config{Limit: 2, PerKey: 1, Queue: overload.Queue{Size: 5, PerKey: 1, Wait: time.Minute}})
		a := admitted(t, l, "a")
		nextA := join(t.Context(), l, "a", 9)
		wantRefusal(t, (<-join(t.Context(), l, "a", 9)).err, overload.QueueFull)
		b := admitted(t, l, "b")
		c := join(t.Context(), l, "c", 0)
		wantStats(t, l, overload.Stats{InFlight: 2, Queued: 2, Limit: 2, Keys: 3})

		b.Release(overload.Success)
		served(t, c).Release(overload.Success)
		a.Release(overload.Success)
		served(t, nextA).Release(overload.Success)
		wantStats(t, l, overload.Stats{Limit: 2})
	})
}

func TestRaisingTheLimitServesWaiters(t *testing.T) {
	bothKinds(t, overload.Queue{Size: 1, Wait: time.Minute}, func(t *testing.T, l *overload.Limiter) {
		admitted(t, l, "")
		waiter := join(t.Context(), l, "", 0)
		configure(t, l, overload.Config{Limit: 2, PerKey: 2})
		served(t, waiter)
	})
}

func TestJoinQueuesWithoutBlocking(t *testing.T) {
	l := newLimiter(t, overload.Config{Limit: 1, Queue: overload.Queue{Size: 2, Wait: time.Hour}})
	slot, _, _ := l.Join(overload.Request{})
	_, low, _ := l.Join(overload.Request{})
	_, high, _ := l.Join(overload.Request{Priority: 1})
	slot.Release(overload.Success)
	<-high.Answered()
	if _, err := high.Leave(); err != nil {
		t.Fatal(err)
	}
	_, err := low.Leave()
	wantRefusal(t, err, overload.QueueTimeout)
	wantStats(t, l, overload.Stats{InFlight: 1, Limit: 1})
}

func TestAdaptiveLimitWithAQueueShedsOnlyTheLowPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, overload.Config{Adaptive: &overload.Adaptive{}, Queue: overload.Queue{Size: 20, Wait: time.Second}})
		workers := make(chan struct{}, 4) // 200 a second
		var served, shed [2]atomic.Int64
		var wg sync.WaitGroup
		for i := range 6000 { // 600 a second, and the last five seconds count
			priority, counted := max(i%6-4, 0), int64(i/3000)
			wg.Go(func() {
				slot, err := l.Acquire(t.Context(), overload.Request{Priority: priority})
				if err != nil {
					shed[priority].Add(counted)
					return
				}
				workers <- struct{}{}
				time.Sleep(20 * time.Millisecond)
				<-workers
				slot.Release(overload.Success)
				served[priority].Add(counted)
			})
			time.Sleep(time.Second / 600)
		}
		wg.Wait()
		if shed[1].Load() > 0 || served[0].Load() < 400 || shed[0].Load() < 1900 {
			t.Errorf("low priority: %d served, %d shed; high: %d shed", served[0].Load(), shed[0].Load(), shed[1].Load())
		}
	})
}

// Package sleep is how a request waits, whether for a booked turn or in a queue. A context can
// replace the real clock's timers, so that a replay runs the very code that a server does.
package sleep

import (
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/limit/convoy"
)

// Sleeper suspends one caller on a virtual clock.
type Sleeper interface {
	// Sleep returns when d has passed, or after Wake.
	Sleep(d time.Duration)
	// Wake ends the present sleep, if there is one. It must not block.
	Wake()
}

type sleeperKey struct{}

// With returns a context whose caller sleeps through s.
func With(ctx context.Context, s Sleeper) context.Context {
	return context.WithValue(ctx, sleeperKey{}, s)
}

// SleeperOf returns nil if ctx's caller is on the real clock.
func SleeperOf(ctx context.Context) Sleeper {
	s, _ := ctx.Value(sleeperKey{}).(Sleeper)
	return s
}

// For sleeps until d has passed or early, which may be nil, is closed. Whoever closes early must
// also wake ctx's [Sleeper], if it has one. If ctx ends first, For returns its error.
func For(ctx context.Context, d time.Duration, early <-chan struct{}) error {
	if s := SleeperOf(ctx); s != nil {
		s.Sleep(d)
		return nil
	}
	convoy.BeforeQueue(ctx)
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-early:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

package engine

import (
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/limit/sleep"
)

// Wait is Do, and then sleeps until the turn that was booked. A batch whose
// turn would come after ctx's deadline, or that finds too many waiting, is
// refused at once. If ctx ends first, the turn is given back.
func (b *Batch) Wait(ctx context.Context) error {
	if !b.Begun() {
		if err := ctx.Err(); err != nil {
			return err
		}
		b.seat(ctx)
	}
	defer b.leaveSeats()
	if err := b.Do(ctx); err != nil || !b.Allowed() || b.Delay() == 0 {
		return err
	}
	err := sleep.For(ctx, b.Delay(), nil)
	if err != nil {
		b.Undo(ctx)
	}
	return err
}

// seat leaves each charge the patience that ctx and the cap on waiters allow.
func (b *Batch) seat(ctx context.Context) {
	deadline, hasDeadline := ctx.Deadline()
	seated := b.takeSeats()
	for _, c := range b.Charges {
		switch {
		case !seated:
			c.Patience = 0
		case hasDeadline && c.Patience > 0:
			// The least patience still counts as patient, which is how leaveSeats knows the charge.
			c.Patience = max(min(c.Patience, time.Until(deadline)-1), 1)
		}
	}
}

// takeSeats counts the batch among the waiters of each patient charge, or of none if one is full.
func (b *Batch) takeSeats() bool {
	seated := true
	for _, c := range b.Charges {
		if c.Patience > 0 && c.Meter.waiters.Add(1) > int64(c.Meter.MaxWaiters) {
			seated = false
		}
	}
	if !seated {
		b.leaveSeats()
	}
	return seated
}

func (b *Batch) leaveSeats() {
	for _, c := range b.Charges {
		if c.Patience > 0 {
			c.Meter.waiters.Add(-1)
		}
	}
}

package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/memory"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// ErrTooManyCharges is returned for a batch of more than [store.MaxOps].
var ErrTooManyCharges = fmt.Errorf("more than %d limits in one decision", store.MaxOps)

// Charge is one op of a batch, and then its result.
type Charge struct {
	store.Op
	Meter *Meter
	// StoreErr is set if the store failed, and the meter's failure policy decided instead.
	StoreErr error

	hash      uint64 // of the key in the meter's key table, or 0 until it is needed
	place     place
	alone     bool // shares no call, whatever its partition
	partition int
	carry     *carry

	unavailable bool
	recalled
	unscaled
}

// place is where a charge is made.
type place uint8

const (
	home     place = iota // the meter's store, or its key table if it has none
	fallback              // this node's share of what its mirror of the store has left
	nowhere
)

func (c *Charge) keyHash() uint64 {
	if c.hash == 0 {
		c.hash = c.Meter.table.Hash(c.Key)
	}
	return c.hash
}

// Degraded reports whether the failure policy decided the charge.
func (c *Charge) Degraded() bool { return c.StoreErr != nil }

// Unavailable reports whether the charge was refused only because its store failed.
func (c *Charge) Unavailable() bool { return c.unavailable }

// Batch is the charges of one decision. It is used once and by one goroutine.
type Batch struct {
	// Charges are in the order added. They are valid until Release.
	Charges []*Charge

	sorted    []*Charge
	call      store.Call
	headStart headStart
	local     memory.Group
	followers []algo.Op
}

var batches = sync.Pool{New: func() any { return new(Batch) }}

// NewBatch returns an empty batch.
func NewBatch() *Batch { return batches.Get().(*Batch) }

// Release lets the batch and its charges be reused.
func (b *Batch) Release() {
	b.Charges = b.Charges[:0]
	batches.Put(b)
}

// Add appends a Take of cost, which the caller has checked, and returns it so
// that it can be given another verb, flags, patience or a shard.
func (b *Batch) Add(m *Meter, key string, cost int64) *Charge {
	n := len(b.Charges)
	if n == cap(b.Charges) {
		b.Charges = slices.Grow(b.Charges, 1)
	}
	if b.Charges = b.Charges[:n+1]; b.Charges[n] == nil {
		b.Charges[n] = new(Charge)
	}
	c := b.Charges[n]
	*c = Charge{}
	c.Meter, c.Limit, c.Name, c.Key, c.Shard, c.Cost = m, m.Limit, m.Name, key, key, cost
	if k := m.carry.Load(); k != nil {
		c.addFormers(k)
	}
	return c
}

// CheckCosts returns an error for a batch that no amount of waiting would admit.
// The charges to one key must fit together.
func (b *Batch) CheckCosts() error {
	if len(b.Charges) > store.MaxOps {
		return ErrTooManyCharges
	}
	for i, c := range b.Charges {
		total := c.Cost
		for _, earlier := range b.Charges[:i] {
			if earlier.Meter == c.Meter && earlier.Key == c.Key {
				total += earlier.Cost
			}
		}
		if c.Cost >= 0 && c.Cost <= total && total <= c.Limit.Capacity {
			continue
		}
		if err := cmp.Or(CheckAmount(c.Cost), c.Meter.CheckFit(total)); err != nil {
			return err
		}
	}
	return nil
}

// Do decides the batch, booking turns but not waiting for them. A refusal or a
// failed store is no error; the context's end is.
func (b *Batch) Do(ctx context.Context) error {
	switch {
	case len(b.Charges) > store.MaxOps:
		return ErrTooManyCharges
	case !slices.ContainsFunc(b.Charges, (*Charge).isShared):
		b.applyInProcess(b.Charges)
	case b.Begun():
		return b.resume(ctx)
	case b.refuseFromMemory():
	case len(b.Charges) == 1:
		return b.applyShared(ctx, b.Charges)
	default:
		return b.doInParts(ctx)
	}
	return nil
}

// Correct is Do for a batch that corrects earlier charges. It outlives ctx.
func (b *Batch) Correct(ctx context.Context) error {
	if slices.ContainsFunc(b.Charges, (*Charge).isShared) { // nothing else looks at ctx, and this allocates
		ctx = context.WithoutCancel(ctx)
	}
	return b.Do(ctx)
}

func (c *Charge) isShared() bool { return c.Meter.Store != nil && c.place == home }

func (b *Batch) applyInProcess(charges []*Charge) {
	b.followers = b.followers[:0]
	scaled := false
	for _, c := range charges {
		if c.place == fallback {
			c.scaleToShare()
			scaled = true
		}
		if c.place != nowhere {
			b.local.AddHashed(c.Meter.table, c.keyHash(), &c.Op.Op)
		}
		if c.carry != nil && c.place != nowhere {
			b.addFollowers(c)
		}
	}
	b.local.Apply()
	if !scaled {
		return
	}
	for _, c := range charges {
		if c.place == fallback {
			c.unscale()
		}
	}
}

// Allowed reports whether the decided batch may go ahead.
func (b *Batch) Allowed() bool { return !anyBlocks(b.Charges) }

func anyBlocks(charges []*Charge) bool {
	return slices.ContainsFunc(charges, func(c *Charge) bool { return c.Blocks() })
}

// Delay returns how long an allowed batch must wait for its turn.
func (b *Batch) Delay() (delay time.Duration) {
	for _, c := range b.Charges {
		if !c.Advisory {
			delay = max(delay, c.Delay)
		}
	}
	return delay
}

// Tightest returns the charge that speaks for the batch: the refusal with the
// longest wait or, if there is none, the one with the least remaining. It is
// nil if no charge has a say.
func (b *Batch) Tightest() (tightest *Charge) {
	for _, c := range b.Charges {
		if c.Advisory {
			continue
		}
		if tightest == nil || c.RetryAfter > tightest.RetryAfter ||
			c.RetryAfter == tightest.RetryAfter && c.Remaining < tightest.Remaining {
			tightest = c
		}
	}
	return tightest
}

// StoreErr returns the first failure of a store, which means that the decision is degraded.
func (b *Batch) StoreErr() error {
	if i := slices.IndexFunc(b.Charges, (*Charge).Degraded); i >= 0 {
		return b.Charges[i].StoreErr
	}
	return nil
}

// assumeRested answers a charge that no key table or store will see.
func (c *Charge) assumeRested() {
	c.place, c.Result = nowhere, algo.Result{Verdict: algo.Verdict{Remaining: c.Limit.Capacity}}
}

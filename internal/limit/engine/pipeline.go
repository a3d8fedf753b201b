package engine

import (
	"context"
	"slices"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// Pipeline makes the first calls of several batches in one round trip, in order. Each batch is then
// decided as ever, by [Batch.Do] or [Batch.Wait], which goes on from that call's answer.
type Pipeline struct {
	store store.Pipeliner
	calls []*store.Call
}

// headStart is how far a pipeline has taken a batch.
type headStart uint8

const (
	notBegun headStart = iota
	refusedFromMemory
	firstCallMade
)

// Begun reports whether a pipeline has taken the batch, which must then be decided as it is.
func (b *Batch) Begun() bool { return b.headStart != notBegun }

// Add takes a batch's first call, if that can go ahead of the rest, and reports whether the batch
// needs no other. toWait says that the batch will be decided by [Batch.Wait], with ctx's deadline.
func (p *Pipeline) Add(ctx context.Context, b *Batch, toWait bool) (whole bool) {
	if !slices.ContainsFunc(b.Charges, (*Charge).isShared) {
		return true
	}
	var first []*Charge
	b.sort()
	for first = range b.parts() {
		break
	}
	whole = len(first) == len(b.Charges)
	pipeliner, can := first[0].Meter.Store.(store.Pipeliner)
	switch {
	case !can || first[0].partition <= store.Nearby || p.store != nil && p.store != pipeliner || len(b.Charges) > store.MaxOps:
		return false
	case !whole && slices.ContainsFunc(b.Charges, func(c *Charge) bool { return c.Patience > 0 }):
		return false // its parts must first agree on a turn
	case toWait:
		b.seat(ctx)
	}
	if b.refuseFromMemory() {
		b.headStart = refusedFromMemory
		return true
	}
	b.headStart = firstCallMade
	b.fillCall(first)
	p.store, p.calls = pipeliner, append(p.calls, &b.call)
	return whole
}

// Len returns how many calls are waiting to be sent.
func (p *Pipeline) Len() int { return len(p.calls) }

// Send makes the calls, and leaves the pipeline empty.
func (p *Pipeline) Send(ctx context.Context) {
	if len(p.calls) > 0 {
		p.store.ApplyEach(ctx, p.calls)
		p.store, p.calls = nil, p.calls[:0]
	}
}

// resume is [Batch.Do] for a batch that a pipeline has begun.
func (b *Batch) resume(ctx context.Context) error {
	if b.headStart == firstCallMade {
		return b.doSorted(ctx)
	}
	// The refusal stands, but the batches ahead of this one have since told the node what is left.
	b.headStart = notBegun
	for _, c := range b.Charges {
		c.recall()
		c.known.RetryAfter = c.RetryAfter
		c.Verdict = c.known
	}
	return nil
}

// callStore has the store decide a part, unless a pipeline already has.
func (b *Batch) callStore(ctx context.Context, part []*Charge) error {
	if b.headStart == firstCallMade {
		b.headStart = notBegun
		return b.call.Err
	}
	b.fillCall(part)
	return part[0].Meter.Store.Apply(ctx, b.call.Ops)
}

func (b *Batch) fillCall(part []*Charge) {
	b.call.Ops = b.call.Ops[:0]
	for _, c := range part {
		b.call.Ops = append(b.call.Ops, &c.Op)
	}
}

package engine

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// inProcess is the partition of charges with no store to go to.
const inProcess = store.Nearby - 1

// doInParts decides a batch that may span stores or partitions. Each part is
// atomic. They are charged in a fixed order and given back on a refusal, so
// the whole may briefly refuse too much but never admits too much.
func (b *Batch) doInParts(ctx context.Context) error {
	b.sort()
	return b.doSorted(ctx)
}

func (b *Batch) doSorted(ctx context.Context) error {
	delay, err := b.commonDelay(ctx)
	if err != nil {
		return err
	}
	refused, refusedNearby := false, false
	for part := range b.parts() {
		for _, c := range part {
			// After a refusal the rest are still asked, for an exact RetryAfter.
			c.DryRun = c.DryRun || refused && !c.Always
			c.Earliest = max(c.Earliest, delay)
		}
		if refusedNearby && !slices.ContainsFunc(part, func(c *Charge) bool { return !c.DryRun }) {
			for _, c := range part {
				c.assumeRested()
			}
			continue
		}
		if err = b.apply(ctx, part); err != nil {
			break
		}
		if anyBlocks(part) {
			refused, refusedNearby = true, refusedNearby || part[0].partition == store.Nearby
		}
		delay = max(delay, b.Delay())
	}
	if refused || err != nil {
		b.Undo(ctx)
	}
	return err
}

// sort puts first what can refuse, since a refund cannot be taken back, and
// within that what is cheapest to ask.
func (b *Batch) sort() {
	for _, c := range b.Charges {
		c.partition = inProcess
		if c.isShared() {
			c.partition = c.Meter.Store.Partition(&c.Op)
		}
	}
	b.sorted = append(b.sorted[:0], b.Charges...)
	slices.SortStableFunc(b.sorted, func(x, y *Charge) int {
		return cmp.Or(cmp.Compare(min(x.Verb, algo.Add), min(y.Verb, algo.Add)), cmp.Compare(x.partition, y.partition))
	})
}

// parts yields the sorted charges in sets that can each be one atomic call.
func (b *Batch) parts() iter.Seq[[]*Charge] {
	return func(yield func([]*Charge) bool) {
		for rest := b.sorted; len(rest) > 0; {
			n := 1
			for i := 1; i < len(rest); i++ {
				if c := rest[i]; rest[0].sharesCallWith(c) {
					copy(rest[n+1:], rest[n:i])
					rest[n] = c
					n++
				}
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

func (c *Charge) sharesCallWith(other *Charge) bool {
	return c.partition == other.partition && c.partition != store.Nearby && !c.alone &&
		(c.partition == inProcess || c.Meter.Store == other.Meter.Store)
}

// commonDelay finds the turn that suits every part, so that none is booked for
// an earlier time than its caller will act at. It asks only if several parts may wait.
func (b *Batch) commonDelay(ctx context.Context) (time.Duration, error) {
	patient := func(c *Charge) bool { return c.Patience > 0 && !c.Advisory }
	first := slices.IndexFunc(b.sorted, patient)
	if first < 0 || !slices.ContainsFunc(b.sorted[first+1:], func(c *Charge) bool {
		return patient(c) && !c.sharesCallWith(b.sorted[first])
	}) {
		return 0, nil
	}
	trial := NewBatch()
	defer trial.Release()
	for _, c := range b.sorted {
		if patient(c) {
			dry := trial.Add(c.Meter, c.Key, c.Cost)
			*dry = *c
			dry.DryRun = true
		}
	}
	trial.sort()
	for part := range trial.parts() {
		if err := trial.apply(ctx, part); err != nil {
			return 0, err
		}
	}
	return trial.Delay(), nil
}

// apply decides one part.
func (b *Batch) apply(ctx context.Context, part []*Charge) error {
	if part[0].partition == inProcess {
		b.applyInProcess(part)
		return nil
	}
	return b.applyShared(ctx, part)
}

func (b *Batch) applyShared(ctx context.Context, part []*Charge) error {
	err := b.callStore(ctx, part)
	if err == nil {
		for _, c := range part {
			c.remember()
		}
		return nil
	}
	for _, c := range part {
		c.Result = algo.Result{}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if len(part) > 1 && errors.Is(err, store.ErrApart) {
		return doApart(ctx, part)
	}
	b.degrade(part, err)
	return nil
}

// doApart decides a part as if each of its charges were in a store of its own.
func doApart(ctx context.Context, part []*Charge) error {
	for _, c := range part {
		c.alone = true
	}
	return (&Batch{Charges: part}).doInParts(ctx)
}

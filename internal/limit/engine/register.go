package engine

import (
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/limit/algo"
)

// MaxRegistered is the highest number that a [Register] holds.
const MaxRegistered = 1<<26 - 1

// Register keeps a number for each key, as the key's usage of a limit that nothing else charges. So
// it is shared, saved, capped and mirrored as any limit is. A key that has no number has 0.
//
// Its meter needs a [RegisterLimit] and [FailDeny], so that a failed write is never made up for later.
type Register struct{ Meter *Meter }

// RegisterLimit returns the limit of a register whose numbers last at least life, and at most twice that.
func RegisterLimit(life time.Duration) (*algo.Limit, error) {
	return algo.NewLimit(algo.Config{Count: MaxRegistered + 1, Per: life, Algorithm: algo.SlidingWindow, Cells: 1})
}

// Known returns a key's number as this node last knew it, without asking the store.
func (r Register) Known(key string) int64 {
	l, table := r.Meter.Limit, r.Meter.table
	return l.Count - table.Standing(l, table.Hash(key), table.Now()).Remaining
}

// Load returns a key's number. It reports false if the store fails.
func (r Register) Load(ctx context.Context, key string) (n int64, ok bool) {
	b := NewBatch()
	b.Add(r.Meter, key, 0).DryRun = true
	return r.ask(ctx, b)
}

// Replace gives a key a number, unless the one it has is above most. It returns what the key has then.
func (r Register) Replace(ctx context.Context, key string, most, with int64) (n int64, ok bool) {
	b := NewBatch()
	b.Add(r.Meter, key, r.Meter.Limit.Count-most) // if this is refused, so is the rest
	b.Add(r.Meter, key, 0).Verb = algo.Reset
	b.Add(r.Meter, key, with).Verb = algo.Add
	return r.ask(ctx, b)
}

func (r Register) ask(ctx context.Context, b *Batch) (n int64, ok bool) {
	defer b.Release()
	if b.Do(ctx) != nil || b.StoreErr() != nil {
		return 0, false
	}
	return r.Meter.Limit.Count - b.Charges[0].Remaining, true
}

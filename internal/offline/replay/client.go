package replay

import (
	"context"

	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// client is one key of one table, while it is being added up.
type client struct {
	Counts
	table            *table
	key              int32 // in clientTotals
	refusedElsewhere int64
	need             int64

	// Its latest demand, to which more may be added.
	time, amount int64
	// earlier has the others. It is nil for the many clients that make only one.
	earlier *spool.List
	largest int64 // amount in it
}

// maxAmount is above any limit and any duration, and leaves room to add another.
const maxAmount = 1 << 61

func (k *client) add(e entry, time int64, file *spool.File) {
	k.count(e.marks)
	k.refusedElsewhere += int64(e.marks & refusedElsewhere / refusedElsewhere)
	if e.amount == 0 {
		return
	}
	if k.amount > 0 && (k.time != time || !k.table.finder.canSum()) {
		if k.earlier == nil {
			k.earlier = file.NewShortList()
		}
		k.closeDemand()
	}
	k.time, k.amount = time, min(k.amount+e.amount, maxAmount)
}

func (k *client) closeDemand() {
	k.earlier.Word(k.time)
	k.earlier.Int(k.amount)
	k.earlier.End()
	k.largest, k.amount = max(k.largest, k.amount), 0
}

func (k *client) findNeed(ctx context.Context, cursor *spool.Cursor) {
	switch {
	case k.earlier != nil:
		k.closeDemand()
		k.need = k.table.finder.need(demands{ctx, k.earlier, cursor, k.largest})
	case k.amount > 0:
		k.need = k.table.finder.needOfOne(k.amount)
	}
}

// demands is what one client asked for, in order.
type demands struct {
	ctx     context.Context
	list    *spool.List
	cursor  *spool.Cursor
	largest int64 // amount
}

// all yields the time and the amount of each, or nothing once the replay has been called off.
func (d demands) all(yield func(time, amount int64) bool) {
	if d.ctx.Err() != nil {
		return
	}
	for d.cursor.Open(d.list); d.cursor.More(); {
		if !yield(d.cursor.Word(), d.cursor.Int()) {
			return
		}
	}
}

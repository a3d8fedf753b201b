package usage

import (
	"context"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// trimStarts has each of some totals of one period begin where its key's previous period ended.
//
// A total is stored with the start of a whole month if its node knew of no earlier one, as during an
// outage. It really begins later if the key's day of renewal had just changed.
func trimStarts(ctx context.Context, s store.Usage, periods []store.Period, totals []*store.Total) error {
	for _, other := range periods {
		var keys []string
		var inside []*store.Total
		for _, t := range totals {
			if other.Days == t.Days && t.Starts < other.Ends && other.Ends < t.Ends {
				keys, inside = append(keys, t.Key), append(inside, t)
			}
		}
		if keys == nil {
			continue
		}
		previous, err := s.ReadUsage(ctx, other, keys...)
		if err != nil {
			return err
		}
		for i, t := range inside {
			if previous[i] != nil {
				t.Starts = other.Ends
			}
		}
	}
	return nil
}

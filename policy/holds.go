package policy

import (
	"context"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

// A limit's count does not say how much of it is only held, and may come back in a moment. So a
// request that can be refitted also charges a second meter, which refuses nothing and gets all of it
// back at the end. The two are charged together, so every node sees the holds of the others.

// holdLife is how long a hold counts as one. That of a node which died then counts as spent.
const holdLife = 5 * time.Minute

// meters reports whether a front end that [Meters] has what a gap needs.
func (s *ruleset) meters(g Gap) bool {
	return g.Needs == SuppliesCosts && s.Metering.SuppliesCost(g.Name) ||
		g.Needs == SuppliesAttributes && g.Name == rules.Model && s.Metering != nil && s.Metering.LLM != nil
}

func (p *Policy) equipHolds(set *ruleset, r, old *Rule) error {
	if !set.Metering.SuppliesCost(r.CostName) || r.Shadow || r.spec.Lease || p.leaseAll != nil {
		return nil
	}
	limit, err := algo.NewLimit(algo.Config{Count: algo.MaxCount, Per: holdLife, Algorithm: algo.SlidingWindow, Cells: 5})
	if err != nil {
		return err
	}
	r.holds, err = p.meterFor(limit, engine.Options{Name: r.storedAs + "/holds", Store: p.store, OnStoreError: engine.FailAllow}, old.holds)
	return err
}

// addHolds adds to the batch what notes the holds. A short limit needs none, as its own wait is short.
func (d *Decision) addHolds() {
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.hold = nil; s.Rule.holds != nil && s.isCharged() && s.Window > time.Minute && len(d.batch.Charges) < MaxLimits {
			s.hold = d.batch.Add(s.Rule.holds, s.key, s.Cost)
			s.hold.Shard, s.hold.Advisory, s.hold.DryRun = s.shard, true, s.charge.DryRun
		}
	}
}

// readRoom copies what [Request.Refit] needs to know of a decided charge.
func (s *Status) readRoom() {
	s.Room, s.Capacity = s.charge.Remaining, s.charge.Limit.Capacity
	if s.hold != nil && s.Refused() {
		s.Held = min(algo.MaxCount-s.hold.Remaining, s.Capacity-s.Room)
	}
}

// chargeRefitted asks the rate limits again, for as long as they refuse and the request has lower costs.
func (d *Decision) chargeRefitted(ctx context.Context, w waiting) error {
	for slices.ContainsFunc(d.Limits, func(s Status) bool { return s.Refused() && !s.Shadow }) {
		costs, err := d.refit(d.Limits)
		if costs == nil || err != nil {
			return err
		}
		for i := range d.Limits {
			s := &d.Limits[i]
			if amount, given := findCost(costs, s.Rule.CostName); given && amount >= 0 {
				s.Cost = min(s.Cost, amount)
			}
			if s.Reason == OverLimit {
				s.Reason, s.RetryAfter = 0, 0
			}
		}
		if err := d.charge(ctx, w, false); err != nil {
			return err
		}
	}
	return nil
}

package policy

import (
	"cmp"
	"context"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/engine"
)

// A key's months follow one another without overlap, whatever dates its requests bring. The month in
// progress runs to its end. The next ends on the day that its first request brings and, if that makes it
// short, has that much less quota.
//
// A limit forgets a month when it ends, and an unlimited plan has none. So the fleet notes each key's
// latest month apart from its counts. A node asks for that note once a month. A key gets its first note
// only once it has used something, so that refused requests with invented keys store nothing.

const (
	// monthsKept covers a month and the next, which may be short.
	monthsKept = 63 * algo.Day
	// monthSkew is how far a node's clock may be behind the store's when a month ends.
	monthSkew = time.Minute
)

// month is one of a key's months, or the zero month for none.
type month struct {
	ends uint16 // in days since 1970, rounded down
	day  uint8  // of the month, on which it ends
	// follows is the day on which the month before ended, or 0 if there was a gap.
	follows uint8
}

// number is higher for a month that ends later. It is a stored format.
func (m month) number() int64 { return int64(m.ends)<<10 | int64(m.day)<<5 | int64(m.follows) }

func monthNumbered(n int64) month { return month{uint16(n >> 10), uint8(n >> 5 & 31), uint8(n & 31)} }

func (m month) isShort() bool { return m.follows != 0 && m.follows != m.day }

// months are those of one rule's keys.
type months struct {
	latest    engine.Register
	calendars [32]*algo.Limit // by the day on which months end
}

// equipMonths also serves a monthly rule that is billed, since an edit may add renews to it or take that away.
func (p *Policy) equipMonths(set *ruleset, r, old *Rule) error {
	if isBilled := r.KeepsUsage && r.Key != nil && r.spec.Limit.IsMonthly(); r.spec.Renews == nil && !isBilled {
		return nil
	}
	calendar, err := algo.NewLimit(algo.Config{Per: algo.Month, Algorithm: algo.FixedWindow, Zone: cmp.Or(r.spec.Counting.Zone, time.UTC)})
	if err != nil {
		return err
	}
	r.months, set.hasMonths = new(months), true
	for day := range r.months.calendars {
		r.months.calendars[day] = calendar.Anchored(max(day, 1))
	}
	limit, err := engine.RegisterLimit(monthsKept)
	if err != nil {
		return err
	}
	var previous *engine.Meter
	if old.months != nil {
		previous = old.months.latest.Meter
	}
	r.months.latest.Meter, err = p.meterFor(limit, engine.Options{Name: r.storedAs + "/months", Store: p.store, OnStoreError: engine.FailDeny}, previous)
	return err
}

// whole returns the bounds that a month would have if it were not short. The zero month ended in 1970.
func (ms *months) whole(m month) (start, end int64) {
	if m.ends == 0 {
		return 0, 0
	}
	return ms.calendars[m.day].Window(int64(m.ends)*int64(algo.Day) - 1)
}

func (ms *months) bounds(m month) (start, end int64) {
	if start, end = ms.whole(m); m.isShort() {
		start, _ = ms.calendars[m.follows].Window(end - 1)
	}
	return start, end
}

// days returns how many days a month has, and how many it would have if it were not short.
func (ms *months) days(m month) (part, whole int64) {
	since := func(start, end int64) int64 { return int64(time.Duration(end-start).Round(algo.Day) / algo.Day) }
	return since(ms.bounds(m)), since(ms.whole(m))
}

// next returns the month that holds t and ends on day, after one that ended on lastDay at lastEnd.
func (ms *months) next(t int64, day uint8, lastEnd int64, lastDay uint8) month {
	start, end := ms.calendars[day].Window(t)
	m := month{ends: uint16(end / int64(algo.Day)), day: day}
	if lastEnd > start {
		m.follows = lastDay
	} else if lastEnd == start {
		m.follows = day
	}
	return m
}

// enterMonths gives each status its key's month.
func (d *Decision) enterMonths(ctx context.Context) {
	now := d.asked.UnixNano()
	for i := range d.Limits {
		s := &d.Limits[i]
		if !s.hasMonth() {
			continue
		}
		s.month = d.monthOf(ctx, s, now, false)
		// At the very end, the store may already be opening the next month, which goes by the request's day.
		if _, end := s.Rule.months.whole(s.month); end-now > int64(monthSkew) {
			s.renewsOn = s.month.day
		}
	}
}

func (s *Status) hasMonth() bool {
	return s.Rule.months != nil && !attr.IsFallback(s.key) && (!s.Refused() || s.isReport() || s.Shadow)
}

// knowsMonths reports whether enterMonths can do without the store.
func (d *Decision) knowsMonths() bool {
	now := d.asked.UnixNano()
	for i := range d.Limits {
		if s := &d.Limits[i]; s.hasMonth() {
			if _, end := s.Rule.months.whole(monthNumbered(s.Rule.months.latest.Known(s.key))); now >= end {
				return false
			}
		}
	}
	return true
}

// monthOf returns the month in progress, which a charge opens if there is none. It opens a key's first
// only if hasUsage. While the store fails, the node goes by the latest that it knows.
func (d *Decision) monthOf(ctx context.Context, s *Status, now int64, hasUsage bool) month {
	ms := s.Rule.months
	for last, loaded := monthNumbered(ms.latest.Known(s.key)), false; ; loaded = true {
		_, end := ms.whole(last)
		if now < end {
			return last
		}
		if d.lacksDates {
			s.renewsOn = last.day
		}
		next := ms.next(now, max(s.renewsOn, 1), end, last.day)
		n, ok := int64(0), false
		if s.opensMonth() && (hasUsage || last != month{}) {
			n, ok = ms.latest.Replace(ctx, s.key, last.number(), next.number())
		} else if !loaded {
			n, ok = ms.latest.Load(ctx, s.key)
			s.isNewKey = ok && n == 0
		}
		if !ok || n == last.number() {
			return next
		}
		last = monthNumbered(n)
	}
}

func (s *Status) opensMonth() bool { return s.mode == Charge || s.mode == Record }

// openFirstMonths notes the month of each new key that has usage now that its request is decided.
func (d *Decision) openFirstMonths(ctx context.Context) {
	for i := range d.Limits {
		s := &d.Limits[i]
		if !s.isNewKey || !s.opensMonth() || s.Degraded {
			continue
		}
		if d.Allowed() || s.isReport() || s.Reason == OverLimit && s.ResetAfter > 0 {
			s.month = d.monthOf(ctx, s, d.asked.UnixNano(), true)
		}
	}
}

// confirmMonths holds each month to what its limit has answered.
func (d *Decision) confirmMonths(ctx context.Context) {
	now := d.asked.UnixNano()
	for i := range d.Limits {
		s := &d.Limits[i]
		if s.month.ends == 0 || s.meter == nil || !s.meter.Limit.IsMonthly() || s.Refused() && s.Reason != OverLimit {
			continue
		}
		if s.ResetAfter > 0 && !s.Degraded {
			s.followWindow(ctx, now)
		}
		if s.prorated && s.Refused() { // a cost that is too large for a short month fits the next
			_, end := s.Rule.months.whole(s.month)
			s.RetryAfter = max(min(s.RetryAfter, time.Duration(end-now)), 1)
		}
	}
}

// followWindow makes the limit's window the key's month, where the two differ. That window may have been
// opened before the rule kept months, while the store failed, or by a clock that is ahead of this node's.
func (s *Status) followWindow(ctx context.Context, now int64) {
	ms, limit := s.Rule.months, s.meter.Limit
	start, end := ms.bounds(s.month)
	_, closes := limit.WindowEnding(now + int64(s.ResetAfter))
	if closes == end || closes <= start {
		return
	}
	day := limit.Anchor()
	if _, own := limit.Window(closes - 1); own != closes {
		day = time.Unix(0, closes).In(limit.Zone).Day()
	}
	lastEnd, lastDay := start, s.month.follows
	if closes > end && end-now <= int64(monthSkew+s.Rule.MaxWait) {
		lastEnd, lastDay = end, s.month.day
	}
	if s.month = ms.next(closes-1, uint8(day), lastEnd, lastDay); s.opensMonth() {
		ms.latest.Replace(ctx, s.key, engine.MaxRegistered, s.month.number())
	}
}

package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/decide/attr"
	"github.com/tidegate/tidegate/internal/decide/date"
	"github.com/tidegate/tidegate/internal/decide/rules"
	"github.com/tidegate/tidegate/internal/limit/algo"
)

// renewalDateFor returns what reads a rule's date. Where a table has both the date and the name that
// the rule counts by, the date is looked up by the name. Otherwise a customer could have other months
// with each API key, or with a token, and a fresh quota at the start of each.
func (s *ruleset) renewalDateFor(spec *rules.Rule) func(*attr.Values) string {
	renews := *spec.Renews
	dates, dateColumn := s.Column(renews)
	for _, name := range spec.Key {
		a := s.Attribute(name)
		if dates == nil || a == nil || a.Fold || s.ownSources[renews.Field] != nil {
			continue
		}
		for _, from := range a.From {
			if t, column := s.Column(from); t == dates && !t.Rows.IsKey(column) {
				dateOf := t.Rows.ColumnBy(dateColumn, column)
				return func(v *attr.Values) string {
					if v.IsSupplied(renews) {
						return v.Get(renews)
					}
					return dateOf(v.Get(name))
				}
			}
		}
	}
	return func(v *attr.Values) string { return v.Get(renews) }
}

// readRenewal gives a status the day of the month on which its key's quota renews. With no date,
// or one that cannot be read, the key has the calendar's months.
func (d *Decision) readRenewal(s *Status) {
	r := s.Rule
	text := r.renewalDate(&d.values)
	if text == "" || attr.IsFallback(s.key) {
		return
	}
	zone := cmp.Or(r.spec.Counting.Zone, time.UTC)
	if since, err := date.Parse(text, zone); err == nil {
		s.renewsOn = uint8(since.In(zone).Day())
	} else if d.policy.badDates.Due() {
		d.policy.log.Warn("a date for renews cannot be read, so its key has the calendar's months", "rule", r.Name, "error", err)
	}
}

// renewingOn returns the quota with months that begin on a day. With 0 they are the calendar's.
func (q *quota) renewingOn(day uint8) *quota {
	if day <= 1 || int(day) >= len(q.anchored) {
		return q
	}
	if known := q.anchored[day].Load(); known != nil {
		return known
	}
	formers := slices.Clone(q.formers)
	for i := range formers {
		formers[i].Limit = formers[i].Limit.Anchored(int(day))
	}
	// Neither can fail, since q has the same shapes.
	meter, _ := q.meter.With(q.meter.Limit.Anchored(int(day)))
	next, _ := q.rule.newQuota(meter, meter.Limit.Count-q.overage, q.plan, formers)
	q.anchored[day].Store(next)
	return next
}

// prorate returns the part of a quota that the status's short month has, by its days and rounded down.
func (s *Status) prorate(q *quota) *quota {
	if !q.meter.Limit.IsMonthly() || q.meter.Limit.Count == 0 {
		return q
	}
	s.prorated = true
	part, whole := s.Rule.months.days(s.month)
	id := [2]int64{part, whole}
	if known, ok := q.shortened.Load(id); ok {
		return known.(*quota)
	}
	limit, config := q.meter.Limit, q.meter.Limit.Config
	config.Count = (config.Count - q.overage) * part / whole
	// None can fail, since q has the same shapes and a higher count.
	if unlimited := q.overage > 0 && limit.Count == algo.MaxCount; !unlimited {
		limit, _ = algo.NewLimit(config)
		limit, _ = q.rule.spec.Widened(limit)
	}
	meter, _ := q.meter.With(limit.Anchored(q.meter.Limit.Anchor()))
	short, _ := q.rule.newQuota(meter, config.Count, q.plan, q.formers)
	q.shortened.Store(id, short)
	return short
}

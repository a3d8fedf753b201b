package policy

import (
	"context"
	"slices"

	"github.com/tidegate/tidegate/internal/decide/attr"
)

// DecideAll is [Policy.Decide] for several views of one request, all or none, as Envoy's
// descriptors are. A rule and key that more than one of them meet is charged once, at the highest
// of their costs. A view that lacks a rule's key is left out of that rule if another has the key.
func (p *Policy) DecideAll(ctx context.Context, reqs []Request, d *Decision) error {
	views := make([]*Request, 0, 8)
	for i := range reqs {
		views = append(views, &reqs[i])
	}
	return p.decide(ctx, d, sleep, views...)
}

// mergeViews leaves one status to stand for each charge, and marks the others as its repeats.
func (d *Decision) mergeViews() {
	for i := len(d.Limits) - 1; i >= 0; i-- {
		if s := &d.Limits[i]; attr.IsFallback(s.key) && d.keyedElsewhere(s) {
			d.Limits = slices.Delete(d.Limits, i, i+1)
		}
	}
	for i := range d.Limits {
		s := &d.Limits[i]
		first := d.firstLike(s)
		if s.Repeat = first != s; !s.Repeat {
			continue
		}
		if first.merge(s); s.mode == Peek {
			continue
		}
		if first.mode == Peek {
			first.mode, first.Cost = s.mode, 0
		}
		first.mode, first.Cost = max(first.mode, s.mode), max(first.Cost, s.Cost) // Record wins over Charge
	}
}

// keyedElsewhere reports whether another view than that of s has a key for its rule.
func (d *Decision) keyedElsewhere(s *Status) bool {
	return d.anyStatus(func(t *Status) bool {
		return t.Rule == s.Rule && t.Request != s.Request && !attr.IsFallback(t.key)
	})
}

// firstLike returns the first status that stands for the same charge as s, which may be s itself.
func (d *Decision) firstLike(s *Status) *Status {
	for i := range d.Limits {
		if t := &d.Limits[i]; t.Rule == s.Rule && t.key == s.key && (t.mode == Refund) == (s.mode == Refund) {
			return t
		}
	}
	return s
}

// isFurtherKey reports whether an earlier status has put the request before the rule's guards,
// under another key.
func (d *Decision) isFurtherKey(s *Status) bool {
	for i := 0; &d.Limits[i] != s; i++ {
		if t := &d.Limits[i]; t.Rule == s.Rule && t.mode == Charge && !t.Repeat && !t.Refused() {
			return true
		}
	}
	return false
}

package envoy

import (
	"slices"
	"strings"
	"time"

	"github.com/tidegate/tidegate/policy"
)

// epoch lets time.Since stand in for time.Now, which costs twice as much.
var epoch = time.Now()

// observe reports a call that the tree decided, in the form that a policy reports its own.
func (s *Service) observe(c *call, refused bool, elapsed time.Duration) {
	d := &c.decision
	d.Outcome, d.Degraded, d.RetryAfter, d.Delay, d.Fallback = policy.Allowed, false, 0, 0, nil
	d.Elapsed, d.Limits = elapsed, d.Limits[:0]
	for i, m := range c.matches {
		if m.charge == nil {
			continue
		}
		status := policy.Status{
			Rule: m.rule, Request: i, Limit: m.meter.Limit.Count, Window: m.meter.Limit.Per,
			Remaining: m.charge.Remaining, ResetAfter: m.charge.ResetAfter, Degraded: m.charge.Degraded(),
			// A spent quota has no say while another is left.
			Shadow: m.Shadow || s.options.Shadow || m.over() && !refused,
		}
		status.SetKey(m.charge.Key)
		if m.charge.Refused() {
			status.Reason, status.RetryAfter = policy.OverLimit, m.reset
		}
		if m.charge.Unavailable() {
			status.Reason = policy.StoreFailed
		}
		if d.Degraded = d.Degraded || status.Degraded; !status.Shadow {
			d.Outcome, d.RetryAfter = max(d.Outcome, status.Reason.Outcome()), max(d.RetryAfter, status.RetryAfter)
		}
		d.Limits = append(d.Limits, status)
	}
	s.options.Observe(d)
}

// Rules describes the limits in force from the directory, by name.
func (s *Service) Rules() (rules []*policy.Rule) {
	for _, d := range *s.domains.Load() {
		for _, l := range d.limits {
			if l.rule != nil {
				rules = append(rules, l.rule)
			}
		}
	}
	slices.SortFunc(rules, func(a, b *policy.Rule) int { return strings.Compare(a.Name, b.Name) })
	return rules
}

package replay

import (
	"strings"

	"github.com/tidegate/tidegate/policy"
)

// record writes down what happened to a request.
func (t *trial) record(c *call, d *policy.Decision, marks mark) {
	t.arrivals.count(c.time, marks)
	t.write(t.addresses, c, nil, marks, 0)
	for i := range d.Limits {
		s := &d.Limits[i]
		rule, m := t.byRule[s.Rule], marks&^refused
		if s.Refused() && marks&(allowed|refused) != 0 {
			m = marks&arrived | refused
		}
		if rule.MaxWait == 0 || s.Shadow {
			m &^= delayed
		}
		var cost int64
		if _, own := rule.limitFor(s); own && marks&arrived != 0 { // a plan's clients say nothing about the rule's own limit
			cost = s.Cost
		}
		t.write(rule.keys, c, s, m, cost)
		if rule.slots != nil && marks&arrived != 0 {
			t.write(rule.slots, c, s, arrived, slotAmount(rule.spec, c.duration))
		}
	}
}

// noteRefusedElsewhere marks all that this trial knows a request by, since the other trial refused it.
func (t *trial) noteRefusedElsewhere(r *request) {
	c, d := t.matched, &t.matched.decision
	t.translate(c, r)
	err := t.policy.Match(&c.asked, d)
	t.write(t.addresses, c, nil, refusedElsewhere, 0)
	for i := 0; err == nil && i < len(d.Limits); i++ {
		s := &d.Limits[i]
		t.write(t.byRule[s.Rule].keys, c, s, refusedElsewhere, 0)
	}
}

// write adds an entry under a status's key or, if s is nil, under the request's address.
func (t *trial) write(to *table, c *call, s *policy.Status, marks mark, amount int64) {
	j := t.journal
	from := len(j.keys)
	if s == nil {
		j.keys = append(j.keys, c.address...)
	} else {
		j.keys = s.AppendKey(j.keys)
	}
	if c.named {
		j.keys = append(j.keys[:from], strings.Replace(string(j.keys[from:]), c.address, c.client, 1)...)
	}
	j.write(to, c.time, marks, amount)
}

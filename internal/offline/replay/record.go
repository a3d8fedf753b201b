package replay

import (
	"strings"

	"github.com/tidegate/tidegate/policy"
)

// record writes down what happened to the request last translated.
func (t *trial) record(r *request, d *policy.Decision, marks mark) {
	t.arrivals.count(r.time, marks)
	t.write(t.addresses, r, nil, marks, 0)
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
		t.write(rule.keys, r, s, m, cost)
		if rule.slots != nil && marks&arrived != 0 {
			t.write(rule.slots, r, s, arrived, slotAmount(rule.spec, r.duration))
		}
	}
}

// noteRefusedElsewhere marks all that this trial knows a request by, since the other trial refused it.
func (t *trial) noteRefusedElsewhere(r *request) {
	d := t.decision()
	defer t.recycle(d)
	err := t.policy.Match(t.translate(r), d)
	t.write(t.addresses, r, nil, refusedElsewhere, 0)
	for i := 0; err == nil && i < len(d.Limits); i++ {
		s := &d.Limits[i]
		t.write(t.byRule[s.Rule].keys, r, s, refusedElsewhere, 0)
	}
}

// write adds an entry under a status's key or, if s is nil, under the request's address.
func (t *trial) write(to *table, r *request, s *policy.Status, marks mark, amount int64) {
	j := t.journal
	from := len(j.keys)
	if s == nil {
		j.keys = append(j.keys, t.address...)
	} else {
		j.keys = s.AppendKey(j.keys)
	}
	if r.named {
		j.keys = append(j.keys[:from], strings.Replace(string(j.keys[from:]), t.address, r.client, 1)...)
	}
	j.write(to, r.time, marks, amount)
}

package replay

import (
	"strings"
	"unsafe"

	"github.com/tidegate/tidegate/policy"
)

// record writes down what happened to the request last translated.
func (t *trial) record(r *request, d *policy.Decision, marks mark) {
	t.arrivals.count(r.time, marks)
	t.writeAddress(r, marks)
	for i := range d.Limits {
		s := &d.Limits[i]
		rule, m := t.ruleOf(s), marks&^refused
		if s.Refused() && marks&(allowed|refused) != 0 {
			m = marks&arrived | refused
		}
		if m&delayed != 0 && (rule.MaxWait == 0 || s.Shadow) {
			m &^= delayed
		}
		var cost int64
		if _, own := rule.limitFor(s); own && marks&arrived != 0 { // a plan's clients say nothing about the rule's own limit
			cost = s.Cost
		}
		t.write(r, rule, s, entry{cost, rule.keys.id, m})
		if rule.slots != nil && marks&arrived != 0 {
			t.write(r, rule, s, entry{slotAmount(rule.spec, r.duration), rule.slots.id, arrived})
		}
	}
}

// noteRefusedElsewhere marks all that this trial knows a request by, since the other trial refused it.
func (t *trial) noteRefusedElsewhere(r *request) {
	d := t.decision()
	defer t.recycle(d)
	err := t.policy.Match(t.translate(r), d)
	t.writeAddress(r, refusedElsewhere)
	for i := 0; err == nil && i < len(d.Limits); i++ {
		s := &d.Limits[i]
		rule := t.ruleOf(s)
		t.write(r, rule, s, entry{0, rule.keys.id, refusedElsewhere})
	}
}

// writeAddress adds a request's first entry.
func (t *trial) writeAddress(r *request, marks mark) {
	t.selectAddress(r)
	writeEntry(&t.journal.records, entry{0, t.addresses.id, marks})
}

func (t *trial) selectAddress(r *request) {
	key := t.address
	if r.named {
		key = r.client
	}
	t.journal.selectKey(key, r.time)
	t.atAddress = true
}

// write adds an entry under a status's key.
func (t *trial) write(r *request, rule *ruleTrial, s *policy.Status, e entry) {
	j := t.journal
	switch {
	case rule.keyless:
		j.keyless.time = r.time
		j.keyless.add(e)
		return
	case !rule.byAddress:
		t.key = s.AppendKey(t.key[:0])
		key := unsafe.String(unsafe.SliceData(t.key), len(t.key))
		if r.named {
			key = strings.Replace(key, t.address, r.client, 1)
		}
		j.selectKey(key, r.time)
		t.atAddress = false
	case !t.atAddress:
		t.selectAddress(r)
	}
	writeEntry(&j.records, e)
}

package memory

import "github.com/tidegate/tidegate/internal/algo"

// applyToWords is a short cut for the commonest group: plain takes of packed keys, none of which
// has to wait. It decides first and locks only to write, so a refusal only reads. If it meets
// anything else, or another caller, it changes no key and reports false.
func applyToWords(members []member) (now int64, done bool) {
	for i := range members {
		if !members[i].read(members[:i]) {
			return 0, false
		}
	}
	now = members[0].ledger.clock.now()
	passed := true
	for i := range members {
		m, op := &members[i], members[i].op
		if m.next, op.Verdict = m.packing.Take(op.Limit, m.word, now, op.Cost); m.next == algo.Spills || op.Refused() && op.Patience > 0 {
			return 0, false
		}
		passed = passed && !op.Blocks()
	}
	if passed && !write(members) {
		return 0, false
	}
	for i := range members {
		members[i].report(passed, now)
	}
	return now, true
}

func (m *member) read(earlier []member) bool {
	if !m.op.IsPlain() || m.ledger.mayGoBack {
		return false
	}
	s, i := m.ledger.findOrAdd(m.hash)
	m.packing, m.slot = s.packing, s.slot(i)
	for i := range earlier {
		if earlier[i].ledger == m.ledger && earlier[i].hash == m.hash {
			return false
		}
	}
	m.word = m.slot.load()
	return isPacked(m.word)
}

// write stores every next word, or none if any word has changed since it was read.
func write(members []member) bool {
	last := len(members) - 1
	held := 0
	for held < last && members[held].slot.swap(members[held].word, locked) {
		held++
	}
	written := held == last && members[last].slot.swap(members[last].word, members[last].next)
	for i := range held {
		if m := &members[i]; written {
			m.slot.store(m.next)
		} else {
			m.slot.store(m.word)
		}
	}
	return written
}

// report completes the op's result.
func (m *member) report(passed bool, now int64) {
	op := m.op
	switch op.Delay, op.Moved = 0, 0; {
	case op.Refused():
	case passed:
		op.Moved, op.Receipt = op.Cost, m.packing.Receipt(m.next, now)
	default:
		op.Verdict = m.packing.Standing(op.Limit, m.word, now)
	}
}

package memory

import "github.com/tidegate/tidegate/internal/algo"

// attempt is how a try at the short cut ended. Unless it is done, no key has changed.
type attempt uint8

const (
	done     attempt = iota
	unsuited         // an op or a key needs more than its word
	crossed          // another caller was at one of the keys
)

// applyToWords is a short cut for the commonest group: plain takes of packed keys, none of which
// has to wait. It decides first and locks only to write, so a refusal only reads.
func applyToWords(members []member) (now int64, _ attempt) {
	dry := members[0].op.DryRun
	for i := range members {
		switch m := &members[i]; {
		case m.op.DryRun != dry || !m.read(members[:i]):
			return 0, unsuited
		case m.word == locked:
			return 0, crossed
		case !isPacked(m.word):
			return 0, unsuited
		}
	}
	now = members[0].ledger.clock.now()
	passed := true
	for i := range members {
		m, op := &members[i], members[i].op
		m.next, op.Verdict = m.packing.Take(op.Limit, m.word, now, op.Cost)
		if m.next == algo.Spills || op.Refused() && op.Patience > 0 {
			return 0, unsuited
		}
		passed = passed && !op.Blocks()
	}
	charged := passed && !dry
	if charged && !write(members) {
		return 0, crossed
	}
	for i := range members {
		members[i].report(charged, now)
	}
	return now, done
}

// read loads the member's word, if its op is plain and its key is no earlier member's.
func (m *member) read(earlier []member) bool {
	if !m.op.IsPlain() || m.ledger.mayGoBack {
		return false
	}
	for i := range earlier {
		if earlier[i].hash == m.hash && earlier[i].ledger == m.ledger {
			return false
		}
	}
	s := m.ledger.home(m.hash)
	i, found := s.find(m.hash)
	if !found && m.op.DryRun { // asking about a key takes no room
		m.packing, m.slot, m.word = s.packing, nil, algo.Rested
		return true
	}
	if !found {
		s, i = m.ledger.findOrAdd(m.hash)
	}
	m.packing, m.slot = s.packing, s.slot(i)
	m.word = m.slot.load()
	return true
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
func (m *member) report(charged bool, now int64) {
	op := m.op
	switch op.Delay, op.Moved = 0, 0; {
	case op.Refused():
	case charged:
		op.Moved, op.Receipt = op.Cost, m.packing.Receipt(m.next, now)
	default:
		op.Verdict = m.packing.Standing(op.Limit, m.word, now)
	}
}

package replay

import (
	"hash/maphash"

	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// partition spreads entries over parts by their keys, so that each part can be added up by itself.
type partition struct {
	seed  maphash.Seed
	parts []part
}

// newPartition takes a number of parts that is a power of two.
func newPartition(file *spool.File, parts int) *partition {
	s := &partition{seed: maphash.MakeSeed(), parts: make([]part, parts)}
	for i := range s.parts {
		s.parts[i].list = file.NewList()
	}
	return s
}

// selectKey returns the part to which the key's entries may now be added.
func (s *partition) selectKey(key []byte) *part {
	p := &s.parts[maphash.Bytes(s.seed, key)&uint64(len(s.parts)-1)]
	p.selectKey(key)
	return p
}

// part is a list of entries, each under the key and the time that were last written before it.
type part struct {
	list *spool.List
	time int64
}

// These stand where an entry has its table and marks.
const (
	keyFollows  = -1
	timeFollows = -2
)

func (p *part) selectKey(key []byte) {
	p.list.Int(keyFollows)
	p.list.Bytes(key)
}

func (p *part) add(e *entry) {
	if e.time != p.time {
		p.list.Int(timeFollows)
		p.list.Int(e.time - p.time)
		p.time = e.time
	}
	p.list.Int(int64(e.table)<<markBits | int64(e.marks))
	p.list.Int(e.amount)
	p.list.End()
}

// moveTo gives c all that the part has.
func (p *part) moveTo(c *clientTotals) {
	var e entry
	r := &c.cursor
	for r.Open(p.list); r.More(); {
		switch head := r.Int(); head {
		case keyFollows:
			c.selectKey(r.Bytes())
		case timeFollows:
			e.time += r.Int()
		default:
			e.table, e.marks, e.amount = int32(head>>markBits), mark(head&(1<<markBits-1)), r.Int()
			c.add(&e)
		}
	}
	p.list = nil
}

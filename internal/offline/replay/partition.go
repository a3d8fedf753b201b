package replay

import (
	"hash/maphash"

	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// partition spreads entries over parts by their keys, so that each part can be added up by itself.
type partition struct {
	seed  maphash.Seed
	parts []*spool.List
}

// newPartition takes a number of parts that is a power of two.
func newPartition(file *spool.File, parts int) *partition {
	s := &partition{seed: maphash.MakeSeed(), parts: make([]*spool.List, parts)}
	for i := range s.parts {
		s.parts[i] = file.NewList()
	}
	return s
}

// partFor returns the part to which a key's entries belong.
func (s *partition) partFor(key []byte) *spool.List {
	return s.parts[maphash.Bytes(s.seed, key)&uint64(len(s.parts)-1)]
}

// A part is a series of groups. Each has keyFollows, a time, a key, and then that key's entries for one request.
const keyFollows = 0

func writeKey(to *spool.Records, key string, time int64) {
	to.Int(keyFollows)
	to.Word(time)
	to.String(key)
}

func writeEntry(to *spool.Records, e entry) {
	to.Int(keyFollows + 1 + int64(e.table)<<markBits + int64(e.marks))
	to.Int(e.amount)
}

// read adds all the entries of a part.
func (c *clientTotals) read(part *spool.List) {
	r := &c.cursor
	for r.Open(part); r.More(); {
		if head := r.Int(); head == keyFollows {
			c.time = r.Word()
			c.selectKey(r.Bytes())
		} else {
			head -= keyFollows + 1
			c.add(entry{r.Int(), int32(head >> markBits), mark(head & (1<<markBits - 1))})
		}
	}
}

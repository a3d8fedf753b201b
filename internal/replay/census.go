package replay

import (
	"github.com/tidegate/tidegate/internal/replay/spool"
)

// client is one key of one table.
type client struct {
	Client
	table            *table
	next             int // the same key in another table, or 0
	refusedElsewhere bool

	// probe measures its need, and is nil if it has none or once that is known.
	probe probe
	need  int64
	// What it asked for at one moment, which a rate limit passes or not as it would one request.
	time, amount int64
}

// census adds up one part of a journal after another.
type census struct {
	journal *journal
	clients []client
	index   map[string]int // of the first client with each key
	further map[[2]int]int // by the end of a full chain and a table

	// history has the demands of the clients whose probes may ask to see them again.
	history *spool.List
	latest  int64 // its last time, which the next counts from
}

func newCensus(j *journal) *census {
	return &census{journal: j, index: map[string]int{}, further: map[[2]int]int{}}
}

// take replaces c.clients with those of a part.
func (c *census) take(part *spool.Cursor) {
	clear(c.clients)
	c.clients, c.history, c.latest = c.clients[:0], c.journal.file.NewList(), 0
	clear(c.index)
	clear(c.further)
	for first, time := 0, int64(0); part.More(); {
		head := part.Int()
		table, marks := c.journal.tables[head>>markBits], mark(head)
		if marks&keyed != 0 {
			first = c.first(table, part.Text())
		}
		if marks&timed != 0 {
			time += part.Int()
		}
		i := c.find(table, first)
		k := &c.clients[i]
		k.count(marks)
		k.refusedElsewhere = k.refusedElsewhere || marks&refusedElsewhere != 0
		if marks&measured != 0 {
			if k.amount > 0 && (k.time != time || !k.table.gauge.adds()) {
				c.measure(i)
			}
			k.time, k.amount = time, min(k.amount+part.Int(), maxAmount)
		}
	}
	for i := range c.clients {
		if c.clients[i].amount > 0 {
			c.measure(i)
		}
	}
	for c.settle() {
		for h, time := c.history.Read(), int64(0); h.More(); {
			probe := c.clients[h.Int()].probe
			time += h.Int()
			if amount := h.Int(); probe != nil {
				probe.see(time, amount)
			}
		}
	}
}

func (c *census) addToTables(top int) {
	for i := range c.clients {
		c.clients[i].table.add(&c.clients[i], top)
	}
}

// maxAmount is above any limit and any duration, and leaves room to add another.
const maxAmount = 1 << 61

// first returns the first client with a key, which is added to table if there is none.
func (c *census) first(t *table, text []byte) int {
	i, found := c.index[string(text)]
	if !found {
		key := string(text)
		i = len(c.clients)
		c.index[key], c.clients = i, append(c.clients, client{Client: Client{Key: key}, table: t})
	}
	return i
}

// chainLength is how many of a key's clients are linked. A short chain is quicker than a map.
const chainLength = 6

// find returns the client of a table that has the same key as the ith.
func (c *census) find(t *table, i int) int {
	for links := 0; c.clients[i].table != t; links++ {
		next := c.clients[i].next
		if links == chainLength {
			next = c.further[[2]int{i, t.id}]
		}
		if next == 0 {
			next, c.clients = len(c.clients), append(c.clients, client{Client: Client{Key: c.clients[i].Key}, table: t})
			if links == chainLength {
				c.further[[2]int{i, t.id}] = next
			} else {
				c.clients[i].next = next
			}
		}
		i = next
	}
	return i
}

func (c *census) measure(i int) {
	k := &c.clients[i]
	if k.probe == nil {
		k.probe = k.table.gauge.newProbe()
	}
	k.probe.see(k.time, k.amount)
	if _, searches := k.probe.(*bucketProbe); searches {
		c.history.Int(int64(i))
		c.history.Int(k.time - c.latest)
		c.history.Int(k.amount)
		c.history.End()
		c.latest = k.time
	}
	k.amount = 0
}

// settle collects the needs that are known, and reports whether any probe wants another pass.
func (c *census) settle() (again bool) {
	for i := range c.clients {
		if k := &c.clients[i]; k.probe != nil {
			if k.need = k.probe.need(); k.need > 0 {
				k.probe = nil
			} else {
				again = true
			}
		}
	}
	return again
}

package replay

import (
	"context"

	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// clientTotals takes no new key once it has this many clients, or this many bytes of keys.
const (
	maxClients  = 1 << 13
	maxKeyBytes = 2 << 20
)

// clientTotals adds up one part after another, by client. If a part has more keys than it has room for,
// it splits the rest again. So figures over all clients are exact, in the same memory for any number.
type clientTotals struct {
	journal  *journal
	file     *spool.File
	ids      map[string]int32 // positions in keys
	keys     []string
	keyBytes int
	clients  []client
	places   [][]int32 // by table and id, a position in clients counted from 1
	cursor   spool.Cursor
	overflow *partition // nil until it is full

	time int64 // of the entries that follow
	// The selected key has this id or, if there was no room for it, is in this part of overflow.
	id        int32
	elsewhere *spool.List
}

func newClientTotals(j *journal) *clientTotals {
	return &clientTotals{journal: j, file: j.file, ids: map[string]int32{}, places: make([][]int32, len(j.tables))}
}

// addUp adds the clients of a part to their tables.
func (c *clientTotals) addUp(ctx context.Context, part *spool.List) {
	if ctx.Err() != nil {
		return
	}
	c.read(part)
	*part = spool.List{}
	c.finish(ctx)

	overflow := c.overflow
	clear(c.ids)
	clear(c.clients)
	c.keys, c.keyBytes, c.clients, c.overflow = c.keys[:0], 0, c.clients[:0], nil
	for table := range c.places {
		c.places[table] = c.places[table][:0]
	}
	for i := 0; overflow != nil && i < len(overflow.parts); i++ {
		c.addUp(ctx, overflow.parts[i])
	}
}

// selectKey sets the key of the entries that follow.
func (c *clientTotals) selectKey(key []byte) {
	id, known := c.ids[string(key)]
	switch {
	case known:
		c.id, c.elsewhere = id, nil
	case len(c.clients) < maxClients && c.keyBytes < maxKeyBytes:
		c.id, c.elsewhere, c.keys = int32(len(c.keys)), nil, append(c.keys, string(key))
		c.ids[c.keys[c.id]], c.keyBytes = c.id, c.keyBytes+len(key)
	default:
		if c.overflow == nil {
			c.overflow = newPartition(c.file, 16)
		}
		c.elsewhere = c.overflow.partFor(key)
		writeKey(&c.elsewhere.Records, string(key), c.time)
	}
}

func (c *clientTotals) add(e entry) {
	if c.elsewhere != nil {
		writeEntry(&c.elsewhere.Records, e)
		c.elsewhere.End()
		return
	}
	places := &c.places[e.table]
	for len(*places) <= int(c.id) {
		*places = append(*places, 0)
	}
	place := &(*places)[c.id]
	if *place == 0 {
		c.clients = append(c.clients, client{table: c.journal.tables[e.table], key: c.id})
		*place = int32(len(c.clients))
	}
	c.clients[*place-1].add(e, c.time, c.file)
}

// finish finds the clients' needs, and adds the clients to their tables.
func (c *clientTotals) finish(ctx context.Context) {
	for i := range c.clients {
		c.clients[i].findNeed(ctx, &c.cursor)
	}
	c.journal.mu.Lock()
	defer c.journal.mu.Unlock()
	for i := range c.clients {
		k := &c.clients[i]
		k.table.add(c.keys[k.key], k, need{k.need, c.needUnder(k.table.slots, k.key)})
	}
}

// needUnder returns a key's need under a table, or 0 if t is nil or lacks the key.
func (c *clientTotals) needUnder(t *table, key int32) int64 {
	if t == nil || int(key) >= len(c.places[t.id]) || c.places[t.id][key] == 0 {
		return 0
	}
	return c.clients[c.places[t.id][key]-1].need
}

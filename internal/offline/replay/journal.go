package replay

import (
	"bytes"
	"context"
	"runtime"
	"sync"

	"github.com/tidegate/tidegate/internal/offline/replay/spool"
	"github.com/tidegate/tidegate/internal/offline/report"
)

// mark says what happened to a request.
type mark uint8

const (
	arrived mark = 1 << iota
	allowed
	delayed
	refused
	refusedElsewhere // by the other rules file
	markBits         = iota
)

// entry is what happened to one request under one table. Amount, if not 0, is for the table's limitFinder
// to measure: a cost or a duration.
type entry struct {
	time, amount int64
	table        int32
	keyEnd       int32 // in its buffer
	marks        mark
}

// journal keeps the entries, split by key, until all are there to be added up.
type journal struct {
	file *spool.File
	top  int

	mu     sync.Mutex // for the tables' totals
	tables []*table

	// One buffer is filled while another core files the other.
	buffer
	spare  buffer
	filing sync.WaitGroup
	keyed  *partition
	// keyless has one client for each table at most, so it needs no partition.
	keyless *clientTotals
}

// buffer is entries as the deciding goroutine leaves them, which does no more than copy.
type buffer struct {
	entries []entry
	keys    []byte // of the entries, end to end
}

// A buffer ends at either of these.
const (
	bufferEntries = 1 << 14
	bufferBytes   = 1 << 20
)

func newJournal(file *spool.File, top int) *journal {
	j := &journal{file: file, top: top, keyed: newPartition(file, 128)}
	j.entries, j.spare.entries = make([]entry, 0, bufferEntries), make([]entry, 0, bufferEntries)
	j.keyless = newClientTotals(j)
	j.keyless.selectKey(nil)
	return j
}

// newTable starts a set of keys. With a limitFinder, each key's need is measured too.
func (j *journal) newTable(f limitFinder) *table {
	t := &table{id: int32(len(j.tables)), finder: f, needs: map[need]int64{}}
	t.all.most, t.onlyHere.most, t.moreHere.most = j.top, j.top, j.top
	j.tables, j.keyless.places = append(j.tables, t), append(j.keyless.places, nil)
	return t
}

// write adds an entry, whose key is what has been appended to j.keys since the last.
func (j *journal) write(to *table, time int64, marks mark, amount int64) {
	j.entries = j.entries[:len(j.entries)+1]
	e := &j.entries[len(j.entries)-1] // which is quicker than copying one in
	e.time, e.amount, e.table, e.keyEnd, e.marks = time, amount, to.id, int32(len(j.keys)), marks
	if len(j.entries) == bufferEntries || len(j.keys) > bufferBytes {
		j.flush()
	}
}

func (j *journal) flush() {
	j.filing.Wait()
	full, keyed, keyless := j.buffer, j.keyed, j.keyless
	j.buffer, j.spare = buffer{j.spare.entries[:0], j.spare.keys[:0]}, full
	j.filing.Go(func() { full.distribute(keyed, keyless) })
}

func (b buffer) distribute(keyed *partition, keyless *clientTotals) {
	var selected []byte
	var p *part
	var from int32
	for i := range b.entries {
		e := &b.entries[i]
		key := b.keys[from:e.keyEnd]
		if from = e.keyEnd; len(key) == 0 {
			keyless.add(e)
			continue
		}
		if !bytes.Equal(key, selected) { // a request's entries mostly share their key
			selected, p = key, keyed.selectKey(key)
		}
		p.add(e)
	}
}

// addUp completes every table.
func (j *journal) addUp(ctx context.Context, progress *report.Progress) error {
	j.flush()
	j.filing.Wait()
	parts := make(chan *part)
	var workers sync.WaitGroup
	workers.Go(func() { j.keyless.finish(ctx) })
	for range min(runtime.GOMAXPROCS(0), 4) {
		workers.Go(func() {
			c := newClientTotals(j)
			for p := range parts {
				c.addUp(ctx, p)
			}
		})
	}
	for i := range j.keyed.parts {
		progress.Show("Adding up", int64(i), int64(len(j.keyed.parts)))
		parts <- &j.keyed.parts[i]
	}
	close(parts)
	workers.Wait()
	return ctx.Err()
}

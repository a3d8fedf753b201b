package replay

import (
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
	amount int64
	table  int32
	marks  mark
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

// buffer is groups of entries as the parts will have them, but for all keys.
type buffer struct {
	records spool.Records
	groups  []group
}

// group is where one begins in its buffer, and where its key lies.
type group struct{ start, keyStart, keyEnd int32 }

// A buffer ends once it has this many bytes.
const bufferBytes = 256 << 10

func newBuffer() buffer {
	return buffer{make(spool.Records, 0, bufferBytes*9/8), make([]group, 0, bufferBytes/16)}
}

func newJournal(file *spool.File, top int) *journal {
	j := &journal{file: file, top: top, keyed: newPartition(file, 128)}
	j.buffer, j.spare = newBuffer(), newBuffer()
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

// selectKey sets the key and the time of the entries that follow.
func (j *journal) selectKey(key string, time int64) {
	if len(j.records) > bufferBytes {
		j.flush()
	}
	start := len(j.records)
	writeKey(&j.records, key, time)
	j.groups = append(j.groups, group{int32(start), int32(len(j.records) - len(key)), int32(len(j.records))})
}

func (j *journal) flush() {
	j.filing.Wait()
	// The other core has read these. Taking their cache lines back all at once is quicker than one by one.
	clear(j.spare.records)
	clear(j.spare.groups)
	full, keyed := j.buffer, j.keyed
	j.buffer, j.spare = buffer{j.spare.records[:0], j.spare.groups[:0]}, full
	j.filing.Go(func() { full.distribute(keyed) })
}

func (b buffer) distribute(keyed *partition) {
	for i, g := range b.groups {
		end := len(b.records)
		if i+1 < len(b.groups) {
			end = int(b.groups[i+1].start)
		}
		part := keyed.partFor(b.records[g.keyStart:g.keyEnd])
		part.Records = append(part.Records, b.records[g.start:end]...)
		part.End()
	}
}

// addUp completes every table.
func (j *journal) addUp(ctx context.Context, progress *report.Progress) error {
	j.flush()
	j.filing.Wait()
	parts := make(chan *spool.List)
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
		parts <- j.keyed.parts[i]
	}
	close(parts)
	workers.Wait()
	return ctx.Err()
}

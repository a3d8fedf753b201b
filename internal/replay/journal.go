package replay

import (
	"bytes"
	"context"
	"hash/maphash"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tidegate/tidegate/internal/replay/spool"
	"github.com/tidegate/tidegate/internal/report"
)

// mark says what happened to a request.
type mark int64

const (
	arrived mark = 1 << iota
	allowed
	delayed
	refused
	refusedElsewhere // by the other rules file
	measured         // the entry has an amount
	keyed            // the entry has a key; otherwise its key is that of the entry before
	timed            // the entry has a time; likewise
	markBits         = iota
)

// parts is how many ways the journal is split.
const parts = 128

// journal has what happened to each request, split by key. Its parts are added up apart, so that
// figures over all clients are exact with only a small share of the clients in memory at once.
type journal struct {
	file   *spool.File
	tables []*table

	// One page is filled while another core files the other.
	page, spare *entries
	filing      sync.WaitGroup
	filer       *filer
}

// filer puts entries in their parts.
type filer struct {
	seed  maphash.Seed
	parts [parts]part

	// One request's entries mostly share a key, which then is hashed, written and looked up once.
	lastKey  []byte
	lastPart *part
}

// entries wait to be filed. Their keys lie end to end.
type entries struct {
	list []entry
	keys []byte
}

type entry struct {
	table, keyLength int32
	marks            mark
	time, amount     int64
}

const pageEntries = 8192

type part struct {
	*spool.List
	time    int64 // of the last entry that had one
	keyless bool  // the last entry had the empty key
}

func newJournal(file *spool.File) *journal {
	j := &journal{file: file, page: new(entries), spare: new(entries), filer: &filer{seed: maphash.MakeSeed()}}
	for i := range parts {
		j.filer.parts[i].List = file.NewList()
	}
	return j
}

// newTable starts a set of keys. With a gauge, each key's need is measured too.
func (j *journal) newTable(g gauge) *table {
	t := &table{id: len(j.tables), gauge: g, needs: map[int64]int64{}}
	j.tables = append(j.tables, t)
	return t
}

// write adds an entry. Amount is what the table's gauge measures: a cost or a duration.
func (j *journal) write(t *table, key []byte, marks mark, time, amount int64) {
	p := j.page
	p.list = append(p.list, entry{int32(t.id), int32(len(key)), marks, time, amount})
	if p.keys = append(p.keys, key...); len(p.list) == pageEntries || len(p.keys) > runBytes {
		j.turnPage()
	}
}

func (j *journal) turnPage() {
	j.filing.Wait()
	full := j.page
	j.page, j.spare = j.spare, full
	j.filing.Go(func() {
		keys := full.keys
		for _, e := range full.list {
			j.filer.file(j.tables[e.table], keys[:e.keyLength], e.marks, e.time, e.amount)
			keys = keys[e.keyLength:]
		}
		full.list, full.keys = full.list[:0], full.keys[:0]
	})
}

// close files all that was written.
func (j *journal) close() {
	j.turnPage()
	j.filing.Wait()
}

func (f *filer) file(t *table, key []byte, marks mark, time, amount int64) {
	if marks&arrived != 0 && amount > 0 && t.gauge != nil {
		marks |= measured
	}
	p := f.lastPart
	switch {
	case len(key) == 0:
		if p = &f.parts[t.id%parts]; !p.keyless {
			p.keyless, marks = true, marks|keyed
		}
	case !bytes.Equal(key, f.lastKey) || p.keyless:
		p = &f.parts[maphash.Bytes(f.seed, key)%parts]
		f.lastKey, f.lastPart = append(f.lastKey[:0], key...), p
		p.keyless, marks = false, marks|keyed
	}
	if marks&measured != 0 && time != p.time {
		marks |= timed
	}
	p.Int(int64(t.id)<<markBits | int64(marks))
	if marks&keyed != 0 {
		p.Text(key)
	}
	if marks&timed != 0 {
		p.Int(time - p.time)
		p.time = time
	}
	if marks&measured != 0 {
		p.Int(amount)
	}
	p.End()
}

// addUp completes every table.
func (j *journal) addUp(ctx context.Context, top int, progress *report.Progress) error {
	var taken atomic.Int64
	var tables sync.Mutex
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 4) {
		workers.Go(func() {
			census := newCensus(j)
			for i := taken.Add(1) - 1; i < parts && ctx.Err() == nil; i = taken.Add(1) - 1 {
				progress.Show("Adding up", i, parts)
				census.take(j.filer.parts[i].Read())
				tables.Lock()
				census.addToTables(top)
				tables.Unlock()
			}
		})
	}
	workers.Wait()
	return ctx.Err()
}

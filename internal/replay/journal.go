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
	seed   maphash.Seed
	tables []*table
	parts  [parts]part

	// One request's entries mostly share a key, which then is hashed, written and looked up once.
	lastKey  []byte
	lastPart *part
}

type part struct {
	*spool.List
	time    int64 // of the last entry that had one
	keyless bool  // the last entry had the empty key
}

func newJournal(file *spool.File) *journal {
	j := &journal{file: file, seed: maphash.MakeSeed()}
	for i := range j.parts {
		j.parts[i].List = file.NewList()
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
	t.count(marks)
	if marks&arrived != 0 && amount > 0 && t.gauge != nil {
		marks |= measured
	}
	p := j.lastPart
	switch {
	case len(key) == 0:
		if p = &j.parts[t.id%parts]; !p.keyless {
			p.keyless, marks = true, marks|keyed
		}
	case !bytes.Equal(key, j.lastKey) || p.keyless:
		p = &j.parts[maphash.Bytes(j.seed, key)%parts]
		j.lastKey, j.lastPart = append(j.lastKey[:0], key...), p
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
				census.take(j.parts[i].Read())
				tables.Lock()
				census.addToTables(top)
				tables.Unlock()
			}
		})
	}
	workers.Wait()
	return ctx.Err()
}

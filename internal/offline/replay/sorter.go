package replay

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/tidegate/tidegate/internal/offline/accesslog"
	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// A run is sorted in memory, and ends at either of these. The first runs are shorter, so that deciding can begin.
const (
	runRequests = 1 << 15
	runBytes    = 1 << 20
)

// sorter is the first half of a stable external merge sort, so no line is ever too late for its place.
type sorter struct {
	summary
	file   *spool.File
	wanted *attributes
	// runs has them in the logs' order, and then lastRun.
	runs chan run

	// One batch is gathered while the other is sorted and written.
	batch, spare *batch
	writing      sync.WaitGroup
}

// run is requests in order, each but the first after its gap from the one before.
type run struct {
	first, last int64
	list        *spool.List
}

var lastRun = run{first: math.MaxInt64, last: math.MaxInt64}

func newSorter(file *spool.File, wanted *attributes) *sorter {
	return &sorter{file: file, wanted: wanted, runs: make(chan run, 16), batch: newBatch(), spare: newBatch()}
}

// batch is a run before it is sorted.
type batch struct {
	requests []unsorted
	records  spool.Records
	late     []unsorted // room for sorting
}

// newBatch has room for a run and the stretch that ends it. What is never used costs nothing.
func newBatch() *batch {
	return &batch{requests: make([]unsorted, 0, runRequests*5/4), records: make(spool.Records, 0, runBytes*5/4)}
}

type unsorted struct {
	time     int64
	from, to int32 // in records
}

// stretch is an [accesslog.Sink] that writes requests down on its own core, and then gives them to the sorter.
type stretch struct {
	batch
	summary
	sorter *sorter
	wanted attributes
}

func (s *sorter) newSink() accesslog.Sink { return &stretch{sorter: s, wanted: *s.wanted} }

func (s *stretch) Add(e *accesslog.Entry) {
	s.note(e)
	from := len(s.records)
	writeRequest(&s.records, e, &s.wanted)
	s.batch.requests = append(s.batch.requests, unsorted{e.Time, int32(from), int32(len(s.records))})
}

func (s *stretch) Flush() error {
	s.sorter.add(s.summary)
	s.summary = summary{}
	return s.sorter.take(&s.batch)
}

// take empties a batch into the present run.
func (s *sorter) take(more *batch) error {
	b := s.batch
	offset := int32(len(b.records))
	for _, r := range more.requests {
		b.requests = append(b.requests, unsorted{r.time, r.from + offset, r.to + offset})
	}
	b.records = append(b.records, more.records...)
	more.requests, more.records = more.requests[:0], more.records[:0]
	if len(b.requests) < int(min(runRequests/8+s.requests/16, runRequests)) && len(b.records) < runBytes {
		return nil
	}
	s.writing.Wait()
	s.batch, s.spare = s.spare, b
	s.writing.Go(func() { s.endRun(b) })
	return s.file.Err()
}

// close ends the last run.
func (s *sorter) close() {
	if s.writing.Wait(); len(s.batch.requests) > 0 {
		s.endRun(s.batch)
	}
	s.batch, s.spare = nil, nil
	s.runs <- lastRun
}

// sort makes use of a log being nearly in order. It sorts only the late requests, and merges them with the rest.
func (b *batch) sort() {
	all, late, n := b.requests, b.late[:0], 0
	for _, r := range all {
		if n > 0 && r.time < all[n-1].time {
			late = append(late, r)
		} else {
			all[n] = r
			n++
		}
	}
	slices.SortFunc(late, unsorted.compare)
	for b.late = late; len(late) > 0; {
		if last, to := late[len(late)-1], n+len(late)-1; n > 0 && all[n-1].time > last.time {
			all[to], n = all[n-1], n-1
		} else {
			all[to], late = last, late[:len(late)-1]
		}
	}
}

func (x unsorted) compare(y unsorted) int {
	if x.time != y.time {
		return cmp.Compare(x.time, y.time)
	}
	return cmp.Compare(x.from, y.from)
}

func (s *sorter) endRun(b *batch) {
	b.sort()
	list := s.file.NewList()
	for i, r := range b.requests {
		if i > 0 {
			list.Int(r.time - b.requests[i-1].time)
		}
		list.Records = append(list.Records, b.records[r.from:r.to]...)
		list.End()
	}
	list.Seal()
	s.runs <- run{b.requests[0].time, b.requests[len(b.requests)-1].time, list}
	b.requests, b.records = b.requests[:0], b.records[:0]
}

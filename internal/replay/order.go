package replay

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/accesslog"
	"github.com/tidegate/tidegate/internal/replay/spool"
)

// A run is sorted in memory, and ends at either of these.
const (
	runRequests = 1 << 15
	runBytes    = 2 << 20
)

// fixedValues is how many of a request's values come before its others.
const fixedValues = 4

// sorter is a stable external merge sort, so no line is ever too late for its place.
type sorter struct {
	summary
	file   *spool.File
	wanted *attributes
	runs   []*run

	// One batch is gathered while the other is sorted and written.
	batch, spare *batch
	writing      sync.WaitGroup
}

func newSorter(file *spool.File, wanted *attributes) *sorter {
	return &sorter{file: file, wanted: wanted, batch: new(batch), spare: new(batch)}
}

// batch is a run before it is sorted.
type batch struct {
	requests []unsorted
	text     []byte
	bounds   []int32 // of each value in text
}

// summary is what is known of the requests before any is decided.
type summary struct {
	requests, wholeSeconds, timed int64
	first, last                   int64
}

type unsorted struct {
	time     int64
	duration time.Duration
	values   int // the position of its first bound
}

func (s *sorter) add(e *accesslog.Entry) error {
	s.note(e)
	b := s.batch
	if len(b.bounds) == 0 {
		b.bounds = append(b.bounds, 0)
	}
	b.requests = append(b.requests, unsorted{e.Time, e.Duration, len(b.bounds) - 1})
	target := e.Target
	if s.wanted.path && !s.wanted.query {
		target, _, _ = strings.Cut(target, "?")
	}
	b.keep(true, e.Client)
	b.keep(s.wanted.method, e.Method)
	b.keep(s.wanted.host, e.Host)
	b.keep(s.wanted.path || s.wanted.query, target)
	for _, value := range e.Others {
		b.keep(true, value)
	}
	if len(b.requests) < runRequests && len(b.text) < runBytes {
		return nil
	}
	s.writing.Wait()
	s.batch, s.spare = s.spare, b
	s.writing.Go(func() { s.endRun(b).Seal() })
	return s.file.Err()
}

func (s *summary) note(e *accesslog.Entry) {
	if s.requests++; s.requests == 1 {
		s.first = e.Time
	}
	s.first, s.last = min(s.first, e.Time), max(s.last, e.Time)
	if e.Time%int64(time.Second) == 0 {
		s.wholeSeconds++
	}
	if e.Duration != accesslog.NoDuration {
		s.timed++
	}
}

func (b *batch) keep(wanted bool, value string) {
	if wanted {
		b.text = append(b.text, value...)
	}
	b.bounds = append(b.bounds, int32(len(b.text)))
}

func (s *sorter) endRun(b *batch) *spool.List {
	slices.SortFunc(b.requests, func(x, y unsorted) int {
		if x.time != y.time {
			return cmp.Compare(x.time, y.time)
		}
		return x.values - y.values
	})
	list, values := s.file.NewList(), fixedValues+len(s.wanted.others)
	for i, r := range b.requests {
		if i > 0 {
			list.Int(r.time - b.requests[i-1].time)
		}
		list.Int(int64(r.duration))
		for v := r.values; v < r.values+values; v++ {
			list.Text(b.text[b.bounds[v]:b.bounds[v+1]])
		}
		list.End()
	}
	s.runs = append(s.runs, &run{next: b.requests[0].time, order: len(s.runs), cursor: list.Read()})
	b.requests, b.text, b.bounds = b.requests[:0], b.text[:0], b.bounds[:0]
	return list
}

// run is requests in order. Its cursor loads nothing before its turn, so a log that is nearly in
// order has only a run or two in memory.
type run struct {
	next   int64 // the time of its next request
	order  int
	cursor *spool.Cursor
}

// inOrder hands over handful requests at a time, and reuses their memory handfuls turns later.
const (
	handful  = 512
	handfuls = 4
)

// inOrder yields every request by time, and those of one time as the logs had them.
func (s *sorter) inOrder(yield func([]request) bool) {
	if len(s.batch.requests) > 0 {
		s.endRun(s.batch)
	}
	runs := heap[*run]{before: func(a, b *run) bool { return a.next < b.next || a.next == b.next && a.order < b.order }}
	for _, run := range s.runs {
		runs.push(run)
	}
	s.runs, s.batch, s.spare = nil, nil, nil

	ring := make([]request, handfuls*handful)
	for turn := 0; len(runs.items) > 0; turn++ {
		requests, n := ring[turn%handfuls*handful:][:handful], 0
		for ; n < handful && len(runs.items) > 0; n++ {
			run := runs.items[0]
			if !run.cursor.More() {
				return // the file has failed, and says so
			}
			run.read(&requests[n], s.wanted)
			if !run.cursor.More() {
				runs.pop()
			} else if gap := run.cursor.Int(); gap > 0 {
				run.next += gap
				runs.sink()
			}
		}
		if !yield(requests[:n]) {
			return
		}
	}
}

func (run *run) read(r *request, wanted *attributes) {
	c := run.cursor
	r.time, r.duration = run.next, time.Duration(c.Int())
	r.peer, r.method, r.host, r.target = string(c.Text()), string(c.Text()), string(c.Text()), string(c.Text())
	r.others = r.others[:0]
	for range wanted.others {
		r.others = append(r.others, string(c.Text()))
	}
	if r.resolve(); !wanted.query {
		r.tidyPath()
	}
}

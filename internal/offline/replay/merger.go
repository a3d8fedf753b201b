package replay

import (
	"errors"

	"github.com/tidegate/tidegate/internal/offline/heap"
	"github.com/tidegate/tidegate/internal/offline/replay/spool"
)

// errTooLate says that a request has turned up which belongs before some that were given out.
var errTooLate = errors.New("a request came too late for its place")

// merger is the second half of the sort. It gives out the requests by time, and those of one time
// as the logs had them.
//
// It does not wait for the end of the logs, since most are nearly in order: it takes it that no
// later run will begin much before the newest. If one does, it has to start again.
type merger struct {
	sorter *sorter
	runs   []run
	heads  heap.Of[*head]
	// The requests before safe may be given out, and given is the time of the last that was.
	safe, given int64
	requests    [128]request
}

// head is what is left of a run. Its cursor loads nothing before its turn, so a log that is nearly
// in order has only a few runs in memory.
type head struct {
	next   int64 // the time of its next request
	order  int
	cursor spool.Cursor
}

func newMerger(s *sorter) *merger {
	before := func(a, b *head) bool { return a.next < b.next || a.next == b.next && a.order < b.order }
	return &merger{sorter: s, heads: heap.Of[*head]{Before: before}}
}

// complete reports whether it has every run.
func (m *merger) complete() bool { return m.safe == lastRun.first }

// wait returns once the reading has ended.
func (m *merger) wait() {
	for !m.complete() {
		m.receive()
	}
}

// rewind goes back to the first request, with every run in hand.
func (m *merger) rewind() {
	m.wait()
	m.heads.Items, m.given = nil, 0
	for order := range m.runs {
		m.open(order)
	}
}

func (m *merger) receive() run {
	r := <-m.sorter.runs
	m.runs, m.safe = append(m.runs, r), r.first-(r.last-r.first)/4
	m.open(len(m.runs) - 1)
	return r
}

func (m *merger) open(order int) {
	h := &head{next: m.runs[order].first, order: order}
	h.cursor.Open(m.runs[order].list)
	m.heads.Push(h)
}

func (m *merger) ready() bool { return len(m.heads.Items) > 0 && m.heads.Items[0].next < m.safe }

// next returns some requests, which last until it is called again, or none at the end.
func (m *merger) next() ([]request, error) {
	for len(m.sorter.runs) > 0 || !m.ready() && !m.complete() {
		if m.receive().first < m.given {
			return nil, errTooLate
		}
	}
	if err := m.sorter.file.Err(); err != nil {
		return nil, err // and the runs have gaps
	}
	n := 0
	for ; n < len(m.requests) && m.ready(); n++ {
		h := m.heads.Items[0]
		if !h.cursor.More() {
			break // the file has failed
		}
		m.given = h.next
		m.requests[n].read(&h.cursor, h.next, m.sorter.wanted)
		if !h.cursor.More() {
			m.heads.Pop()
		} else if gap := h.cursor.Int(); gap > 0 {
			h.next += gap
			m.heads.Sink()
		}
	}
	return m.requests[:n], m.sorter.file.Err()
}

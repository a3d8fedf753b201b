package usage

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/warn"
)

// maxTallied is how many sums can be waiting for the store, and besides them how many corrections.
const maxTallied = 500_000

// tally is the usage that has yet to be sealed and sent.
type tally struct {
	writer    string
	dir       string // of the journals, or empty for none
	log       *slog.Logger
	unwritten warn.Throttle

	mu       sync.Mutex
	sequence int64    // of the latest batch
	open     *segment // nil while there is nothing in it
}

// segment is the changes made between two flushes.
type segment struct {
	changes     []*change
	index       map[changeID]*change
	corrections int                 // how many of the changes count once
	standing    map[store.Mark]bool // those of them that have been decided, and stand
	undecided   sync.WaitGroup      // those that may yet be withdrawn
	journal     *journal            // nil without a state directory
}

// change is an entry with the number of its batch. It has that from the first, so that it is sent under
// the same number after a crash.
type change struct {
	store.UsageEntry
	sequence  int64
	withdrawn bool
	record
}

// changeID is the same for entries that can be added up.
type changeID struct {
	period    store.Period
	key, plan string
	limit     int64
}

func idOf(e *store.UsageEntry) changeID { return changeID{e.Period, e.Key, e.Plan, e.Limit} }

// add keeps nothing of e but its Shares. It reports false if there is no room.
func (t *tally) add(e *store.UsageEntry) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.segment()
	sum := s.index[idOf(e)]
	switch {
	case sum != nil && slices.Equal(sum.Shares, e.Shares):
		sum.Amount, sum.Credit, sum.At = min(sum.Amount+e.Amount, store.MaxTotal), min(sum.Credit+e.Credit, store.MaxTotal), max(sum.At, e.At)
	case len(s.changes)-s.corrections < maxTallied:
		sum = t.append(e)
		s.index[idOf(&sum.UsageEntry)] = sum
	default:
		return false
	}
	t.write(s, sum)
	return true
}

// propose adds a correction that counts once, and returns what says whether it stands. Its segment
// is not sent before that has been called. The result is nil if there is no room.
func (t *tally) propose(e *store.UsageEntry) (decide func(stands bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.segment()
	if s.standing[e.Once] {
		return func(bool) {}
	}
	if s.corrections >= maxTallied {
		return nil
	}
	c := t.append(e)
	s.corrections++
	s.undecided.Add(1)
	t.write(s, c)
	return func(stands bool) {
		defer s.undecided.Done()
		t.mu.Lock()
		defer t.mu.Unlock()
		if c.withdrawn = !stands; stands {
			s.standing[c.Once] = true
		} else {
			t.write(s, c)
		}
	}
}

func (t *tally) segment() *segment {
	if t.open == nil {
		t.open = &segment{index: map[changeID]*change{}, standing: map[store.Mark]bool{}}
		if t.dir != "" {
			t.open.journal = newJournal(t.dir, t.writer, t.sequence+1)
		}
	}
	return t.open
}

func (t *tally) append(e *store.UsageEntry) *change {
	if len(t.open.changes)%batchEntries == 0 {
		t.sequence++
	}
	c := &change{UsageEntry: *e, sequence: t.sequence}
	c.Key, t.open.changes = strings.Clone(e.Key), append(t.open.changes, c)
	return c
}

func (t *tally) write(s *segment, c *change) {
	if s.journal == nil {
		return
	}
	if err := s.journal.update(c); err != nil {
		t.unwritten.Warn(t.log, "usage cannot be written to the state directory, so a crash would lose what the store does not have yet", "error", err)
	}
}

// sealed is a segment that no longer changes.
type sealed struct {
	batches []*store.UsageBatch // those that the store has yet to confirm; the first may have been added already
	journal *journal            // nil unless this run wrote one
	discard func() error        // removes the copy on disk
}

// seal empties the tally. It returns nil if there was nothing in it.
func (t *tally) seal() *sealed {
	t.mu.Lock()
	s := t.open
	t.open = nil
	t.mu.Unlock()
	if s == nil {
		return nil
	}
	s.undecided.Wait()
	return &sealed{batchesOf(t.writer, s.changes), s.journal, s.journal.remove}
}

func batchesOf(writer string, changes []*change) (batches []*store.UsageBatch) {
	var b *store.UsageBatch
	for _, c := range changes {
		if c.withdrawn {
			continue
		}
		if b == nil || b.Sequence != c.sequence {
			b = &store.UsageBatch{Writer: writer, Sequence: c.sequence}
			batches = append(batches, b)
		}
		b.Entries = append(b.Entries, &c.UsageEntry)
	}
	return batches
}

// sync has the journals of the tally and of queue outlast a power cut. Requests do not wait for that.
func (t *tally) sync(queue []*sealed) error {
	var journals []*journal
	for _, s := range queue {
		journals = append(journals, s.journal)
	}
	t.mu.Lock()
	if t.open != nil {
		journals = append(journals, t.open.journal)
	}
	t.mu.Unlock()
	for _, j := range journals {
		if j == nil {
			continue
		}
		t.mu.Lock()
		err := j.catchUp()
		file := j.file
		t.mu.Unlock()
		if err == nil {
			err = file.Sync()
		}
		if err != nil {
			return err
		}
	}
	if dir, err := os.Open(t.dir); err == nil { // for the files' names, where the system can do that
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}

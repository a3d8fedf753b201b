package diskstore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/limit/store"
)

const (
	// totalsPage is how many totals one transaction reads. A long one would keep freed pages from being reused.
	totalsPage = 1000
	// totalsRemoved is how many expired totals are removed between two flushes.
	totalsRemoved = 20_000
	// noticesClaimed is how many notices are delivered at once.
	noticesClaimed = 64
)

func totalsOf(p store.Period) []byte { return key(totalPrefix, p.String()+" ") }

func totalKey(p store.Period, name string) []byte { return append(totalsOf(p), name...) }

// Periods, writers, pages of marks and notices each have a time at the start of their value.
func stamp(t time.Time) []byte { return binary.BigEndian.AppendUint64(nil, uint64(t.UnixMilli())) }

func hasPassed(stamped []byte) bool {
	return int64(binary.BigEndian.Uint64(stamped)) <= time.Now().UnixMilli()
}

func (t table) total(key []byte, p store.Period, name string) (*store.Total, error) {
	value := t.get(key)
	if value == nil {
		return nil, nil
	}
	return store.ParseTotal(p, name, string(value))
}

// AddUsage returns once the batch is on disk.
func (s backend) AddUsage(_ context.Context, b *store.UsageBatch) (filed bool, err error) {
	writer, sequence := key(writerPrefix, b.Writer), binary.BigEndian.AppendUint64(nil, uint64(b.Sequence))
	err = s.file.update(func(t table) error {
		if last := t.get(writer); last != nil && bytes.Compare(last[8:], sequence) >= 0 {
			return nil
		}
		now := time.Now()
		kept := slices.Clip(stamp(now.Add(store.WritersKept)))
		changes := map[string][]byte{string(writer): append(kept, sequence...)}
		totals := map[string]*store.Total{} // a batch may have several entries for one
		for _, e := range b.Entries {
			if e.Once != (store.Mark{}) && !t.setMark(e.Once, kept, changes) {
				continue
			}
			name := string(totalKey(e.Period, e.Key))
			if totals[name] == nil {
				stored, err := t.total([]byte(name), e.Period, e.Key)
				if err != nil {
					return err
				}
				totals[name] = cmp.Or(stored, new(store.Total))
			}
			total := totals[name]
			for _, n := range total.Add(e, now) {
				changes[string(key(noticePrefix, n.String()))], filed = stamp(now), true
			}
			changes[name] = []byte(total.Value())
			changes[string(key(periodPrefix, e.Period.String()))] = stamp(time.Unix(e.Expires, 0))
		}
		for _, name := range slices.Sorted(maps.Keys(changes)) { // bbolt inserts fastest in order
			if err := t.set([]byte(name), changes[name]); err != nil {
				return err
			}
		}
		return nil
	})
	return filed, inDirectory(s.file.dir, err)
}

// setMark puts a mark's page among the changes, stamped with kept. It reports whether the mark is new.
func (t table) setMark(m store.Mark, kept []byte, changes map[string][]byte) bool {
	name, place := m.Bit()
	id := key(marksPrefix, name)
	page := changes[string(id)]
	if page == nil {
		page = make([]byte, len(kept)+store.MarksPerPage/8)
		copy(page, t.get(id))
		copy(page, kept)
		changes[string(id)] = page
	}
	bits, bit := &page[len(kept)+place/8], byte(1)<<(place%8)
	isNew := *bits&bit == 0
	*bits |= bit
	return isNew
}

func (backend) UsagePartition(string) int { return 0 }

func (s backend) UsagePeriods(_ context.Context, rule string) (periods []store.Period, err error) {
	err = s.file.view(func(t table) error {
		for name, expires := range t.scan(key(periodPrefix, rule+"/")...) {
			if p, err := store.ParsePeriod(string(name[1:])); err != nil {
				return err
			} else if !hasPassed(expires) {
				periods = append(periods, p)
			}
		}
		return nil
	})
	return periods, inDirectory(s.file.dir, err)
}

func (s backend) ReadUsage(_ context.Context, p store.Period, names ...string) ([]*store.Total, error) {
	totals := make([]*store.Total, len(names))
	prefix := slices.Grow(totalsOf(p), 64)
	err := s.file.view(func(t table) (err error) {
		for i := 0; i < len(names) && err == nil; i++ {
			totals[i], err = t.total(append(prefix, names[i]...), p, names[i])
		}
		return err
	})
	return totals, inDirectory(s.file.dir, err)
}

func (s backend) ScanUsage(ctx context.Context, p store.Period, visit func(*store.Total) error) error {
	for from := ""; ctx.Err() == nil; {
		page, err := s.totalsFrom(p, from)
		if len(page) == 0 || err != nil {
			return inDirectory(s.file.dir, err)
		}
		for _, total := range page {
			if err := visit(total); err != nil {
				return err
			}
		}
		from = page[len(page)-1].Key + "\x00"
	}
	return ctx.Err()
}

func (s *Store) totalsFrom(p store.Period, from string) (page []*store.Total, err error) {
	prefix := totalsOf(p)
	err = s.file.view(func(t table) error {
		for name, value := range t.scanFrom(totalKey(p, from), prefix) {
			total, err := store.ParseTotal(p, string(name[len(prefix):]), string(value))
			if page = append(page, total); err != nil || len(page) == totalsPage {
				return err
			}
		}
		return nil
	})
	return page, err
}

// ClaimNotices needs no atomic step, since only this process has the file.
func (s backend) ClaimNotices(_ context.Context, hold time.Duration) (notices []store.Notice, err error) {
	due, err := s.passed(noticePrefix, noticesClaimed)
	for _, name := range due {
		n, err := store.ParseNotice(string(name[1:]))
		if err != nil {
			return nil, inDirectory(s.file.dir, err)
		}
		notices = append(notices, n)
	}
	return notices, inDirectory(s.file.dir, errors.Join(err, s.replace(stamp(time.Now().Add(hold)), due...)))
}

func (s backend) PostponeNotice(_ context.Context, n store.Notice, wait time.Duration) error {
	return inDirectory(s.file.dir, s.replace(stamp(time.Now().Add(wait)), key(noticePrefix, n.String())))
}

func (s backend) RemoveNotice(_ context.Context, n store.Notice) error {
	return inDirectory(s.file.dir, s.replace(nil, key(noticePrefix, n.String())))
}

// passed returns up to most keys with a prefix whose times have passed.
func (s *Store) passed(prefix byte, most int) (keys [][]byte, err error) {
	err = s.file.view(func(t table) error {
		for name, value := range t.scan(prefix) {
			if hasPassed(value) {
				keys = append(keys, bytes.Clone(name))
			}
			if len(keys) == most {
				break
			}
		}
		return nil
	})
	return keys, err
}

// replace gives a value to those of the keys that have one. An empty value removes them.
func (s *Store) replace(value []byte, keys ...[]byte) error {
	if len(keys) == 0 {
		return nil
	}
	return s.file.update(func(t table) (err error) {
		for _, name := range keys {
			if err == nil && t.get(name) != nil {
				err = t.set(name, value)
			}
		}
		return err
	})
}

// removeExpiredTotals takes one step. A period goes only after the last of its totals.
func (s *Store) removeExpiredTotals() error {
	periods, err := s.passed(periodPrefix, totalsRemoved)
	if err != nil {
		return err
	}
	expired, err := s.passed(writerPrefix, totalsRemoved)
	if err != nil {
		return err
	}
	marks, err := s.passed(marksPrefix, totalsRemoved)
	if err != nil {
		return err
	}
	expired = append(expired, marks...)
	err = s.file.view(func(t table) error {
		for _, period := range periods {
			for name := range t.scan(key(totalPrefix, string(period[1:])+" ")...) {
				if expired = append(expired, bytes.Clone(name)); len(expired) >= totalsRemoved {
					return nil
				}
			}
			expired = append(expired, period)
		}
		return nil
	})
	return errors.Join(err, s.replace(nil, expired...))
}

package usage

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/warn"
)

// noticesClaimed is how many notices are delivered at once from memory.
const noticesClaimed = 64

// inMemory is the [store.Usage] of a policy that has no store. Its one writer never sends a batch
// twice, since none fails. Nor is a settlement ever in doubt, so it has no need of marks.
type inMemory struct {
	maxKeys int
	log     *slog.Logger
	full    warn.Throttle

	mu      sync.Mutex
	periods map[store.Period]*periodTotals
	notices map[store.Notice]time.Time // when each is due
}

type periodTotals struct {
	expires time.Time
	totals  []store.Total // it only grows, so a scan can keep its place
	places  map[string]int
}

// InMemory returns a store that lasts as long as the process, and keeps up to maxKeys keys in each period.
func InMemory(maxKeys int, log *slog.Logger) store.Usage {
	return &inMemory{maxKeys: maxKeys, log: log, periods: map[store.Period]*periodTotals{}, notices: map[store.Notice]time.Time{}}
}

func (m *inMemory) AddUsage(_ context.Context, b *store.UsageBatch) (filed bool, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for _, e := range b.Entries {
		if total := m.totalFor(e); total != nil {
			for _, n := range total.Add(e, now) {
				m.notices[n], filed = now, true
			}
		}
	}
	m.removeExpired()
	return filed, nil
}

func (*inMemory) UsagePartition(string) int { return 0 }

// totalFor returns nil if there is no room.
func (m *inMemory) totalFor(e *store.UsageEntry) *store.Total {
	p := m.periods[e.Period]
	if p == nil {
		p = &periodTotals{places: map[string]int{}}
		m.periods[e.Period] = p
	}
	p.expires = time.Unix(e.Expires, 0)
	place, known := p.places[e.Key]
	if !known {
		if place = len(p.totals); place >= m.maxKeys {
			m.full.Warn(m.log, "too many keys: the usage of new ones is not kept; use a store or a state directory", "rule", e.Rule, "max_keys", m.maxKeys)
			return nil
		}
		p.totals, p.places[e.Key] = append(p.totals, store.Total{}), place
	}
	return &p.totals[place]
}

func (m *inMemory) removeExpired() {
	maps.DeleteFunc(m.periods, func(_ store.Period, p *periodTotals) bool { return time.Now().After(p.expires) })
}

func (m *inMemory) UsagePeriods(_ context.Context, rule string) ([]store.Period, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeExpired()
	return slices.DeleteFunc(slices.Collect(maps.Keys(m.periods)), func(p store.Period) bool { return p.Rule != rule }), nil
}

func (m *inMemory) ReadUsage(_ context.Context, period store.Period, keys ...string) ([]*store.Total, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	totals := make([]*store.Total, len(keys))
	if p := m.periods[period]; p != nil {
		for i, key := range keys {
			if place, known := p.places[key]; known {
				totals[i] = new(p.totals[place])
			}
		}
	}
	return totals, nil
}

func (m *inMemory) ScanUsage(ctx context.Context, period store.Period, visit func(*store.Total) error) (err error) {
	for place := 0; err == nil; place++ {
		total := m.totalAt(period, place)
		if total == nil {
			return nil
		}
		if err = ctx.Err(); err == nil {
			err = visit(total)
		}
	}
	return err
}

func (m *inMemory) totalAt(period store.Period, place int) *store.Total {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.periods[period]; p != nil && place < len(p.totals) {
		return new(p.totals[place])
	}
	return nil
}

func (m *inMemory) ClaimNotices(_ context.Context, hold time.Duration) (claimed []store.Notice, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	for n, due := range m.notices {
		if !due.After(now) && len(claimed) < noticesClaimed {
			claimed, m.notices[n] = append(claimed, n), now.Add(hold)
		}
	}
	return claimed, nil
}

func (m *inMemory) PostponeNotice(_ context.Context, n store.Notice, wait time.Duration) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, filed := m.notices[n]; filed {
		m.notices[n] = time.Now().Add(wait)
	}
	return nil
}

func (m *inMemory) RemoveNotice(_ context.Context, n store.Notice) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.notices, n)
	return nil
}

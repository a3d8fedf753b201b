// Package usage keeps what each key has used, for billing, and delivers the notices that a total
// has reached a share of its limit.
//
// A request only adds to a tally in memory, and to its journal in the state directory. Behind it, the
// [Ledger] moves the tally to the store in numbered batches, each of which the store adds once however
// often it is sent. A journal is removed when the store has its batches, and sent at the next start if not.
package usage

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/limit/sleep"
	"github.com/tidegate/tidegate/internal/limit/store"
	"github.com/tidegate/tidegate/internal/warn"
)

const (
	// FlushEvery is how often a node adds its tally to the store.
	FlushEvery = 250 * time.Millisecond
	// batchEntries bounds how long one batch keeps the store busy.
	batchEntries = 1000
	// closingTime bounds how long Close spends on a store that is slow.
	closingTime = 10 * time.Second
)

// openWriters has the writer of each open ledger. Several policies can share a state directory, and none
// may take another's journal for one that was left behind.
var openWriters sync.Map

// Ledger is one node's way to the usage in a store. It is safe for concurrent use.
type Ledger struct {
	store   store.Usage
	log     *slog.Logger
	tally   tally
	series  sync.Map      // of marks, by partition
	dropped atomic.Int64  // changes that found no room since that was last logged
	added   chan struct{} // has a value if there may be something to flush
	courier courier

	turn    chan struct{} // held through a flush, and guards what follows
	queue   []*sealed
	failing bool

	unsynced, unremoved, full warn.Throttle

	start   sync.Once
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open returns a ledger on s. What s has yet to confirm is journaled in state, unless that is nil.
// The ledger runs in the background from [Ledger.Start], or at once if the last run left some.
func Open(s store.Usage, state store.State, log *slog.Logger) (*Ledger, error) {
	l := &Ledger{store: s, log: log, tally: tally{writer: rand.Text(), log: log}, added: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	l.courier.store, l.courier.log, l.courier.due = s, log, make(chan struct{}, 1)
	if s, ok := s.(store.Store); ok {
		l.courier.shared = store.IsShared(s)
	}
	if state == nil {
		return l, nil
	}
	l.tally.dir = state.Dir()
	saved, err := loadSaved(state)
	if err == nil {
		l.queue, err = loadJournals(l.tally.dir)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the usage that the store has yet to be told of: %w", err)
	}
	if saved != nil {
		l.queue = append(l.queue, saved)
	}
	openWriters.Store(l.tally.writer, nil)
	if len(l.queue) > 0 {
		signal(l.added)
		l.Start()
	}
	return l, nil
}

// Start has the ledger flush and deliver in the background, unless it has been started or closed.
func (l *Ledger) Start() {
	l.start.Do(func() {
		var ctx context.Context
		ctx, l.stop = context.WithCancel(context.Background())
		l.running.Go(func() { l.keepFlushing(ctx) })
		l.running.Go(func() { l.courier.run(ctx) })
	})
}

// DeliverTo sets where this node sends notices. With nil it leaves them in the store.
func (l *Ledger) DeliverTo(r Receiver) {
	l.courier.receiver.Store(&r)
	signal(l.courier.due)
}

// Add counts a change, and never waits for the store. It keeps none of the bytes of e.Key.
func (l *Ledger) Add(e *store.UsageEntry) {
	if !l.tally.add(e) {
		l.dropped.Add(1)
	}
	signal(l.added)
}

// signal leaves a value in a channel with room for one. If one is there already, it takes no lock.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// keepFlushing has no timer running while there is nothing to flush.
func (l *Ledger) keepFlushing(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.added:
		}
		if sleep.For(ctx, FlushEvery, nil) != nil {
			return
		}
		l.turn <- struct{}{}
		if err := l.flush(ctx); ctx.Err() == nil {
			l.report(err)
		}
		if l.failing {
			signal(l.added)
		}
		<-l.turn
	}
}

// Flush returns once the store has everything that was added before the call.
func (l *Ledger) Flush(ctx context.Context) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		return l.flush(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flush seals the tally only once the older batches are in. So through an outage a key's changes go
// on adding up in one entry.
func (l *Ledger) flush(ctx context.Context) error {
	if err := l.send(ctx); err != nil {
		return err
	}
	l.seal()
	return l.send(ctx)
}

func (l *Ledger) seal() {
	if s := l.tally.seal(); s != nil {
		l.queue = append(l.queue, s)
	}
}

func (l *Ledger) send(ctx context.Context) error {
	for ; len(l.queue) > 0; l.queue[0], l.queue = nil, l.queue[1:] {
		s := l.queue[0]
		for ; len(s.batches) > 0; s.batches[0], s.batches = nil, s.batches[1:] {
			filed, err := l.store.AddUsage(ctx, s.batches[0])
			if filed {
				signal(l.courier.due)
			}
			if err != nil {
				return err
			}
		}
		if err := s.discard(); err != nil { // the next run sends it again, to no effect
			l.unremoved.Warn(l.log, "usage that the store has cannot be removed from the state directory", "error", err)
		}
	}
	return nil
}

// report logs what a flush has changed. While the store fails, the journals are the only copy, so it syncs them.
func (l *Ledger) report(err error) {
	switch {
	case err != nil && !l.failing:
		l.log.Warn("usage cannot be stored just now, so this node keeps it until it can", "error", err)
	case err == nil && l.failing:
		l.log.Info("usage is stored again, and has caught up")
	}
	if l.failing = err != nil; l.failing {
		if err := l.tally.sync(l.queue); err != nil {
			l.unsynced.Warn(l.log, "the usage that is waiting for the store cannot be saved", "error", err)
		}
	}
	if l.dropped.Load() > 0 && l.full.Due() {
		l.log.Error("usage was lost, because too many keys are waiting for the store", "charges", l.dropped.Swap(0), "most_keys", maxTallied)
	}
}

// Close stops the ledger. What the store cannot take now stays in the journals for the next run, and it
// is an error if that fails too.
func (l *Ledger) Close() error {
	defer openWriters.Delete(l.tally.writer)
	if l.start.Do(func() {}); l.stop == nil {
		return nil
	}
	l.stop()
	l.running.Wait()
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	ctx, cancel := context.WithTimeout(context.Background(), closingTime)
	defer cancel()
	if err := l.flush(ctx); err != nil {
		return l.leave(err)
	}
	return nil
}

// leave keeps the usage for the next run, after the store has failed for the last time with cause.
func (l *Ledger) leave(cause error) error {
	if l.seal(); l.tally.dir != "" {
		cause = l.tally.sync(l.queue)
	}
	changes := 0
	for _, s := range l.queue {
		s.journal.close()
		for _, b := range s.batches {
			changes += len(b.Entries)
		}
	}
	if l.queue = nil; cause == nil {
		return nil
	}
	return fmt.Errorf("up to %d changes to keys' usage are lost, since neither the store nor a state directory took them: %w", changes, cause)
}

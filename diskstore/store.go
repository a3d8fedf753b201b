// Package diskstore keeps one process's long limits, bans and overrides in a directory, so that
// they outlast a restart. It needs no server.
//
// Decisions are made in memory and never wait for the disk. The usage of limits whose period is ten
// minutes or more is written behind them: [Store.Close] loses nothing, and a crash loses at most the
// last second. Shorter limits start fresh. A ban or an override is on disk before it is acknowledged.
//
// Only one process can have a directory open. To share limits, use redisstore.
package diskstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"weak"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/memory"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// Reasons why [Open] fails. It changes no state in any of these cases.
var (
	ErrInUse      = errors.New("another process is using it")
	ErrDamaged    = errors.New("its file is damaged")
	ErrVersion    = errors.New("another version of Tidegate wrote it")
	ErrUnwritable = errors.New("it cannot be written")
)

// Store is a tidegate.Store in a directory. One serves any number of limiters and policies, and is
// safe for concurrent use.
type Store struct {
	contract
	file *file
	log  *slog.Logger

	mu        sync.Mutex // never held while the disk is used
	long      map[usageID]*usage
	short     map[[2]string]weak.Pointer[memory.KeyTable] // by name and shape
	followers map[*follower]struct{}
	applied   map[*memory.KeyTable]struct{} // Apply's callers hold no key table, so the store does
	failure   error                         // of the last flush

	stop  func()
	close func() error
}

// contract is what limiters and policies ask of the store. Its methods are declared on backend, which
// keeps them and their internal types out of the documentation of Store.
type contract interface {
	store.State
	store.Usage
	memory.Keeper
}

type backend struct{ *Store }

// Option configures a [Store].
type Option func(*Store)

// WithLogger has the store log to log when writing fails and recovers. The default is [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(s *Store) { s.log = log } }

// Open opens the state in dir, creating both if need be. Close the store before the program ends.
func Open(dir string, opts ...Option) (*Store, error) {
	f, err := openFile(dir)
	if err != nil {
		return nil, inDirectory(dir, err)
	}
	s := &Store{
		file: f, log: slog.Default(),
		short:     map[[2]string]weak.Pointer[memory.KeyTable]{},
		followers: map[*follower]struct{}{},
		applied:   map[*memory.KeyTable]struct{}{},
	}
	s.contract = backend{s}
	for _, opt := range opts {
		opt(s)
	}
	if s.long, err = indexUsage(f); err != nil {
		return nil, inDirectory(dir, errors.Join(err, f.close()))
	}
	ctx, stop := context.WithCancel(context.Background())
	var writer sync.WaitGroup
	writer.Go(func() { s.writeBehind(ctx) })
	s.stop = func() {
		stop()
		writer.Wait()
	}
	s.close = sync.OnceValue(func() error {
		s.stop()
		return inDirectory(dir, errors.Join(s.finish(), f.close()))
	})
	return s, nil
}

func inDirectory(dir string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("state directory %s: %w", dir, err)
}

// Close writes what is left and releases the directory. Later charges are counted but not kept.
func (s *Store) Close() error { return s.close() }

// Err returns why usage cannot be written just now, as on a full disk, or nil. Limits are enforced
// meanwhile, and the store catches up when it can.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

func (s backend) KeyTable(name string, limit *algo.Limit, maxKeys int, clock memory.Clock) (*memory.KeyTable, error) {
	if !memory.IsLong(limit) {
		return s.shortKeyTable(name, limit, maxKeys, clock), nil
	}
	id := s.file.usageID(name, limit)
	s.mu.Lock()
	u := s.long[id]
	if u == nil {
		u = &usage{id: id}
		s.long[id] = u
	}
	s.mu.Unlock()
	table, err := u.load(s.file, limit, maxKeys, clock)
	return table, inDirectory(s.file.dir, err)
}

// shortKeyTable returns an ordinary key table, which lasts as long as a limiter holds it.
func (s *Store) shortKeyTable(name string, limit *algo.Limit, maxKeys int, clock memory.Clock) *memory.KeyTable {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := [2]string{name, limit.Shape}
	table := s.short[id].Value()
	if table == nil {
		table = memory.NewKeyTable(limit, maxKeys, clock)
		s.short[id] = weak.Make(table)
	}
	return table
}

func (s backend) Apply(_ context.Context, ops []*store.Op) error {
	var group memory.Group
	for _, op := range store.WithFollowers(ops) {
		table, err := s.KeyTable(op.Name, op.Limit, memory.DefaultKeys, nil)
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.applied[table] = struct{}{}
		s.mu.Unlock()
		group.Add(table, op.Key, &op.Op)
	}
	group.Apply()
	return nil
}

func (backend) Partition(*store.Op) int { return 0 }

// Nodes returns 1, since no other process shares the store.
func (backend) Nodes() int { return 1 }

// Supports returns nil, since the store can keep any limit.
func (backend) Supports(*algo.Limit) error { return nil }

func (s backend) Dir() string { return s.file.dir }

func (s backend) Load(name string) (value []byte, err error) {
	err = s.file.view(func(t table) error {
		value = append(value, t.get(key(valuePrefix, name))...)
		return nil
	})
	return value, inDirectory(s.file.dir, err)
}

func (s backend) Save(name string, value []byte) error {
	return inDirectory(s.file.dir, s.file.update(func(t table) error { return t.set(key(valuePrefix, name), value) }))
}

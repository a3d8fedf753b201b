package overload

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/capacity"
)

const unlimited = math.MaxInt

// Limiter bounds the work in flight on this node. It never grants a slot while
// the overall limit, or the limit for the slot's key, is reached.
//
// [Limiter.Acquire] may wait in the queue, and [Limiter.TryAcquire] never
// does. Neither allocates when a slot is free.
type Limiter struct {
	inFlight atomic.Int64
	_        [56]byte // every call writes inFlight, and only reads what follows
	queued   atomic.Int64
	// Below lockFree in flight, a slot is taken without the lock or the clock.
	// It stops one short of a fixed limit, so that a limiter that fills up
	// learns how long work takes, and is zero when every slot needs bookkeeping.
	lockFree atomic.Int64

	now     func() time.Duration
	gauge   capacity.Gauge
	tickets sync.Pool

	mu        sync.Mutex
	estimator estimator
	perKey    int
	bounds    Queue
	keys      map[string]*keyState // only keys with work in flight or queued
	spareKeys sync.Pool
	pace      pace
	streams   int    // slots in flight that were marked with Slot.Stream
	waiting   line   // every waiter
	ready     line   // the waiters that lack only an overall slot, one for each key
	arrivals  uint64 // numbers the waiters
}

// keyState is the work of one key.
type keyState struct {
	name     string
	inFlight int
	pace     pace
	waiting  line
	ready    *Waiter // the key's entry in Limiter.ready
}

// Request says whose work wants a slot. The zero value is fine.
type Request struct {
	Key      string // counted against Config.PerKey
	Priority int    // in the queue, the highest is served first and the lowest shed first
	// OutlastsContext says that the context's deadline bounds only the wait, not the work too.
	OutlastsContext bool
}

// Stats is a snapshot of a [Limiter].
type Stats struct {
	InFlight int
	Queued   int
	Limit    int // the present overall limit, or 0 if there is none
	Keys     int // keys with work in flight or queued
}

// New returns a limiter with nothing in flight.
func New(cfg Config) (*Limiter, error) {
	l := &Limiter{now: stopwatch(cfg.Clock), gauge: gaugeFor(cfg.Clock), keys: map[string]*keyState{}}
	l.tickets.New = func() any { return &ticket{limiter: l} }
	l.spareKeys.New = func() any { return new(keyState) }
	if err := l.Configure(cfg); err != nil {
		return nil, err
	}
	return l, nil
}

// Configure changes the limits. Work in flight keeps its slots and still
// counts, waiters keep their places, and an adaptive limit keeps what it has
// learned. Work admitted while there was no per-key limit belongs to no key.
func (l *Limiter) Configure(cfg Config) error {
	if err := cfg.validate(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()

	l.estimator = l.estimatorFor(cfg)
	l.perKey = cmp.Or(cfg.PerKey, unlimited)
	l.bounds = cfg.Queue
	l.bounds.PerKey = cmp.Or(cfg.Queue.PerKey, cfg.Queue.Size)
	if cfg.PerKey == 0 && cfg.Limit > 0 {
		l.lockFree.Store(int64(cfg.Limit - 1))
	} else {
		l.lockFree.Store(0)
	}
	for _, key := range l.keys {
		l.keyChanged(key)
	}
	l.dispatch(l.now())
	return nil
}

// Acquire takes a slot, waiting in the queue if there is one. The error is a
// [*Refusal], or the context's if the caller has gone.
func (l *Limiter) Acquire(ctx context.Context, req Request) (Slot, error) {
	if err := ctx.Err(); err != nil {
		return Slot{}, err
	}
	if l.queued.Load() == 0 && l.take(l.lockFree.Load()) {
		return l.newSlot(), nil
	}
	slot, w, err := l.acquire(ctx, req, true)
	if w != nil {
		return w.await(ctx)
	}
	if slot.yields {
		runtime.Gosched()
	}
	return slot, err
}

// TryAcquire takes a slot if one is free now. The error is a [*Refusal].
func (l *Limiter) TryAcquire(key string) (Slot, error) {
	if l.queued.Load() == 0 && l.take(l.lockFree.Load()) {
		return l.newSlot(), nil
	}
	slot, _, err := l.acquire(context.Background(), Request{Key: key}, false)
	return slot, err
}

// Join is Acquire for callers that keep time themselves, such as simulations.
// It never blocks: work that has to queue gets a [Waiter] instead of a slot.
func (l *Limiter) Join(req Request) (Slot, *Waiter, error) {
	return l.acquire(context.Background(), req, true)
}

// Stats reports the limiter's present state.
func (l *Limiter) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := Stats{InFlight: int(l.inFlight.Load()), Queued: len(l.waiting), Keys: len(l.keys)}
	if limit := l.limit(); limit != unlimited {
		stats.Limit = limit
	}
	return stats
}

func (l *Limiter) acquire(ctx context.Context, req Request, mayQueue bool) (_ Slot, w *Waiter, err error) {
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()

	l.dispatch(now) // waiters go first
	key := l.keyNamed(req.Key)
	if key == nil || key.inFlight < l.perKey {
		yields := l.estimator.arrived(now, l.working())
		if len(l.ready) == 0 && l.take(int64(l.limit())) {
			slot := l.grant(key, now)
			slot.yields = yields
			return slot, nil, nil
		}
	}

	if mayQueue && l.bounds.Size > 0 {
		w, err = l.enqueue(ctx, key, req, now)
	} else {
		err = l.refusal(LimitReached, key)
	}
	l.keyChanged(key)
	l.dispatch(now) // a lock-free release may have come before the waiter could be seen
	return Slot{}, w, err
}

// take counts one more in flight if that stays within limit.
func (l *Limiter) take(limit int64) bool {
	for {
		n := l.inFlight.Load()
		if n >= limit {
			return false
		}
		if l.inFlight.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// The methods below need l.mu held.

func (l *Limiter) limit() int { return l.estimator.limit(l.streams) }

// working is the work in flight that is expected to end soon.
func (l *Limiter) working() int { return int(l.inFlight.Load()) - l.streams }

// grant makes the slot for a successful take.
func (l *Limiter) grant(key *keyState, now time.Duration) Slot {
	slot := l.newSlot()
	slot.tracked = true
	slot.ticket.booking = booking{key: key, start: now}
	l.pace.lastStart = now
	if key != nil {
		key.inFlight++
		key.pace.lastStart = now
	}
	return slot
}

// finish undoes grant and passes the slot on.
func (l *Limiter) finish(b booking, outcome Outcome, now time.Duration) {
	l.inFlight.Add(-1)
	held := max(now-b.start, 0)
	if b.stream {
		l.streams--
	} else {
		l.estimator.finished(now, l.working(), sampleOf(held, outcome))
	}
	if outcome != Ignored && !b.stream {
		l.pace.observe(held)
		if b.key != nil {
			b.key.pace.observe(held)
		}
	}
	if b.key != nil {
		b.key.inFlight--
		l.keyChanged(b.key)
	}
	l.dispatch(now)
}

// keyNamed returns the key's state, or nil if there is no per-key limit.
func (l *Limiter) keyNamed(name string) *keyState {
	if l.perKey == unlimited {
		return nil
	}
	key := l.keys[name]
	if key == nil {
		key = l.spareKeys.Get().(*keyState)
		*key = keyState{name: name, pace: pace{hold: l.pace.hold}}
		l.keys[name] = key
	}
	return key
}

// keyChanged offers the key's best waiter for an overall slot if the key has
// room, and forgets a key that has no work left.
func (l *Limiter) keyChanged(key *keyState) {
	if key == nil {
		return
	}
	if key.ready != nil {
		l.ready.remove(key.ready)
		key.ready = nil
	}
	switch {
	case len(key.waiting) > 0 && key.inFlight < l.perKey:
		key.ready = key.waiting[0]
		l.ready.insert(key.ready)
	case len(key.waiting) == 0 && key.inFlight == 0:
		delete(l.keys, key.name)
		l.spareKeys.Put(key)
	}
}

package overload

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidegate/tidegate/internal/overload/capacity"
)

const (
	unlimited = math.MaxInt
	// sampleEvery is how many slots there are to each timed one, while an adaptive limit needs no more.
	sampleEvery = 64
)

// Limiter bounds the work in flight on this node. It never grants a slot while
// the overall limit, or the limit for the slot's key, is reached.
//
// [Limiter.Acquire] may wait in the queue, and [Limiter.TryAcquire] never
// does. Neither allocates when a slot is free.
type Limiter struct {
	inFlight counter
	queued   atomic.Int64
	// Below lockFree in flight, a slot is taken without the lock or the clock,
	// unless it is one of the samples that an adaptive limit wants.
	lockFree atomic.Int64
	sampling atomic.Bool
	yields   atomic.Bool             // whether a caller yields once it has its slot; see Acquire
	tallies  atomic.Pointer[tallies] // nil unless keys have the only limit

	now     func() time.Duration
	yield   func() // runtime.Gosched, unless a test brings its own scheduler
	gauge   capacity.Gauge
	tickets sync.Pool

	mu        sync.Mutex
	ceiling   int             // the overall limit or, if that is adaptive, the highest it may be
	estimate  *capacity.Limit // nil unless it is adaptive
	perKey    int
	bounds    Queue
	keys      map[keyID]*keyState // the keys with work in flight or queued that no tally counts
	spareKeys sync.Pool
	pace      pace
	streams   int    // slots in flight that were marked with Slot.Stream
	waiting   line   // every waiter
	ready     line   // the waiters that lack only an overall slot, one for each key
	arrivals  uint64 // numbers the waiters
}

// Request says whose work wants a slot. The zero value is fine.
type Request struct {
	Key      string // counted against Config.PerKey
	Priority int    // in the queue, the highest is served first and the lowest shed first
	// Tenant says whose share of the capacity the work takes. Within a priority, tenants that wait
	// are served in proportion to their Weight, which is 1 by default.
	Tenant string
	Weight float64
	// Cost is what the work counts for in its tenant's share. Without one, it counts for the time
	// that it holds its slot. Give one for all of a limiter's work, or for none.
	Cost int64
	// Class names a kind of work, such as a route. An adaptive limit sheds only the classes that are
	// queueing. Work without one is shed whenever the limit is reached.
	Class string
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
	l := &Limiter{now: stopwatch(cfg.Clock), yield: runtime.Gosched, gauge: gaugeFor(cfg.Clock), keys: map[keyID]*keyState{}}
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

	if cfg.Adaptive == nil {
		l.ceiling, l.estimate = cmp.Or(cfg.Limit, unlimited), nil
	} else {
		floor, ceiling := cfg.Adaptive.bounds()
		l.ceiling, l.estimate = ceiling, cmp.Or(l.estimate, capacity.NewLimit(floor, ceiling, l.gauge))
		l.estimate.SetBounds(floor, ceiling)
	}
	l.perKey = cmp.Or(cfg.PerKey, unlimited)
	l.bounds = cfg.Queue
	l.bounds.PerKey = cmp.Or(cfg.Queue.PerKey, cfg.Queue.Size)
	l.sampling.Store(cfg.Adaptive != nil)
	l.publish()
	l.renewTallies(cfg)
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
	if req.Tenant == "" { // a tenant's slots are all on the books, in case a queue forms
		if slot := l.acquireQuickly(req.Key, req.Class); slot.ticket != nil {
			return slot, nil
		}
	}
	slot, w, err := l.acquire(ctx, req, true)
	if w != nil {
		return w.await(ctx)
	}
	if err != nil || !l.yields.Load() {
		return slot, err
	}
	// A Go process that is short of CPU queues its requests in the scheduler, ahead
	// of any limiter: each runs to its end before the next one asks for a slot, so
	// little is ever in flight and latency looks fine. Yielding puts that wait
	// behind the limiter, where it can be measured and bounded.
	l.yield()
	if !l.revoke(slot) {
		return slot, nil
	}
	if slot, w, err = l.acquire(ctx, req, true); w != nil {
		return w.await(ctx)
	}
	return slot, err
}

// revoke takes back a slot whose work has not begun, if that stood in a backlog
// in the scheduler which is being shed. It would only be served late.
func (l *Limiter) revoke(s Slot) bool {
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.estimate == nil || !l.estimate.Yielded(now, now-s.ticket.start, l.working(), s.ticket.class) {
		return false
	}
	s.ticket.class.Leave(s.ticket.start)
	l.publish()
	l.discharge(s.ticket, now)
	l.free(s.ticket.key, now)
	l.tickets.Put(s.ticket)
	return true
}

// TryAcquire takes a slot if one is free now. The error is a [*Refusal].
func (l *Limiter) TryAcquire(key string) (Slot, error) { return l.Try(Request{Key: key}) }

// Try is TryAcquire for work that has more to say of itself than its key.
func (l *Limiter) Try(req Request) (Slot, error) {
	if slot := l.acquireQuickly(req.Key, req.Class); slot.ticket != nil {
		return slot, nil
	}
	slot, _, err := l.acquire(context.Background(), req, false)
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
	stats := Stats{InFlight: l.inFlight.load(), Queued: l.waiting.length, Keys: len(l.keys)}
	if limit := l.limit(); limit != unlimited {
		stats.Limit = limit
	}
	if t := l.tallies.Load(); t != nil {
		slots, keys := t.sum()
		stats.InFlight, stats.Keys = stats.InFlight+slots, stats.Keys+keys
	}
	return stats
}

// IsFull reports whether the key's slots, or the limiter's, are all taken. It takes none.
func (l *Limiter) IsFull(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := l.keys[idOf(key)] // a key at its limit is never left to a tally
	return state != nil && state.inFlight >= l.perKey || l.inFlight.load() >= l.limit()
}

// acquireQuickly returns a slot if there is plenty of room, and otherwise the zero Slot.
func (l *Limiter) acquireQuickly(key, class string) Slot {
	if t := l.tallies.Load(); t != nil {
		id := idOf(key)
		tally := t.take(id)
		if tally == nil {
			return Slot{}
		}
		slot := l.newSlot()
		slot.tally, slot.ticket.id = tally, id
		return slot
	}
	if l.queued.Load() > 0 {
		return Slot{}
	}
	number, ok := l.inFlight.take(int(l.lockFree.Load()))
	switch {
	case !ok:
		return Slot{}
	case number%sampleEvery == 0 && l.sampling.Load():
		return l.sample(classOf(class))
	}
	return l.newSlot()
}

// sample makes a timed slot for a take that needed no lock.
func (l *Limiter) sample(class capacity.ClassID) Slot {
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arrived(now, l.working()-1, class)
	return l.grant(nil, class, now)
}

func (l *Limiter) acquire(ctx context.Context, req Request, mayQueue bool) (_ Slot, w *Waiter, err error) {
	now := l.now()
	l.mu.Lock()
	defer l.mu.Unlock()

	l.dispatch(now) // waiters go first
	key := l.keyNamed(req.Key)
	if key == nil || key.inFlight < l.perKey {
		class := classOf(req.Class)
		spared := l.arrived(now, l.working(), class)
		l.publish()
		if spared && l.takeSpared() || l.ready.length == 0 && l.take() {
			slot := l.grant(key, class, now)
			if req.Tenant != "" {
				l.charge(slot, req.claim(), now)
			}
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

// The methods below need l.mu held.

// limit is the overall limit. Streams count towards an adaptive one's ceiling, but not its estimate.
func (l *Limiter) limit() int {
	if l.estimate == nil {
		return l.ceiling
	}
	return min(l.estimate.Value(), l.ceiling-l.streams) + l.streams
}

// arrived tells an adaptive limit of work, and reports whether its class is spared that limit.
func (l *Limiter) arrived(now time.Duration, working int, class capacity.ClassID) (spared bool) {
	return l.estimate != nil && l.estimate.Arrived(now, working, class)
}

// working is the work in flight that is expected to end soon.
func (l *Limiter) working() int { return l.inFlight.load() - l.streams }

func (l *Limiter) take() bool {
	_, ok := l.inFlight.take(l.limit())
	return ok
}

// takeSpared takes a slot that counts only towards an adaptive limit's ceiling.
func (l *Limiter) takeSpared() bool {
	_, ok := l.inFlight.take(min(l.estimate.Ceiling()+l.streams, l.ceiling))
	return ok
}

// grant makes a timed slot for a successful take.
func (l *Limiter) grant(key *keyState, class capacity.ClassID, now time.Duration) Slot {
	slot := l.newSlot()
	slot.timed, slot.ticket.key, slot.ticket.start = true, key, now
	l.pace.lastStart = now
	if slot.ticket.class = nil; l.estimate != nil {
		slot.ticket.class = l.estimate.Began(now, class)
	}
	if key != nil {
		key.inFlight++
		key.pace.lastStart = now
	}
	return slot
}

// free undoes a take and passes the slot on.
func (l *Limiter) free(key *keyState, now time.Duration) {
	l.inFlight.add(-1)
	if key != nil {
		key.inFlight--
		l.keyChanged(key)
	}
	l.dispatch(now)
}

// learn takes note of timed work that has ended and is still counted.
func (l *Limiter) learn(key *keyState, class *capacity.Class, held time.Duration, outcome Outcome, now time.Duration) {
	if l.estimate != nil {
		l.estimate.Finished(now, l.working()-1, class, outcome.sample(held))
		l.publish()
	}
	if outcome != Ignored {
		if !class.Spared() { // whose slots are not the ones that waiters get
			l.pace.observe(held)
		}
		if key != nil {
			key.pace.observe(held)
		}
	}
}

// publish tells callers that hold no lock what the limit now allows them.
func (l *Limiter) publish() {
	// A fixed limit's last slot is timed, so that a limiter that fills up learns how long work takes.
	lockFree, yields := int64(l.ceiling-1), false
	if l.estimate != nil {
		lockFree, yields = int64(l.estimate.Untimed()), l.estimate.Latency() >= capacity.Brief
	}
	if l.perKey != unlimited {
		lockFree = 0
	}
	// Writing only changes leaves the cache line shared.
	if l.lockFree.Load() != lockFree {
		l.lockFree.Store(lockFree)
	}
	if l.yields.Load() != yields {
		l.yields.Store(yields)
	}
}

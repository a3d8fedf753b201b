package redisstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/store"
)

const (
	// batchOps is when a batch is full. It bounds how long one script blocks
	// Redis, and with one more call on top every index still fits a byte.
	batchOps = 128
	_        = byte(batchOps + store.MaxOps + 2)

	// With eagerFlights round trips under way, calls gather into a batch. Two
	// keep Redis busy while the client reads a reply.
	eagerFlights = 2
	// A full batch gains nothing by waiting, so it may leave with up to maxFlights.
	maxFlights = 8
	// maxWaiting bounds the ops queued for one server.
	maxWaiting = 1 << 16
)

var errBacklog = errors.New("too many calls are waiting")

// lane carries calls to one server. A batch leaves as soon as there is room
// for it, and ends by its deadline, which is no later than those of the
// batches behind it. So a caller has only its batch to wait for.
type lane struct {
	store *Store
	link  *link
	clock serverClock
	breaker

	mu      sync.Mutex
	term    *term
	flights int
	queue   []*batch
	waiting int
}

// term is a deadline shared by the calls that start within a tenth of the
// timeout of each other, which spares each a timer of its own.
type term struct {
	deadline time.Time
	ctx      context.Context
	cancel   context.CancelFunc // not needed: ctx ends by itself
}

func (l *lane) termFor(deadline time.Time) *term {
	if l.term == nil || deadline.Sub(l.term.deadline) > l.store.timeout/10 {
		l.term = &term{deadline: deadline}
		l.term.ctx, l.term.cancel = context.WithDeadline(context.Background(), deadline)
	}
	return l.term
}

// batch is the calls of one round trip.
type batch struct {
	*term
	size     int
	parcels  []*parcel
	requests []*request
	done     chan struct{}
}

// unshared, in place of a partition, asks for a parcel that no other call joins.
const unshared = -1

// parcelFor returns the parcel that such a call can join.
func (b *batch) parcelFor(partition int, plain bool) *parcel {
	for _, p := range b.parcels {
		if p.partition == partition && p.plain == plain && partition != unshared {
			return p
		}
	}
	p := &parcel{partition: partition, plain: plain, deadline: b.deadline}
	b.parcels, b.requests = append(b.parcels, p), append(b.requests, &p.request)
	return p
}

// submit lets join put a call of some size into a batch, and returns when that batch has its replies.
func (l *lane) submit(ctx context.Context, size int, join func(*batch)) error {
	if err := l.store.refusal(ctx, l); err != nil {
		return err
	}
	deadline := time.Now().Add(l.store.timeout)
	// A caller that may have to leave first cannot make the trip itself.
	ownDeadline, hasDeadline := ctx.Deadline()
	staysToTheEnd := !hasDeadline || !ownDeadline.Before(deadline)

	l.mu.Lock()
	term := l.termFor(deadline)
	if l.flights == 0 && staysToTheEnd {
		l.flights++
		l.mu.Unlock()
		b := batch{term: term, size: size}
		join(&b)
		l.fly(&b)
		if next := l.land(); next != nil {
			go l.flyAll(next)
		}
		return nil
	}
	if l.waiting >= maxWaiting {
		l.mu.Unlock()
		return errBacklog
	}
	b := l.openBatch(term)
	join(b)
	b.size, l.waiting = b.size+size, l.waiting+size
	next := l.depart()
	l.mu.Unlock()
	if next != nil {
		go l.flyAll(next)
	}

	if ctx.Done() == nil {
		<-b.done
		return nil
	}
	select {
	case <-b.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// openBatch returns a queued batch of that term with room.
func (l *lane) openBatch(term *term) *batch {
	if n := len(l.queue); n > 0 {
		if b := l.queue[n-1]; b.size < batchOps && b.term == term {
			return b
		}
	}
	b := &batch{term: term, done: make(chan struct{})}
	l.queue = append(l.queue, b)
	return b
}

// depart takes the batch that may leave now, if any.
func (l *lane) depart() *batch {
	if len(l.queue) == 0 || l.flights >= maxFlights || l.flights >= eagerFlights && l.queue[0].size < batchOps {
		return nil
	}
	b := l.queue[0]
	l.queue[0], l.queue = nil, l.queue[1:]
	l.flights, l.waiting = l.flights+1, l.waiting-b.size
	return b
}

// land ends a flight, and returns the batch that takes its place, if any.
func (l *lane) land() *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flights--
	return l.depart()
}

func (l *lane) flyAll(b *batch) {
	for ; b != nil; b = l.land() {
		l.fly(b)
		close(b.done)
	}
}

// fly leaves a reply or an error in each of the batch's requests.
func (l *lane) fly(b *batch) {
	if err := l.fault(); err != nil {
		fail(b.requests, err)
		return
	}
	for _, p := range b.parcels {
		p.seal(l.store, l.clock.lapse(b.deadline))
	}
	started := time.Now()
	if !started.Before(b.deadline) {
		fail(b.requests, errTimeout)
		return
	}
	err := l.store.send(b.ctx, l.link, b.requests)
	l.store.calls.Add(int64(b.size))
	l.store.observe(started, err)
	if (err == nil || isOutage(err)) && l.count(err) {
		l.store.tripped(l, err)
	}
}

func fail(requests []*request, err error) {
	for _, r := range requests {
		r.err = err
	}
}

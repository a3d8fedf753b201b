package redisstore

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/limit/convoy"
	"github.com/tidegate/tidegate/internal/limit/store"
)

const (
	// batchOps is when a batch, or a script call, is full. It bounds how long one script blocks
	// Redis, and with one more call on top every index still fits a byte.
	batchOps = 128
	_        = byte(batchOps + store.MaxOps + 2)
	// A batch is also full at this many decisions, of which merged takes are one. Redis answers only
	// when it has run all that it has read, so larger batches leave it and the node waiting for each other.
	batchDecisions = 64

	// With eagerTrips round trips under way, calls gather into a batch. Two
	// keep Redis busy while the client reads a reply.
	eagerTrips = 2
	// A full batch gains nothing by waiting, so it may leave with up to maxTrips.
	maxTrips = 8

	// Behind a server that keeps answering, calls are shed once maxWaiting ops
	// are queued, or when they have been queued for queueTimeouts timeouts.
	maxWaiting    = 1 << 16
	queueTimeouts = 10
)

// pipeline sends calls to one server. A batch leaves as soon as there is room for it, and its
// timeout runs from then: time spent in this node's queue says nothing about the server.
type pipeline struct {
	store *Store
	link  *link
	clock serverClock
	breaker

	_ [64]byte // every call reads what is above and writes what is below, so they keep to separate cache lines

	mu       sync.Mutex
	trips    int
	queue    []*batch
	waiting  int
	lastSize int // of the batch that left last
}

// batch is the calls of one round trip.
type batch struct {
	size        int
	scriptCalls []*scriptCall
	requests    []*request
	queued      time.Time     // zero if it left at once, and then
	done        chan struct{} // this is nil
}

// alone, in place of a partition, asks for a script call that no other call joins and that has no reply key.
const alone = -1

// scriptCallFor returns the script call that such a call can join.
func (b *batch) scriptCallFor(partition int, plain, ordered bool) *scriptCall {
	for _, sc := range slices.Backward(b.scriptCalls) {
		if sc.partition != partition || partition == alone {
			continue
		}
		if sc.plain == plain && sc.size < batchOps {
			return sc
		}
		if ordered {
			break // or the call would run before one that came earlier
		}
	}
	sc := &scriptCall{partition: partition, plain: plain, done: b.done}
	b.scriptCalls, b.requests = append(b.scriptCalls, sc), append(b.requests, &sc.request)
	return sc
}

// submit lets join put a call of some size into a batch, and returns when that batch has its replies.
func (p *pipeline) submit(ctx context.Context, size int, join func(*batch)) error {
	if err := p.store.refusal(ctx, p); err != nil {
		return err
	}
	convoy.BeforeTrip(ctx)
	// A caller that may have to leave first cannot make the trip itself.
	ownDeadline, hasDeadline := ctx.Deadline()
	staysToTheEnd := !hasDeadline || time.Until(ownDeadline) >= p.store.timeout

	p.mu.Lock()
	if p.trips == 0 && staysToTheEnd {
		p.trips, p.lastSize = 1, size
		p.mu.Unlock()
		b := batch{size: size}
		join(&b)
		if next := p.finish(p.send(&b)); next != nil {
			go p.sendAll(next)
		}
		return nil
	}
	if p.waiting >= maxWaiting {
		p.mu.Unlock()
		return store.ErrOverloaded
	}
	b := p.openBatch()
	join(b)
	b.size, p.waiting = b.size+size, p.waiting+size
	next := p.nextToSend()
	p.mu.Unlock()
	if next != nil {
		go p.sendAll(next)
	}
	return b.await(ctx)
}

// await returns when the batch has its replies, or ctx ends.
func (b *batch) await(ctx context.Context) error {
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

func (b *batch) hasRoom() bool {
	return b.size < batchOps && (len(b.scriptCalls) == 0 || b.scriptCalls[0].decisions < batchDecisions)
}

// openBatch returns a queued batch with room.
func (p *pipeline) openBatch() *batch {
	if n := len(p.queue); n > 0 && p.queue[n-1].hasRoom() {
		return p.queue[n-1]
	}
	b := &batch{queued: time.Now(), done: make(chan struct{})}
	p.queue = append(p.queue, b)
	return b
}

// nextToSend takes the batch that may leave now, if any.
func (p *pipeline) nextToSend() *batch {
	if len(p.queue) == 0 || p.trips >= maxTrips {
		return nil
	}
	// Behind a large batch a small one would wait at the server anyway, so it may as well grow here.
	if b := p.queue[0]; b.hasRoom() && p.trips > 0 && (p.trips >= eagerTrips || b.size < p.lastSize) {
		return nil
	}
	p.trips, p.lastSize = p.trips+1, p.queue[0].size
	return p.dequeue()
}

func (p *pipeline) dequeue() *batch {
	b := p.queue[0]
	p.queue[0], p.queue, p.waiting = nil, p.queue[1:], p.waiting-b.size
	return b
}

// finish ends a round trip, and returns the batch that takes its place, if any. Those that have waited
// for a silent server time out with it, instead of waiting as long again.
func (p *pipeline) finish(err error) *batch {
	p.mu.Lock()
	defer p.mu.Unlock()
	for err != nil && isTimeout(err) && len(p.queue) > 0 && time.Since(p.queue[0].queued) > p.store.timeout/2 {
		b := p.dequeue()
		fail(b.requests, err)
		close(b.done)
	}
	p.trips--
	return p.nextToSend()
}

func (p *pipeline) sendAll(b *batch) {
	for b != nil {
		err := p.send(b)
		close(b.done)
		if b.size > 1 {
			// Callers that come straight back join the next batch, instead of the first making a trip alone.
			runtime.Gosched()
		}
		b = p.finish(err)
	}
}

// send leaves a reply or an error in each of the batch's requests, and returns an error if none succeeded.
func (p *pipeline) send(b *batch) error {
	started, err := time.Now(), p.fault()
	if err == nil && b.done != nil && started.Sub(b.queued) > queueTimeouts*p.store.timeout {
		err = store.ErrOverloaded
	}
	if err != nil {
		fail(b.requests, err)
		return err
	}
	return p.roundTrip(b, started)
}

// roundTrip makes a batch's round trip.
func (p *pipeline) roundTrip(b *batch, started time.Time) error {
	s := p.store
	for _, sc := range b.scriptCalls {
		if sc.partition != alone {
			sc.replyKey, sc.run = s.replyKeys.take(sc.partition), s.replyKeys.runs.Add(1)
		}
		sc.seal(s, p.clock.cutoff(started.Add(s.timeout)))
	}
	err := s.sendInTime(p.link, started, b.requests)
	for _, sc := range b.scriptCalls {
		if !sc.inDoubt() {
			s.replyKeys.release(sc.replyKey)
		}
	}
	s.calls.Add(int64(b.size))
	s.observe(started, err)
	if (err == nil || isOutage(err)) && p.count(err) {
		s.tripped(p, err)
	}
	return err
}

func fail(requests []*request, err error) {
	for _, r := range requests {
		r.err = err
	}
}

func isTimeout(err error) bool {
	timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return ok && timeout.Timeout()
}

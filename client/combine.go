package client

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/front/api/wire"
)

const (
	// With eagerBatches under way, further checks gather. A full batch leaves all the same.
	eagerBatches = 2
	fullChecks   = 64
	fullBytes    = wire.MaxBatchBytes / 2
	// aloneFor is how long checks go one by one after the server has turned a whole batch away.
	aloneFor = 5 * time.Second
)

// combiner sends the checks that wait at one time as one request. It has no timer: a check that
// finds no other under way goes at once by itself, and a batch leaves as soon as there is room.
type combiner struct {
	mu         sync.Mutex
	checks     int // under way, alone or not
	batches    int // under way
	open       *batch
	aloneUntil time.Time
}

// batch is the checks of one request to /v1/batch.
type batch struct {
	deadline time.Time // that of the first check
	members  []*member
	bytes    int
	done     chan struct{}
}

type member struct {
	ctx      context.Context
	question []byte
	result   wire.Result
	err      error
}

// check is [Client.post] for a check, which it may send with others.
func (c *Client) check(ctx context.Context, q question) (answer, error) {
	cb := &c.combiner
	cb.mu.Lock()
	cb.checks++
	alone := cb.checks == 1 || c.config.Separately || time.Now().Before(cb.aloneUntil)
	cb.mu.Unlock()
	defer func() {
		cb.mu.Lock()
		defer cb.mu.Unlock()
		cb.checks--
	}()
	if alone {
		return c.post(ctx, "check", q)
	}

	m := &member{ctx: ctx, question: appendCheck(make([]byte, 0, 128), &q)}
	if len(m.question) > fullBytes/4 {
		return c.post(ctx, "check", q)
	}
	b := c.join(m)
	select {
	case <-b.done:
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
	switch r := &m.result; {
	case m.err != nil:
		return answer{}, m.err
	case r.Skipped:
		return c.checkAgain(ctx, q, b.deadline)
	case r.Error != "":
		return answer{}, &Error{r.Status, r.Error}
	default:
		return answer{Answer: r.Answer, status: r.Status}, nil
	}
}

// checkAgain sends by itself a check that its batch left undecided, in the time that the batch had left.
func (c *Client) checkAgain(ctx context.Context, q question, deadline time.Time) (answer, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	deadline, _ = ctx.Deadline()
	q.TimeoutMS = serversShare(time.Until(deadline))
	return c.post(ctx, "check", q)
}

func (c *Client) join(m *member) *batch {
	cb := &c.combiner
	cb.mu.Lock()
	defer cb.mu.Unlock()
	if cb.open == nil {
		cb.open = &batch{deadline: time.Now().Add(c.config.Timeout), done: make(chan struct{})}
	}
	b := cb.open
	b.members, b.bytes = append(b.members, m), b.bytes+len(m.question)
	if cb.batches < eagerBatches || len(b.members) == fullChecks || b.bytes >= fullBytes {
		cb.open = nil
		cb.batches++
		go c.sendAll(b)
	}
	return b
}

// sendAll sends b, and then whatever has gathered meanwhile.
func (c *Client) sendAll(b *batch) {
	for cb := &c.combiner; b != nil; {
		unserved := c.send(b)
		close(b.done)
		if len(b.members) > 1 {
			// Callers that come straight back join the next batch, instead of the first sending one alone.
			runtime.Gosched()
		}

		cb.mu.Lock()
		if unserved {
			cb.aloneUntil = time.Now().Add(aloneFor)
		}
		if b, cb.open = cb.open, nil; b == nil {
			cb.batches--
		}
		cb.mu.Unlock()
	}
}

// send gives each member that is still waiting its result or an error. It reports whether the server takes no batches.
func (c *Client) send(b *batch) (unserved bool) {
	b.members = slices.DeleteFunc(b.members, func(m *member) bool {
		m.err = m.ctx.Err()
		return m.err != nil
	})
	if len(b.members) == 0 {
		return false
	}
	body := append(make([]byte, 0, b.bytes+len(b.members)+80), `{"skip_queues":true,"any_order":true,"timeout_ms":`...)
	body = append(strconv.AppendInt(body, serversShare(time.Until(b.deadline)), 10), `,"checks":[`...)
	for _, m := range b.members {
		body = append(append(body, m.question...), ',')
	}
	ctx, cancel := context.WithDeadline(context.Background(), b.deadline)
	defer cancel()
	a, err := c.exchange(ctx, "batch", append(body[:len(body)-1], "]}"...))

	// Whatever answers so has decided nothing: an older server, or a gateway that routes only some paths.
	problem, _ := errors.AsType[*Error](err)
	unserved = problem != nil && problem.Status < http.StatusInternalServerError
	if err == nil && len(a.Results) != len(b.members) {
		err = &Error{a.status, "the batch's results do not match its checks"}
	}
	for i, m := range b.members {
		switch {
		case unserved:
			m.result.Skipped = true
		case err != nil:
			m.err = err
		default:
			m.result = a.Results[i]
		}
	}
	return unserved
}

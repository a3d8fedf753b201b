// Package convoy makes several decisions in order without letting one's wait hold up the next.
//
// One decision has the lead at a time. When it is about to wait, it passes the lead to a new
// goroutine, which goes on with the next. So decisions that never wait all run on one goroutine.
package convoy

import (
	"context"
	"sync"
	"sync/atomic"
)

// Convoy is a number of decisions to make.
type Convoy struct {
	// Prepare returns the context of the ith decision. It is called in order, and never passes the lead.
	Prepare func(i int) context.Context
	// Decide makes the ith decision.
	Decide func(ctx context.Context, i int)
	// AnyOrder lets a decision that waits for a store be overtaken, and not only one in a queue.
	AnyOrder bool

	members  []member
	others   sync.WaitGroup
	panicked atomic.Pointer[any]
}

// member is one decision's place in a convoy, and its context.
type member struct {
	context.Context
	convoy *Convoy
	index  int
	passed atomic.Bool
}

// Run makes n decisions, and returns when all are made.
func (c *Convoy) Run(n int) {
	c.members = make([]member, n)
	c.lead(0)
	c.others.Wait()
	if cause := c.panicked.Load(); cause != nil {
		panic(*cause)
	}
}

// lead makes the decisions from an index on, until one of them passes the lead to another goroutine.
func (c *Convoy) lead(from int) {
	for i := from; i < len(c.members); i++ {
		if c.try(i); c.members[i].passed.Swap(true) {
			return
		}
	}
}

// try keeps a panic for Run's goroutine, where a server can recover from it.
func (c *Convoy) try(i int) {
	defer func() {
		if cause := recover(); cause != nil {
			c.panicked.Store(new(cause))
		}
	}()
	m := &c.members[i]
	m.Context, m.convoy, m.index = c.Prepare(i), c, i
	c.Decide(m, i)
}

type memberKey struct{}

// Value implements [context.Context].
func (m *member) Value(key any) any {
	if key == (memberKey{}) {
		return m
	}
	return m.Context.Value(key)
}

// BeforeQueue lets the next decision begin, if ctx's has the lead of a convoy.
func BeforeQueue(ctx context.Context) {
	if m, ok := ctx.Value(memberKey{}).(*member); ok {
		m.pass()
	}
}

// BeforeTrip does the same for a decision that is about to wait for a store, if any order will do.
// Otherwise the next could be refused for quota that this one is about to give back.
func BeforeTrip(ctx context.Context) {
	if m, ok := ctx.Value(memberKey{}).(*member); ok && m.convoy.AnyOrder {
		m.pass()
	}
}

func (m *member) pass() {
	if !m.passed.Swap(true) {
		m.convoy.others.Go(func() { m.convoy.lead(m.index + 1) })
	}
}

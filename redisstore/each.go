package redisstore

import (
	"context"
	"sync"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// tripOps is when the calls of one caller fill a round trip. It is as much as a pipeline has under way for many.
const tripOps = maxTrips * batchOps

// listedCall is a call of [backend.ApplyEach], and where its error goes.
type listedCall struct {
	call
	err *error
}

// ApplyEach decides each call on its own, with a round trip to each server.
func (s backend) ApplyEach(ctx context.Context, calls []*store.Call) {
	listed := make([]listedCall, len(calls))
	byServer := map[*pipeline][]*listedCall{}
	for i, asked := range calls {
		c := &listed[i]
		if c.call, asked.Err = s.newCall(asked.Ops); asked.Err != nil || len(c.ops) == 0 {
			continue
		}
		if err := s.repayBefore(ctx, &c.call); err != nil {
			asked.Err = s.conclude(ctx, &c.call, err)
			continue
		}
		c.ordered, c.err = true, &asked.Err
		pipe := s.routes[c.keys[0].partition].Load()
		byServer[pipe] = append(byServer[pipe], c)
	}
	var others sync.WaitGroup
	left := len(byServer)
	for pipe, calls := range byServer {
		if left--; left > 0 {
			others.Go(func() { s.decideInOrder(ctx, pipe, calls) })
		} else {
			s.decideInOrder(ctx, pipe, calls)
		}
	}
	others.Wait()
}

// decideInOrder begins a round trip only when the one before has its replies.
func (s *Store) decideInOrder(ctx context.Context, pipe *pipeline, calls []*listedCall) {
	for len(calls) > 0 {
		n, size := 0, 0
		for ; n < len(calls) && size < tripOps; n++ {
			size += len(calls[n].ops)
		}
		trip := calls[:n]
		unsent := pipe.submit(ctx, size, func(b *batch) {
			for _, c := range trip {
				c.join(b, s.partitionOf(c.keys[0]))
			}
		})
		for _, c := range trip {
			err := unsent
			if err == nil {
				err = c.scriptCall.answer(c.ops, c.first)
			}
			*c.err = s.conclude(ctx, &c.call, err)
		}
		calls = calls[n:]
	}
}

package redisstore

import (
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/limit/store"
)

// call is the ops of one decision, and the script call that they joined, if they got that far.
type call struct {
	ops        []*store.Op
	keys       []address
	scriptCall *scriptCall
	first      place // of the call in the script call's reply
	ordered    bool  // it must not run before a call that joined its batch earlier
}

func (c *call) join(b *batch, partition int) {
	c.scriptCall = b.scriptCallFor(partition, isPlain(c.ops, c.keys), c.ordered)
	c.first = c.scriptCall.add(c.ops, c.keys)
}

func (s *Store) addressOf(op *store.Op) address {
	return s.pepper.addressOf(op.Shard, op.Name, op.Limit.Shape, op.Key)
}

// partitionOf returns the same number for keys that can share a script.
func (s *Store) partitionOf(key address) int {
	if s.isOneServer() {
		return 0
	}
	return key.partition
}

// Apply decides the ops of one call together.
func (s backend) Apply(ctx context.Context, ops []*store.Op) error {
	c, err := s.newCall(ops)
	if err != nil || len(ops) == 0 {
		return err
	}
	if err = s.repayBefore(ctx, &c); err == nil {
		err = s.decide(ctx, &c, s.partitionOf(c.keys[0]))
	}
	return s.conclude(ctx, &c, err)
}

func (s *Store) newCall(ops []*store.Op) (call, error) {
	if len(ops) > store.MaxOps {
		return call{}, fmt.Errorf("redisstore: more than %d ops in one call", store.MaxOps)
	}
	if ops = store.WithFollowers(ops); len(ops) > store.MaxOps {
		return call{}, described(store.ErrApart)
	}
	keys := make([]address, 0, len(ops))
	for _, op := range ops {
		keys = append(keys, s.addressOf(op))
	}
	return call{ops: ops, keys: keys}, nil
}

// repayBefore corrects what is owed on the call's keys, unless their slot is moving.
func (s *Store) repayBefore(ctx context.Context, c *call) error {
	if err := s.repayKeys(ctx, c.keys); err != nil && !redis.IsTryAgainError(err) {
		return err
	}
	return nil
}

// conclude returns the error for the caller of a call that has been tried, and keeps what a failure leaves owing.
func (s *Store) conclude(ctx context.Context, c *call, err error) error {
	if err == nil {
		return nil
	}
	if redis.IsTryAgainError(err) && c.scriptCall != nil && !c.scriptCall.inDoubt() {
		// The slot is moving and the script call's keys are on two nodes, so nothing ran.
		// This call's own keys may well be on one.
		if err = s.decide(ctx, c, alone); err == nil {
			return nil
		} else if len(c.ops) > 1 && redis.IsTryAgainError(err) {
			return described(store.ErrApart)
		}
	}
	if ctx.Err() == nil {
		s.undecided.add(err)
	}
	if ctx.Err() == nil || c.scriptCall != nil {
		s.debts.lose(*c)
		s.wake()
	}
	return described(err)
}

func (s *Store) decide(ctx context.Context, c *call, partition int) error {
	c.scriptCall = nil
	pipe, join := s.routes[c.keys[0].partition].Load(), func(b *batch) { c.join(b, partition) }
	if err := pipe.submit(ctx, len(c.ops), join); err != nil {
		return err
	}
	return c.scriptCall.answer(c.ops, c.first)
}

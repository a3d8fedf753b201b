// Package store is the contract between a limiter and a place that keeps
// limits' state for many processes.
package store

import (
	"context"
	"errors"

	"github.com/tidegate/tidegate/internal/limit/algo"
)

// MaxOps is the most ops that one call may carry.
const MaxOps = 100

// Op is an [algo.Op] addressed to a key. The state it works on belongs to
// Name, the limit's Shape, Key and Shard together.
type Op struct {
	algo.Op
	Name string
	Key  string
	// Shard keeps keys together: ops with equal shards are in one partition.
	Shard string
	// Repeats is set by a store whose answer only repeats one that it has given before.
	Repeats bool
	// Followers is set by [WithFollowers]. Their results say where the key stands under each former shape.
	Followers []*algo.Op
}

// Nearby is the partition of an op that a store usually decides in process.
// Such an op gets a call of its own ahead of the others, and when it is
// refused no other shared store is asked.
const Nearby = -1

// ErrApart is returned for several ops that cannot share a call just now, as
// while a Cluster slot moves. None of them ran, so each may be sent on its own.
var ErrApart = errors.New("the keys of one call are on two servers")

// ErrOverloaded is returned for ops that were not sent because more are waiting than the store can
// carry. The store itself has not failed.
var ErrOverloaded = errors.New("too many calls are waiting for the store")

// Store keeps limits' state for a fleet. It owns the clock.
type Store interface {
	// Apply does what [algo.Apply] does, atomically, to ops of one partition.
	// After any error but [ErrApart] the outcome is unknown, and the caller must
	// not send the ops again; see [Creditor]. Apply does not touch ops once it has
	// returned, nor the bytes of their keys, which the caller may reuse.
	Apply(ctx context.Context, ops []*Op) error
	// Partition returns the same number for ops that can share a call.
	Partition(op *Op) int
	// Nodes returns how many processes shared the store when it last answered, at least 1.
	Nodes() int
	// Supports explains why the store cannot keep a limit, or returns nil.
	Supports(limit *algo.Limit) error
}

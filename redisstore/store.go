// Package redisstore shares limits across a fleet through Redis 7 or later, or
// Valkey: a single server, Sentinel or Cluster.
//
// Each decision is checked, charged and given its expiry in one Lua script on
// the server's clock, and concurrent decisions share a script. No charge is
// made twice. While Redis fails, each limit follows its failure policy, and
// what that admits is charged when Redis answers again.
package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tidegate/tidegate/internal/limit/algo"
	"github.com/tidegate/tidegate/internal/limit/store"
)

// Store is a tidegate.Store in Redis. It is safe for concurrent use, and one
// should serve all of a process's limiters, since each store counts as a node.
type Store struct {
	contract
	options
	keyspace    keyspace
	limitScript *script
	calendars   calendars

	client     redis.UniversalClient
	ownsClient bool
	cluster    *redis.ClusterClient // the client, if it is one
	topology   topology

	// whole leaves the choice of server to the client. On Cluster, each
	// partition is routed to a pipeline of its node as soon as that is known.
	whole  *pipeline
	routes [partitions]atomic.Pointer[pipeline]

	deadlines    *deadlines // apart, so that its timer does not keep a dropped store alive
	replyKeys    replyKeys
	debts        debts
	savedChanges int64 // of the debts, when they were last saved
	undecided    undecided

	nodeCounter nodeCounter
	wakeUp      chan struct{}
	closed      atomic.Bool
	stop        func()
	closeOnce   sync.Once
	calls       atomic.Int64
	roundTrips  atomic.Int64
	failures    atomic.Int64
}

// contract is what limiters and policies ask of the store. Its methods are declared on backend, which
// keeps them and their internal types out of the documentation of Store.
type contract interface {
	store.Store
	store.Creditor
	store.Pipeliner
	store.Reports
	store.SharedRecords
	store.Slots
	store.Usage
	State() store.State
}

type backend struct{ *Store }

// closingTime bounds how long Close spends on debts.
const closingTime = 5 * time.Second

var errClosed = errors.New("the store is closed")

// New returns a store on any go-redis client, whose own timeouts and retries
// do not apply to it. A fault that waiting will not cure, such as a wrong
// password, is an error. If Redis is merely down, the store logs that, starts
// degraded, and recovers by itself.
func New(client redis.UniversalClient, opts ...Option) (*Store, error) {
	o, err := newOptions(opts)
	if err == nil && client == nil {
		err = errors.New("the client is nil")
	}
	if err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	s := &Store{
		options: o, keyspace: keyspace(o.prefix + ":" + formatVersion + ":"), limitScript: limitScript,
		calendars: calendars{now: time.Now}, client: client, nodeCounter: nodeCounter{id: rand.Text()}, wakeUp: make(chan struct{}, 1),
	}
	s.deadlines, s.replyKeys.keyspace, s.replyKeys.node = &deadlines{timeout: o.timeout}, s.keyspace, rand.Text()[:16]
	s.contract = backend{s}
	if s.state != nil {
		if err := s.loadDebts(); err != nil {
			return nil, fmt.Errorf("redisstore: reading the usage that Redis has yet to be told of: %w", err)
		}
	}
	s.cluster, _ = client.(*redis.ClusterClient)
	s.whole = s.newPipeline(client)
	for i := range s.routes {
		s.routes[i].Store(s.whole)
	}
	if err := s.startWatching(); err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	return s, nil
}

func (s *Store) newPipeline(client redis.UniversalClient) *pipeline {
	return &pipeline{store: s, link: newLink(client, s.timeout)}
}

// Close charges what it still owes, takes this node out of the fleet's count
// and stops the store's goroutine. It closes the client only if [Open] made it. A store that is
// dropped unclosed stops once it has been garbage collected.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.stop()
		s.repay(closingTime)
		s.keepBooks(true)
		s.undecided.report(s.log, 0)
		_ = s.leave() // otherwise its place expires
		s.removeReplyKeys()
		s.closed.Store(true)
		if s.ownsClient {
			err = s.client.Close()
		}
	})
	return err
}

// run sends a script other than the limit script, in a batch with whatever else is waiting.
func (s *Store) run(ctx context.Context, partition int, r request) (any, error) {
	if err := s.routes[partition].Load().submit(ctx, 1, func(b *batch) { b.requests = append(b.requests, &r) }); err != nil {
		return nil, described(err)
	}
	return r.reply, described(r.err)
}

// refusal returns why a call on pipe should not even be queued.
func (s *Store) refusal(ctx context.Context, pipe *pipeline) error {
	if s.closed.Load() {
		return errClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return pipe.fault()
}

func described(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisstore: %w", err)
}

// Supports returns nil, since Redis can keep every limit.
func (s backend) Supports(*algo.Limit) error { return nil }
